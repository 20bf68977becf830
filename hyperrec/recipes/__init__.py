"""Recipes: typed configs that build a model from the shared parts."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from hyperrec.errors import HyperrecError, listing
from hyperrec.mappings import flatten
from hyperrec.recipes.base import Model, Pretrained, Problem, Recipe
from hyperrec.recipes.counting import Popular
from hyperrec.recipes.ease import Ease
from hyperrec.recipes.fused import Fused, Mpt, Precise, Said, SasRec, Ubert
from hyperrec.recipes.lightgcn import LightGcn
from hyperrec.recipes.links import Links
from hyperrec.recipes.neighbours import ItemKnn, Transitions
from hyperrec.recipes.spectral import Spectral
from hyperrec.recipes.trending import BuyAgain, Trending
from hyperrec.recipes.uprth import Uprth
from hyperrec.settings import read_toml

__all__ = ["DEFAULT", "RECIPES", "Model", "Pretrained", "Problem", "Recipe", "make_recipe"]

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
    recipe: str | PathLike[str] | None = None, settings: Mapping[str, Any] | None = None
) -> Recipe:
    """A recipe by name or from a TOML file, with settings like `{"train.epochs": 6}` on top."""
    name, values = str(recipe or DEFAULT), {}
    if name not in RECIPES and Path(name).is_file():
        values = flatten(read_toml(Path(name)))
        name = str(values.pop("recipe", DEFAULT))
    if name not in RECIPES:
        raise HyperrecError(f"{name!r} is not a recipe ({listing(RECIPES)}) and not a file")
    return RECIPES[name].parse(values | flatten(settings or {}), f"the recipe {name}")
