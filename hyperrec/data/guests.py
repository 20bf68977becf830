"""Rows of a log whose user or item is a mark for nobody, such as `NULL` or `guest`."""

from typing import Final

import pandas as pd

from hyperrec.data.ids import could_be_marks, placeholders
from hyperrec.data.names import every_spelling, squash
from hyperrec.data.options import DataOptions
from hyperrec.data.table import Table
from hyperrec.errors import HyperrecError, listing

_NODES: Final = ("user", "item")


def with_marks_settled(frame: pd.DataFrame, options: DataOptions) -> DataOptions:
    """The options, with each ID that could be a mark either in `missing_ids` or in `real_ids`.

    A run keeps them, since one day's rows are too few to tell a guest from a busy user.
    """
    missing, real = {}, [*options.real_ids]
    for node in _NODES:
        marks = [*options.missing_ids.get(node, ())]
        if len(doubtful := (ids := frame[node].cat.categories)[could_be_marks(ids, node)]):
            marks += placeholders(frame[node], options.real_ids)
            real += sorted(name for name in doubtful if name not in marks)
        if marks:
            missing[node] = tuple(sorted({*marks}))
    return options.model_copy(update={"missing_ids": missing, "real_ids": (*dict.fromkeys(real),)})


def without_guests(
    frame: pd.DataFrame, table: Table, options: DataOptions, notes: list[str]
) -> pd.DataFrame:
    """Without the rows whose user or item is one of the options' `missing_ids`."""
    marks = {name: options.missing_ids.get(name, ()) for name in _NODES}
    nameless = frame["user"].isna() | frame["user"].isin(marks["user"])
    if options.user is None and nameless.mean() > 0.5:
        others = (c for c in frame if c != "user" and squash(c) in every_spelling("user", options))
        for other in (c for c in others if frame[c][nameless].notna().mean() > 0.5):
            raise HyperrecError(
                f"{table.where('user')} names nobody in {nameless.mean():.0%} of the rows, but "
                f"{other!r} does; choose one of the two with --user"
            )
    if nameless.all() and len(frame):
        groups = [table.written[name] for name in ("session", "basket") if name in frame]
        raise HyperrecError(
            f"{table.where('user')} names nobody: it holds only "
            f"{listing(marks['user']) or 'gaps'}; choose another column with --user"
            + "".join(f", such as {name!r}" for name in groups[:1])
        )
    for name, found in marks.items():
        if found and (marked := frame[name].isin(found)).any():
            notes.append(
                f"{table.where(name)}: left out {marked.sum():,} rows with {listing(found)}, which "
                f"stands for {'guests' if name == 'user' else 'no item'} unless it is in real_ids"
            )
            frame = frame[~marked].reset_index(drop=True)
    return frame
