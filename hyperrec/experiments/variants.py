"""The models of an experiment, and the bench that trains each on the same data and split."""

import hashlib
import os
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from hyperrec.console import Reporter
from hyperrec.data import Dataset, Part, make_split
from hyperrec.errors import Changed, HyperrecError, listing
from hyperrec.mappings import flatten
from hyperrec.models.fused.recipe import FusedRecipe
from hyperrec.models.plugged import conv_name
from hyperrec.plugins import Addition, Plugin, gather
from hyperrec.recipes import DEFAULT, Recipe, make_recipe
from hyperrec.run.fit import as_dataset, fit
from hyperrec.run.run import Run
from hyperrec.tasks import Interactions, Shuffled, Task, default_tasks

_MARK = ".hyperrec-experiment"
_CHOICES = ("model.text", "model.sequence")
_LISTS = ("without", "shuffled", "using")


@dataclass(frozen=True)
class Variant:
    """One model of a study: a recipe, with changes to its settings, tasks and plug-ins.

    Each list of names may also be one text, with commas between the names, or `"none"`.

    Args:
        recipe: a name or a TOML file.
        settings: changes to the recipe, which override those that the study gives all models.
        without: the names of tasks and plug-ins to leave out.
        shuffled: the names of tasks whose memberships go to the wrong nodes, as a control.
        using: the names of those that the study's `plugins` adds which it takes; by default all.

    Example:
        >>> models = {"wide": "itemknn", "narrow": hr.Variant("itemknn", {"model.neighbours": 2})}
        >>> hr.study(data, models, verbose=False).results["model"].unique().tolist()
        ['wide', 'narrow']
    """

    recipe: str | PathLike[str] = DEFAULT
    settings: Mapping[str, Any] = field(default_factory=dict)
    without: Sequence[str] = ()
    shuffled: Sequence[str] = ()
    using: Sequence[str] | None = None

    def __post_init__(self) -> None:
        for key in _LISTS:
            if isinstance(names := getattr(self, key), str):
                object.__setattr__(self, key, [] if names == "none" else names.split(","))

    @classmethod
    def parse(cls, text: str) -> Variant:
        """Read a variant as the command line writes it.

        Args:
            text: `RECIPE KEY=VALUE ...`. The keys `without`, `shuffled` and `using` take names
                joined by commas, and any other key is a setting.

        Returns:
            The variant.
        """
        try:
            recipe, *changes = [text] if os.path.isfile(text) else shlex.split(text)  # noqa: PTH113
            settings = dict(change.split("=", 1) for change in changes)
        except ValueError:
            raise HyperrecError(
                f"a model is written as `RECIPE KEY=VALUE ...`, not {text!r}"
            ) from None
        lists = {key: settings.pop(key) for key in _LISTS if key in settings}
        return cls(recipe, settings, **lists)


