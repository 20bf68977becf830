"""Side data that repeats the log, such as an item's `buyers`, and so would give away the test."""

import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hyperrec.data.groups import first_rows, is_first
from hyperrec.data.kinds import HIDDEN_COLUMNS, Column
from hyperrec.data.lists import LIST_SEPARATOR, split_lists
from hyperrec.data.names import squash
from hyperrec.data.vocabulary import Vocabulary, among, as_text

if TYPE_CHECKING:
    from hyperrec.data.dataset import Dataset

NO_PAIR = -1
_SAMPLE = 2_000
_FEW = 100
_SPEAKS_OF_THE_LOG = (
    "user|customer|buyer|item|product|sku|order|basket|session|last|latest|recent|next|fav|"
    "bought|purchas|history|hyperedge|ids?$"
)
_ELEMENT = r"""[^|,;\s\[\](){}'"]+"""


@dataclass(frozen=True)
class SidePairs:
    """A *pair* is the first row of the interactions with that user and item, or `NO_PAIR`."""

    columns: dict[tuple[str, str], pd.DataFrame]
    """By node type and column, each cell's `element`s with their `pair`s, indexed by the node."""
    tables: dict[str, np.ndarray]
    """By table, each row's pair."""

    def retyped(self, column: Column) -> Column:
        """A column that names pairs holds `ids`, whatever its cells look like."""
        if column.kind == "ignore" or (column.node, column.name) not in self.columns:
            return column
        remark = "it names pairs of the log, so the split cuts it as it does the log"
        return replace(column, kind="ids", remark=remark)

    def nodes_without(self, node: str, table: pd.DataFrame, hidden: np.ndarray) -> pd.DataFrame:
        """A node type's table, less the elements whose pair `hidden` marks."""
        for (its_node, name), cells in self.columns.items():
            if its_node == node:
                kept = cells["element"][~hidden[cells["pair"]]]
                joined = kept.groupby(level=0).agg(LIST_SEPARATOR.join)
                table = table.assign(**{name: joined.reindex(table.index).astype("str")})
        return table


def find_side_pairs(data: Dataset) -> SidePairs:
    """The columns and tables that name a user with an item far more often than chance would."""
    log, columns, tables = _Log(data), {}, {}
    for node in ("user", "item"):
        for name, cells in data.nodes[node].drop(columns=[node]).items():
            sample = cells.dropna().head(_SAMPLE)
            if name in HIDDEN_COLUMNS or not _may_name_partners(sample, log, node):
                continue
            if not log.repeated_by(node, _elements(sample, log, node)):
                continue
            elements = _elements(cells.dropna(), log, node)
            pair = log.pairs(node, elements.index.to_numpy(), log.partners(node, elements))
            columns[node, name] = pd.DataFrame({"element": elements, "pair": pair})
    for name, table in data.tables.items():
        if (of_rows := _pairs_of_table(table, log)) is not None:
            tables[name] = of_rows
    return SidePairs(columns, tables)


