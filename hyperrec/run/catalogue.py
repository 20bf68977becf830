"""Which items have left the catalogue, and so are never recommended."""

import numpy as np

from hyperrec.data import Dataset, Vocabulary
from hyperrec.errors import HyperrecError
from hyperrec.run.run import Run


def standing(
    data: Dataset, items: Vocabulary, earlier: Run | None, retire: bool | None
) -> dict[str, np.ndarray]:
    """Marks the `items` that a catalogue has ever `listed`, and those since `retired` from it.

    An item that only the log has named was never in a catalogue, and so cannot leave one.

    Args:
        earlier: the run that is updated, or that a training starts from.
        retire: whether the catalogue of `data` is whole, so that what it lacks has left. With
            `None`, it is unless it looks like a list of additions.
    """
    now, before, retired = (np.zeros(len(items), dtype=bool) for _ in range(3))
    if "item" in data.listed:
        now[items.nums(data.vocabularies["item"].ids)[data.listed["item"]]] = True
    if earlier:
        rows = items.nums(earlier.vocabulary("item").ids)
        then = earlier.contents.standing or _by_attributes(earlier)
        for marked, name in ((before, "listed"), (retired, "retired")):
            marked[rows[rows >= 0]] = then[name][rows >= 0]
        if now.any() and (
            _is_whole(data, items, now, before & ~retired) if retire is None else retire
        ):
            retired = before
    return {"listed": before | now, "retired": retired & ~now}


def _by_attributes(run: Run) -> dict[str, np.ndarray]:
    """For a run before format 4, whose catalogue shows only in the tasks that were made of it."""
    listed = np.zeros(run.manifest["nodes"]["item"], dtype=bool)
    for task in run.manifest["tasks"]:
        if task["node"] == "item" and not task["reads_interactions"]:
            listed[run.contents.memberships(task["name"]).node] = True
    return {"listed": listed, "retired": np.zeros_like(listed)}


def _is_whole(data: Dataset, items: Vocabulary, now: np.ndarray, on_sale: np.ndarray) -> bool:
    if (leaving := np.count_nonzero(on_sale & ~now)) <= on_sale.sum() / 2:
        return True
    named = np.zeros_like(now)
    named[items.nums(data.vocabularies["item"].ids)[data.item_num]] = True
    if not (on_sale & now).any() or (named[on_sale] == now[on_sale]).all():
        return False  # only the new items, or those of the day's rows
    raise HyperrecError(
        f"the catalogue lacks {leaving:,} of the run's {on_sale.sum():,} items; pass --retire if "
        "they have left it, or --no-retire if the file holds only a part of it"
    )
