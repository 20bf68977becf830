"""What a history keeps of each event, beside its item and its weight."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hyperrec.data.groups import opens_run
from hyperrec.data.names import squash
from hyperrec.data.options import DataOptions
from hyperrec.data.times import as_numbers
from hyperrec.data.vocabulary import Vocabulary


def event_columns(
    events: pd.DataFrame,
    user: np.ndarray,
    feedback: np.ndarray,
    kinds: Sequence[str],
    scenarios: Sequence[str],
    options: DataOptions,
) -> dict[str, np.ndarray]:
    """The columns of some events, which are sorted by user and then by time.

    Args:
        events: the rows, under hyperrec's names of the columns.
        user: the number of each one's user.
        feedback: each one's `Feedback`.
        kinds, scenarios: the names that the columns `kind` and `scenario` number. A kind is
            matched whatever its case and punctuation.
        options: they say whether the events of one moment are a basket, and what else to `keep`.

    Returns:
        `feedback`, and `step`: a rising number that the events of a basket or a moment share.
        Where the log has them, also `kind`, `scenario`, `basket` and `session`, with -1 for none;
        `time`, in seconds since 1970 if it is a date; and `rating` and the kept columns, with NaN
        for a cell that is no number.
    """
    columns = {"feedback": feedback}
    if "event" in events:
        number = {squash(kind): n for n, kind in reversed([*enumerate(kinds)])}
        codes, written = pd.factorize(events["event"])
        found = [number.get(squash(kind), -1) for kind in written]
        columns["kind"] = np.array([*found, -1], np.int32)[codes]
    if "scenario" in events:
        columns["scenario"] = Vocabulary(scenarios).nums(events["scenario"]).astype(np.int32)
    for name, labels in events.filter(["basket", "session"]).items():
        columns[name] = pd.factorize(labels)[0].astype(np.int32)
    if "timestamp" in events:
        columns["time"] = as_numbers(events["timestamp"])
    if "rating" in events:
        columns["rating"] = events["rating"].to_numpy(np.float32, na_value=np.nan)

    for name, cells in events.filter(options.keep).items():
        numbers = pd.to_numeric(cells, errors="coerce")
        columns.setdefault(name, numbers.to_numpy(np.float32, na_value=np.nan))

    clocks = [as_numbers(x) for _, x in events.filter(["position", "timestamp"]).items()]
    opens = opens_run(user, *clocks) | (options.basket == "")
    if "basket" in columns:
        opens &= opens_run(user, columns["basket"]) | (columns["basket"] < 0)
    return columns | {"step": np.cumsum(opens, dtype=np.int32)}
