"""Finding the tables of a data set on disk."""

from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from hyperrec.data.dataset import Dataset, singulars
from hyperrec.data.names import (
    INTERACTION_COLUMNS,
    PART_NAMES,
    chosen_column,
    spellings,
    standard_names,
)
from hyperrec.data.options import DataOptions
from hyperrec.data.readers import FORMATS, adjacency, read_table, stem_and_format
from hyperrec.data.table import NotATable, Table
from hyperrec.data.times import with_clock_in_date
from hyperrec.errors import HyperrecError, listing
from hyperrec.settings import read_toml

_PARTS = ("train", "valid", "test")
_RECBOLE_ROLES = {"inter": "interactions", "item": "items", "user": "users"}


def load(
    path: str | PathLike[str],
    items: str | PathLike[str] | None = None,
    users: str | PathLike[str] | None = None,
    **options: Any,
) -> Dataset:
    """Read one interactions file or a folder of tables. Keywords override `dataset.toml`.

    `items` and `users` name those tables' files, wherever they are.
    """
    path = Path(path)
    named = {role: Path(file) for role, file in (("items", items), ("users", users)) if file}
    for missing in (file for file in (path, *named.values()) if not file.exists()):
        raise HyperrecError(f"{missing} does not exist")
    options = {key: value for key, value in options.items() if value is not None}
    if (toml := path / "dataset.toml").is_file():
        options = read_toml(toml) | options
    settings = DataOptions.parse(options, "dataset.toml" if toml.is_file() else "the data options")

    notes: list[str] = []
    files = _files_by_role(path, notes) if path.is_dir() else {"interactions": path}
    files = {
        role: file
        for role, file in files.items()
        if role == "interactions" or not any(map(file.samefile, named.values()))
    } | named
    node_types = ["user", "item", *(node for role in files for node in singulars(role))]
    tables: dict[str, Table] = {}
    for role, file in files.items():
        essential = role in ("interactions", "items", "users", *_PARTS)
        wanted = {"items": ["item", "id"], "users": ["user", "id"]}.get(role, node_types)
        ids = {spelling for node in wanted for spelling in spellings(node, settings)}
        try:
            tables[role] = read_table(file, ids, settings)
        except NotATable as reason:
            if essential:
                raise
            notes.append(f"left out {reason}")
    if "interactions" not in tables and settings.split == "":
        raise HyperrecError("train and test files are a split; to split them anew, pass --split")
    if parts := {part: tables.pop(part) for part in _PARTS if part in tables}:
        tables["interactions"] = _joined_parts(parts, settings)

    data = Dataset(tables.pop("interactions"), tables=tables, **options)
    data.notes[:0] = notes
    return data


def _files_by_role(folder: Path, notes: list[str]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    visible = [f for f in sorted(folder.iterdir()) if f.is_file() and f.name[0] not in ".~"]
    for file in visible:
        role = _role(file)
        if role is None:
            if not file.name.lower().startswith(("readme", "licen", "dataset.toml")):
                notes.append(f"left out {file.name}: its name marks no table that hyperrec reads")
        elif role in files:
            raise HyperrecError(f"{files[role].name} and {file.name} are both the {role} table")
        else:
            files[role] = file
    if "interactions" in files:
        for part in set(_PARTS) & set(files):
            raise HyperrecError(
                f"{files['interactions'].name} and {files[part].name} both hold interactions"
            )
    elif "train" not in files:
        found = listing(file.name for file in visible) or "nothing"
        raise HyperrecError(
            f"{folder} has no interactions file, such as interactions.csv: found {found}"
        )
    return files


def _role(file: Path) -> str | None:
    stem, form = stem_and_format(file)
    if form == "inter" and stem.rpartition(".")[2] in _PARTS:  # RecBole's shop.train.inter
        return stem.rpartition(".")[2]
    if form in _RECBOLE_ROLES:
        return _RECBOLE_ROLES[form]
    if form not in FORMATS or (form == "txt" and adjacency.layout(stem) is None):
        return None
    name = stem.lower()
    return name if name in ("interactions", "items", "users") else PART_NAMES.get(name, stem)


def _joined_parts(parts: dict[str, Table], options: DataOptions) -> Table:
    frames = []
    for part, table in parts.items():
        # Files may spell a column differently: each takes its standard name or the user's choice.
        frame = with_clock_in_date(table.frame, options)
        names = standard_names(frame.columns, INTERACTION_COLUMNS, options, table.source)
        frame = frame.rename(columns={c: chosen_column(n, options) or n for c, n in names.items()})
        frames.append(frame if "split" in names.values() else frame.assign(split=part))
    source, first = " + ".join(table.source for table in parts.values()), parts["train"]
    rows, notes = pd.concat(frames, ignore_index=True), [n for t in parts.values() for n in t.notes]
    return Table(rows, source, first.encoding, first.untyped, notes=notes)