class Bench:
    """The keywords of `study`, `ablate` and `tune`. Those not listed are as for `hr.fit`.

    Args:
        out: a folder for the runs. The same call again goes on where it stopped.
        settings: for each model whose recipe has them.
        tasks, plugins: for the recipes that read tasks. The baselines go without.
        overwrite: train a run in `out` again if its data, settings or code have changed.
    """

    def __init__(
        self,
        data: Dataset | str | PathLike[str],
        *,
        out: str | PathLike[str] | None = None,
        settings: Mapping[str, Any] | None = None,
        tasks: Sequence[Task] | None = None,
        plugins: Addition | Iterable[Addition] = (),
        split: str | None = None,
        split_seed: int = 0,
        device: str = "cpu",
        overwrite: bool = False,
        verbose: bool = True,
    ) -> None:
        self.out, self.overwrite = None if out is None else Path(out), overwrite
        self.data, self.settings = as_dataset(data), flatten(settings or {})
        own, self.plugins = gather(plugins)
        self.added = [task.name for task in own] + [plugin.name for plugin in self.plugins]
        given = default_tasks(self.data) if tasks is None else tasks
        self.tasks = [task for task in [*given, *own] if task not in Interactions.both()]
        self.split = make_split(self.data, split, split_seed)
        self.options: dict[str, Any] = {"split": split, "split_seed": split_seed, "device": device}
        self.options |= {"refit": False, "baselines": False}  # an experiment only measures
        self.verbose, self.say = verbose, Reporter(verbose).say

    def check(self, variants: Iterable[Variant], part: str) -> None:
        """Refuse now what would otherwise fail hours in, and claim the folder."""
        if part not in ("valid", "test") or not self.split.rows(Part[part.upper()]).any():
            raise HyperrecError(f"the split has no {part} rows to compare on")
        tasks, used = [task.name for task in self.tasks], set[str]()
        for variant in variants:
            recipe = self.recipe(variant)
            recipe.check(self.split, warm=False)
            used |= self._shared(variant).keys()
            if (variant.without or variant.shuffled) and not recipe.reads_tasks:
                raise HyperrecError(f"the recipe {recipe.name} reads no tasks")
            known = [*tasks, *(plugin.name for plugin in self.plugins)]
            for name in {*variant.without, *variant.shuffled} - {*known}:
                raise HyperrecError(
                    f"there is no task or plug-in {name!r}, only {listing(known, 30)}"
                )
            for name in {*variant.shuffled} - {*tasks}:
                raise HyperrecError(f"only a task can be shuffled, and {name} is a plug-in")
            for name in {*(variant.using or ())} - {*self.added}:
                raise HyperrecError(f"the plug-ins add no {name!r}, only {listing(self.added, 30)}")
            if "conv" in (model := recipe.model_dump().get("model", {})):
                conv_name(model["conv"], self._plugins(variant))
        for key in self.settings.keys() - used:
            raise HyperrecError(
                f"no recipe here takes the setting {key!r} for all models; put it after one"
            )
        if self.out:
            self._claim(self.out)

    def recipe(self, variant: Variant) -> Recipe:
        """A variant's recipe, with the shared settings and its own."""
        return make_recipe(variant.recipe, self._settings(variant), self._plugins(variant))

    def train(self, variant: Variant, seed: int, name: str | None = None) -> Run:
        """A run with a `name` is kept in `out`, and is not trained twice."""
        options: dict[str, Any] = {
            "settings": self._settings(variant),
            "seed": seed,
            "verbose": self.verbose,
        }
        options |= self.options | (
            self._additions(variant) if self.recipe(variant).reads_tasks else {}
        )
        if not (self.out and name):
            return fit(self.data, variant.recipe, **options)
        folder = self.out / "runs" / _folder_name(name) / f"seed-{seed}"
        try:
            return fit(self.data, variant.recipe, out=folder, resume=True, **options)
        except Changed as change:
            if not self.overwrite:
                raise Changed(f"{change}; --overwrite trains again the runs that changed") from None
            return fit(self.data, variant.recipe, out=folder, overwrite=True, **options)

    def _settings(self, variant: Variant) -> dict[str, Any]:
        return self._shared(variant) | flatten(variant.settings)

    def _shared(self, variant: Variant) -> dict[str, Any]:
        """Those that the recipe has, unless they would make it another, as no text would SAID."""
        preset = type(make_recipe(variant.recipe))()
        own, usual = flatten(preset.model_dump()), flatten(FusedRecipe().model_dump())
        defining = {k for k in usual if k.startswith("model.") and own.get(k) != usual[k]}
        defining = defining if isinstance(preset, FusedRecipe) else set()
        shared = {
            k: x for k, x in self.settings.items() if k not in defining or str(x) == str(own[k])
        }
        # The encoders that these choose may bring more settings.
        choices = {k: x for k, x in (shared | flatten(variant.settings)).items() if k in _CHOICES}
        choices = {k: x for k, x in choices.items() if k in own}
        own = flatten(make_recipe(variant.recipe, choices, self._plugins(variant)).model_dump())
        return {key: value for key, value in shared.items() if key in own}

    def _plugins(self, variant: Variant) -> list[Plugin]:
        return (
            self._additions(variant)["plugins"] if make_recipe(variant.recipe).reads_tasks else []
        )

    def _additions(self, variant: Variant) -> dict[str, Any]:
        unused = () if variant.using is None else {*self.added} - {*variant.using}
        without = {*variant.without, *unused}
        tasks = [task for task in self.tasks if task.name not in without]
        return {
            "tasks": [Shuffled.of(t) if t.name in variant.shuffled else t for t in tasks],
            "plugins": [
                plugin
                for plugin in self.plugins
                if plugin.name not in without
                and not (plugin.kind == "loss" and plugin.target in without)
            ],
        }

    @staticmethod
    def _claim(folder: Path) -> None:
        if folder.is_file():
            raise HyperrecError(f"{folder} is a file; name a folder")
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / _MARK).exists() and any(p.name[0] != "." for p in folder.iterdir()):
            raise HyperrecError(
                f"{folder} holds other files and no experiment; choose a new folder"
            )
        (folder / _MARK).touch()


def _folder_name(name: str) -> str:
    """A plain name stands as it is. Any other gets a digest, so that no two share a folder."""
    plain = re.sub(r"[^a-z0-9_]+", "-", name.lower()).strip("-")[:60]
    return name if plain == name else f"{plain}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"
