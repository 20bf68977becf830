"""The map between the user's IDs and row numbers. `id` is always text; `num` is always a row."""

import re
from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

WHOLE_NUMBER = r"(-?(?:0|[1-9]\d*))(?:\.0+)?"
"""A whole number as an integer or a float is written. A padded one such as `007` is a code."""


def as_text(values: pd.Series) -> pd.Series:
    """IDs as text, with empty ones missing. 7.0, as pandas stores 7 beside a gap, is "7"."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(object)
    if pd.api.types.is_float_dtype(values) or values.dtype == object:
        values = pd.Series(list(map(_plain, values)), index=values.index, dtype=object)
    text = values.astype("str")
    return text.mask(empty) if (empty := text == "").any() else text


def _plain(value: object) -> object:
    if isinstance(value, bytes):  # Parquet from some databases holds text, or a UUID, as bytes
        return value.decode() if value.isascii() and value.decode().isprintable() else value.hex()
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return int(value)
    return value


def in_one_piece(values: pd.Series | pd.Index) -> pa.Array:
    """The values as one contiguous Arrow array, where pandas may hold several chunks."""
    return pa.table([pa.array(values)], [""])[0].combine_chunks()


def coded(values: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Each value's place among some values, or -1. A column that is stored so is not searched."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values.array.codes, values.array.categories
    if isinstance(values.dtype, pd.ArrowDtype) and pa.types.is_dictionary(
        values.dtype.pyarrow_dtype
    ):
        column = in_one_piece(values)
        return column.indices.fill_null(-1).to_numpy(), pd.Index(column.dictionary.to_pandas())
    return pd.factorize(values)


def among(ids: pd.Series | pd.Index, others: pd.Series | pd.Index) -> np.ndarray:
    """`isin` for text. pandas' own makes a Python object of each of the `others`."""
    text, wanted = (in_one_piece(x.astype("str")) for x in (ids, others))
    return pc.is_in(text, value_set=wanted, skip_nulls=True).to_numpy(zero_copy_only=False)


def holds_collections(values: pd.Series) -> bool:
    """Whether any cell is a list, a set, a dict or an array."""
    return values.dtype == object and any(
        isinstance(v, list | set | dict | np.ndarray) for v in values
    )


class Vocabulary:
    """Distinct IDs, in a fixed order."""

    def __init__(self, ids: Iterable[str]) -> None:
        self.ids = pd.Index(ids, dtype="str")

    @classmethod
    def numbering(cls, *columns: pd.Series) -> tuple[Vocabulary, list[np.ndarray]]:
        """The IDs in the columns, and each cell's row, or -1 for an empty one.

        They are sorted, so that the numbers depend on the set of IDs and on no row's place.
        """
        parts = [coded(column) for column in columns]
        used = [np.bincount(codes + 1, minlength=len(ids) + 1)[1:] > 0 for codes, ids in parts]
        texts = [as_text(pd.Series(ids)).where(u) for (_, ids), u in zip(parts, used, strict=True)]
        ids = pd.concat(texts, ignore_index=True)
        ranked = ids.sort_values().dropna()
        opens = (ranked != ranked.shift()).to_numpy()
        nums = np.full(len(ids), -1)
        nums[ranked.index] = np.cumsum(opens) - 1
        own = np.split(nums, np.cumsum([len(text) for text in texts[:-1]], dtype=int))
        rows = [np.append(its, -1)[codes] for its, (codes, _) in zip(own, parts, strict=True)]
        return cls(ranked[opens]), rows

    def __len__(self) -> int:
        return len(self.ids)

    def extended(self, ids: pd.Index) -> Vocabulary:
        """With those that it lacks after its own, whose numbers stay."""
        return Vocabulary(self.ids.append(ids[self.nums(ids) < 0]))

    def look_up(self, ids: object) -> tuple[np.ndarray, list[str]]:
        """For one ID or a few, as a caller passes them: the known ones' rows, and the others."""
        many = ids if isinstance(ids, Iterable) and not isinstance(ids, str | bytes) else [ids]
        names = [self.spelling(name) for name in many]
        rows = [self._rows[name] for name in names if name in self._rows]
        return np.array(rows, np.int64), [*dict.fromkeys(n for n in names if n not in self._rows)]

    def spelling(self, name: object) -> str:
        """An ID as text, and as it is written here if that differs only by a final `.0`."""
        text = str(_plain(name))
        if text in self._rows or not (number := re.fullmatch(WHOLE_NUMBER, text)):
            return text
        return next((t for t in (number[1], f"{number[1]}.0") if t in self._rows), text)

    def has_verbatim(self, names: Iterable[object]) -> bool:
        """Whether each is one of the IDs, as text and spelled as here."""
        rows = self._rows
        return all(isinstance(name, str) and name in rows for name in names)

    def row_of(self, name: object) -> int:
        """One ID's row, or -1 for an unknown one."""
        return self._rows.get(self.spelling(name), -1)

    def __contains__(self, name: object) -> bool:
        return self.spelling(name) in self._rows

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.ids.tolist())}

    def categorical(self, nums: np.ndarray) -> pd.Categorical:
        """The IDs of some rows, without a string for each."""
        return pd.Categorical.from_codes(nums, dtype=self._dtype, validate=False)

    @cached_property
    def _dtype(self) -> pd.CategoricalDtype:
        return pd.CategoricalDtype(self.ids)

    def nums_of_cells(self, cells: pd.Series) -> np.ndarray:
        """As `nums`, for a long column of any type."""
        codes, ids = coded(cells)
        if cells.dtype is self.__dict__.get("_dtype"):
            return codes
        return np.append(self.nums(as_text(pd.Series(ids))), -1)[codes]

    def nums(self, ids: pd.Series | pd.Index) -> np.ndarray:
        """The row of each ID, or -1 for an unknown one. `7` and `7.0` match, as in `spelling`."""
        asked, own = pa.array(ids.astype("str")), pa.array(self.ids)
        found = pc.index_in(asked, value_set=own)
        if found.null_count and any(pc.any(pc.ends_with(x, ".0")).as_py() for x in (asked, own)):
            plain = (
                pc.replace_substring_regex(x, f"^{WHOLE_NUMBER}$", r"\1") for x in (asked, own)
            )
            found = pc.coalesce(found, pc.index_in(next(plain), value_set=next(plain)))
        return np.array(found.fill_null(-1), dtype=np.int64)
