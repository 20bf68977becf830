"""The recipes that build a fused model: from the names in their settings to the encoders."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

from hyperrec.data import Folds, Split
from hyperrec.errors import HyperrecError, listing
from hyperrec.models import registry
from hyperrec.models.fused.plan import BY_ORDER, Plan, make_plan
from hyperrec.models.fused.settings import FusedSettings, SoftmaxSettings
from hyperrec.models.fused.trainer import FusedTrainer
from hyperrec.models.problem import Problem
from hyperrec.models.recipe import Recipe
from hyperrec.plugins import Plugin
from hyperrec.rerank.settings import RerankSettings

_SETTING_OF = {"encoder": "model.text", "history encoder": "model.sequence"}


class FusedRecipe(Recipe):
    """Encoders, TA layers over all tasks, distillation and a reranker."""

    reads_tasks: ClassVar[bool] = True
    model: FusedSettings = FusedSettings()
    train: SoftmaxSettings = SoftmaxSettings()
    rerank: RerankSettings = RerankSettings()

    @classmethod
    def of(cls, values: Mapping[str, Any], plugins: Sequence[Plugin] = ()) -> Self:
        """See `Recipe.of`. A setting of another encoder is refused, with that one's name."""
        encoders = cls.choose_encoders(values, plugins)
        own = {key for plugin in encoders for key in _keys(plugin)}
        for key in values.keys() - own:
            if owners := [plugin for plugin in registry.built_in() if key in _keys(plugin)]:
                needs = (f"{_SETTING_OF[plugin.kind]}={plugin.name}" for plugin in owners)
                raise HyperrecError(f"the setting {key} needs {' or '.join(needs)}")
        return super().of(values, plugins)

    @classmethod
    def choose_encoders(cls, values: Mapping[str, Any], plugins: Sequence[Plugin]) -> list[Plugin]:
        """Those that the settings name, and the user's. The data may yet choose between two."""
        model = cls._model_settings(values)
        own = [plugin.name for plugin in plugins if plugin.kind == "history encoder"]
        if model.sequence is None and len(own) > 1:
            raise HyperrecError(
                f"there are several history encoders; set model.sequence to one of {listing(own)}"
            )
        sequences = [model.sequence] if model.sequence else own or BY_ORDER.values()
        texts = [model.text] * (model.text != "none") + ["spectral"] * (model.spectral > 0)
        return [
            *(registry.chosen("model.text", name, "encoder") for name in texts),
            *super().choose_encoders(values, plugins),
            *(registry.chosen("model.sequence", n, "history encoder", plugins) for n in sequences),
        ]

    @classmethod
    def _model_settings(cls, values: Mapping[str, Any]) -> FusedSettings:
        """Those that choose the encoders, and so must be read before the others."""
        keys = {"model.text", "model.sequence", "model.spectral"}
        return cls.parse(
            {k: values[k] for k in keys & values.keys()}, f"the recipe {cls.name}"
        ).model

    @property
    def reranker(self) -> RerankSettings | None:
        """The settings under `rerank`, unless they switch it off."""
        return self.rerank if self.rerank.enabled else None

    def check(self, split: Split, warm: bool) -> None:
        """See `Recipe.check`."""
        super().check(split, warm)
        if self.model.conv not in (None, "none") and self.model.fusion == "none":
            raise HyperrecError("model.conv needs the TA layers, and model.fusion is none")

    def folds(self, split: Split, seed: int, chosen: Mapping[str, Any] | None = None) -> Folds:
        """Groups of users for a model that reads order, and random rows for any other."""
        plan = Plan.of(chosen) if chosen else make_plan(split, self)
        return Folds(split, self.train.folds, ordered=plan.reads_order, seed=seed)

    def can_continue(self, split: Split, chosen: Mapping[str, Any]) -> bool:
        """Whether the rules would read this split's histories as that model did."""
        plan = make_plan(split, self)
        # A model that reads histories loses nothing if many users with one event join it.
        return plan.reads_as(chosen) or (chosen["has_histories"] and not plan.has_histories)

    def build(self, problem: Problem) -> FusedTrainer:
        """The default's trainer, or the subclass that the history encoder asks for."""
        sizes = {name: n for its in problem.loaded.values() for name, n in its.sizes.items()}
        recipe = self.changed("model", sizes)
        plan = recipe._plan(problem)
        history = recipe.history_encoder(plan.sequence).function
        return (history.trainer or FusedTrainer)(problem, recipe, plan)  # type: ignore[attr-defined]

    def history_encoder(self, name: str) -> Plugin:
        """The one of that name among its `encoders`."""
        return next(p for p in self.encoders if (p.kind, p.name) == ("history encoder", name))

    def _plan(self, problem: Problem) -> Plan:
        earlier, plan = problem.earlier, make_plan(problem.split, self)
        if problem.continues:
            return Plan.of(earlier)
        read = plan.sequence, problem.split.data.text_columns
        same = (earlier.get("sequence"), earlier.get("text_columns")) == read  # no encoder is new
        return make_plan(problem.split, self, problem.novelty) if same else plan


class PaperRecipe(FusedRecipe):
    """A paper's own model: encoders alone, with no task, no distillation and no reranker."""

    reads_tasks: ClassVar[bool] = False
    rerank: RerankSettings = RerankSettings(enabled=False)


def encoders_alone(**choices: Any) -> FusedSettings:
    """The settings under `model` of a `PaperRecipe` with these encoders."""
    return FusedSettings(fusion="none", distil=False, scenarios=False, **choices)


def _keys(plugin: Plugin) -> set[str]:
    groups = getattr(plugin.function, "settings", {})
    return {f"{group}.{name}" for group, its in groups.items() for name in its.model_fields}
