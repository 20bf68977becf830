"""Which items have left the catalogue, and so are never recommended."""

from collections.abc import Mapping

import numpy as np

from hyperrec.data import Dataset, Vocabulary
from hyperrec.errors import HyperrecError, listing
from hyperrec.run.run import Run


def standing(
    data: Dataset,
    items: Vocabulary,
    earlier: Run | None,
    retire: bool | None,
    a_days_rows: bool = False,
) -> dict[str, np.ndarray]:
    """Marks the `items` that a catalogue has ever `listed`, and those since `retired` from it.

    An item that only the log has named was never in a catalogue, and so cannot leave one.

    Args:
        earlier: the run that is updated, or that a training starts from.
        retire: whether the catalogue of `data` is whole, so that what it lacks has left. With
            `None`, it is unless it looks like a list of additions.
        a_days_rows: whether the events of `data` are new ones, and not the whole log.
    """
    now, before, retired = (np.zeros(len(items), dtype=bool) for _ in range(3))
    if "item" in data.listed:
        now[items.nums(data.vocabularies["item"].ids)[data.listed["item"]]] = True
    if earlier:
        rows = items.nums(earlier.vocabulary("item").ids)
        then = earlier.contents.standing
        for marked, name in ((before, "listed"), (retired, "retired")):
            marked[rows[rows >= 0]] = then[name][rows >= 0]
        if retire is None:
            sold = np.zeros_like(now)
            sold[items.nums(data.vocabularies["item"].ids)[data.item_num]] = a_days_rows
            retire = _is_whole(now[before & ~retired], sold[before & ~retired])
        if retire and now.any():
            retired = before
    return {"listed": before | now, "retired": retired & ~now}


def retirement_notes(standing: Mapping[str, np.ndarray], items: Vocabulary) -> list[str]:
    """A note that names the retired items, if there are any."""
    retired = items.ids[standing["retired"]]
    note = (
        f"{len(retired):,} items have left the catalogue, and are not offered: {listing(retired)}"
    )
    return [note] if len(retired) else []


def _is_whole(kept: np.ndarray, sold: np.ndarray) -> bool:
    """Of the items on sale so far, those that are still listed, and those of the day's rows."""
    if not kept.any() or (kept == sold).all():
        return False
    if (leaving := np.count_nonzero(~kept)) <= len(kept) / 2:
        return True
    raise HyperrecError(
        f"the catalogue lacks {leaving:,} of the run's {len(kept):,} items; pass --retire if "
        "they have left it, or --no-retire if the file holds only a part of it"
    )
