"""The pairs of a user and an item that `predict` is asked about."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from hyperrec.data.clean import clean_pairs, require_columns
from hyperrec.data.dataset import as_table
from hyperrec.data.layout import id_columns
from hyperrec.data.options import DataOptions
from hyperrec.data.readers import read_table
from hyperrec.errors import HyperrecError

type PairSource = pd.DataFrame | str | PathLike[str] | Iterable[tuple[object, object]]
_COLUMNS = ("user", "item", "scenario")


def read_pairs(
    source: PairSource, given: Mapping[str, Any], trained: Mapping[str, Any]
) -> pd.DataFrame:
    """`user`, `item` and any `scenario`, as text, in their order.

    The columns that the `given` options name must be there. Those of the `trained` ones may be.
    """
    given = {key: value for key, value in given.items() if value is not None}
    inherited = {key: value for key, value in trained.items() if key in _COLUMNS}
    options = DataOptions.parse(inherited | given, "the data options")
    if isinstance(source, str | PathLike):
        if not (path := Path(source)).is_file():
            raise HyperrecError(f"{path} is not a file")
        table = read_table(path, id_columns("pairs", options), options)
    elif isinstance(source, pd.DataFrame):
        table = as_table("pairs", source)
    else:
        rows, options = list(source), DataOptions()
        if not all(isinstance(row, tuple | list) and len(row) == 2 for row in rows):
            raise HyperrecError("pairs are a frame, a file, or a list of (user, item)")
        table = as_table("pairs", pd.DataFrame(rows, columns=["user", "item"], dtype=object))
    require_columns(table, map(given.get, _COLUMNS))
    return clean_pairs(table, options)
