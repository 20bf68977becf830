"""A search over settings, by Optuna, on validation alone."""

import json
import re
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from hyperrec.data import Dataset
from hyperrec.errors import Changed, HyperrecError, extra
from hyperrec.experiments.scores import ALL, check_metrics, score
from hyperrec.experiments.variants import Bench, Variant
from hyperrec.files import atomic
from hyperrec.mappings import flatten
from hyperrec.models.fused.recipe import FusedRecipe
from hyperrec.recipes import DEFAULT, Recipe
from hyperrec.run.run import Run
from hyperrec.run.tables import write_table

_SPACES = {
    "fused": {
        "train.lr": "0.001..0.02",
        "train.weight_decay": "0.005..0.3",
        "train.temperature": "0.04..0.15",
        "model.dropout": "0.1..0.6",
    },
    "uprth": {"train.lr": "0.03..0.5", "train.l2": "0.001..20", "model.gamma": "0.2..3"},
    "lightgcn": {"train.lr": "0.03..0.5", "train.l2": "0.001..20", "model.layers": "1..4"},
    "itemknn": {"model.neighbours": "10..1000", "model.shrink": "0..100"},
    "transitions": {"model.reach": "1..9", "model.decay": "0.2..0.95"},
}
_RANDOM_TRIALS = 5
_SEARCH = "search.json"
type _Trial = tuple[float | None, dict[str, Any]]
"""A validation figure, or `None` if the training failed, and the changes that were tried."""


class Tuning(NamedTuple):
    """The result of `hr.tune`: the best changes to the settings, and a row for each trial."""

    best: dict[str, Any]
    """The best trial's changes; none if nothing beat the settings that it started from."""
    trials: pd.DataFrame
    """Trial 0 has those settings."""


def tune(
    data: Dataset | str | PathLike[str],
    recipe: str | PathLike[str] | None = None,
    space: Mapping[str, str | Sequence[Any]] | None = None,
    *,
    trials: int = 20,
    seed: int = 0,
    metric: str = "ndcg@10",
    **options: Any,
) -> Tuning:
    """Search for the settings with the best validation figure, with Optuna's TPE sampler.

    Args:
        data: a `Dataset`, or a path for `hr.load`.
        recipe: a name or a TOML file; `fused` by default.
        space: for each setting, `"LOW..HIGH"`, `"A,B,C"` or a list. A positive range that spans a
            factor of ten or more is searched on a log scale. Most recipes have a default space.
        trials: their number in all, with those that `out` already holds. Trial 0, which has the
            settings as they are, comes on top.
        seed: for the sampler, and for the model of every trial.
        metric: the validation metric to maximise.
        options: those of `Bench`: `out`, `settings`, `tasks`, `plugins`, `split` and more.

    Returns:
        `best`, the best trial's changes, which `hr.fit` takes as `settings`; and `trials`, a frame
        with each trial's figure and changes. With `out`, they are in `best.toml` and `trials.csv`.

    Example:
        >>> found = hr.tune(data, "itemknn", {"model.shrink": "0..100"}, trials=2, verbose=False)
        >>> found.trials.columns.tolist(), len(found.trials)
        (['trial', 'ndcg@10', 'model.shrink'], 3)
    """
    with extra("tune"):
        import optuna
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    bench, recipe, (metric,) = Bench(data, **options), recipe or DEFAULT, check_metrics(metric)
    start = bench.recipe(Variant(recipe))
    texts = space or _default_space(start, bench.settings)
    ranges = {key: _distribution(start, key, text) for key, text in texts.items()}
    ends = [
        (k, x) for k, d in ranges.items() for x in getattr(d, "choices", None) or (d.low, d.high)
    ]
    bench.check([Variant(recipe, {key: value}) for key, value in ends], "valid")

    def figure(run: Run) -> float:
        return float(score(run, "valid", [metric]).slices[ALL].values[metric].mean())

    bench.say("== trial 0: the settings as they are")
    baseline = bench.train(Variant(recipe), seed, "start")
    tried: list[_Trial] = [(figure(baseline), {})]
    identity = json.dumps([baseline.manifest.identity, metric, str(ranges)])
    del baseline
    done = _saved_trials(bench, identity, ranges)
    while len(done) < trials:
        changes, value = _draw(done, ranges, seed), None
        bench.say("", f"== trial {len(done) + 1} of {trials}: {changes}")
        same = [x for x, its in done if its == changes and x is not None]
        try:
            value = same[0] if same else figure(bench.train(Variant(recipe, changes), seed))
        except HyperrecError as error:  # such as a rate at which training diverges
            bench.say(f"the trial failed: {error}")
        done.append((value, changes))
        _save_trials(bench, identity, ranges, done)

    tried += done
    table = pd.DataFrame([{"trial": n, metric: x, **its} for n, (x, its) in enumerate(tried)])
    best = tried[table[metric].idxmax()][1]
    if bench.out:
        write_table(table.convert_dtypes(), bench.out / "trials.csv", overwrite=True)
        _write_recipe(bench.recipe(Variant(recipe, best)), bench.out / "best.toml")
    return Tuning(best, table)


