"""Nodes that share a word, in their own text or in reviews."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hyperrec.data import Train
from hyperrec.data.categories import fold, one_spelling
from hyperrec.data.patterns import HAN, KANA, THAI, as_arrow, contains, flattened
from hyperrec.tasks.attributes import ColumnTask

_MARKUP = r"</?[a-z][^<>]*>|&#?\w+;|['’]\pL*"
_BETWEEN_WORDS = r"[^\pL\pN\pM]+"


@dataclass(frozen=True)
class Words(ColumnTask):
    """A hyperedge for each word of a text column that is neither rare nor everywhere.

    In Chinese and Japanese each pair of neighbouring characters counts as a word, as does each
    Chinese character. In Thai, Lao, Khmer and Burmese each run of three letters does.

    Args:
        column: a column of the nodes' table that holds text.
        min_nodes: the fewest nodes that must have a word.
        max_share: a word that a greater share of the nodes with text have is a stop word, in any
            language. One that at most twice `min_nodes` have never is.
    """

    min_nodes: int = 3
    max_share: float = 0.2

    def fit(self, train: Train) -> list[str]:
        texts = self.values(train)
        nodes_with = _words_by_node(texts).value_counts()
        # In a tiny catalogue a share is too few nodes to call any word common.
        most = max(self.max_share * texts.index.nunique(), 2 * self.min_nodes)
        return sorted(nodes_with.index[nodes_with.between(self.min_nodes, most)])

    def apply(self, train: Train, fitted: list[str]) -> pd.DataFrame:
        words = _words_by_node(self.values(train))
        # These texts may spell a word otherwise than those that were fitted.
        names = pd.Series(fitted, dtype="str").sort_values()
        names = names.groupby(fold(names)).first()
        known = names.index.get_indexer(fold(pd.Series(words.cat.categories)))[words.cat.codes]
        found = pd.Categorical.from_codes(known[known >= 0], names)
        return self.memberships(pd.Series(found, index=words.index[known >= 0]))


@dataclass(frozen=True)
class ReviewWords(Words):
    """As `Words`, over the training reviews that a user wrote, or that an item received.

    Args:
        column: the log's column that holds the reviews.
    """

    def values(self, train: Train) -> pd.Series:
        return train.interactions.set_index(self.node)[self.column].dropna()


def _words_by_node(texts: pd.Series) -> pd.Series:
    """Each distinct word of each node, in lower case and in one spelling, indexed by node ID."""
    text = pc.utf8_lower(as_arrow(texts))
    # One pass drops markup and apostrophes' tails; Chinese, which has no spaces, goes by character.
    spaced = pc.replace_substring_regex(text, rf"{_MARKUP}|([{HAN}])", r" \1 ")
    found = [flattened(pc.split_pattern_regex(spaced, _BETWEEN_WORDS))]
    foreign = np.flatnonzero(~texts.astype("str").str.isascii())
    if len(unspaced := foreign[contains(texts.iloc[foreign], f"[{HAN}{KANA}{THAI}]")]):
        found += [(words, unspaced[rows]) for words, rows in _ngrams(text.take(unspaced))]
    codes, written = pd.factorize(pd.concat([words for words, _ in found]))
    words = pd.Series(written)
    words = words.where(contains(words, rf"..|[{HAN}]"))
    spelling, words = pd.factorize(one_spelling(words) if len(foreign) else words)
    codes, (owners, nodes) = spelling[codes], pd.factorize(texts.index)
    owner = owners[np.concatenate([rows for _, rows in found])]
    pairs = pd.unique((owner * len(words) + codes)[codes >= 0])
    owner, codes = np.divmod(pairs, max(len(words), 1))
    return pd.Series(pd.Categorical.from_codes(codes, words), index=nodes[owner])


def _ngrams(text: pa.Array) -> Iterator[tuple[pd.Series, np.ndarray]]:
    """Runs of neighbouring characters, which stand in for words where no spaces are written."""
    text = pc.replace_substring_regex(text, f"{_MARKUP}|{_BETWEEN_WORDS}", " . ")
    text = pc.replace_substring_regex(text, rf"([{HAN}{KANA}{THAI}]\pM*)", r" \1 ")
    units, rows = flattened(pc.ascii_split_whitespace(pc.ascii_trim_whitespace(text)))
    spaced = ~contains(units, f"^[{HAN}{KANA}{THAI}]").to_numpy()
    yield units[spaced], rows[spaced]  # such as a Latin brand amid kana
    for script, size in ((HAN + KANA, 2), (THAI, 3)):
        inside = contains(units, f"^[{script}]").to_numpy()
        starts = np.arange(len(units) - size + 1)
        for step in range(size):
            starts = starts[inside[starts + step] & (rows[starts + step] == rows[starts])]
        first, *rest = (units.array.take(starts + step) for step in range(size))
        yield pd.Series(sum(rest, first)), rows[starts]
