"""The recipe `links`: the reranker alone, with no vectors and no language model."""

from collections.abc import Mapping
from typing import ClassVar

from hyperrec.data import Histories, Split
from hyperrec.errors import HyperrecError
from hyperrec.plugins import Plugin
from hyperrec.ranking.outputs import Counts
from hyperrec.recipes.base import Model, Problem, Recipe
from hyperrec.recipes.counting import popularity, without_votes
from hyperrec.rerank.settings import RerankSettings


class Links(Recipe):
    """Retrieves by the tasks' exact links and the trends, and reranks by the TA layer."""

    name: ClassVar[str] = "links"
    reads_tasks: ClassVar[bool] = True
    rerank: RerankSettings = RerankSettings()

    @property
    def reranker(self) -> RerankSettings:
        return self.rerank

    def check(self, split: Split, warm: bool) -> None:
        if not self.rerank.enabled:
            raise HyperrecError("the recipe links is its reranker, so rerank.enabled must be true")

    def uses(self, plugin: Plugin) -> bool:
        return False

    def build(self, problem: Problem) -> Model:
        return _NoVectors(problem, self.train)


class _NoVectors(Model):
    def outputs(self, histories: Mapping[str, Histories]) -> Counts:
        return without_votes(popularity(self.problem.split))
