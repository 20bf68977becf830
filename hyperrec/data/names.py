"""The usual spellings of the columns that hyperrec understands."""

import re
from collections.abc import Iterable

from hyperrec.data.options import DataOptions
from hyperrec.errors import HyperrecError, listing

# In order of preference. Case, spaces and punctuation are ignored.
_SPELLINGS = {
    "user": "user userid uid reviewerid customerid customer visitorid",
    "item": "item itemid iid asin movieid productid product sku articleid",
    "timestamp": "timestamp unixreviewtime time datetime date ts eventtime createdat reviewtime "
    "orderdate invoicedate",
    "position": "position",
    "rating": "rating overall stars",
    "review": "review reviewtext",
    "scenario": "scenario",
    "event": "event eventtype",
    "basket": "basket basketid orderid invoiceno",
    "session": "session sessionid",
    "weight": "weight",
    "split": "split",
    "label": "label",
    "related": "related",
    "hyperedge": "hyperedge",
    "role": "role",
}
INTERACTION_COLUMNS = tuple(n for n in _SPELLINGS if n not in ("related", "hyperedge", "role"))
PART_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["valid", "validation", "val", "dev"], "valid"),
    "test": "test",
}
SIDE_COLUMNS = ("related", "hyperedge", "role", "weight", "timestamp", "label")


def squash(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def spellings(name: str, options: DataOptions) -> list[str]:
    """Squashed spellings of a standard column or a node type, the user's own choice first."""
    usual = _SPELLINGS.get(name, f"{squash(name)} {squash(name)}id").split()
    chosen = chosen_column(name, options)
    return usual if chosen is None else [squash(chosen), *usual] if chosen else []


def chosen_column(name: str, options: DataOptions) -> str | None:
    return getattr(options, name, None) if name in INTERACTION_COLUMNS else None


def standard_names(
    columns: Iterable[str], wanted: Iterable[str], options: DataOptions, source: str
) -> dict[str, str]:
    """A renaming that gives each `wanted` column, where present, its standard name."""
    columns, wanted = list(columns), list(wanted)
    renaming: dict[str, str] = {}
    # The user's choices go first, so that `--user session_id` is not also taken as the session.
    for name in sorted(wanted, key=lambda name: chosen_column(name, options) is None):
        free = [column for column in columns if column not in renaming]
        found = [c for spelling in spellings(name, options) for c in free if squash(c) == spelling]
        if found and chosen_column(name, options) is None and _in_doubt(name, found):
            flag = "time" if name == "timestamp" else name
            raise HyperrecError(
                f"{source}: {listing(found)} could each be the {name} column; choose with --{flag}"
            )
        if found:
            renaming[found[0]] = name
    # A column that has a standard name, and lost its meaning to the user's choice, steps aside.
    displaced = [column for column in columns if column in wanted and column not in renaming]
    return renaming | {column: f"{column} (original)" for column in displaced}


def _in_doubt(name: str, found: list[str]) -> bool:
    """Whether choosing the first of these columns could silently be wrong."""
    first, *others = map(squash, found)
    if name == "timestamp":
        return bool(others) and first not in ("timestamp", "unixreviewtime")
    # Beside `user_id`, a column called `user` is often a name, which two users can share.
    return name in ("user", "item") and bool(others) and (first != name or f"{name}id" in others)
