"""Which table each file of a folder is: by its name or, failing that, by its columns."""

import re
from collections.abc import Iterable, Sequence, Set
from pathlib import Path

from hyperrec.data.dataset import singulars
from hyperrec.data.ids import as_ids
from hyperrec.data.names import PART_NAMES, every_spelling, squash, standard_names
from hyperrec.data.options import DataOptions
from hyperrec.data.readers import FORMATS, adjacency, files_in, read_files, stem_and_format
from hyperrec.data.readers.parts import joined, series_of
from hyperrec.data.table import NotATable, Table
from hyperrec.errors import HyperrecError, listing

_PARTS = ("train", "valid", "test")
_MAIN = ("interactions", "items", "users")
_RECBOLE_ROLES = {"inter": "interactions", "item": "items", "user": "users"}
# Patterns for the squashed names of files.
_EXPORT = "(?:export|list|master|info|details|data|dataset|features)?"
_OTHER_NAMES = {
    "items": f"meta.*|.*(?:business|catalog(?:ue)?)|(?:item|product|article|movie)s?{_EXPORT}",
    "users": f"(?:.*dataset)?(?:user|customer)s?{_EXPORT}",
}
_OTHER_FORMATS = r"\.(?:xlsb?|ods|zip|7z|bz2|xz|zst|feather|arrow|orc|avro|pkl|pickle|xml)$"
_NO_LOG = r".*(?:tags?|tips?|toread|submission)"


def id_columns(role: str, options: DataOptions, node_types: Iterable[str] = ()) -> set[str]:
    """The squashed names of the columns that mark the header of such a table."""
    if role in ("items", "users"):
        key = options.keys.get(role[:-1])
        return {*every_spelling(role[:-1], options), "id", *([squash(key)] if key else [])}
    return {
        name for node in ("user", "item", *node_types) for name in every_spelling(node, options)
    }


def innermost(folder: Path) -> Path:
    """The folder that holds the tables, if `folder` only wraps it, as an unpacked zip does."""
    inner = [entry for entry in folder.iterdir() if entry.name[0] not in ".~_" and _matters(entry)]
    wraps = len(inner) == 1 and inner[0].is_dir() and not (_role(inner[0]) or "=" in inner[0].name)
    own = any((folder / name).exists() for name in ("dataset.toml", "_delta_log"))
    return innermost(inner[0]) if wraps and not own else folder


def read_folder(
    folder: Path, taken: Sequence[Path], given: Set[str], options: DataOptions, notes: list[str]
) -> dict[str, Table]:
    """The folder's tables by role, with `interactions` among them.

    Args:
        taken: files that are read apart.
        given: the roles of those files, which the folder need not fill.
        notes: gets a line for what is left out.
    """
    entries = [entry for entry in sorted(folder.iterdir()) if entry.name[0] not in ".~_"]
    roles = {entry: _role(entry) for entry in entries}
    standard = bool({"interactions", "train"} & {*roles.values()})
    if not standard:
        if (folder / "run.json").exists():
            raise HyperrecError(f"{folder} has no interactions file: it is a saved run, not data")
        files_in(folder)  # refuses a Delta table
        roles = {entry: _role_in_export(entry) for entry in entries}
    paths: dict[str, list[Path]] = {}
    for entry, role in roles.items():
        apart = role != "interactions" and any(map(entry.samefile, taken))
        if role is not None and role not in given and not apart:
            paths.setdefault(role, []).append(entry)
    _refuse_unread_tables(roles, given)
    if unread := [entry.name for entry, role in roles.items() if role is None and _matters(entry)]:
        notes.append(f"left out {listing(unread)}: the name marks no table that hyperrec reads")
    if standard:
        _refuse_rivals(paths, options)

    tables: dict[str, Table] = {}
    node_types = [node for role in paths for node in singulars(role)]
    for name, found in paths.items():
        log = name in _PARTS or not standard
        role = name if name in _MAIN else _other_name(name) or ("interactions" if log else name)
        ids = id_columns(role, options, [*node_types, *["basket"] * (not standard)])
        files = [file for path in found for file in (files_in(path) if path.is_dir() else [path])]
        try:
            tables[name] = read_files(files, folder, ids, options, role)
        except NotATable as reason:
            needed = _other_name(name) and not {role} & {*given, *paths}
            if needed or name in (*_MAIN, *_PARTS) or len(paths) == 1:
                raise
            notes.append(f"left out {reason}")
    if parts := {part: tables.pop(part) for part in _PARTS if part in tables and standard}:
        tables["interactions"] = _joined_parts(parts, options)
    elif not standard:
        tables["interactions"] = _find_log(tables, folder, options, notes)
    for role in {"items", "users"} - given - {*tables}:
        _find_node_table(tables, role, options)
    return tables if standard else _used(tables, options, notes)


