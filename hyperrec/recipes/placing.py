"""Vectors for nodes that have no interactions."""

from collections.abc import Iterable

import torch
from torch import Tensor

from hyperrec.hypergraph import Hypergraph


def place(vectors: Tensor, warm: Tensor, graphs: Iterable[Hypergraph]) -> tuple[Tensor, Tensor]:
    """Put each node that is not `warm` at the mean of its warm co-members.

    A hyperedge counts 1 / √(its warm members), since a small group says more than a large one.
    Returns all vectors, and a mask of the nodes that nothing placed: they get the warm average.
    """
    if warm.all():
        return vectors, ~warm
    # One more column carries the weights through the same means, to divide by at the end.
    known = torch.cat([vectors, torch.ones_like(vectors[:, :1])], dim=1) * warm[:, None]
    total = torch.zeros_like(known)
    for graph in graphs:
        edges = graph.to_edges(known)
        members = torch.bincount(graph.hyperedge[warm[graph.node]], minlength=len(edges))
        scale = torch.where(edges[:, -1] > 0, 1 / (edges[:, -1] * members.sqrt()), 0)
        total += graph.to_nodes(edges * scale[:, None])
    lost = ~warm & (total[:, -1] == 0)
    placed = torch.where(lost[:, None], vectors[warm].mean(0), total[:, :-1] / total[:, -1:])
    return torch.where(warm[:, None], vectors, placed), lost


def popular_user(items: Tensor, events: Tensor) -> Tensor:
    """The user vector whose scores follow the items' popularity most closely.

    A vector, and not a list, so that the exported vectors reproduce the fallback too. It is a
    ridge regression on the log of the counts, in which the popular items weigh most.
    """
    x, counts = items.cpu().double(), events.cpu().double()
    y, weight = counts.log1p(), counts / counts.sum()
    x, y = x - weight @ x, y - weight @ y
    spread = x.T @ (x * weight[:, None])
    ridge = (1e-4 * spread.diagonal().mean() + 1e-12) * torch.eye(len(spread))
    return torch.linalg.solve(spread + ridge, x.T @ (y * weight)).to(items)
