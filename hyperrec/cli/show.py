"""Results as tables on a terminal."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.table import Table

from hyperrec.console import plain_console, printable
from hyperrec.data.split import describe_split
from hyperrec.mappings import merged

if TYPE_CHECKING:
    import pandas as pd

    from hyperrec.experiments.comparison import Comparison
    from hyperrec.run.manifest import Manifest


def remark(line: str) -> None:
    """Print a line on stderr, where it cannot mix with the results."""
    print(printable(line), file=sys.stderr)


def _say(line: str) -> None:
    print(printable(line))


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print rows under a header, with text to the left and numbers to the right; or nothing."""
    rows = list(rows)
    if not rows:
        return
    shown = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name, first in zip(header, rows[0], strict=True):
        shown.add_column(
            printable(name), justify="left" if isinstance(first, str) else "right", overflow="fold"
        )
    for row in rows:
        shown.add_row(*map(_cell, row))
    console = plain_console()
    if not console.is_terminal:
        console.width = 200  # a log has no edge to wrap at
    console.print(shown, "")


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4f}"
    return (
        f"{value:,}" if isinstance(value, int) else printable("" if value is None else str(value))
    )


def tasks(summaries: Iterable[Mapping[str, Any]]) -> None:
    """Print a row for each task, from what `CompiledTask.summary` gives."""
    keys = ["name", "node", "kind", "hyperedges", "memberships"]
    table(["task", *keys[1:]], ([summary[key] for key in keys] for summary in summaries))


def frame(rows: pd.DataFrame) -> None:
    """Print a data frame without its index, and with blanks for missing values."""
    table(list(rows), rows.astype(object).where(rows.notna(), "").to_numpy())


def comparison(found: Comparison) -> None:
    """Print its tables, overall and by slice, and each model's difference from the first."""
    from hyperrec.experiments.tables import plain

    for header, rows, caption, _ in found.tables(slices=True):
        table(header, ([plain(cell) for cell in row] for row in rows))
        print(printable(caption), end="\n\n")
    gaps = found.results.query("slice == 'all'").dropna(subset="difference")
    frame(gaps[["model", "metric", "difference", "difference_low", "difference_high", "p_holm"]])


def inspection(facts: Mapping[str, Any]) -> None:
    """Print what `hyperrec inspect` found: the sizes, the split, the columns and the tasks."""
    counts = [f"{count:,} {node}s" for node, count in facts["nodes"].items()]
    _say(f"{', '.join(counts)}, {facts['interactions']:,} interactions")
    _say(f"interaction columns: {', '.join(facts['interaction_columns'])}")
    if facts["scenarios"]:
        _say(f"scenarios: {', '.join(facts['scenarios'])}")
    for encoding in dict.fromkeys(facts["encodings"].values()):
        files = [file for file, its in facts["encodings"].items() if its == encoding]
        _say(f"read as {encoding}: {', '.join(files)}")
    _protocol(facts)
    print()
    table(["column", "holds"], ([f"{c['node']}.{c['name']}", c["kind"]] for c in facts["columns"]))
    tasks(facts["tasks"])
    for note in facts["notes"]:
        _say(note)


def metrics(manifest: Manifest, figures: Mapping[str, Any]) -> None:
    """Each part's figures beside those of the baselines, and then the last part's slices."""
    if not figures:
        print("no held-out rows could be scored, so there are no metrics")
        return
    popular = "popular, biases" if manifest.biases else "popular"
    baselines = {popular: merged(manifest.popularity, manifest.biases)}
    if (best := manifest.baseline) and best.recipe != "popular":
        baselines = {best.recipe: best.metrics} | baselines
    names = [name for name in merged(*figures.values()) if name not in ("scenarios", "users")]
    last, own = list(figures)[-1], manifest.recipe
    # A baseline has figures only at the usual cut-offs.
    baselines = {n: its for n, its in baselines.items() if its.get(last, {}).keys() & names[1:]}
    models = {own: figures} | {name: its for name, its in baselines.items() if name != own}
    vectors = {"vectors alone": manifest.vectors} if manifest.vectors else {}
    shown = {own: figures} | vectors | models
    groups = [
        {
            f"{part}: {name}": its.get(part, {})
            for part in figures
            for name, its in (shown.items() if part == last else list(models.items())[:2])
        },
        {
            f"{last}, {users} users: {name}": its[last]["users"][users]
            for users in figures[last].get("users", {})
            for name, its in list(models.items())[:2]
            if "users" in its[last]
        },
        {f"{last}: {name}": its for name, its in figures[last].get("scenarios", {}).items()},
    ]
    for group in filter(None, groups):
        table(
            ["", *group], ([name, *(found.get(name) for found in group.values())] for name in names)
        )
    if best and baselines and "valid" in figures:
        _say(f"the best cheap baseline on validation is {best.recipe}")
    _protocol(manifest.protocol)
    if when := manifest.figures_from:
        _say(f"these figures are from {when}")


def _protocol(facts: Mapping[str, Any]) -> None:
    _say(describe_split(facts))
    if facts["not_split"]:
        _say(f"not split, so they may describe the test period: {', '.join(facts['not_split'])}")