def _role(entry: Path) -> str | None:
    stem, form = stem_and_format(entry)
    if entry.is_dir():
        marked = entry.name in _MAIN or (entry / "_SUCCESS").exists()
        if form not in FORMATS and not (marked and files_in(entry)):
            return None
    elif form == "inter" and stem.rpartition(".")[2] in _PARTS:  # RecBole's shop.train.inter
        return stem.rpartition(".")[2]
    elif form in _RECBOLE_ROLES:
        return _RECBOLE_ROLES[form]
    elif form not in FORMATS or (form == "txt" and adjacency.layout(stem) is None):
        return None
    name = stem.lower()
    return name if name in _MAIN else PART_NAMES.get(name, stem)


def _role_in_export(entry: Path) -> str | None:
    """Where no file is called `interactions`, names that differ only by a date make one table."""
    if entry.is_dir():
        return series_of(entry.name.partition("=")[0]) if _matters(entry) else None
    stem, form = stem_and_format(entry)
    if form == "txt" and _matters(entry):
        return series_of(stem)
    role = _role(entry)
    return role and (series_of(role) or "")


def _matters(entry: Path) -> bool:
    if entry.is_dir():
        return not (entry / "run.json").exists() and any(
            stem_and_format(file)[1] in FORMATS for file in entry.glob("**/*.*")
        )
    return not entry.name.lower().startswith(("readme", "licen", "dataset.toml"))


def _refuse_unread_tables(roles: dict[Path, str | None], given: Set[str]) -> None:
    """To go on without `items.xls` would be to train without the catalogue."""
    filled = {*given, *(_other_name(role) or role for role in roles.values() if role)}
    for entry in (entry for entry, role in roles.items() if role is None):
        name = entry.name.partition(".")[0].lower()
        role = PART_NAMES.get(name) or _other_name(name) or name
        if role in {*_MAIN, *_PARTS} - filled and re.search(_OTHER_FORMATS, entry.name.lower()):
            raise HyperrecError(
                f"{entry.name} is named as the {role} table, but the formats are "
                f"{', '.join(FORMATS)}, gzipped or not; convert it, or move it out of the folder"
            )


def _refuse_rivals(paths: dict[str, list[Path]], options: DataOptions) -> None:
    for role, (first, *others) in paths.items():
        if others:
            raise HyperrecError(f"{first.name} and {others[0].name} are both the {role} table")
    if "interactions" in paths:
        for name in paths.keys() - {"interactions"}:
            if name in _PARTS or series_of(name) == "interactions":
                raise HyperrecError(
                    f"{paths['interactions'][0].name} and {paths[name][0].name} both hold "
                    "interactions; keep one, or put the parts in a folder called interactions"
                )
    elif options.split == "":
        raise HyperrecError("train and test files are a split; to split them anew, pass --split")


def _other_name(name: str) -> str | None:
    return next((r for r, names in _OTHER_NAMES.items() if re.fullmatch(names, squash(name))), None)


def _columns(table: Table, options: DataOptions) -> dict[str, str]:
    """The table's own names for those of the columns that tell what kind of table it is."""
    wanted = ("user", "item", "basket", "related", "hyperedge")
    names = standard_names(map(str, table.frame.columns), wanted, options, source=None)
    return {name: column for column, name in names.items() if name in wanted}


def _has_hyperedges(table: Table, options: DataOptions) -> bool:
    return bool({"related", "hyperedge"} & {*_columns(table, options)})


