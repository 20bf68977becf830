"""The events that a call brings, with the columns that the run's own have."""

import numpy as np

from hyperrec.data import Feedback, Histories
from hyperrec.data.event_columns import event_columns
from hyperrec.data.event_kinds import Depth, depth_of
from hyperrec.data.visits import Visits
from hyperrec.errors import HyperrecError
from hyperrec.run.contents import Contents


def live_events(
    contents: Contents,
    known: Histories,
    visits: Visits,
    query: np.ndarray,
    queries: int,
    scenario: int,
    in_cart: bool,
) -> Histories:
    """Read as the log's events are. What is not said of one is as for a target that just happened.

    Args:
        contents: the run.
        known: its users' histories.
        visits: the events. Those on unknown items are left out.
        query: each event's query.
        queries: how many there are.
        scenario: the one that the call asks in.
        in_cart: whether each query's events are one basket, which is not bought yet.
    """
    manifest, count, table = contents.manifest, len(query), visits.table
    kinds, weight = manifest.event_kinds, np.ones(count, np.float32)
    columns: dict[str, np.ndarray] = {
        "feedback": np.full(count, Feedback.TARGET, np.int8),
        "step": np.arange(count, dtype=np.int32),
        "time": np.full(count, known.end),
        **{name: np.full(count, np.nan, np.float32) for name in ("rating", *contents.options.keep)},
        "scenario": np.where(contents.occurs_in(scenario)[visits.item], scenario, -1),
    }
    rule = manifest.rule
    if in_cart:
        columns["step"] = query.astype(np.int32)
        carts = [number for number, kind in enumerate(kinds) if depth_of(kind) == Depth.CART]
        if carts and rule.targets and kinds[carts[0]] not in rule.targets:
            columns["kind"], columns["feedback"][:] = np.full(count, carts[0]), Feedback.INTEREST
    elif table is not None and count:
        logs = table, contents.tables["events"]
        if len({log["timestamp"].dtype.kind == "M" for log in logs if "timestamp" in log}) > 1:
            raise HyperrecError("the run's events and the history differ in their kind of time")
        feedback, names = rule.apply(table), (kinds, manifest.scenarios)
        given = event_columns(table, visits.visit, feedback, *names, contents.options)
        if not {"timestamp", "position", "basket"} & {*table}:
            del given["step"]  # the rows' order is that of the events
        columns |= given
        weight = table["weight"].to_numpy(np.float32) if "weight" in table else weight
    rows = np.flatnonzero(visits.item >= 0)
    rows = rows[np.argsort(query[rows], kind="stable")]
    kept = {
        name: columns.get(name, np.full(count, -1))[rows] for name in {*known.columns, "feedback"}
    }
    shape = queries, known.num_items
    return Histories.of_events(query[rows], visits.item[rows], weight[rows], shape, kept)
