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
        values = pd.Series(list(map(_plain, values)), index=values.index, dtype=object)
    text = values.astype("str")
    return text.mask(text == "")


def _plain(value: object) -> object:
    if isinstance(value, bytes):  # Parquet from some databases holds text, or a UUID, as bytes
        return value.decode() if value.isascii() and value.decode().isprintable() else value.hex()
    return int(value) if isinstance(value, float) and value.is_integer() else value


def holds_collections(values: pd.Series) -> bool:
    return values.dtype == object and any(
        isinstance(v, list | set | dict | np.ndarray) for v in values
    )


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
