"""Reading the files of a later day as the run's own were read."""

from typing import Any

from hyperrec.data import Dataset, load
from hyperrec.data.dates import DatesInDoubt
from hyperrec.run.run import Run


def load_later(run: Run, **given: Any) -> Dataset:
    """`hr.load`, with the run's options where none are `given`.

    One day's `01/02/2024` could be either of two dates. It is the one that follows on from the run.
    """
    options: dict[str, Any] = run.manifest.data_options | {"partial": "ignore" not in given} | given
    try:
        return load(**options)
    except DatesInDoubt as doubt:
        if not (form := doubt.format_near(run.contents.last_date)):
            raise
        return load(**options | {"date_format": form})
