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
    """Models' figures on the same held-out queries, each tested against the first model's.

    `hr.compare` and `hr.study` return one. It prints as a Markdown table.

    Args:
        results: a row for each `slice`, `model` and `metric`, with the numbers of `queries` and
            `seeds`. `mean` has the 95% interval from `low` to `high`, and `seed_sd` is its standard
            deviation over seeds. `difference` is from the first model, with `difference_low`,
            `difference_high`, the paired test's `p`, and `p_holm` after Holm's correction within
            the slice.
        part: the held-out part that was scored, `valid` or `test`.
    """

    results: pd.DataFrame
    part: str

    @classmethod
    def of(cls, models: Mapping[str, Sequence[Scores]], part: str) -> Comparison:
        """Compare runs that have been scored. They must share the catalogue and the split.

        Args:
            models: by name, the scores of each model's runs, one for each seed.
            part: the held-out part that the scores are from.

        Returns:
            The comparison of each model with the first.
        """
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
        """The results as Markdown.

        Args:
            slices: whether to add the table by slice.

        Returns:
            The text of the tables, each with its caption.
        """
        return "\n".join(map(tables.markdown, self.tables(slices)))

    def latex(self, slices: bool = False) -> str:
        """The results as LaTeX, which needs the package `booktabs`.

        Args:
            slices: whether to add the table by slice.

        Returns:
            The text of a `table` environment for each.
        """
        return "\n".join(map(tables.latex, self.tables(slices)))

    def tables(self, slices: bool) -> list[tables.Table]:
        """The results as cells, before they are put in any format.

        Args:
            slices: whether to add the table by slice, which shows the last metric.

        Returns:
            The table of models by metrics, and then any table of slices by models.
        """
        overall = tables.overall(self.results[self.results["slice"] == ALL], self.part)
        return [overall, *([tables.by_slice(self.results)] if slices else [])]

    def write(self, out: str | PathLike[str]) -> list[Path]:
        """Write the results as CSV, and the tables as Markdown and LaTeX.

        Args:
            out: the folder. Only files that an earlier call wrote are replaced.

        Returns:
            The paths of `results.csv`, `results.md`, `results.tex` and `slices.tex`.
        """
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
    """Compare trained runs on the same held-out queries, each model with the first.

    Args:
        models: from each model's name to its run, or to its runs with several seeds. A run may be
            given as its folder, and a model's folder in a study stands for all of its runs.
        metrics: each `recall`, `hr`, `ndcg` or `mrr` with a cut-off, such as `ndcg@10`.
        part: `test`, or `valid` while you are still choosing.

    Returns:
        The means, their intervals and the paired tests, overall and by slice.

    Example:
        >>> runs = {name: hr.fit(data, name, verbose=False) for name in ("popular", "itemknn")}
        >>> results = hr.compare(runs, ["hr@10"]).results.query("slice == 'all'")
        >>> results.query("difference > 0 and p_holm < 0.05")["model"].tolist()
        ['itemknn']
    """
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
