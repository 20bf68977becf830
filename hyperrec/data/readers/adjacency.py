"""Adjacency lists, as LightGCN and UPRTH ship them: IDs with spaces between, and no header."""

import pandas as pd

from hyperrec.data.names import PART_NAMES
from hyperrec.data.table import NotATable, Table


def layout(stem: str) -> tuple[str, str] | None:
    """What a line holds, by the file's name: the node type, and what follows the first ID."""
    name = stem.lower()
    prefix, _, rest = name.partition("_")
    if name in ("interactions", *PART_NAMES):
        return "user", "items"
    if "together" in name or "friend" in name:
        return ("user" if prefix == "user" or "friend" in name else "item"), "members"
    # `user_item.txt` holds the test rows too, and `user_list.txt` only maps IDs.
    describes = prefix in ("user", "item") and not rest.startswith(("user", "item", "list"))
    return (prefix, "values") if describes and rest else None


def read(text: str, source: str, node: str, rest: str) -> Table:
    """Read an adjacency list as a table of pairs.

    Args:
        text: the file's contents.
        source: how messages refer to the file.
        node: the node type of each line's first ID.
        rest: what the other IDs are, as `layout` gives it: that node's `items`, its fellow
            `members` in one hyperedge, or else its hyperedges.
    """
    lines = [line.split() for line in text.split("\n")]
    for number, line in enumerate(lines, 1):
        if len(line) == 1 and ("," in line[0] or "::" in line[0]):
            raise NotATable(
                f"{source}, line {number}: an adjacency list has spaces between its IDs"
            )
    tokens = pd.Series(lines, index=range(1, len(lines) + 1), dtype=object).explode().dropna()
    tokens = tokens.astype("str")
    heads = tokens[~tokens.index.duplicated()]
    widths = {len(line) for line in lines if line}
    if rest != "members" and len(widths) == 1 and max(widths) > 2 and not heads.is_unique:
        raise NotATable(f"{source} looks like columns, not an adjacency list; give it a header")
    if rest == "members":
        columns = {node: tokens.array, "hyperedge": tokens.index.astype("str")}
    else:
        following = tokens.index.duplicated()
        heads = heads.reindex(tokens.index[following])
        columns = {
            node: heads.array,
            "item" if rest == "items" else "hyperedge": tokens[following].array,
        }
    return Table(pd.DataFrame(columns), source, untyped=True)
