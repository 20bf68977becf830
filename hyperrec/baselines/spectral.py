"""The recipe `spectral`: a graph filter as vectors, with nothing to train."""

from typing import ClassVar

import torch
from pydantic import PositiveInt
from torch import Tensor

from hyperrec.encoders.spectral import audience_codes, audience_scale
from hyperrec.models.base import GraphData, Items
from hyperrec.models.linear import LinearConfig, LinearModel
from hyperrec.models.problem import Problem
from hyperrec.models.recipe import Recipe
from hyperrec.models.trainer import ModelTrainer
from hyperrec.settings import Settings


class SpectralSettings(Settings):
    """The settings under `model`."""

    dim: PositiveInt | None = None
    """The width of the vectors. By default one for every 64 items, from 8 to 512."""


class Spectral(Recipe):
    """The items' spectral features as their vectors."""

    name: ClassVar[str] = "spectral"
    model: SpectralSettings = SpectralSettings()

    def build(self, problem: Problem) -> ModelTrainer:
        """A trainer with no stages."""
        dim = self.model.dim or min(max(problem.graphs.sizes["item"] // 64, 8), 512)
        trainer = ModelTrainer(problem, self.train)
        trainer.model = SpectralModel(LinearConfig.of(problem, dim, power=1))
        trainer.graphs = GraphData(problem.graphs)
        return trainer


class SpectralModel(LinearModel):
    """A low-pass filter on the graph of items, as in GF-CF (https://arxiv.org/abs/2108.07567):

    scored(i) = code(i) · users(i)^0.4          read(i) = code(i) / users(i)^0.4
    """

    def __init__(self, config: LinearConfig) -> None:
        super().__init__(config)
        self.seed = int(torch.randint(2**31, ()))

    def encode_items(
        self, graphs: GraphData, nodes: Tensor | None = None, fold: int | None = None
    ) -> Items:
        """All items."""
        graph = graphs.hypergraphs.interactions("item", fold)
        codes = audience_codes(graph, self.config.dim, self.seed).mul_(graphs.warm[:, None])
        return Items(codes / audience_scale(graph), codes.mul_(audience_scale(graph)))
