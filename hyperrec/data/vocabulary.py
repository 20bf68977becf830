"""The map between the user's IDs and row numbers. `id` is always text; `num` is always a row."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc


def as_text(values: pd.Series) -> pd.Series:
    """IDs as text, with empty ones missing. 7.0, as pandas stores 7 beside a gap, is "7"."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(object)
    if pd.api.types.is_float_dtype(values) or values.dtype == object:
        whole = [int(v) if isinstance(v, float) and v.is_integer() else v for v in values]
        values = pd.Series(whole, index=values.index, dtype=object)
    text = values.astype("str")
    return text.mask(text == "")


class Vocabulary:
    """Distinct IDs, in a fixed order."""

    def __init__(self, ids: Iterable[str]) -> None:
        self.ids = pd.Index(ids, dtype="str")

    @classmethod
    def of(cls, *columns: pd.Series) -> "Vocabulary":
        """Sorted, so that the numbers depend on the set of IDs and on no row's place."""
        return cls(pd.concat(columns).dropna().drop_duplicates().sort_values())

    def __len__(self) -> int:
        return len(self.ids)

    def nums(self, ids: pd.Series | pd.Index) -> np.ndarray:
        """The row of each ID, or -1 for an unknown one."""
        found = pc.index_in(pa.array(ids.astype("str")), value_set=pa.array(self.ids))
        return np.array(found.fill_null(-1), dtype=np.int64)