def _may_name_partners(cells: pd.Series, log: _Log, node: str) -> bool:
    """A quick look at a few cells, which is all that most columns need."""
    few = as_text(cells.iloc[:: len(cells) // _FEW + 1]).dropna().tolist()
    parts = [part.strip() for cell in few for part in cell.split(LIST_SEPARATOR)[:_FEW]]
    words = [word for part in parts for word in re.findall(_ELEMENT, part[:500])]
    named = log.partners(node, pd.Series(parts + words, dtype="str")) >= 0
    return any(x.sum() > 0.05 * len(x) for x in np.split(named, [len(parts)]))


def _elements(cells: pd.Series, log: _Log, node: str) -> pd.Series:
    """A row for each element of a cell, by any separator. An ID may itself hold separators."""
    parts = split_lists(as_text(cells).dropna())
    whole = log.partners(node, parts) >= 0
    smaller = parts[~whole].str.findall(_ELEMENT).explode().dropna().astype("str")
    return pd.concat([parts[whole], smaller]).sort_index(kind="stable").rename(cells.name)


def _pairs_of_table(table: pd.DataFrame, log: _Log) -> np.ndarray | None:
    nums = {n: log.data.vocabularies[n].nums(table[n]) for n in ("user", "item") if n in table}
    if len(nums) == 2:
        return log.pairs("item", nums["item"], nums["user"])
    if not nums or "hyperedge" not in table:
        return None
    ((node, own),) = nums.items()
    labels = table["hyperedge"].set_axis(own)
    if log.repeated_by(node, labels.iloc[:: len(labels) // _SAMPLE + 1]):
        return log.pairs(node, own, log.partners(node, labels))
    partners = log.partners_by_members(node, own, pd.factorize(labels)[0])
    return None if partners is None else log.pairs(node, own, partners)


class _Log:
    """An item's *partner* is a user, who may be named by a basket or a session; and vice versa."""

    def __init__(self, data: Dataset) -> None:
        self.data, self.nums = data, {"user": data.user_num, "item": data.item_num}

    def partners(self, node: str, labels: pd.Series) -> np.ndarray:
        """The partner that each label names, or -1. A basket that users share names nobody."""
        partner = self.data.vocabularies[_other(node)].nums(labels)
        for groups in self._groups(node)[1:]:
            asked = among(groups, labels)
            owners = pd.DataFrame({"group": groups[asked], "user": self.data.user_num[asked]})
            owners = owners.drop_duplicates().drop_duplicates("group", keep=False)
            owner = np.append(owners["user"], -1)[Vocabulary(owners["group"]).nums(labels)]
            partner = np.where(partner >= 0, partner, owner)
        return partner

    def pairs(self, node: str, own: np.ndarray, partner: np.ndarray) -> np.ndarray:
        user, item = (own, partner) if node == "user" else (partner, own)
        asked = (user >= 0) & (item >= 0)
        rows = np.flatnonzero(self._marked("user", user[asked])[self.data.user_num])
        rows = rows[self._marked("item", item[asked])[self.data.item_num[rows]]]
        first = first_rows(
            np.append(self.data.user_num[rows], user), np.append(self.data.item_num[rows], item)
        )[len(rows) :]
        return np.append(rows, NO_PAIR)[np.minimum(first, len(rows))]

    def repeated_by(self, node: str, labels: pd.Series) -> bool:
        """`labels` is indexed by node. Small numbers are sizes as well as IDs, hence a control."""
        partner, own = self.partners(node, labels), labels.index.to_numpy()
        if (partner >= 0).sum() <= 0.2 * len(labels):
            return False
        shuffled = np.random.default_rng(0).permutation(partner)
        pairs = self.pairs(node, np.tile(own, 2), np.append(partner, shuffled))
        found, chance = (pairs >= 0).reshape(2, -1).sum(axis=1)
        digits = labels.str.isdigit().all()
        if digits and not re.search(_SPEAKS_OF_THE_LOG, squash(str(labels.name))):
            # An age or a price matches in a small or a dense log, and now and then in any.
            whole, margin = bool(found - chance >= 8), 3.5 * (found + chance) ** 0.5
        else:
            whole, margin = True, 3 * (chance + 1) ** 0.5
        # A code such as a country's may go with some items, and happen to spell the ID of one.
        coded = digits and labels.nunique() < len(labels) / 5
        least = max(chance + margin, coded * len(labels) / 2)
        return bool((whole and found == len(labels)) or found > least)

    def partners_by_members(
        self, node: str, own: np.ndarray, hyperedge: np.ndarray
    ) -> np.ndarray | None:
        """Each membership's partner, if the hyperedges are the log's groups under other names."""
        codes = np.random.default_rng(0).integers(2**62, size=len(self.data.nodes[node]) + 1)

        def fingerprints(member: np.ndarray, group: np.ndarray) -> np.ndarray:
            sums, once = np.zeros(group.max() + 2, np.int64), is_first(group, member)
            np.add.at(sums, group[once], codes[member[once]])
            return sums[group]

        large = np.bincount(hyperedge + 1)[hyperedge + 1] >= 3  # pairs coincide by chance
        if not large.any():
            return None
        asked = fingerprints(own, hyperedge)
        for labels in self._groups(node):
            known = fingerprints(self.nums[node], pd.factorize(labels)[0])
            prints, rows = np.unique(known, return_index=True)
            places = pd.Index(prints).get_indexer(asked)
            if (places[large] >= 0).mean() > 0.5:
                return np.append(self.nums[_other(node)][rows], -1)[places]
        return None

    def _marked(self, node: str, nums: np.ndarray) -> np.ndarray:
        return np.bincount(nums, minlength=len(self.data.nodes[node])) > 0

    def _groups(self, node: str) -> list[pd.Series]:
        """The columns of the log that group this node type. The other node type comes first."""
        visits = ["basket", "session"] if node == "item" else []
        events = self.data.interactions
        return [events[name] for name in (_other(node), *visits) if name in events]


def _other(node: str) -> str:
    return "user" if node == "item" else "item"
