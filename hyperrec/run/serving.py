"""Ranking from a saved run in one scenario. What it lays out is kept for the next call."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse

from hyperrec.data.histories import indicator
from hyperrec.mappings import under
from hyperrec.models.inference import Inference
from hyperrec.models.placing import popular_user
from hyperrec.plugins import Plugin
from hyperrec.ranking.outputs import EVERYWHERE, Counts, Outputs, Vectors
from hyperrec.ranking.top_k import NO_ITEM, Ranker
from hyperrec.rerank.attribution import score_parts
from hyperrec.rerank.links import Pairs
from hyperrec.rerank.matrices import kept
from hyperrec.rerank.queries import Queries
from hyperrec.rerank.reranker import Reranker, Retriever, best_of
from hyperrec.rerank.saved import Record, graph_of, scorer_of
from hyperrec.rerank.vectors import ItemVectors
from hyperrec.run.contents import RERANKER, Contents
from hyperrec.run.predict import scores
from hyperrec.run.requests import Request
from hyperrec.run.saved_models import restored


class Lists(NamedTuple):
    """An entry for each place that is filled."""

    query: np.ndarray
    rank: np.ndarray
    node: np.ndarray
    score: np.ndarray

    @classmethod
    def of(cls, nodes: np.ndarray, scores: np.ndarray) -> Lists:
        """From [queries, k] nodes and their scores, without the empty places."""
        query, place = np.nonzero(nodes != NO_ITEM)
        return cls(query, place + 1, nodes[query, place], scores[query, place])


class Asked(NamedTuple):
    """A request's queries as the model reads them."""

    rows: np.ndarray | sparse.csr_array
    """Each one's vector, or its votes."""
    fallback: np.ndarray
    """Marks those of which nothing could be read."""


class Serving:
    """Answers requests in one scenario.

    Args:
        contents: the run.
        outputs: its vectors or counts, as they are in that scenario.
        scenario: the scenario's number, or -1 for none.
        device: where to rank.
        plugins: the user's, of which a history encoder is needed to read a history.
    """

    def __init__(
        self,
        contents: Contents,
        outputs: Outputs,
        scenario: int,
        device: str,
        plugins: Sequence[Plugin],
    ) -> None:
        self.contents, self.outputs = contents, outputs
        self.scenario, self.device, self.plugins = scenario, device, plugins
        self._cosines: dict[str, tuple[np.ndarray, Ranker]] = {}

    def recommend(
        self, request: Request, k: int, blocked: np.ndarray | None, rerank: bool
    ) -> tuple[Lists, np.ndarray]:
        """The best of all items for each query, and a mask of the queries that got the fallback."""
        asked = self.read(request)
        if not (rerank and self.reranker):
            return Lists.of(*self._ranker(asked.rows, k, request.hidden, blocked)), asked.fallback
        queries = self.queries(request, asked)
        return Lists.of(*self.reranker.rank(queries, k, blocked)), self.reranker.blank(queries)

    def order(
        self, request: Request, candidates: sparse.csr_array, k: int, blocked: np.ndarray | None
    ) -> tuple[Lists, np.ndarray]:
        """As `recommend`, among each query's own candidates."""
        if request.hidden is not None:
            candidates = candidates > request.hidden
        if blocked is not None:
            candidates = kept(candidates, ~blocked[candidates.indices])
        found, fallback = self.score(request, candidates, rerank=True)
        k = min(k, np.diff(candidates.indptr).max(initial=0))
        return Lists.of(*best_of(Pairs(candidates), found, k)), fallback

    def score(
        self, request: Request, pairs: sparse.csr_array, rerank: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """A score for each entry of [queries, items], and the mask of the fallback."""
        asked = self.read(request)
        if not (rerank and self.reranker):
            return scores(self.outputs, asked.rows, *pairs.tocoo().coords), asked.fallback
        queries = self.queries(request, asked)
        return self.reranker.score(queries, pairs), self.reranker.blank(queries)

    def parts(self, request: Request, item: int) -> dict[str, float]:
        """For a request of one query, each task's part in an item's score."""
        assert self.reranker is not None
        return score_parts(self.reranker, self.queries(request, self.read(request)), item)

    def read(self, request: Request) -> Asked:
        """The queries' votes or vectors. A user with no new events has those that the run keeps."""
        if isinstance(self.outputs, Counts):
            histories = request.histories
            return Asked(self.outputs.voters(histories), np.diff(histories.liked.indptr) == 0)
        user, live = request.user, request.live
        vectors = self.outputs.users["known"][user]
        fallback = self.outputs.fallback["known"][user] | (user < 0)
        if live is not None and len(moved := np.flatnonzero(~live.empty)):
            histories = (
                request.histories if len(moved) == len(user) else request.histories.take(moved)
            )
            vectors[moved], fallback[moved] = self._inference.users(histories)
        if (strangers := (user < 0) & (live is None or live.empty)).any():
            vectors[strangers] = self._stranger
        return Asked(vectors, fallback)

    def queries(self, request: Request, asked: Asked) -> Queries:
        """The request as the reranker takes it, with the vectors of `asked` if there are any."""
        in_cart = None if request.cart is None else np.diff(request.cart.indptr) > 0
        queries = Queries.of(request.histories, request.hidden, in_cart)
        if isinstance(asked.rows, np.ndarray):
            return queries.with_vectors(asked.rows, asked.fallback)
        return queries

    def similar(
        self, node: str, vectors: np.ndarray, nums: np.ndarray, k: int, blocked: np.ndarray | None
    ) -> Lists:
        """For the rows `nums` of `vectors`, the k others nearest by cosine, less any `blocked`."""
        if node not in self._cosines:
            units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
            self._cosines[node] = units, Ranker(units, self.device)
        units, ranker = self._cosines[node]
        itself = indicator(np.arange(len(nums)), nums, (len(nums), len(units)))
        return Lists.of(*ranker(units[nums], k, itself, blocked))

    @cached_property
    def reranker(self) -> Reranker | None:
        """The run's reranker, or `None` if it has none."""
        if not self.contents.manifest.reranker:
            return None
        record = Record.model_validate(self.contents.manifest.reranker)
        arrays, items = self.contents.output_group(RERANKER), None
        if isinstance(self.outputs, Vectors):
            items = ItemVectors(self.outputs.nodes["item"], self._ranker, arrays["untrained"])
        graph = graph_of(under("graph", arrays), record)
        retriever = Retriever(graph, record.signals, items, record.candidates)
        return Reranker(retriever, scorer_of(under("weights", arrays), record))

    @cached_property
    def _ranker(self) -> Ranker:
        outputs = self.outputs
        return Ranker(
            outputs if isinstance(outputs, Counts) else outputs.nodes["item"], self.device
        )

    @cached_property
    def _inference(self) -> Inference:
        key = str(self.scenario)
        return restored(
            self.contents, key if key in self.contents.manifest.models else EVERYWHERE, self.plugins
        )

    @cached_property
    def _stranger(self) -> np.ndarray:
        """The fallback's vector. A run that kept no model has it fitted again."""
        if self.contents.manifest.models:
            return self._inference.fallback(np.array([self.scenario])).numpy()
        assert isinstance(self.outputs, Vectors)
        items, users = self.outputs.nodes["item"], self.contents.histories("known").liked.sum(0)
        return popular_user(torch.tensor(items), torch.tensor(users)).numpy()
