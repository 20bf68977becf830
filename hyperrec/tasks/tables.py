"""Side tables: relations, and memberships as given."""

from dataclasses import dataclass

import pandas as pd

from hyperrec.data import Train
from hyperrec.tasks.base import Task


@dataclass(frozen=True)
class MembershipTable(Task):
    """The hyperedges that a side table lists, one membership a row.

    Args:
        table: the name of a table with the node type's column, `hyperedge`, and optionally `weight`
            and `role`.
    """

    table: str

    def apply(self, train: Train, fitted: None) -> pd.DataFrame:
        return train.table(self.table)


@dataclass(frozen=True)
class Relation(Task):
    """Each node with its related nodes is a hyperedge, named after that node.

    Args:
        table: the name of a table with the node type's column, `related`, and optionally `weight`.
    """

    table: str

    def apply(self, train: Train, fitted: None) -> pd.DataFrame:
        pairs = train.table(self.table).dropna(subset="related")
        pairs = pairs[pairs[self.node] != pairs["related"]]
        related = pairs.assign(hyperedge=pairs[self.node], **{self.node: pairs["related"]})
        related = related.filter([self.node, "hyperedge", "weight"])
        # The node itself weighs as much as its closest relation.
        heads = related.drop(columns=self.node).groupby("hyperedge", as_index=False).max()
        return pd.concat([heads.assign(**{self.node: heads["hyperedge"]}), related])
