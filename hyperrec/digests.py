"""Short digests of data, by which a resumed training notices a change."""

import hashlib

import numpy as np
import pandas as pd
from pandas.util import hash_pandas_object


def digest(*arrays: np.ndarray | None) -> str:
    """Of the bytes of some arrays."""
    summed = hashlib.sha256()
    for array in arrays:
        summed.update(b"" if array is None else np.ascontiguousarray(array).data)
    return summed.hexdigest()[:16]


def digest_of_rows(*tables: pd.DataFrame) -> str:
    """Of the cells of some tables."""
    return digest(
        *(hash_pandas_object(t, index=False).to_numpy() for t in tables if len(t.columns))
    )
