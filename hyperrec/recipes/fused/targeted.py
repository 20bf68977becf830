"""PRECISE's two trainings: a universal model, and from it one model for each scenario."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from torch import nn

from hyperrec.data import Folds, Histories, Split
from hyperrec.data.dataset import ANY_SCENARIO, scenario_numbers
from hyperrec.errors import HyperrecError, listing
from hyperrec.ranking.outputs import Vectors
from hyperrec.recipes.base import Extension
from hyperrec.recipes.fused.model import LATER_RATE, FusedModel
from hyperrec.recipes.fused.scenarios import largest_scenarios
from hyperrec.recipes.fused.settings import Negatives, TargetedSettings
from hyperrec.recipes.fused.steps import Steps, TargetedSteps
from hyperrec.recipes.snapshot import EVERYWHERE, Snapshot
from hyperrec.training import Stage

_MOST_SCENARIOS = 8


def chosen_scenarios(split: Split, settings: TargetedSettings) -> list[int]:
    """Data without scenarios is one scenario."""
    names, known = settings.scenarios, split.data.scenarios
    if names is None:
        return largest_scenarios(split, _MOST_SCENARIOS).tolist() or [ANY_SCENARIO]
    numbers = scenario_numbers(names, known)
    for number in np.setdiff1d(numbers, split.data.scenario_num[split.training_rows]):
        raise HyperrecError(f"the scenario {known[number]!r} has no training rows")
    return numbers


class ScenarioModel(FusedModel):
    """A copy of the universal model that reads one scenario's events, without the causal mask."""

    targeted: ClassVar[bool] = True

    def __init__(self, universal: FusedModel, scenario: int) -> None:
        problem, plan = universal.problem, universal.plan
        self.scenario = scenario
        self.name = "all events" if scenario < 0 else problem.split.data.scenarios[scenario]
        super().__init__(
            replace(problem, valid=self.own(problem.valid)),
            replace(plan, batch_size=-(-plan.batch_size // 4)),  # each target has its own pass
            universal.shape,
            universal.settings,
        )

    @property
    def has_sequences(self) -> bool:
        return self.plan.has_histories and len(np.unique(self.steps.unit)) > int(self.steps.users)

    def own(self, histories: Histories) -> Histories:
        return histories.take(np.flatnonzero(histories.scenario == self.scenario))

    def _steps(self, folds: Folds, newcomers: bool) -> Steps:
        split = self.problem.split
        among = split.data.scenario_num == self.scenario
        return TargetedSteps(split, folds, newcomers, self.shape.length, among)

    def _preferred(self, histories: Histories) -> np.ndarray:
        return self.problem.split.data.scenario_num[histories.event_row] == self.scenario


class PreciseModel(Extension):
    inner: FusedModel
    """The universal model."""

    def __init__(self, universal: FusedModel, settings: TargetedSettings) -> None:
        super().__init__(universal)
        self.settings = settings
        numbers = chosen_scenarios(self.problem.split, settings)
        self.verdicts: dict[str, dict[str, Any]] = {}
        if self.problem.continues:
            self.verdicts = dict(self.problem.earlier["scenarios"])
            names = self.problem.split.data.scenarios
            serving = [name for name, verdict in self.verdicts.items() if verdict["serves"]]
            numbers = [names.index(name) if names else ANY_SCENARIO for name in serving]
        models = [ScenarioModel(universal, number) for number in numbers if settings.epochs != 0]
        self.untaught = [model.name for model in models if not model.has_sequences]
        if self.untaught and settings.scenarios is not None:
            raise HyperrecError(f"too few users have two events in {listing(self.untaught)}")
        self.models = [model for model in models if model.has_sequences]
        self.trusts_warm_start = settings.only
        self.targeted = nn.ModuleDict({str(model.scenario): model for model in self.models})

    def stages(self) -> list[Stage]:
        first = [] if self.settings.only else self.inner.stages()
        return first + [stage for model in self.models for stage in self._stages_of(model)]

    def refit_stages(self, ran: Counter[str]) -> list[Stage]:
        loss: Negatives = "users" if self.settings.negatives == "users" else "items"
        stages = self.inner.refit_stages(ran)
        for model in self.models:
            epochs = ran[f"{model.name}, against {loss}"]
            stage = model.catching_up(model.stage(f"refit {model.name}", epochs, LATER_RATE))
            stages.append(replace(stage, loss=partial(model.loss, against=loss)))
        return stages

    def _stages_of(self, model: ScenarioModel) -> list[Stage]:
        settings, warm = self.settings, self.settings.start == "universal"
        epochs = settings.epochs or -(-model.plan.epochs // (8 if warm else 1))
        epochs = min(epochs, model.settings.epochs or epochs)
        # With nothing to judge the two losses by, only the safer one runs.
        both: list[Negatives] = ["users", "items"] if len(model.problem.valid) else ["items"]
        losses = both if settings.negatives == "both" else [settings.negatives]

        def start() -> None:
            model.prepare()
            if warm:
                model.load_state_dict(self.inner.state_dict(), strict=False)

        return [
            replace(
                model.stage(f"{model.name}, against {loss}", epochs, LATER_RATE if warm else 1),
                loss=partial(model.loss, against=loss),
                prepare=model.prepare if number else start,
                rival=number > 0,
            )
            for number, loss in enumerate(losses)
        ]

    def outputs(self, histories: Mapping[str, Histories]) -> Vectors:
        histories = {**histories, "judged": self.problem.valid}
        outputs = self.inner.outputs(histories)
        for model in self.models:
            queries = {name: model.own(its) for name, its in histories.items()}
            own = model.outputs(queries | {"known": histories["known"]})
            if not self._serves(model, own, outputs):
                continue
            if model.scenario == ANY_SCENARIO:
                outputs = own
                break
            key, own = str(model.scenario), own.within(model.scenario)
            outputs.scenario_items[key], outputs.scenario_users[key] = (
                own.nodes["item"],
                own.users["known"],
            )
            outputs.shifts.pop(key, None)
            for name in histories.keys() - {"known"}:
                outputs.users[name][histories[name].scenario == model.scenario] = own.users[name]
        del outputs.users["judged"], outputs.fallback["judged"]
        return outputs

    def snapshots(self) -> dict[str, Snapshot]:
        return self.inner.snapshots() | {
            EVERYWHERE
            if model.scenario == ANY_SCENARIO
            else str(model.scenario): model.snapshots()[EVERYWHERE]
            for model in self.models
            if self.verdicts[model.name]["serves"]
        }

    def _serves(self, model: ScenarioModel, own: Vectors, universal: Vectors) -> bool:
        verdict = self.verdicts.get(model.name, {}) | {"serves": True}
        if len(valid := model.problem.valid):
            users = universal.users["judged"][self.problem.valid.scenario == model.scenario]
            verdict["universal"] = self.score(replace(universal, users={"valid": users}), valid)
            verdict["targeted"] = self.score(
                replace(own, users={"valid": own.users["judged"]}), valid
            )
            ahead = verdict["targeted"] > verdict["universal"]
            verdict["serves"] = ahead or self.settings.keep == "always"
        self.verdicts[model.name] = verdict
        return bool(verdict["serves"])

    def choices(self) -> dict[str, Any]:
        return self.inner.choices() | {"scenarios": self.verdicts}

    def notes(self) -> list[str]:
        notes = self.inner.notes()
        if self.untaught:
            notes.append(f"too few sequences for a targeted model of {listing(self.untaught)}")
        for name, verdict in self.verdicts.items():
            note = f"{name}: the {'targeted' if verdict['serves'] else 'universal'} model serves"
            if "targeted" in verdict:
                note += "; validation {} {targeted:.4f} targeted, {universal:.4f} universal".format(
                    self.metric, **verdict
                )
            notes.append(note)
        return notes
