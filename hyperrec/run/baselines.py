"""The cheap baseline that a model has to beat on this data."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from hyperrec.data import Histories, Part, Split
from hyperrec.recipes import RECIPES, Problem, Recipe
from hyperrec.recipes.base import TrainSettings
from hyperrec.recipes.counting import Counting
from hyperrec.run import record

_UNTRIED = ("buy-again", "trending", "popular")
"""The safest first, for when there are no validation rows to choose by."""


def best_baseline(
    rival_of: Recipe, problem: Problem, split: Split, histories: Mapping[str, Histories]
) -> dict[str, Any]:
    """The `recipe` that is best on validation, its `chosen` settings and its `metrics`.

    `split` is the one asked for. A warm start may have spoiled its validation rows for the model,
    but not for a baseline.
    """
    if not len(problem.valid):
        problem = replace(problem, split=split, valid=Histories.held_out(split, Part.VALID))
    problem, train = replace(problem, earlier={}), TrainSettings(metric=rival_of.train.metric)
    kinds = (RECIPES[name] for name in (RECIPES if len(problem.valid) else _UNTRIED))
    counting = [kind(train=train) for kind in kinds if issubclass(kind, Counting)]
    cheap = [r for r in counting if r.name != rival_of.name and r.is_cheap_baseline(problem.split)]
    if not cheap:
        return {}
    models = ((recipe.name, recipe.build(problem)) for recipe in cheap)
    name, model = max(models, key=lambda x: x[1].validate()) if len(problem.valid) else next(models)
    metrics, _ = record.metrics(model.outputs(histories), histories, problem)
    return {"recipe": name, "chosen": model.choices(), "metrics": metrics}
