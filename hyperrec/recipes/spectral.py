"""The recipe `spectral`: a graph filter as vectors, with nothing to train."""

from typing import ClassVar

import torch
from pydantic import PositiveInt

from hyperrec.encoders.spectral import audience_codes, audience_scale
from hyperrec.recipes.base import Model, Problem, Recipe
from hyperrec.recipes.linear import FrozenTables, LinearModel
from hyperrec.settings import Settings


class SpectralSettings(Settings):
    dim: PositiveInt | None = None
    """The width of the vectors. By default one for every 64 items, from 8 to 512."""


class Spectral(Recipe):
    """An item is its code times its scale, and a user the sum of codes over scales."""

    name: ClassVar[str] = "spectral"
    model: SpectralSettings = SpectralSettings()

    def build(self, problem: Problem) -> Model:
        return SpectralModel(problem, self)


class SpectralModel(LinearModel):
    offset = 0.0

    def __init__(self, problem: Problem, recipe: Spectral) -> None:
        super().__init__(problem, recipe.train)
        self.dim = recipe.model.dim or min(max(problem.graphs.sizes["item"] // 64, 8), 512)
        self.seed = int(torch.randint(2**31, ()))

    def freeze(self) -> FrozenTables:
        graphs = self.problem.graphs
        codes = audience_codes(graphs.interactions("item"), self.dim, self.seed)
        scale = audience_scale(graphs.interactions("item"))
        sent = codes / scale
        nodes = {"user": graphs.interactions("item").to_edges(sent), "item": codes.mul_(scale)}
        return FrozenTables(nodes, sent, power=1)