def _default_space(recipe: Recipe, fixed: Mapping[str, Any]) -> dict[str, str]:
    space = _SPACES.get("fused" if isinstance(recipe, FusedRecipe) else recipe.name, {})
    if space := {key: text for key, text in space.items() if key not in fixed}:
        return space
    raise HyperrecError(f"the recipe {recipe.name} has nothing left to tune; name a --space")


def _distribution(recipe: Recipe, key: str, text: str | Sequence[Any]) -> Any:
    from optuna import distributions

    if not isinstance(text, str):
        return distributions.CategoricalDistribution(list(text))
    if not (match := re.fullmatch(r"\s*([\d.e-]+?)\s*\.\.\s*([\d.e-]+)\s*", text)):
        return distributions.CategoricalDistribution([value.strip() for value in text.split(",")])
    try:
        low, high = map(float, match.groups())
        parsed = recipe.parse(recipe.model_dump() | {key: high}, f"the recipe {recipe.name}")
        log = 0 < low <= high / 10
        if isinstance(flatten(parsed.model_dump())[key], int):
            return distributions.IntDistribution(int(low), int(high), log)
        return distributions.FloatDistribution(low, high, log)
    except ValueError as error:
        raise HyperrecError(f"the range {key}={text}: {error}") from None


def _draw(done: list[_Trial], ranges: dict[str, Any], seed: int) -> dict[str, Any]:
    """The next changes. They depend on the arguments alone, so a break cannot alter a search."""
    import optuna

    sampler = optuna.samplers.TPESampler(seed=seed + len(done), n_startup_trials=_RANDOM_TRIALS)
    search = optuna.create_study(sampler=sampler, direction="maximize")
    search.add_trials(
        optuna.trial.create_trial(value=value, params=changes, distributions=ranges)
        for value, changes in done
        if value is not None
    )
    return search.ask(ranges).params


def _saved_trials(bench: Bench, identity: str, ranges: dict[str, Any]) -> list[_Trial]:
    """Those that an earlier call of the same search finished."""
    if not (bench.out and (path := bench.out / _SEARCH).exists()):
        return []
    try:
        saved = json.loads(path.read_bytes())
        if saved["identity"] == identity:
            return [
                (value, {key: ranges[key].to_external_repr(x) for key, x in changes.items()})
                for value, changes in saved["trials"]
            ]
    except (ValueError, KeyError, TypeError) as error:
        raise HyperrecError(f"{path} is damaged ({error}); delete it to start again") from None
    if not bench.overwrite:
        raise Changed(f"{bench.out} holds another search; pass --overwrite, or choose a new folder")
    return []


def _save_trials(bench: Bench, identity: str, ranges: dict[str, Any], done: list[_Trial]) -> None:
    """A choice is saved as its number, since it may be a value that JSON would change."""
    if bench.out:
        trials = [
            (value, {key: ranges[key].to_internal_repr(x) for key, x in changes.items()})
            for value, changes in done
        ]
        with atomic(bench.out / _SEARCH) as partial:
            partial.write_text(json.dumps({"identity": identity, "trials": trials}))


def _write_recipe(recipe: Recipe, path: Path) -> None:
    defaults = flatten(type(recipe)().model_dump())
    changes = {k: x for k, x in flatten(recipe.model_dump()).items() if x != defaults[k]}
    lines = (
        f"{k} = {json.dumps(x, ensure_ascii=False)}\n"
        for k, x in ({"recipe": recipe.name} | changes).items()
    )
    with atomic(path) as partial:
        partial.write_text("".join(lines), encoding="utf-8")
