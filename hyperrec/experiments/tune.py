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
from hyperrec.recipes import DEFAULT, Recipe
from hyperrec.recipes.fused import Fused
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


class Tuning(NamedTuple):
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
    """Search for the settings with the best validation figure.

    Args:
        space: for each setting, `"LOW..HIGH"`, `"A,B,C"` or a list. Each recipe has a default.
        trials: in all, with those that `out` already holds.
        options: those of `Bench`: `out`, `settings`, `tasks`, `plugins`, `split` and more.
    """
    with extra("tune"):
        import optuna
    bench, recipe, (metric,) = Bench(data, **options), recipe or DEFAULT, check_metrics(metric)
    start = bench.recipe(Variant(recipe))
    texts = space or _default_space(start, bench.settings)
    ranges = {key: _distribution(start, key, text) for key, text in texts.items()}
    ends = [
        (k, x) for k, d in ranges.items() for x in getattr(d, "choices", None) or (d.low, d.high)
    ]
    bench.check([Variant(recipe, {key: value}) for key, value in ends], "valid")

    def figure(changes: Mapping[str, Any], name: str | None = None) -> tuple[float, str]:
        scores = score(bench.train(Variant(recipe, changes), seed, name), "valid", [metric])
        return float(scores.slices[ALL].values[metric].mean()), f"{scores.model} {seed}"

    bench.say("== trial 0: the settings as they are")
    baseline, identity = figure({}, "start")
    search = _search(bench, json.dumps([identity, metric, str(ranges)]))
    while len(done := _finished(search)) < trials:
        # Seeded by its number, a resumed search draws what an unbroken one would.
        search.sampler = optuna.samplers.TPESampler(
            seed=seed + len(done), n_startup_trials=_RANDOM_TRIALS
        )
        trial = search.ask(ranges)
        bench.say("", f"== trial {len(done) + 1} of {trials}: {trial.params}")
        try:
            same = [
                its.value for its in done if its.params == trial.params and its.value is not None
            ]
            search.tell(trial, same[0] if same else figure(trial.params)[0])
        except HyperrecError as error:  # such as a rate at which training diverges
            bench.say(f"the trial failed: {error}")
            search.tell(trial, state=optuna.trial.TrialState.FAIL)

    tried: list[tuple[float, dict[str, Any]]] = [
        (baseline, {}),
        *((trial.value, trial.params) for trial in done),
    ]
    table = pd.DataFrame([{"trial": n, metric: x, **its} for n, (x, its) in enumerate(tried)])
    best = tried[table[metric].idxmax()][1]
    if bench.out:
        write_table(table.convert_dtypes(), bench.out / "trials.csv")
        _write_recipe(bench.recipe(Variant(recipe, best)), bench.out / "best.toml")
    return Tuning(best, table)


def _default_space(recipe: Recipe, fixed: Mapping[str, Any]) -> dict[str, str]:
    space = _SPACES.get("fused" if isinstance(recipe, Fused) else recipe.name, {})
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


def _search(bench: Bench, identity: str) -> Any:
    import optuna
    from optuna.storages.journal import JournalFileBackend, JournalStorage

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    log = bench.out and bench.out / "trials.log"
    storage = JournalStorage(JournalFileBackend(str(log))) if log else None
    search = optuna.create_study(
        storage=storage, study_name="tune", direction="maximize", load_if_exists=True
    )
    if log and search.user_attrs.get("identity", identity) != identity:
        if not bench.overwrite:
            raise Changed(
                f"{bench.out} holds another search; pass --overwrite, or choose a new folder"
            )
        log.unlink()
        return _search(bench, identity)
    search.set_user_attr("identity", identity)
    return search


def _finished(search: Any) -> list[Any]:
    return [trial for trial in search.trials if trial.state.is_finished()]


def _write_recipe(recipe: Recipe, path: Path) -> None:
    defaults = flatten(type(recipe)().model_dump())
    changes = {k: x for k, x in flatten(recipe.model_dump()).items() if x != defaults[k]}
    lines = (
        f"{k} = {json.dumps(x, ensure_ascii=False)}\n"
        for k, x in ({"recipe": recipe.name} | changes).items()
    )
    with atomic(path) as partial:
        partial.write_text("".join(lines), encoding="utf-8")
