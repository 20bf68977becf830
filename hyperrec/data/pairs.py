"""The pairs of a user and an item that `predict` is asked about."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from hyperrec.data.clean import clean_pairs
from hyperrec.data.dataset import as_table
from hyperrec.data.names import spellings
from hyperrec.data.options import DataOptions
from hyperrec.data.readers import read_table
from hyperrec.errors import HyperrecError

PairSource: TypeAlias = pd.DataFrame | str | PathLike[str] | Iterable[tuple[object, object]]


def read_pairs(source: PairSource, options: DataOptions) -> pd.DataFrame:
    """`user`, `item` and any `scenario`, as text, in the order given."""
    if isinstance(source, str | PathLike):
        if not (path := Path(source)).is_file():
            raise HyperrecError(f"{path} is not a file")
        ids = {spelling for node in ("user", "item") for spelling in spellings(node, options)}
        return clean_pairs(read_table(path, ids, options), options)
    if not isinstance(source, pd.DataFrame):
        rows = list(source)
        if not all(isinstance(row, tuple | list) and len(row) == 2 for row in rows):
            raise HyperrecError("pairs are a frame, a file, or a list of (user, item)")
        source = pd.DataFrame(rows, columns=["user", "item"], dtype=object)
    return clean_pairs(as_table("pairs", source), options)
