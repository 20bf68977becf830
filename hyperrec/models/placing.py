"""Arithmetic on finished vectors: placing cold nodes, ordering the columns, and the fallback."""

from collections.abc import Iterable

import torch
from torch import Tensor

from hyperrec.hypergraph import Hypergraph
from hyperrec.nn.dense import gram

_MOST_POPULAR = 50_000


def place(vectors: Tensor, warm: Tensor, graphs: Iterable[Hypergraph]) -> tuple[Tensor, Tensor]:
    """Put each node that is not `warm` at the mean of its warm co-members.

    A hyperedge counts 1 / √(its warm members), since a small group says more than a large one.
    Returns all vectors, and a mask of the nodes that nothing placed: they get the warm average.
    """
    if warm.all():
        return vectors, ~warm
    cold, placed = (~warm).nonzero()[:, 0], vectors.masked_fill(~warm[:, None], 0)
    total, weight = placed[cold], placed.new_zeros(len(cold), 1)
    for graph in graphs:
        means, edges = graph.means_for(cold)
        share = graph.to_edges(warm[:, None].to(vectors), hyperedges=edges)
        members = torch.bincount(graph.hyperedge[warm[graph.node]], minlength=graph.num_hyperedges)
        scale = torch.where(share > 0, members[edges, None].rsqrt(), 0)
        total += means @ (graph.to_edges(placed, hyperedges=edges) * (scale / share).nan_to_num(0))
        weight += means @ scale
    placed[cold] = torch.where(weight > 0, total / weight, placed.sum(0) / warm.sum())
    return placed, torch.zeros_like(warm).index_put_((cold,), weight[:, 0] == 0)


def principal_axes(vectors: Tensor) -> Tensor:
    """[d, d]: the rotation after which each column of [nodes, d] varies more than the next."""
    sample = vectors[:: len(vectors) // _MOST_POPULAR + 1]
    axes = torch.linalg.eigh(gram(sample - sample.mean(0))).eigenvectors.flip(1)
    signs = axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign()  # else each is a library's
    return (axes * signs).to(vectors).contiguous()  # as it is once saved, so that it rounds alike


def popular_user(items: Tensor, events: Tensor) -> Tensor:
    """The user vector whose scores follow the items' popularity most closely.

    A vector, and not a list, so that the exported vectors reproduce the fallback too. It is a
    ridge regression on the log of the counts, in which the popular items weigh most.
    """
    chosen = events.topk(min(len(events), _MOST_POPULAR), sorted=False).indices
    x, counts = items[chosen], events[chosen].to(items)
    y, weight = counts.log1p(), counts / counts.sum()
    x, y = x.sub_(weight @ x).mul_(weight.sqrt()[:, None]), (y - weight @ y) * weight.sqrt()
    spread = gram(x)
    ridge = (1e-4 * spread.diagonal().mean() + 1e-12) * torch.eye(len(spread))
    return torch.linalg.solve(spread + ridge, (y @ x).cpu().double()).to(items)
