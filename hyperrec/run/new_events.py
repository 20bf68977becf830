"""A run's events, together with those of an update that it lacks."""

import numpy as np
import pandas as pd

from hyperrec.data import Dataset, Vocabulary
from hyperrec.data.groups import first_rows
from hyperrec.data.names import squash
from hyperrec.data.times import as_numbers
from hyperrec.errors import HyperrecError
from hyperrec.run.contents import kept_events
from hyperrec.run.run import Run
from hyperrec.run.same_events import found_in, pair_codes


def joined_events(
    run: Run, data: Dataset, nodes: dict[str, Vocabulary]
) -> tuple[pd.DataFrame, np.ndarray]:
    """The events by user and then by time, and a mask of the new ones."""
    old = run.contents.tables["events"].astype({"part": "str"})
    given = kept_events(data.interactions, run.contents.options).assign(
        part="new", feedback=data.feedback
    )
    given = given.assign(
        **{n: nodes[n].ids.take(nodes[n].nums(given[n])) for n in ("user", "item")}
    )
    if "timestamp" not in old:  # a run before format 4 may have passed over a column of dates
        given = given.drop(columns="timestamp", errors="ignore")
    for name in ("timestamp", "position", "scenario"):
        kinds = [name in rows and [rows[name].dtype.kind == "M"] for rows in (old, given)]
        if kinds[0] != kinds[1]:
            raise HyperrecError(f"the run's events and the data differ in their {name} column")

    new = given[~_had(old, given, nodes, repeats=not run.manifest.mask_seen)]
    events = pd.concat([old, new], ignore_index=True)
    times = [as_numbers(events[name]) for name in ("position", "timestamp") if name in events]
    order = np.lexsort([*times, nodes["user"].nums(events["user"])])
    return events.take(order).reset_index(drop=True), order >= len(old)


def _had(
    old: pd.DataFrame, given: pd.DataFrame, nodes: dict[str, Vocabulary], repeats: bool
) -> np.ndarray:
    """Marks the given rows that are among the old ones."""
    shared = [name for name in ("feedback", "event") if name in old and name in given]
    both = pd.concat([rows[shared] for rows in (old, given)], ignore_index=True)
    if "event" in both:
        codes, kinds = pd.factorize(both["event"].fillna(""))
        both["event"] = pd.factorize(kinds.map(squash))[0][codes]
    key = first_rows(pair_codes((old, given), nodes), *(both[name] for name in shared))
    order = next((name for name in ("timestamp", "position") if name in old), None)
    if order is None:
        return found_in(key, len(old), None, dated=False)
    times = np.concatenate([as_numbers(rows[order]) for rows in (old, given)])
    dated = old[order].dtype.kind == "M"
    had = found_in(key, len(old), times, dated)
    if repeats:
        return had
    # Without repeats the pair and the kind say enough, so that a renumbered position or another
    # time zone makes no new event. Only what happened since the run's last event is new anyway.
    since = times[len(old) :] > times[: len(old)].max() if dated else False
    return had | (found_in(key, len(old), None, dated) & np.logical_not(since))
