"""Training a run's reranker, measuring it, and laying out the graph that it serves from."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hyperrec.data import Histories, Part, Split
from hyperrec.mappings import within
from hyperrec.ranking.evaluation import answering
from hyperrec.ranking.outputs import Outputs, Vectors
from hyperrec.ranking.top_k import Ranker
from hyperrec.rerank.fitting import Fitted, fit_scorer
from hyperrec.rerank.graph import LiveGraph
from hyperrec.rerank.moments import Moments
from hyperrec.rerank.queries import Queries
from hyperrec.rerank.reranker import Reranker, Retriever
from hyperrec.rerank.saved import Record, graph_arrays
from hyperrec.rerank.settings import RerankSettings
from hyperrec.rerank.vectors import ItemVectors
from hyperrec.run.building import Built
from hyperrec.run.contents import LONGEST_LIST, RERANKER


@dataclass(frozen=True)
class Reranking:
    """A trained reranker, with the graph of the rows that the measured model has seen."""

    settings: RerankSettings
    moments: Moments
    fitted: Fitted
    graph: LiveGraph
    untrained: np.ndarray
    """Marks the items of which the measured model has seen no event."""
    lists: dict[str, np.ndarray]
    """By part, its lists for the held-out queries."""

    @classmethod
    def train(
        cls,
        settings: RerankSettings,
        built: Built,
        outputs: Outputs,
        histories: Mapping[str, Histories],
        seed: int,
    ) -> Reranking:
        """`outputs` are the measured model's, for the held-out `histories`."""
        problem, split = built.trainer.problem, built.trainer.problem.split
        moments = problem.moments
        assert moments is not None
        graph = moments.graph(split)
        untrained = graph.is_new

        def asking(part: Part, graph: LiveGraph) -> Iterator[tuple[np.ndarray, Retriever, Queries]]:
            name = part.name.lower()
            queries = Queries.of(histories[name], histories[name].masked(not split.repeats))
            for model, some in answering(outputs, queries.histories):
                its, items = queries, None
                if isinstance(model, Vectors):
                    its = queries.with_vectors(model.users[name], model.fallback[name])
                    vectors = model.nodes["item"]
                    items = ItemVectors(vectors, Ranker(vectors, problem.device), untrained)
                if len(some):
                    retriever = Retriever(graph, moments.signals, items, settings.candidates)
                    yield some, retriever, its.take(some)

        valid = list(asking(Part.VALID, graph))
        judged = [
            (
                retriever,
                queries.take(np.flatnonzero(np.isin(queries.histories.user, problem.valid.user))),
            )
            for _, retriever, queries in valid
        ]
        epochs = built.trainer.train_settings.epochs
        fitted = fit_scorer(moments, graph, judged, settings, epochs, seed)
        if split.cuts:  # at the test's cut a shop knows what sold in the validation period
            graph = moments.graph(split.training_on(Part.VALID))

        width = min(LONGEST_LIST, graph.num_items)
        lists = {p: np.empty((len(histories[p]), width), np.int32) for p in ("valid", "test")}
        for some, retriever, queries in valid:
            for scorer, rows in fitted.unbiased(queries.histories.user):
                lists["valid"][some[rows]] = Reranker(retriever, scorer).rank(
                    queries.take(rows), width
                )[0]
        for some, retriever, queries in asking(Part.TEST, graph):
            lists["test"][some] = Reranker(retriever, fitted.scorer).rank(queries, width)[0]
        return cls(
            settings, moments, fitted, graph, untrained, {p: x for p, x in lists.items() if len(x)}
        )

    def saved(self, refit: Split | None) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """For the manifest and the arrays. After a `refit`, the graph has that split's rows."""
        graph, scorer = self.moments.graph(refit) if refit else self.graph, self.fitted.scorer
        facts = Record(
            signals=self.moments.signals,
            layout=scorer.layout,
            dim=self.settings.dim,
            candidates=self.settings.candidates,
            tasks=self.moments.builder.tasks,
            links={task: list(links) for task, links in graph.links.items()},
            groups=list(graph.groups),
            log=self.fitted.log,
        )
        weights = {name: x.numpy() for name, x in scorer.state_dict().items()}
        arrays = within("weights", weights) | within("graph", graph_arrays(graph))
        arrays["untrained"] = graph.is_new if refit else self.untrained
        return facts.model_dump(mode="json"), within(RERANKER, arrays)
