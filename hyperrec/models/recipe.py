"""A recipe: typed settings that say which trainer to build."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Self

import torch
from pydantic import create_model

from hyperrec.console import Reporter
from hyperrec.data import Folds, Histories, Split
from hyperrec.models.encoder import Encoder, Loaded
from hyperrec.models.problem import Problem
from hyperrec.models.trainer import Trainer, TrainSettings
from hyperrec.plugins import Plugin
from hyperrec.ranking.outputs import Counts
from hyperrec.rerank.settings import RerankSettings
from hyperrec.settings import Settings

if TYPE_CHECKING:
    from hyperrec.run.manifest import Manifest


class Recipe(Settings, ABC):
    """The fields of a subclass are its groups of settings, such as `model` and `train`."""

    name: ClassVar[str]
    reads_tasks: ClassVar[bool] = False
    """Whether it reads any task but the interactions, and takes plug-ins."""
    is_random: ClassVar[bool] = True
    """Whether its result depends on the seed."""
    encoders: ClassVar[tuple[Plugin, ...]] = ()
    """Those that `of` has chosen."""

    train: TrainSettings = TrainSettings()

    @classmethod
    def of(cls, values: Mapping[str, Any], plugins: Sequence[Plugin] = ()) -> Self:
        """The recipe with the settings of its encoders, and with `values` over the defaults.

        Args:
            values: by dotted key, such as `train.epochs`.
            plugins: the user's, among which are more encoders to choose from.
        """
        composed = _with_encoders(cls, tuple(cls.choose_encoders(values, plugins)))
        return composed.parse(values, f"the recipe {cls.name}")

    @classmethod
    def choose_encoders(cls, values: Mapping[str, Any], plugins: Sequence[Plugin]) -> list[Plugin]:
        """The encoders that its model may have: by default the user's encoders of nodes."""
        return [plugin for plugin in plugins if plugin.kind == "encoder"]

    @abstractmethod
    def build(self, problem: Problem) -> Trainer:
        """Its trainer, with fresh weights."""

    @property
    def reranker(self) -> RerankSettings | None:
        """The settings of its reranker, if it has one."""
        return None

    @property
    def event_columns(self) -> list[str]:
        """The log's own columns that its encoders read, beside the usual ones."""
        return [name for kind in self._classes().values() for name in getattr(kind, "columns", ())]

    def check(self, split: Split, warm: bool) -> None:
        """Refuse data that lacks what the recipe needs. `warm` says if there is a warm start."""
        for kind in self._classes().values():
            kind.check(split, self, warm)

    def following(self, chosen: Mapping[str, Any]) -> Self:
        """With open settings closed as the run of a warm start chose them, so that weights fit."""
        taken = {
            k: x for c in self._classes().values() for k, x in c.following(self, chosen).items()
        }
        return self.changed("model", taken) if taken else self

    def changed(self, group: str, values: Mapping[str, Any]) -> Self:
        """A copy with other values in one group of its settings."""
        return self.model_copy(update={group: getattr(self, group).model_copy(update=values)})

    def load(self, split: Split, device: torch.device, reporter: Reporter) -> dict[Plugin, Loaded]:
        """Each encoder's `load`. It comes first, so that a missing text model stops all at once."""
        kinds = self._classes()
        return {its: kind.load(split, self, device, reporter) for its, kind in kinds.items()}

    def uses(self, plugin: Plugin) -> bool:
        """Whether a plug-in has any effect with these settings."""
        if plugin.kind != "convolution":
            return plugin.kind == "loss" or plugin in self.encoders
        model = self.model_dump()["model"]
        return model["fusion"] != "none" and model["conv"] in (None, plugin.name)

    def folds(
        self, split: Split, seed: int, chosen: Mapping[str, Any] | None = None
    ) -> Folds | None:
        """Those that its tasks need, if any. `chosen` is of a model that is to be continued."""
        return None

    def settled(self, manifest: Manifest) -> Self:
        """With what validation decided in that run, for a training that has none."""
        return self

    @property
    def only_pretrains(self) -> bool:
        """Whether its run is for a warm start, which needs the held-out rows to be measured on."""
        return False

    def can_continue(self, split: Split, chosen: Mapping[str, Any]) -> bool:
        """Whether the model that made these choices suits this split's training rows too."""
        return True

    def recounted(self, counts: Counts, known: Histories, chosen: Mapping[str, Any]) -> Counts:
        """Its counts after an update, which may have added items and events."""
        return counts.padded(known.num_items)

    @classmethod
    def _classes(cls) -> dict[Plugin, type[Encoder]]:
        return _encoder_classes(cls.encoders)


def _encoder_classes(plugins: Sequence[Plugin]) -> dict[Plugin, type[Encoder]]:
    kinds = ((plugin, plugin.function) for plugin in plugins)
    return {p: kind for p, kind in kinds if isinstance(kind, type) and issubclass(kind, Encoder)}


@cache
def _with_encoders[R: Recipe](recipe: type[R], encoders: tuple[Plugin, ...]) -> type[R]:
    """A subclass that also has these encoders' settings, each in the group that it names."""
    if not encoders:
        return recipe
    added: dict[str, dict[type[Settings], None]] = {}
    for kind in _encoder_classes(encoders).values():
        for group, settings in kind.settings.items():
            added.setdefault(group, {})[settings] = None
    fields: dict[str, Any] = {}
    for group, bases in added.items():
        own = recipe.model_fields[group].default if group in recipe.model_fields else Settings()
        merged = create_model(group, __base__=(*bases, type(own)))
        fields[group] = merged, merged(**own.model_dump())
    composed = create_model(recipe.__name__, __base__=recipe, __doc__=recipe.__doc__, **fields)
    composed.encoders = encoders
    return composed
