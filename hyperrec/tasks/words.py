"""Nodes that share a word, in their own text or in reviews."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hyperrec.data import Train
from hyperrec.tasks.attributes import ColumnTask


@dataclass(frozen=True)
class Words(ColumnTask):
    """A hyperedge for each word that is neither rare nor everywhere."""

    min_nodes: int = 3
    max_share: float = 0.2
    """Commoner words than this are stop words, in any language."""

    def fit(self, train: Train) -> list[str]:
        texts = self.values(train)
        nodes_with = _words_by_node(texts).value_counts()
        # In a tiny catalogue a share is too few nodes to call any word common.
        most = max(self.max_share * texts.index.nunique(), 2 * self.min_nodes)
        return sorted(nodes_with.index[nodes_with.between(self.min_nodes, most)])

    def apply(self, train: Train, fitted: list[str]) -> pd.DataFrame:
        words = _words_by_node(self.values(train))
        return self.memberships(words[words.isin(fitted)])


@dataclass(frozen=True)
class ReviewWords(Words):
    """The same over the training reviews that a user wrote, or that an item received."""

    def values(self, train: Train) -> pd.Series:
        return train.interactions.set_index(self.node)[self.column].dropna()


def _words_by_node(texts: pd.Series) -> pd.Series:
    """Each distinct word of each node, in lower case, indexed by node ID."""
    text = pc.utf8_lower(pa.array(texts, type=pa.large_string()))
    # One pass drops markup and apostrophes' tails; Chinese, which has no spaces, goes by character.
    text = pc.replace_substring_regex(text, r"</?[a-z][^<>]*>|&#?\w+;|['’]\pL*|(\p{Han})", r" \1 ")
    lists = pc.split_pattern_regex(text, r"[^\pL\pN\pM]+")
    codes, words = pd.factorize(pc.list_flatten(lists).to_pandas())
    owners, nodes = pd.factorize(texts.index)
    owner = owners[np.asarray(pc.list_parent_indices(lists))]
    kept = np.asarray(words.str.fullmatch(r"..+|\p{Han}"), dtype=bool)[codes]
    owner, codes = np.divmod(pd.unique(owner[kept] * len(words) + codes[kept]), max(len(words), 1))
    return pd.Series(pd.Categorical.from_codes(codes, words), index=nodes[owner])
