"""Recipes by seeds on one split."""

import re
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import Any

from hyperrec.data import Dataset
from hyperrec.errors import HyperrecError
from hyperrec.experiments.comparison import Comparison
from hyperrec.experiments.scores import DEFAULT_METRICS, Scores, check_metrics, score
from hyperrec.experiments.variants import Bench, Variant


def study(
    data: Dataset | str | PathLike[str],
    models: Sequence[str] | Mapping[str, str | Variant],
    *,
    seeds: int | Iterable[int] = 3,
    metrics: Sequence[str] = DEFAULT_METRICS,
    part: str = "test",
    **options: Any,
) -> Comparison:
    """Train each model with each seed on one split, and compare each with the first.

    Args:
        data: a `Dataset`, or a path for `hr.load`.
        models: each as `[NAME:] RECIPE [KEY=VALUE ...]`, or a mapping from names to such texts or
            to `Variant`s.
        seeds: their number, or the seeds themselves. A recipe that draws nothing is trained once.
        metrics: each `recall`, `hr`, `ndcg` or `mrr` with a cut-off, such as `ndcg@10`.
        part: `test`, or `valid` while you are still choosing.
        options: those of `Bench`: `out`, `settings`, `tasks`, `plugins`, `split` and more.

    Returns:
        The means, their intervals and the paired tests, overall and by slice. With `out`, they are
        also written there.

    Example:
        >>> found = hr.study(data, ["popular", "knn: itemknn model.shrink=0"], verbose=False)
        >>> found.results["model"].unique().tolist()
        ['popular', 'knn']
    """
    variants, metrics, bench = _named(models), check_metrics(metrics), Bench(data, **options)
    bench.check(variants.values(), part)
    scores = {
        name: scored(bench, name, v, seeds_of(seeds), part, metrics) for name, v in variants.items()
    }
    comparison = Comparison.of(scores, part)
    if bench.out:
        comparison.write(bench.out)
    return comparison


def seeds_of(seeds: int | Iterable[int]) -> list[int]:
    """The seeds from 0 to n - 1 for a number n, or else the distinct ones that are given."""
    if not (chosen := list(range(seeds) if isinstance(seeds, int) else dict.fromkeys(seeds))):
        raise HyperrecError("an experiment needs a seed or more")
    return chosen


def scored(
    bench: Bench, name: str, variant: Variant, seeds: list[int], part: str, metrics: Sequence[str]
) -> list[Scores]:
    """For each seed; for the first alone if the recipe draws nothing."""
    scores = []
    for seed in seeds if bench.recipe(variant).is_random else seeds[:1]:
        bench.say("", f"== {name}, seed {seed}")
        scores.append(score(bench.train(variant, seed, name), part, metrics))
    return scores


def _named(models: Sequence[str] | Mapping[str, str | Variant]) -> dict[str, Variant]:
    if not isinstance(models, Mapping):
        texts = [models] if isinstance(models, str) else models
        if not all(isinstance(text, str) for text in texts):
            raise HyperrecError("give each Variant a name: models={NAME: Variant(...)}")
        pairs = [re.split(r":\s+", text, maxsplit=1) for text in texts]
        models = {pair[0]: pair[-1] for pair in pairs}
        if len(models) < len(pairs):
            raise HyperrecError("two models have one name")
    return {name: Variant.parse(v) if isinstance(v, str) else v for name, v in models.items()}
