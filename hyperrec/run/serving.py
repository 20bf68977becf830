"""Ranking from a saved run in one scenario. What it lays out is kept for the next call."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse

from hyperrec.data import Histories
from hyperrec.data.histories import indicator
from hyperrec.errors import HyperrecError
from hyperrec.mappings import under
from hyperrec.ranking.outputs import Counts, Outputs, Vectors
from hyperrec.ranking.top_k import NO_ITEM, Ranker
from hyperrec.recipes import RECIPES, Recipe
from hyperrec.recipes.snapshot import EVERYWHERE, Snapshot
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


class Lists(NamedTuple):
    """An entry for each place that is filled."""

    query: np.ndarray
    rank: np.ndarray
    node: np.ndarray
    score: np.ndarray

    @classmethod
    def of(cls, nodes: np.ndarray, scores: np.ndarray) -> Lists:
        query, place = np.nonzero(nodes != NO_ITEM)
        return cls(query, place + 1, nodes[query, place], scores[query, place])


class Asked(NamedTuple):
    """A request's queries as the model reads them."""

    rows: np.ndarray | sparse.csr_array
    """Each one's vector, or its votes."""
    fallback: np.ndarray
    """Marks those of which nothing could be read."""


class Serving:
    def __init__(self, contents: Contents, outputs: Outputs, scenario: int, device: str) -> None:
        self.contents, self.outputs = contents, outputs
        self.scenario, self.device = scenario, device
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
        if isinstance(self.outputs, Counts):
            histories = request.histories
            return Asked(self.outputs.voters(histories), np.diff(histories.liked.indptr) == 0)
        user = request.user
        vectors = self.outputs.users["known"][user]
        fallback = self.outputs.fallback["known"][user] | (user < 0)
        if request.live is None and user.min(initial=0) >= 0:
            return Asked(vectors, fallback)
        if request.live is None:
            vectors[user < 0] = self._read(request.known.of_users(np.array([-1])))[0]
            return Asked(vectors, fallback)
        now, blank = self._read(request.histories)
        if len(known := np.flatnonzero(~fallback)):
            # A user moves as the history's reading does, and so keeps what the user tasks said.
            then, was_blank = self._read(request.stored.of_users(known))
            moved = np.where(was_blank[:, None], now[known], vectors[known] + now[known] - then)
            now[known] = np.where(blank[known, None], vectors[known], moved)
        return Asked(now, fallback & blank)

    def queries(self, request: Request, asked: Asked) -> Queries:
        in_cart = None if request.cart is None else np.diff(request.cart.indptr) > 0
        queries = Queries.of(request.histories, request.hidden, in_cart)
        if isinstance(asked.rows, np.ndarray):
            return queries.with_vectors(asked.rows, asked.fallback)
        return queries

    def similar(
        self, node: str, vectors: np.ndarray, nums: np.ndarray, k: int, blocked: np.ndarray | None
    ) -> Lists:
        if node not in self._cosines:
            units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
            self._cosines[node] = units, Ranker(units, self.device)
        units, ranker = self._cosines[node]
        itself = indicator(np.arange(len(nums)), nums, (len(nums), len(units)))
        return Lists.of(*ranker(units[nums], k, itself, blocked))

    @cached_property
    def reranker(self) -> Reranker | None:
        if RERANKER not in self.contents.manifest:
            return None
        record = Record.model_validate(self.contents.manifest[RERANKER])
        arrays, items = self.contents.output_group(RERANKER), None
        if isinstance(self.outputs, Vectors):
            items = ItemVectors(self.outputs.nodes["item"], self._ranker, arrays["untrained"])
        graph = graph_of(under("graph", arrays), record)
        retriever = Retriever(graph, record.signals, items, record.candidates)
        return Reranker(retriever, scorer_of(under("weights", arrays), record))

    def _read(self, histories: Histories) -> tuple[np.ndarray, np.ndarray]:
        """Vectors from the histories alone, and a mask of those that are the fallback."""
        assert isinstance(self.outputs, Vectors)
        own = None
        if str(self.scenario) in self.outputs.scenario_items:
            own = self.contents.occurs_in(self.scenario)[histories.item]
        items = torch.from_numpy(self.outputs.nodes["item"])
        vectors, blank = self._snapshot.users(histories, items, own)
        return (vectors + self._shift).numpy(), blank.numpy()

    @cached_property
    def _ranker(self) -> Ranker:
        outputs = self.outputs
        return Ranker(
            outputs if isinstance(outputs, Counts) else outputs.nodes["item"], self.device
        )

    @cached_property
    def _snapshot(self) -> Snapshot:
        snapshots = restore(self.contents)
        return snapshots.get(str(self.scenario), snapshots[EVERYWHERE])

    @cached_property
    def _shift(self) -> torch.Tensor | float:
        return self._snapshot.shift(self.scenario)


def recipe_of(contents: Contents) -> Recipe:
    return RECIPES[contents.manifest["recipe"]].parse(contents.manifest["settings"], "the run")


def restore(contents: Contents) -> dict[str, Snapshot]:
    manifest = contents.manifest
    if not (
        keys := dict.fromkeys(name.partition("/")[0] for name in contents.output_group("snapshots"))
    ):
        raise HyperrecError(
            f"this run, of hyperrec {manifest['hyperrec']}, kept too little to read new histories "
            "or to place new items; train it again, with --warm-start"
        )
    recipe = recipe_of(contents)
    return {
        key: recipe.restore(contents.output_group(f"snapshots/{key}"), manifest["chosen"])
        for key in keys
    }
