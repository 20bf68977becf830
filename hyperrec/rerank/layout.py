"""The columns of the reranker's inputs, and the weights with which it starts."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from hyperrec.rerank.graph import OWN, LiveGraph
from hyperrec.rerank.inputs import CONTEXT, Block

_START = {OWN: 4, "events": 1, "other item tasks": 0.3, "user tasks": 0.3, CONTEXT: 0.3}
"""Of the mixture. Where own items are offered they come first, as in `buy-again`."""


class Layout(BaseModel, frozen=True):
    """Which of the scorer's input columns belong to which task, and which have a special use."""

    widths: dict[str, int]
    """Of the context, and then of each task."""
    start: list[float]
    """Each input's starting weight in the mixture, or 0 if it takes no part."""
    of_events: list[bool]
    """Marks the inputs that are unknown for an item with no events."""
    evidence: list[int]
    """The columns of what sells now, and of the main weighting in each link between events."""
    affinity: int
    """The column of the chance that the item is on offer in the query's scenario."""


def layout_of(blocks: Sequence[Block], graph: LiveGraph) -> Layout:
    """For the inputs that `QueryStates.inputs` gives on that graph."""

    def source(block: Block) -> str:
        if block.task in graph.groups:
            return "user tasks"
        if block.task in (CONTEXT, OWN):
            return block.task
        return "events" if block.of_events else "other item tasks"

    sources = [source(block) for block in blocks if block.shares]
    widths: dict[str, int] = {}
    start: list[float] = []
    evidence: list[int] = []
    for block in blocks:
        weights = np.zeros(block.values.shape[1])
        widths[block.task] = widths.get(block.task, 0) + len(weights)
        if block.shares:
            # What comes next goes mostly by the last events, and what comes again by all of them.
            weights[: block.shares], weights[0] = 0.5 if block.task == OWN else 0.1, 1
            weights *= _START[source(block)] / sources.count(source(block)) / weights.sum()
            evidence += [len(start)] * (source(block) in ("events", CONTEXT))
        start += weights.tolist()
    of_events = [block.of_events for block in blocks for _ in block.values.T]
    return Layout(
        widths=widths,
        start=start,
        of_events=of_events,
        evidence=evidence,
        affinity=graph.facts.shape[1],
    )
