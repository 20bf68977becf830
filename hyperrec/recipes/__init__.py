"""The recipes by name. Each module here is a preset of the parts in the packages below."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from hyperrec.baselines.counting import Popular
from hyperrec.baselines.ease import Ease
from hyperrec.baselines.lightgcn import LightGcn
from hyperrec.baselines.neighbours import ItemKnn, Transitions
from hyperrec.baselines.spectral import Spectral
from hyperrec.baselines.trending import BuyAgain, Trending
from hyperrec.errors import HyperrecError, listing
from hyperrec.mappings import flatten
from hyperrec.models.recipe import Recipe
from hyperrec.models.uprth import Uprth
from hyperrec.plugins import Plugin
from hyperrec.recipes.fused import Fused
from hyperrec.recipes.links import Links
from hyperrec.recipes.mpt import Mpt
from hyperrec.recipes.precise import Precise
from hyperrec.recipes.said import Said
from hyperrec.recipes.sasrec import SasRec
from hyperrec.recipes.ubert import Ubert
from hyperrec.settings import read_toml

__all__ = ["DEFAULT", "RECIPES", "Recipe", "make_recipe"]

RECIPES: dict[str, type[Recipe]] = {
    recipe.name: recipe
    for recipe in (
        Fused,
        Links,
        Uprth,
        Precise,
        Said,
        Mpt,
        Ubert,
        SasRec,
        LightGcn,
        Spectral,
        BuyAgain,
        Ease,
        ItemKnn,
        Transitions,
        Trending,
        Popular,
    )
}
DEFAULT = "fused"


def make_recipe(
    recipe: str | PathLike[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    plugins: Sequence[Plugin] = (),
) -> Recipe:
    """A recipe with its encoders chosen and its settings checked.

    Args:
        recipe: a name, or a TOML file with a `recipe` key and settings; `fused` by default.
        settings: changes on top, such as `{"train.epochs": 6}`.
        plugins: the user's, whose encoders may bring settings of their own.
    """
    name, values = str(recipe or DEFAULT), {}
    if name not in RECIPES and Path(name).is_file():
        values = flatten(read_toml(Path(name)))
        name = str(values.pop("recipe", DEFAULT))
    if name not in RECIPES:
        raise HyperrecError(f"{name!r} is not a recipe ({listing(RECIPES)}) and not a file")
    if plugins and not RECIPES[name].reads_tasks:
        names = listing(plugin.name for plugin in plugins)
        raise HyperrecError(f"the recipe {name} takes no plug-ins, so it cannot use {names}")
    return RECIPES[name].of(values | flatten(settings or {}), plugins)
