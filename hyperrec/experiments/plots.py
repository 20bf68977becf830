"""Figures of one run. Each is a Matplotlib figure, for the report or for a notebook."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.linalg import eigh

from hyperrec.ranking.outputs import Vectors
from hyperrec.run.run import Run

STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a name with two dollar signs is no formula
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}
_POINTS = 3000
_GROUPS = 8


@rc_context(STYLE)
def learning_curves(run: Run) -> Figure | None:
    """For each stage, the loss and the validation figure by epoch."""
    if not (log := run.manifest.log):
        return None
    stages = list(pd.DataFrame(log).groupby("stage", sort=False))
    columns = min(len(stages), 3)
    figure = Figure((9, 2.7 * -(-len(stages) // columns)))
    for number, (name, epochs) in enumerate(stages, 1):
        axes = figure.add_subplot(-(-len(stages) // columns), columns, number)
        axes.plot(epochs["epoch"], [sum(terms.values()) for terms in epochs["loss"]], "C7.-")
        axes.set(title=_short(name), xlabel="epoch", ylabel="loss")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        if epochs["validation"].notna().any():
            right = axes.twinx()
            right.plot(epochs["epoch"], epochs["validation"], "C0.-")
            right.set_ylabel("validation", color="C0")
            right.tick_params(colors="C0")
    return figure


@rc_context(STYLE)
def hyperedge_sizes(run: Run) -> Figure:
    """A box plot of the number of members in each task's hyperedges, on a log scale."""
    names = [task.name for task in run.manifest.tasks]
    sizes = [np.bincount(run.contents.memberships(name).hyperedge) for name in names]
    sizes = [its[its > 0] for its in sizes]
    figure = Figure((9, 0.8 + 0.26 * len(names)))
    axes = figure.subplots()
    axes.boxplot(sizes, orientation="horizontal", whis=(0, 100), widths=0.6)
    labels = [f"{_short(name)} ({len(its):,})" for name, its in zip(names, sizes, strict=True)]
    axes.set(xscale="log", xlabel="members: least, quartiles and most", yticklabels=labels)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.tick_params(which="minor", labelbottom=False)
    axes.invert_yaxis()
    return figure


@rc_context(STYLE)
def attention(run: Run) -> Figure | None:
    """The mean attention that each TA layer gives each task."""
    if not (layers := run.manifest.attention):
        return None
    figure = Figure((9, 0.6 * len(layers) + 0.22 * sum(map(len, layers.values()))))
    heights = [len(shares) for shares in layers.values()]
    grid = figure.subplots(len(layers), sharex=True, height_ratios=heights, squeeze=False)
    for axes, (name, shares) in zip(grid[:, 0], layers.items(), strict=True):
        bars = axes.barh(range(len(shares)), list(shares.values()), tick_label=_shorts(shares))
        axes.bar_label(bars, fmt="%.2f", padding=3)
        axes.set_title(name, loc="left")
        axes.invert_yaxis()
    return figure


@rc_context(STYLE)
def embedding_map(run: Run) -> Figure | None:
    """Items on the two main axes of their vectors, coloured by the task that parts them best."""
    if not isinstance(outputs := run.contents.outputs(), Vectors):
        return None
    vectors = outputs.nodes["item"]
    items = np.random.default_rng(0).permutation(len(vectors))[:_POINTS]
    if min(len(items), vectors.shape[1]) < 3:
        return None
    x = vectors[items].astype(float) - vectors[items].mean(0)
    x /= np.linalg.norm(x, axis=1, keepdims=True).clip(1e-12)
    points = x @ eigh(x.T @ x, subset_by_index=[x.shape[1] - 2, x.shape[1] - 1])[1][:, ::-1]

    def parted(groups: dict[str, np.ndarray]) -> float:
        return sum(np.square(points[its].sum(0)).sum() / its.sum() for its in groups.values())

    tasks = [t for t in run.manifest.tasks if t.node == "item" and not t.reads_interactions]
    groupings = {task.name: _groups(run, task.name, items) for task in tasks}
    figure = Figure((9, 6))
    axes = figure.subplots()
    axes.scatter(points[:, 0], points[:, 1], s=7, color="0.8", linewidths=0)
    axes.set(xticks=[], yticks=[], xlabel="first principal axis", ylabel="second")
    if groupings:
        task, groups = max(groupings.items(), key=lambda named: parted(named[1]))
        marks = [
            axes.scatter(points[its, 0], points[its, 1], s=11, linewidths=0)
            for its in groups.values()
        ]
        figure.legend(
            marks, _shorts(groups), title=_short(task), loc="outside right upper", markerscale=2
        )
    return figure


def _groups(run: Run, task: str, items: np.ndarray) -> dict[str, np.ndarray]:
    """Among `items`, the members of the task's largest hyperedges. Each is in the first alone."""
    members, names = run.contents.memberships(task), run.contents.hyperedges(task)
    groups, free = {}, np.ones(len(items), dtype=bool)
    for edge in np.argsort(-np.bincount(members.hyperedge), kind="stable")[:_GROUPS]:
        if (its := free & np.isin(items, members.node[members.hyperedge == edge])).any():
            groups[names[edge]], free = its, free & ~its
    return groups


def _short(name: str) -> str:
    name = "".join(char if char.isprintable() else " " for char in name)
    return name if len(name) <= 36 else f"{name[:35]}…"


def _shorts(names: Iterable[str]) -> list[str]:
    return [_short(name) for name in names]
