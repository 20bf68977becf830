"""Loading a data set from disk: its files, and the options that read them."""

import glob
import os
from os import PathLike
from pathlib import Path
from typing import Any

from hyperrec.data.dataset import Dataset
from hyperrec.data.layout import id_columns, innermost, read_folder
from hyperrec.data.names import squash
from hyperrec.data.options import DataOptions
from hyperrec.data.readers import files_in, read_files, read_table
from hyperrec.data.readers.database import one_connection
from hyperrec.data.table import Table
from hyperrec.errors import HyperrecError
from hyperrec.settings import read_toml


def load(
    path: str | PathLike[str],
    items: str | PathLike[str] | None = None,
    users: str | PathLike[str] | None = None,
    **options: Any,
) -> Dataset:
    """Read a data set from files.

    Args:
        path: a folder of tables; or the interactions alone, as one file or as a glob such as
            `"orders/2024-*.csv"`.
        items, users: those tables' files or globs, wherever they are.
        options: the keys of `dataset.toml`. They override that file, in the folder or beside
            the interactions.

    Returns:
        The data set. Its `notes` say what was left out or assumed while reading.

    Example:
        >>> log = pd.DataFrame({"buyer": ["ann", "ann", "bob"], "sku": ["tea", "jam", "tea"]})
        >>> log.to_csv("orders.csv", index=False)
        >>> hr.load("orders.csv", user="buyer", item="sku")
        <Dataset: 2 users, 2 items, 3 interactions>
    """
    path = Path(path)
    named = {role: Path(file) for role, file in (("items", items), ("users", users)) if file}
    whole = path.is_dir() and path.suffix.lower() not in (".parquet", ".csv", ".json")  # Spark's
    path = innermost(path) if whole else path
    files = {role: _matches(file) for role, file in ({"interactions": path} | named).items()}
    toml = (path if whole else _above(files["interactions"])) / "dataset.toml"
    stored = read_toml(toml) if toml.is_file() else {}
    options = {key: value for key, value in options.items() if value is not None}
    settings = DataOptions.parse(stored | options, "dataset.toml" if stored else "the data options")

    notes: list[str] = []
    with one_connection():
        tables = {
            role: _read(found, role, settings)
            for role, found in files.items()
            if not (whole and role == "interactions")
        }
        if whole:
            taken = [file for role in named for file in files[role]]
            tables = read_folder(path, taken, set(named), settings, notes) | tables
        else:
            stored = _for_these_tables(stored, tables)
    data = Dataset(tables.pop("interactions"), tables=tables, **(stored | options))
    data.notes[:0] = notes
    return data


def _matches(path: Path) -> list[Path]:
    if path.exists():
        return [path]
    found = [Path(name) for name in glob.glob(str(path), recursive=True)]  # noqa: PTH207
    if not found:
        raise HyperrecError(f"{path} does not exist")
    return found


def _above(paths: list[Path]) -> Path:
    return Path(os.path.commonpath([path.parent for path in paths]))


def _read(paths: list[Path], role: str, options: DataOptions) -> Table:
    ids = id_columns(role, options)
    if len(paths) == 1 and "=" not in paths[0].name:
        return read_table(paths[0], ids, options, role)
    files = {file for path in paths for file in (files_in(path) if path.is_dir() else [path])}
    data = [file for file in files if file.name[0] not in "._~" and file.name != "dataset.toml"]
    return read_files(data, _above(paths), ids, options, role)


def _for_these_tables(stored: dict[str, Any], tables: dict[str, Table]) -> dict[str, Any]:
    """A folder's `dataset.toml` also speaks of tables that are not read when one file is named."""
    present = {squash(str(name)) for table in tables.values() for name in table.frame}
    options = DataOptions.parse(stored, "dataset.toml")
    columns = {
        node: {name: kind for name, kind in kinds.items() if f"{node}s" in tables}
        | {name: kind for name, kind in kinds.items() if _on_lines(node, name, tables)}
        for node, kinds in options.columns.items()
    }
    ignore = [name for name in options.ignore if squash(name) in present]
    return stored | {"columns": {n: k for n, k in columns.items() if k}, "ignore": ignore}


def _on_lines(node: str, name: str, tables: dict[str, Table]) -> bool:
    return node == "item" and name in tables["interactions"].frame
