"""Reading the files of a later day as the run's own were read."""

from typing import Any

import pandas as pd

from hyperrec.data import Dataset, load
from hyperrec.data.dates import DatesInDoubt
from hyperrec.run.run import Run

_NEAR = pd.Timedelta(days=13)
"""Under half of the least gap between two readings of a day and a month."""


def load_later(run: Run, **given: Any) -> Dataset:
    """`hr.load`, with the run's options where none are `given`.

    One day's `01/02/2024` could be either of two dates. It is the one that follows on from the run.
    """
    options = run.manifest["data_options"] | {"partial": "ignore" not in given} | given
    try:
        return load(**options)
    except DatesInDoubt as doubt:
        times = run.contents.tables["events"].get("timestamp")
        if times is None or times.dtype.kind != "M":
            raise
        near = [form for form, last in doubt.latest.items() if abs(last - times.max()) <= _NEAR]
        if len(near) != 1:
            raise
        return load(**options | {"date_format": near[0]})
