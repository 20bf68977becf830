"""PRECISE's two trainings as a plug-in: `model.sequence=precise`."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, ClassVar

from torch import nn

from hyperrec.data import Split
from hyperrec.data.dataset import ANY_SCENARIO
from hyperrec.encoders.history import CausalTransformer
from hyperrec.encoders.precise.scenario import ScenarioTrainer
from hyperrec.encoders.precise.settings import Negatives, TargetedSettings, chosen_scenarios
from hyperrec.errors import HyperrecError, listing
from hyperrec.models.fused.plan import Plan
from hyperrec.models.fused.recipe import FusedRecipe
from hyperrec.models.fused.trainer import LATER_RATE, FusedTrainer
from hyperrec.models.inference import Inference
from hyperrec.models.problem import Problem
from hyperrec.plugins import history_encoder
from hyperrec.ranking.outputs import EVERYWHERE
from hyperrec.settings import Settings
from hyperrec.training import Stage


class TargetedTrainer(FusedTrainer):
    """Trains the universal model, and from it one for each scenario, as a `FusedTrainer` does."""

    first_stage = "universal"

    def __init__(self, problem: Problem, recipe: FusedRecipe, plan: Plan) -> None:
        super().__init__(problem, recipe, plan)
        self.targeted: TargetedSettings = recipe.targeted  # type: ignore[attr-defined]
        self.needs_warm_start = self.targeted.only
        self.verdicts: dict[str, dict[str, Any]] = {}
        """By a scenario's name, whether its model `serves`, and the figures that decided it."""
        numbers = self._scenarios() if self.targeted.epochs != 0 else []
        trainers = [ScenarioTrainer(self, number) for number in numbers]
        self.untaught = [its.name for its in trainers if not its.has_sequences]
        if self.untaught and self.targeted.scenarios is not None:
            raise HyperrecError(f"too few users have two events in {listing(self.untaught)}")
        self.trainers = [its for its in trainers if its.has_sequences]
        self.copies = nn.ModuleDict({str(its.scenario): its.model for its in self.trainers})

    def _scenarios(self) -> list[int]:
        """Those of the settings or, with no validation, those that an earlier training kept."""
        problem, names = self.problem, self.problem.split.data.scenarios
        decided = problem.continues or not (len(problem.valid) or self.targeted.only)
        if not (decided and (earlier := problem.earlier.get("scenarios"))):
            return [] if problem.continues else chosen_scenarios(problem.split, self.targeted)
        self.verdicts = dict(earlier)
        serving = [name for name, verdict in earlier.items() if verdict["serves"]]
        return (
            [names.index(n) for n in serving if n in names]
            if names
            else [ANY_SCENARIO] * len(serving)
        )

    def stages(self) -> list[Stage]:
        first = [] if self.targeted.only else super().stages()
        return first + [
            s for its in self.trainers for s in its.targeted_stages(self, self.targeted)
        ]

    def refit_stages(self, ran: Counter[str], share: float) -> list[Stage]:
        against: Negatives = "users" if self.targeted.negatives == "users" else "items"
        stages = super().refit_stages(ran, share)
        for its in self.trainers:
            epochs = ran[f"{its.name}, against {against}"]
            stage = its.stage_against(against, f"refit {its.name}", epochs, LATER_RATE)
            stages += [its.catching_up(stage).shortened(share), *its.last_stages()]
        return stages

    def served(self) -> dict[str, Inference]:
        """The universal model, and each targeted one that beats it on its validation rows."""
        universal = self.infer()
        served = {EVERYWHERE: universal}
        for its in self.trainers:
            own, verdict = its.infer(), self.verdicts.get(its.name, {}) | {"serves": True}
            if len(valid := its.problem.valid):
                verdict |= {
                    "universal": self.judge(universal, valid),
                    "targeted": self.judge(own, valid),
                }
                ahead = verdict["targeted"] > verdict["universal"]
                verdict["serves"] = ahead or self.targeted.keep == "always"
            self.verdicts[its.name] = verdict
            if verdict["serves"]:
                served[EVERYWHERE if its.scenario == ANY_SCENARIO else str(its.scenario)] = own
        return served

    def choices(self) -> dict[str, Any]:
        return super().choices() | {"scenarios": self.verdicts}

    def notes(self) -> list[str]:
        notes = super().notes()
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


@history_encoder(name="precise")
class UniversalTransformer(CausalTransformer):
    """A `CausalTransformer`, with the same arguments, that a `TargetedTrainer` trains."""

    settings: ClassVar[Mapping[str, type[Settings]]] = {"targeted": TargetedSettings}
    trainer = TargetedTrainer

    @classmethod
    def check(cls, split: Split, settings: Any, warm: bool) -> None:
        chosen_scenarios(split, settings.targeted)
        if not settings.targeted.only:
            return
        if not all(getattr(plugin.function, "reusable", True) for plugin in settings.encoders):
            raise HyperrecError(
                f"model.text={settings.model.text} learns its vectors anew, so the universal model "
                "must be trained again; leave out targeted.only"
            )
        if not warm:
            raise HyperrecError("targeted.only takes the universal model from --warm-start RUN")
