"""Models side by side, each against the first."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from hyperrec.errors import HyperrecError
from hyperrec.experiments import tables
from hyperrec.experiments.scores import ALL, DEFAULT_METRICS, Scores, check_metrics, score
from hyperrec.experiments.statistics import estimate, holm
from hyperrec.files import atomic
from hyperrec.run.run import Run, load_run
from hyperrec.run.tables import write_table

type RunOrFolder = Run | str | PathLike[str]
_STARTS = {
    ".csv": "slice,queries,model,",
    ".md": "<!-- by hyperrec -->\n",
    ".tex": "% by hyperrec\n",
}
"""How each file begins, so that no other is replaced."""


@dataclass(frozen=True, repr=False)
class Comparison:
    results: pd.DataFrame
    """A row for each slice, model and metric."""
    part: str

    @classmethod
    def of(cls, models: Mapping[str, Sequence[Scores]], part: str) -> Comparison:
        _require_one_protocol(models)
        first, rows = next(iter(models.values())), []
        for name, (user, metrics) in first[0].slices.items():
            for model, runs in models.items():
                for metric in metrics:
                    own, other = (
                        np.stack([r.slices[name].values[metric] for r in x]) for x in (runs, first)
                    )
                    gap = [np.nan] * 4 if runs is first else estimate(own, user, other)
                    spread = own.mean(1).std(ddof=1) if len(runs) > 1 else np.nan
                    mean = estimate(own, user)[:3]
                    rows.append([name, len(user), model, len(runs), metric, *mean, spread, *gap])
        columns = "slice queries model seeds metric mean low high seed_sd difference"
        results = pd.DataFrame(
            rows, columns=[*columns.split(), "difference_low", "difference_high", "p"]
        )
        results["p_holm"] = results.groupby("slice")["p"].transform(lambda p: holm(p.to_numpy()))
        return cls(results, part)

    def markdown(self, slices: bool = False) -> str:
        return "\n".join(map(tables.markdown, self.tables(slices)))

    def latex(self, slices: bool = False) -> str:
        """It needs the package `booktabs`."""
        return "\n".join(map(tables.latex, self.tables(slices)))

    def tables(self, slices: bool) -> list[tables.Table]:
        overall = tables.overall(self.results[self.results["slice"] == ALL], self.part)
        return [overall, *([tables.by_slice(self.results)] if slices else [])]

    def write(self, out: str | PathLike[str]) -> list[Path]:
        """The results as CSV, and the tables as Markdown and LaTeX."""
        latex = map(tables.latex, self.tables(slices=True))
        texts = {
            "results.md": self.markdown(True),
            "results.tex": next(latex),
            "slices.tex": next(latex),
        }
        paths = [Path(out, name) for name in ("results.csv", *texts)]
        for path in filter(Path.exists, paths):
            if not path.read_bytes().startswith(_STARTS[path.suffix].strip().encode()):
                raise HyperrecError(f"{path} exists and is not a table of hyperrec's; move it")
        write_table(self.results, paths[0])
        for path in paths[1:]:
            with atomic(path) as partial:
                partial.write_text(_STARTS[path.suffix] + texts[path.name], encoding="utf-8")
        return paths

    def __repr__(self) -> str:
        return self.markdown()

    def _repr_markdown_(self) -> str:
        return self.markdown()


def compare(
    models: Mapping[str, RunOrFolder | Sequence[RunOrFolder]],
    metrics: Sequence[str] = DEFAULT_METRICS,
    part: str = "test",
) -> Comparison:
    """From each model's name to its run, or to its runs with several seeds."""
    metrics, scores = check_metrics(metrics), {}
    for name, runs in models.items():
        many = [runs] if isinstance(runs, Run | str | PathLike) else runs
        many = [its for run in many for its in _seeds_in(run)]
        scores[name] = [
            score(r if isinstance(r, Run) else load_run(r), part, metrics) for r in many
        ]
    return Comparison.of(scores, part)


def _seeds_in(run: RunOrFolder) -> Sequence[RunOrFolder]:
    """A model's folder in a study stands for all of its runs."""
    return [run] if isinstance(run, Run) else sorted(Path(run).glob("seed-*")) or [run]


def _require_one_protocol(models: Mapping[str, Sequence[Scores]]) -> None:
    if not models or not all(models.values()):
        raise HyperrecError("there must be a model to compare, and each needs a run")
    first, (reference, *_) = next(iter(models.items()))
    for name, runs in models.items():
        for what, expected in reference.protocol.items():
            if any(run.protocol[what] != expected for run in runs):
                raise HyperrecError(f"cannot compare {name} with {first}: their {what} differ")
        if len({run.model for run in runs}) > 1:
            raise HyperrecError(f"the runs of {name} differ in more than their seed")
        if len({run.seed for run in runs}) < len(runs):
            raise HyperrecError(f"{name} has one run twice; its runs need different seeds")
