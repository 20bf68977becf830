"""A run's figures for each held-out query, in each slice."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from hyperrec.data import Feedback, Histories
from hyperrec.errors import HyperrecError
from hyperrec.ranking.metrics import METRIC, per_query
from hyperrec.run.run import Run

ALL = "all"
DEFAULT_METRICS = ("hr@10", "ndcg@10")
_HEAD = 0.2
"""The share of the trained items that is the head."""


class Slice(NamedTuple):
    """The figures of a subset of the queries or targets, with the number of each query's user."""

    user: np.ndarray
    values: dict[str, np.ndarray]
    """By metric, one for each of its queries."""


class Scores(NamedTuple):
    """One run's figures for each held-out query, and what decides which runs it compares with."""

    protocol: dict[str, str]
    """What two runs must share to be compared, by the name that a message gives it."""
    model: str
    """Equal for runs that differ in their seed alone."""
    seed: int
    slices: dict[str, Slice]


def check_metrics(metrics: Sequence[str] | str) -> list[str]:
    """The distinct metrics in lower case, or the default ones for none. An unknown one raises."""
    metrics = [metrics] if isinstance(metrics, str) else list(metrics) or list(DEFAULT_METRICS)
    for metric in metrics:
        if not re.fullmatch(METRIC, metric.lower()):
            raise HyperrecError(
                f"a metric is recall, hr, ndcg or mrr, as in ndcg@10, not {metric!r}"
            )
    return list(dict.fromkeys(map(str.lower, metrics)))


def score(run: Run, part: str, metrics: Sequence[str]) -> Scores:
    """A run's `metrics` for each query of `valid` or `test`, in each slice that has a query."""
    if part not in run.manifest.metrics:
        raise HyperrecError(f"the split has no {part} rows to compare on")
    ks = {metric: int(metric.partition("@")[2]) for metric in metrics}
    items, histories = run.held_out_lists(part, max(ks.values()))
    slices = {}
    for name, targets in _slices(run, histories):
        if len(rows := np.flatnonzero(np.diff(targets.indptr))):
            found = {k: per_query(items[rows], targets[rows], k) for k in set(ks.values())}
            values = {metric: found[k][metric.partition("@")[0]] for metric, k in ks.items()}
            slices[name] = Slice(histories.user[rows], values)

    events = run.contents.tables["events"][["user", "item", "part"]].astype("str")
    asked = histories.user, histories.scenario, histories.target_query, histories.target_item
    protocol = {
        "catalogues": _digest(pd.util.hash_array(run.vocabulary("item").ids.to_numpy(object))),
        "splits": _digest(np.sort(pd.util.hash_pandas_object(events, index=False).to_numpy())),
        "masking": str(run.manifest.mask_seen),
        "scored rows": _digest(*asked),
    }
    model = {
        k: x for k, x in run.manifest.identity.items() if k not in ("the seed", "the warm start")
    }
    return Scores(protocol, str(model), run.manifest.seed, slices)


def _slices(run: Run, histories: Histories) -> Iterator[tuple[str, sparse.csr_array]]:
    """The targets that each slice keeps."""
    events, targets = run.contents.tables["events"], histories.targets
    liked = events.get("feedback", Feedback.TARGET) >= Feedback.INTEREST
    trained = run.vocabulary("item").nums(events["item"][(events["part"] == "train") & liked])
    counts = np.bincount(trained, minlength=histories.num_items)
    head = counts > np.quantile(counts[counts > 0], 1 - _HEAD)
    lengths = np.diff(histories.offsets)
    median = int(np.median(lengths))
    of_items = {"cold items": counts == 0, "tail items": (counts > 0) & ~head, "head items": head}
    of_queries = {
        "no history": lengths == 0,
        f"short histories, up to {median}": (lengths > 0) & (lengths <= median),
        f"long histories, over {median}": lengths > median,
        **{f"scenario {s}": histories.scenario == n for n, s in enumerate(run.manifest.scenarios)},
    }
    yield ALL, targets
    for name, kept in (of_items | {name: x[:, None] for name, x in of_queries.items()}).items():
        its = targets.multiply(kept).tocsr()
        its.eliminate_zeros()
        yield name, its


def _digest(*arrays: np.ndarray) -> str:
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()
