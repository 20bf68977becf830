"""Which column of a catalogue holds the log's IDs, and whether it holds enough of them."""

import re

import pandas as pd

from hyperrec.data.names import every_spelling, spellings, squash
from hyperrec.data.options import DataOptions
from hyperrec.data.table import Table
from hyperrec.data.vocabulary import Vocabulary, among, as_text, holds_collections
from hyperrec.errors import HyperrecError, listing

_KEY_NAME = r".*(?:id|code|sku|no|nr|number|key|ref|ean|upc|gtin|isbn|asin|handle|email)"
_CLOSE = 0.8
"""A second column that holds this share of the best one's matches could as well be the key."""


def key_column(table: Table, node: str, log: pd.Series | None, options: DataOptions) -> str:
    """The column of a node table that holds the node's IDs.

    Args:
        log: the distinct IDs in the interactions, named as their column is written there. With
            `None`, only the columns' names can decide.
    """
    columns = {squash(name): name for name in reversed(table.frame.columns)}
    if (log is not None or node not in table.frame) and (chosen := options.keys.get(node)):
        if squash(chosen) not in columns:
            raise HyperrecError(
                f"{table.source} has no column {chosen!r}; it has {table.columns()}"
            )
        return columns[squash(chosen)]
    same = [*([] if log is None else [squash(str(log.name))]), f"{node}id", node]
    usual = spellings(node, options) if log is None else [*same, *every_spelling(node, options)]
    named = [columns[name] for name in dict.fromkeys([*usual, "id"]) if name in columns]
    own = [name for name in named if squash(name) in same]
    # Row numbers and ranks match any small IDs, so a column under the log's own name goes first.
    if log is not None and not (own and among(log, as_text(table.frame[own[0]])).mean() >= 0.5):
        named = _matching(table, node, log, named, own) or named
    if not named:
        raise HyperrecError(
            f"{table.source} has no {node} column among {table.columns()}; "
            f'name it with keys.{node} = "COLUMN" in dataset.toml'
        )
    return named[0]


def _matching(
    table: Table, node: str, log: pd.Series, named: list[str], own: list[str]
) -> list[str]:
    """The column that holds most of the log's IDs, if any holds some."""
    wanted, keys = _loosely(log), {}
    for name, cells in table.frame.items():
        if not holds_collections(cells):
            text = as_text(cells)
            if name in named or (2 * text.nunique() >= text.count() and text.str.len().max() < 200):
                keys[name] = _loosely(text)
    held = {name: int(among(wanted, ids).sum()) for name, ids in keys.items()}
    most = max(held.values(), default=0)
    if not most:
        return []
    if mine := [name for name in own if held.get(name, 0) >= most / 2]:
        return mine
    likely = [n for n in held if n in named or re.fullmatch(_KEY_NAME, squash(n))]
    ranked = sorted(held, key=lambda name: (-held[name], name not in likely))
    best = ranked[0]
    for other in ranked[1:]:
        close = held[other] >= (_CLOSE if best in likely else 0.5) * most
        if close and (other in likely or best not in likely) and not keys[other].equals(keys[best]):
            raise HyperrecError(
                f"{table.source}: {best!r} and {other!r} both hold IDs of the log's {log.name!r}; "
                f'choose with keys.{node} = "{best}" or "{other}" in dataset.toml'
            )
    return [best] if best in likely or 2 * most >= min(len(log), len(table.frame)) else []


def _loosely(ids: pd.Series) -> pd.Series:
    """Without what a spreadsheet or a database adds or drops: case, spaces, zeros, a `.0`."""
    return ids.str.strip().str.lower().str.replace(r"^0+\B|\.0+$", "", regex=True)


def check_match(
    ids: pd.Series, log: pd.Series, table: Table, chosen: bool, notes: list[str]
) -> None:
    """Refuse a table that hardly matches the log, and count the IDs that it lacks.

    Args:
        ids: the table's IDs, under the name of their node type.
        log: the distinct IDs in the interactions, named as their column is written there.
        chosen: whether the user named their column, and so vouches for a small overlap.
    """
    node, absent = ids.name, log[~among(log, ids)]
    if absent.empty:
        return
    shared, spare = len(log) - len(absent), ids[~among(ids, log)]
    where = table.where(node)
    insist = f'if that is right, set keys.{node} = "{table.written[node]}" in dataset.toml'
    if not chosen and (twins := _twins(spare, absent)):
        raise HyperrecError(
            f"{where} has {twins[0]!r} where the log's {log.name!r} has {twins[1]!r}, and so for "
            f"{twins[2]:,} {node}s; write them alike. They count as different IDs; {insist}"
        )
    if len(ids) and not shared:
        raise HyperrecError(
            f"{where} and the log's {log.name!r} share no {node}: one has IDs like "
            f"{ids.iloc[0]!r}, the other like {log.iloc[0]!r}"
        )
    if not chosen and 2 * shared < min(len(log), len(ids)):
        raise HyperrecError(
            f"{where} has only {shared:,} of the {len(log):,} {node}s in the log's {log.name!r}, "
            f"and lacks {listing(absent, 3)}; {insist}"
        )
    notes.append(
        f"{where} lacks {len(absent):,} of the log's {len(log):,} {node}s, which get no "
        f"attributes: {listing(absent, 3)}"
    )


def check_spelling(ids: pd.Series, known: Vocabulary, where: str) -> None:
    """Refuse a column of a relation that writes the nodes' IDs in another way, as `3` for `003`."""
    ids = ids.dropna().drop_duplicates()
    if len(spare := ids[~among(ids, known.ids)]):
        absent = known.ids[~among(known.ids, ids)].to_series()
        if twins := _twins(spare, absent):
            raise HyperrecError(
                f"{where} has {twins[0]!r} where the other tables have {twins[1]!r}, and so for "
                f"{twins[2]:,} IDs; write them alike"
            )


def _twins(ids: pd.Series, others: pd.Series) -> tuple[str, str, int] | None:
    """If too many unmatched IDs to be chance match loosely: one from each side, and how many."""
    loose = _loosely(ids)
    twins = others[among(_loosely(others), loose)]
    if len(twins) <= max(1, 0.1 * min(len(ids), len(others))):
        return None
    return ids[loose == _loosely(twins).iloc[0]].iloc[0], twins.iloc[0], len(twins)
