"""Results as tables on a terminal."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.table import Table

from hyperrec.console import plain_console
from hyperrec.data.split import describe_split
from hyperrec.settings import merged


def remark(line: str) -> None:
    print(line, file=sys.stderr)


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    rows = list(rows)
    if not rows:
        return
    shown = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name, first in zip(header, rows[0], strict=True):
        shown.add_column(
            name, justify="left" if isinstance(first, str) else "right", overflow="fold"
        )
    for row in rows:
        shown.add_row(
            *(
                f"{c:.4f}" if isinstance(c, float) else f"{c:,}" if isinstance(c, int) else c
                for c in row
            )
        )
    console = plain_console()
    if not console.is_terminal:
        console.width = 200  # a log has no edge to wrap at
    console.print(shown, "")


def tasks(summaries: Iterable[Mapping[str, Any]]) -> None:
    keys = ["name", "node", "kind", "hyperedges", "memberships"]
    table(["task", *keys[1:]], ([summary[key] for key in keys] for summary in summaries))


def decoded(rows: Iterable[Sequence[str]]) -> None:
    """A model may write anything, line ends and control characters too."""
    printable = (
        ["".join(c if c.isprintable() else " " for c in cell) for cell in row] for row in rows
    )
    table(["item", "attribute", "text", "decoded"], printable)


def survey(facts: Mapping[str, Any]) -> None:
    counts = [f"{count:,} {node}s" for node, count in facts["nodes"].items()]
    print(f"{', '.join(counts)}, {facts['interactions']:,} interactions")
    print(f"interaction columns: {', '.join(facts['interaction_columns'])}")
    if facts["scenarios"]:
        print(f"scenarios: {', '.join(facts['scenarios'])}")
    for encoding in dict.fromkeys(facts["encodings"].values()):
        files = [file for file, its in facts["encodings"].items() if its == encoding]
        print(f"read as {encoding}: {', '.join(files)}")
    _protocol(facts)
    print()
    table(["column", "holds"], ([f"{c['node']}.{c['name']}", c["kind"]] for c in facts["columns"]))
    tasks(facts["tasks"])
    for note in facts["notes"]:
        print(note)


def metrics(manifest: Mapping[str, Any], figures: Mapping[str, Any]) -> None:
    """Each part's figures beside those of popularity and plain biases, and then each scenario's."""
    if not figures:
        print("nothing was held out, so there are no metrics")
        return
    columns, rival = {}, "popular, biases" if manifest.get("biases") else "popular"
    baselines = merged(manifest["popularity"], manifest.get("biases", {}))
    for part, overall in figures.items():
        columns[f"{part}: {manifest['recipe']}"] = overall
        if overall.keys() <= baselines[part].keys():
            columns[f"{part}: {rival}"] = baselines[part]
    last = list(figures)[-1]
    names = [name for name in figures[last] if name != "scenarios"]
    by_scenario = {f"{last}: {s}": found for s, found in figures[last].get("scenarios", {}).items()}
    for group in filter(None, (columns, by_scenario)):
        table(
            ["", *group], ([name, *(found.get(name) for found in group.values())] for name in names)
        )
    _protocol(manifest)


def _protocol(facts: Mapping[str, Any]) -> None:
    print(describe_split(facts))
    if facts["not_split"]:
        print(f"not split, so they may describe the test period: {', '.join(facts['not_split'])}")
