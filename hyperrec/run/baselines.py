"""The cheap baseline that a model has to beat on this data."""

from collections.abc import Mapping
from dataclasses import replace

from hyperrec.baselines.counting import Counting
from hyperrec.data import Histories, Part, Split
from hyperrec.models.problem import Problem
from hyperrec.models.trainer import TrainSettings
from hyperrec.recipes import RECIPES, Recipe
from hyperrec.run import record
from hyperrec.run.manifest import Baseline

_UNTRIED = ("buy-again", "trending", "popular")
"""The safest first, for when there are no validation rows to choose by."""


def best_baseline(
    recipe: Recipe, problem: Problem, split: Split, histories: Mapping[str, Histories]
) -> Baseline | None:
    """The one that is best on validation, if any other than `recipe` suits the data.

    `split` is the one asked for. A warm start may have spoiled its validation rows for the model,
    but not for a baseline.
    """
    if not len(problem.valid):
        problem = replace(problem, split=split, valid=Histories.held_out(split, Part.VALID))
    problem, train = replace(problem, earlier={}), TrainSettings(metric=recipe.train.metric)
    kinds = (RECIPES[name] for name in (RECIPES if len(problem.valid) else _UNTRIED))
    counting = [kind(train=train) for kind in kinds if issubclass(kind, Counting)]
    cheap = [r for r in counting if r.name != recipe.name and r.is_cheap_baseline(problem.split)]
    if not cheap:
        return None
    trainers = ((its.name, its.build(problem)) for its in cheap)
    name, best = (
        max(trainers, key=lambda x: x[1].validate()) if len(problem.valid) else next(trainers)
    )
    metrics, _ = record.metrics(best.counts, histories, problem)
    return Baseline(recipe=name, chosen=best.choices(), metrics=metrics)
