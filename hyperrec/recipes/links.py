"""The recipe `links`: the reranker alone, with no vectors and no language model."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from hyperrec.baselines.counting import without_votes
from hyperrec.data import Histories, Split
from hyperrec.data.popularity import popularity
from hyperrec.errors import HyperrecError
from hyperrec.models.problem import Problem
from hyperrec.models.recipe import Recipe
from hyperrec.models.trainer import Result, Trainer
from hyperrec.plugins import Plugin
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

    @classmethod
    def choose_encoders(cls, values: Mapping[str, Any], plugins: Sequence[Plugin]) -> list[Plugin]:
        return []

    def uses(self, plugin: Plugin) -> bool:
        return False

    def build(self, problem: Problem) -> Trainer:
        return _NoVectors(problem, self.train)


class _NoVectors(Trainer):
    def result(self, histories: Mapping[str, Histories]) -> Result:
        return Result(without_votes(popularity(self.problem.split)))
