"""Each task's part in one pair's score."""

import numpy as np
import torch

from hyperrec.rerank.inputs import CONTEXT, QueryStates
from hyperrec.rerank.links import Pairs
from hyperrec.rerank.matrices import matrix
from hyperrec.rerank.model import PairBatch
from hyperrec.rerank.queries import Queries
from hyperrec.rerank.reranker import Reranker

VECTORS = "the vectors"
_ORDERS = 32


@torch.no_grad()
def score_parts(reranker: Reranker, query: Queries, item: int) -> dict[str, float]:
    """Shapley values: what each task adds to the score, on average over orders of adding them.

    Args:
        reranker: the scorer and its graph.
        query: one query.
        item: the candidate's number.

    Returns:
        Parts that sum to the score. `CONTEXT` has the score of the item if nothing linked it to the
        query, and if the vectors thought it an average one. A task with no link has exactly 0.
    """
    retriever, widths = reranker.retriever, reranker.scorer.layout.widths
    items = retriever.graph.num_items
    pairs = Pairs(matrix(np.zeros(1), np.array([item]), (1, items)))
    states = QueryStates(retriever.graph, query, retriever.signals)
    if states.blank[0]:
        return {CONTEXT: float(reranker.score(query, pairs.candidates)[0])}
    pair, players = retriever.batch(states, pairs), [*list(widths)[1:], VECTORS]

    turns = np.random.default_rng(0).permuted(
        np.tile(np.arange(len(players)), (_ORDERS, 1)), axis=1
    )
    turns = np.vstack([turns, len(players) - 1 - turns])
    added = torch.from_numpy(turns[:, None] < np.arange(len(players) + 1)[:, None]).flatten(0, 1)
    heard = torch.cat([torch.ones_like(added[:, :1]), added[:, :-1]], 1)
    batch = PairBatch(
        pair.inputs * heard.repeat_interleave(torch.tensor([*widths.values()]), 1),
        pair.is_new.expand(len(added)),
        torch.where(added[:, -1], pair.logits, -np.log(items)),
        pair.has_vectors.expand(len(added)),
        pair.is_stale.expand(len(added)),
    )
    scores = reranker.scorer.score(batch).double().numpy().reshape(len(turns), -1)
    gains = np.take_along_axis(np.diff(scores), turns, 1).mean(0)
    speaks = [*(x.any() for x in pair.inputs.split([*widths.values()], 1)[1:]), pair.has_vectors[0]]
    parts = {
        n: float(x) if heard else 0.0 for n, x, heard in zip(players, gains, speaks, strict=True)
    }
    if retriever.items is None:
        del parts[VECTORS]
    return {CONTEXT: float(scores[0, 0])} | dict(sorted(parts.items(), key=lambda x: -x[1]))
