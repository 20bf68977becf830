r"""Regular expressions over columns of text, in RE2's syntax.

These call pyarrow, because pandas 3.0.0 compiles patterns with `re`, which has no `\pL`.
"""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

# The scripts that are written without spaces, each as the inside of a character class.
HAN = r"\p{Han}"
KANA = r"\p{Hiragana}\p{Katakana}ーｰﾞﾟ"
THAI = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"


def contains(text: pd.Series, pattern: str) -> pd.Series:
    """Whether the pattern occurs in each cell. A missing cell gives False."""
    found = pc.match_substring_regex(as_arrow(text), pattern).fill_null(False)
    return found.to_pandas().set_axis(text.index)


def count(text: pd.Series, pattern: str) -> pd.Series:
    """How often the pattern occurs in each cell."""
    return pc.count_substring_regex(as_arrow(text), pattern).to_pandas().set_axis(text.index)


def extract(text: pd.Series, pattern: str) -> pd.DataFrame:
    """A column for each named group. The row of a cell that does not match is missing."""
    found = pc.extract_regex(as_arrow(text), pattern)
    groups = pa.table(found.flatten(), [field.name for field in found.type])
    return groups.to_pandas().set_axis(text.index)


def is_named(column: object, pattern: str) -> bool:
    """Whether the pattern occurs in a column's name, read as words: `itemNo` is `item no`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z\d])", " ", str(column)).replace("#", " no")
    return bool(re.search(pattern, " ".join(re.findall(r"[^\W_]+", spaced.lower()))))


def spread(values: pd.Series) -> pd.Series:
    """A sample of a thousand or two of the values that are present, from all over the column."""
    step = max(values.count() // 1000, 1)
    if values.hasnans:
        return values.iloc[np.flatnonzero(values.notna())[::step]]
    return values.iloc[::step]


def as_arrow(text: pd.Series) -> pa.Array:
    """The cells as an array for pyarrow's functions."""
    return pa.array(text, type=pa.large_string())


def flattened(lists: pa.Array) -> tuple[pd.Series, np.ndarray]:
    """The elements of all the lists, and the row of each."""
    return pc.list_flatten(lists).to_pandas(), np.asarray(pc.list_parent_indices(lists))
