"""What a history keeps of each event, beside its item and its weight."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hyperrec.data.times import as_numbers
from hyperrec.data.vocabulary import Vocabulary


def event_columns(
    events: pd.DataFrame, feedback: np.ndarray, kinds: Sequence[str]
) -> dict[str, np.ndarray]:
    """Each event's `feedback` and, where the log has them, its `kind`, `time` and `rating`.

    A kind is a place in `kinds`, or -1. A date is in seconds since 1970, and no rating is NaN.
    """
    columns = {"feedback": feedback}
    if "event" in events:
        columns["kind"] = Vocabulary(kinds).nums(events["event"]).astype(np.int32)
    if "timestamp" in events:
        columns["time"] = as_numbers(events["timestamp"])
    if "rating" in events:
        columns["rating"] = events["rating"].to_numpy(np.float32, na_value=np.nan)
    return columns
