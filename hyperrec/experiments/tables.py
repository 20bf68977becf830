"""Results as tables for a paper. Names stay text in each format."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from hyperrec.experiments.statistics import CONFIDENCE

LEVEL = 0.05
_SYMBOLS = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Sigma Phi Omega leq geq rightarrow infty"
)
_LATEX = {
    **{char: "\\" + char for char in "&%$#_{}"},
    **{char: "{" + char + "}" for char in "[]*"},  # or they would be arguments of the \\ before
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    **{
        char: rf"\ensuremath{{\{name}}}"
        for char, name in zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΣΦΩ≤≥→∞", _SYMBOLS.split(), strict=True)
    },
}


class Figure(NamedTuple):
    """A cell that holds a result. It is `best` if it leads the models on its slice and metric."""

    mean: float
    reach: float
    """Half of the interval, or NaN to leave it out."""
    best: bool
    sign: int
    """Whether it is above or below the first model by more than chance, or 0."""


class Table(NamedTuple):
    """A table in no format yet. `label` is what LaTeX refers to it by."""

    header: Sequence[str]
    rows: Sequence[Sequence[str | Figure]]
    caption: str
    label: str


def overall(results: pd.DataFrame, part: str) -> Table:
    """A row for each model and a column for each metric, from the `results` of one slice."""
    figures, models = _figures(results, intervals=True), results.drop_duplicates("model")
    metrics, first = list(results["metric"].unique()), models.iloc[0]
    rows: list[list[str | Figure]] = [
        [model, str(seeds), *(figures[first["slice"], model, metric] for metric in metrics)]
        for model, seeds in zip(models["model"], models["seeds"], strict=True)
    ]
    seeded = " and seeds" * bool(models["seeds"].max() > 1)
    caption = (
        f"Means over {first['queries']:,} {part} queries, with {CONFIDENCE:.0%} intervals over "
        f"users{seeded}. The best is bold. An arrow marks a difference from {first['model']} in a "
        f"paired test, at {LEVEL} after Holm's correction."
    )
    return Table(["Model", "Seeds", *map(_title, metrics)], rows, caption, "results")


def by_slice(results: pd.DataFrame) -> Table:
    """A row for each slice and a column for each model, for the last metric of the `results`."""
    figures, metric = _figures(results, intervals=False), results["metric"].iloc[-1]
    models, slices = list(results["model"].unique()), results.drop_duplicates("slice")
    rows: list[list[str | Figure]] = [
        [name, f"{queries:,}", *(figures[name, model, metric] for model in models)]
        for name, queries in zip(slices["slice"], slices["queries"], strict=True)
    ]
    caption = f"{_title(metric)} by slice. Each slice's tests are corrected apart from the others'."
    return Table(["Slice", "Queries", *models], rows, caption, "slices")


def plain(cell: str | Figure) -> str:
    """A cell as one line of text, such as `0.1234 ± 0.0056 ↑`."""
    if isinstance(cell, str):
        return " ".join(cell.split())
    return f"{cell.mean:.4f}{_reach(cell, ' ± ')}{['', ' ↑', ' ↓'][cell.sign]}"


def markdown(table: Table) -> str:
    """The table with its caption below it, and the best figures in bold."""

    def text(cell: str | Figure) -> str:
        if isinstance(cell, Figure):
            return f"**{plain(cell)}**" if cell.best else plain(cell)
        return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", plain(cell))

    header, *rows = (f"| {' | '.join(map(text, row))} |" for row in [table.header, *table.rows])
    rule = "|---" + "|---:" * (len(table.header) - 1) + "|"
    return "\n".join([header, rule, *rows, "", text(table.caption), ""])


def latex(table: Table) -> str:
    """A `table` environment for the package `booktabs`, with the best figures in bold."""

    def text(cell: str | Figure) -> str:
        if isinstance(cell, str):
            return plain(cell).translate(str.maketrans(_LATEX))
        mean = rf"\mathbf{{{cell.mean:.4f}}}" if cell.best else f"{cell.mean:.4f}"
        mark = ["", r"^{\uparrow}", r"^{\downarrow}"][cell.sign]
        return "$" + mean + mark + _reach(cell, r" \pm ") + "$"

    header, *rows = (" & ".join(map(text, row)) + r" \\" for row in [table.header, *table.rows])
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{text(table.caption)}}}",
        rf"\label{{tab:{table.label}}}",
        *[r"\footnotesize\setlength{\tabcolsep}{3pt}"] * (len(table.header) > 4),
        rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
        *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _figures(results: pd.DataFrame, intervals: bool) -> dict[tuple[str, str, str], Figure]:
    groups = results.groupby(["slice", "metric"])["mean"]
    best = (results["mean"] == groups.transform("max")) & (groups.transform("nunique") > 1)
    return {
        (row.slice, row.model, row.metric): Figure(
            row.mean,
            row.high - row.mean if intervals else np.nan,
            is_best,
            int(np.sign(row.difference)) if row.p_holm < LEVEL else 0,
        )
        for row, is_best in zip(results.itertuples(), best, strict=True)
    }


def _reach(figure: Figure, sign: str) -> str:
    return f"{sign}{figure.reach:.4f}" if np.isfinite(figure.reach) else ""


def _title(metric: str) -> str:
    return metric.upper().replace("RECALL", "Recall")