def _joined_parts(parts: dict[str, Table], options: DataOptions) -> Table:
    for part, table in parts.items():
        if "split" not in standard_names(table.frame.columns, ["split"], options, None).values():
            table.frame = table.frame.assign(split=part)
    return joined([*parts.values()], " + ".join(t.source for t in parts.values()), options)


def _find_log(
    tables: dict[str, Table], folder: Path, options: DataOptions, notes: list[str]
) -> Table:
    """Take out the table with users and items, or else join the orders to their lines."""
    has = {name: {*_columns(table, options)} for name, table in tables.items()}

    def having(*columns: str) -> list[str]:
        found = [name for name in tables if has[name] >= {*columns}]
        found = [name for name in found if not (name in _MAIN[1:] or _other_name(name))] or found
        return [name for name in found if not re.fullmatch(_NO_LOG, name)] or found

    logs, orders, lines = having("user", "item"), having("basket", "user"), having("basket", "item")
    if len(logs) > 1:
        raise HyperrecError(
            f"{listing(tables[name].source for name in logs)} could each be the interactions; "
            "give one of them, or a glob of those that are, in place of the folder"
        )
    if not logs and len(orders) == len(lines) == 1:
        return _with_orders(tables.pop(lines[0]), tables.pop(orders[0]), options, notes)
    if logs or len(tables) == 1:
        return tables.pop((logs or [*tables])[0])
    found = [f"{table.source} has {table.columns()}" for table in tables.values()] + notes
    raise HyperrecError(
        f"{folder} has no interactions file, such as interactions.csv, nor a table with a user and "
        f"an item column, which --user and --item can name: {'; '.join(found) or 'it is empty'}"
    )


def _with_orders(lines: Table, orders: Table, options: DataOptions, notes: list[str]) -> Table:
    line_key, key = (_columns(table, options)["basket"] for table in (lines, orders))
    on_lines = as_ids(lines.frame[line_key], lines.where(line_key))
    heads = orders.frame.set_axis(as_ids(orders.frame[key], orders.where(key)))
    heads = heads[heads.index.notna()]
    if heads.index.has_duplicates:
        twice = heads.index[heads.index.duplicated()][0]
        raise HyperrecError(f"{orders.where(key)}: it lists the order {twice!r} twice")
    own = heads.drop(columns=[key, *(name for name in heads if name in lines.frame)])
    lines.frame = lines.frame.join(own.reindex(on_lines).set_axis(lines.frame.index))
    notes.append(f"joined {orders.source} to {lines.source} by {key}")
    lines.source, lines.notes = f"{lines.source} + {orders.source}", lines.notes + orders.notes
    return lines


def _find_node_table(tables: dict[str, Table], role: str, options: DataOptions) -> None:
    """`products.csv` is the items' table, and so is `books.csv` beside a log of `book_id`."""
    node, other = ("item", "user") if role == "items" else ("user", "item")
    own = squash(_columns(tables["interactions"], options).get(node, "")).removesuffix("id")
    found = [
        name
        for name, table in tables.items()
        if name not in _MAIN
        and (_other_name(name) == role or own in singulars(squash(name)))
        and not _has_hyperedges(table, options)
        and not {other, f"{other}id"} & {squash(str(column)) for column in table.frame}
    ]
    if len(found) > 1:
        raise HyperrecError(
            f"{listing(tables[name].source for name in found)} could each be the {role} table; "
            f"choose with --{role}"
        )
    if found:
        tables[role] = tables.pop(found[0])


def _used(tables: dict[str, Table], options: DataOptions, notes: list[str]) -> dict[str, Table]:
    """An export holds much else, such as tags that users gave to the items that are held out."""
    columns = {name: {squash(str(c)) for c in table.frame} for name, table in tables.items()}
    groups = [name for name, table in tables.items() if _has_hyperedges(table, options)]
    grouped = {column.removesuffix("id") for name in groups for column in columns[name]}
    kept = [*_MAIN, *groups, *(name for name in tables if grouped & {*singulars(name)})]
    if unused := [table.source for name, table in tables.items() if name not in kept]:
        notes.append(f"left out {listing(unused)}: not the log, its items, its users or a relation")
    return {name: table for name, table in tables.items() if name in kept}
