"""Columns of a node table that name other nodes of that table, as `also_bought` does."""

import re
from collections.abc import Sequence, Set

import numpy as np
import pandas as pd

from hyperrec.data.codes import THINGS
from hyperrec.data.names import squash
from hyperrec.data.vocabulary import as_text

# Patterns for the squashed names of columns.
_RELATION = (
    "also|relat|similar|together|bought|viewed|recommend|upsell|crosssell|friend|follow|accessor|"
    "substitut|complement|alternativ|goeswith|next(?:item|product|sku)"
)
_COUNT = "count$|^num|^total"
# One small number a cell, under `followers` or `recommended_age`, is a quantity.
_ONE_NODE = (
    "also|together|upsell|crosssell|(?:id|item|product|sku|user|with|related|similar|friend|"
    "substitute|alternative|accessory|recommended|recommendation)$"
)
_NO_RELATION = (
    "parent|group|master|family|variant|(?<!a)tag|categor|genre|word|size|feature|"
    f"^(?:{THINGS}|actor|artist|director)(?:ids?|s|path)?$"
)
_SEPARATORS = (*map(re.escape, "|,;/"), r"\s+", "[-_:.]")
_UNMISTAKABLE = re.compile(r"\d{6}|[A-Za-z].*\d|\d.*[A-Za-z]")
_SAMPLE = 400
_CHARACTERS = 300


def columns_of_references(table: pd.DataFrame, node: str, log: pd.Series | None) -> list[str]:
    """The columns of a node table that name other nodes of its type, with any separator.

    Args:
        table: the IDs under `node`, and the columns to judge.
        log: the IDs of that node type in the interactions, if they have any.
    """
    listed = table[node].tolist()
    ids = {*listed, *([] if log is None else log.tolist())}
    alphabet = "".join({*"".join(listed[:: len(listed) // _SAMPLE + 1])} - {" "})
    return [n for n in table.columns.drop(node) if _lists_ids(table[n], table[node], ids, alphabet)]


def _lists_ids(cells: pd.Series, own: pd.Series, ids: Set[str], alphabet: str) -> bool:
    name = squash(str(cells.name))
    says_so = bool(re.search(_RELATION, name)) and not re.search(_COUNT, name)
    if not says_so and (re.search(_NO_RELATION, name) or cells.dtype.kind in "iufMb"):
        return False
    rows = np.flatnonzero(cells.notna())
    sample = cells.iloc[rows[:: len(rows) // _SAMPLE + 1]]
    text = as_text(sample.map(_flattened) if sample.dtype == object else sample).dropna()
    written = [cell[:_CHARACTERS] for cell in text.tolist()]
    owned, whole = [*zip(written, own[text.index].tolist(), strict=True)], "".join(written)
    separators = [s for s in _SEPARATORS if re.search(s, whole)]
    for separator in map(re.compile, [*separators, rf"[^\w{re.escape(alphabet)}]+"]):
        # Most columns show in a few cells that they name next to no node.
        few, _ = _parts(owned[:: len(owned) // 40 + 1], separator)
        if not says_so and len(few) > 30 and sum(part in ids for part in few) < 0.02 * len(few):
            continue
        parts, several = _parts(owned, separator)
        found = [part for part in parts if part in ids]
        if found and _are_references(found, parts, len(ids), name if says_so else "", several):
            return True
    return False


def _flattened(cell: object) -> object:
    parts = cell.values() if isinstance(cell, dict) else cell
    listed = isinstance(cell, list | tuple | set | dict | np.ndarray)
    return "|".join(str(_flattened(part)) for part in parts) if listed else cell  # type: ignore[attr-defined]


def _parts(cells: Sequence[tuple[str, str]], separator: re.Pattern[str]) -> tuple[list[str], bool]:
    """The parts of cells, less each cell's own ID; and whether any cell has several."""
    parts, several = [], False
    for cell, own in cells:
        bare = (part.strip("[](){}'\" ").removesuffix(".0") for part in separator.split(cell))
        its = [part for part in bare if part]
        parts += [part for part in its if part != own]
        several |= len(its) > 1
    return parts, several


def _are_references(
    found: list[str], parts: list[str], nodes: int, relation: str, several: bool
) -> bool:
    """Small numbers and plain words equal IDs by chance, so more of them must match.

    Args:
        relation: the column's name if it speaks of a relation, else empty.
    """
    distinct = len({*found})
    share = distinct / len({*parts})
    if sum(bool(_UNMISTAKABLE.search(part)) for part in found) > len(found) / 2:
        return bool(relation) or (share > 0.1 and len(found) > 0.1 * len(parts))
    if relation and (several or re.search(_ONE_NODE, relation) or not "".join(found).isdigit()):
        return share > 0.1 and (several or distinct > 2 or nodes < 10)
    widespread = distinct >= max(3, 0.3 * min(nodes, len(parts)))
    return several and widespread and len(found) > 0.9 * len(parts)
