"""The map between the user's IDs and row numbers. `id` is always text; `num` is always a row."""

from collections.abc import Iterable
from functools import cached_property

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

    def extended(self, ids: pd.Index) -> "Vocabulary":
        """With those that it lacks after its own, whose numbers stay."""
        return Vocabulary(self.ids.append(ids[self.nums(ids) < 0]))

    def look_up(self, ids: object) -> tuple[np.ndarray, list[str]]:
        """For one ID or a few, as a caller passes them: the known ones' rows, and the others."""
        many = ids if isinstance(ids, Iterable) and not isinstance(ids, str | bytes) else [ids]
        names = [str(_plain(name)) for name in many]
        rows = [self._rows[name] for name in names if name in self._rows]
        return np.array(rows, np.int64), [*dict.fromkeys(n for n in names if n not in self._rows)]

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.ids.tolist())}

    def nums(self, ids: pd.Series | pd.Index) -> np.ndarray:
        """The row of each ID, or -1 for an unknown one."""
        found = pc.index_in(pa.array(ids.astype("str")), value_set=pa.array(self.ids))
        return np.array(found.fill_null(-1), dtype=np.int64)
