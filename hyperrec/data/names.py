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
    "basket": "basket basketid orderid",
    "session": "session sessionid",
    "weight": "weight",
    "split": "split",
    "label": "label",
    "related": "related",
    "hyperedge": "hyperedge",
    "role": "role",
}
INTERACTION_COLUMNS = tuple(n for n in _SPELLINGS if n not in ("related", "hyperedge", "role"))
SIDE_COLUMNS = ("related", "hyperedge", "role", "weight", "timestamp", "label")


def squash(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def spellings(name: str, options: DataOptions) -> list[str]:
    """Squashed spellings of a standard column or a node type, the user's own choice first."""
    usual = _SPELLINGS.get(name, f"{squash(name)} {squash(name)}id").split()
    chosen = chosen_column(name, options)
    return [squash(chosen), *usual] if chosen else usual


def chosen_column(name: str, options: DataOptions) -> str | None:
    return {"user": options.user, "item": options.item, "timestamp": options.timestamp}.get(name)


def standard_names(
    columns: Iterable[str], wanted: Iterable[str], options: DataOptions, source: str
) -> dict[str, str]:
    """A renaming that gives each `wanted` column, where present, its standard name."""
    columns = list(columns)
    renaming: dict[str, str] = {}
    # The user's choices go first, so that `--user session_id` is not also taken as the session.
    for name in sorted(wanted, key=lambda name: chosen_column(name, options) is None):
        free = [column for column in columns if column not in renaming]
        found = [c for spelling in spellings(name, options) for c in free if squash(c) == spelling]
        if not found:
            continue
        settled = squash(found[0]) in (name, squash(chosen_column(name, options) or name))
        if name in ("user", "item") and len(found) > 1 and not settled:
            raise HyperrecError(
                f"{source}: {listing(found)} could each be the {name} column; choose with --{name}"
            )
        renaming[found[0]] = name
    # A column that had a standard name, and lost it to the user's choice, steps aside.
    displaced = [c for c in columns if c not in renaming and c in renaming.values()]
    return renaming | {column: f"{column} (original)" for column in displaced}
