"""Spectral features: a basis of the signals that vary least within hyperedges."""

from collections.abc import Sequence
from functools import cache, reduce
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from hyperrec.hypergraph import Hypergraph
from hyperrec.hypergraph.sparse import Pattern, SparseMatrix
from hyperrec.models.encoder import Setup
from hyperrec.models.features import ByFold, FeatureEncoder
from hyperrec.nn.dense import gram, products
from hyperrec.plugins import encoder

_SIZE_POWER = 0.3
"""A large hyperedge says less of each pair in it, but not as much less as a mean would have it."""


@encoder("item", name="spectral")
class SpectralFeatures(FeatureEncoder):
    """The items' `spectral_features` by their shared users, through a small network.

    They are computed for each fold, without its rows. All start from the same random vectors, so
    that a column means about the same in each.

    Args:
        dim, width: those of a `FeatureEncoder`. The width is `model.spectral`.
    """

    reads_events = True

    @classmethod
    def configure(cls, setup: Setup) -> dict[str, Any]:
        return {"dim": setup.dim, "width": setup.settings.model.spectral or setup.dim}

    def prepare(self, setup: Setup) -> ByFold:
        graphs, width = setup.problem.graphs, len(self.centre)

        @cache
        def of_fold(fold: int | None) -> Tensor:
            graph = graphs.interactions("item", fold, keep=False)
            return self.standard(spectral_features(graph, width) * graph.covered[:, None])

        return of_fold


def spectral_features(
    graphs: Hypergraph | Sequence[Hypergraph],
    dim: int,
    passes: int = 4,
    importance: Tensor | None = None,
    seed: int = 0,
) -> Tensor:
    """[nodes, dim], with orthonormal columns that span about the top of the graphs' spectrum.

    Random vectors cross the hyperedges `passes` times, whatever the members' roles. A few passes
    filter softly, which serves a recommender better than exact eigenvectors do; none leave each
    node a random code. Columns beyond the graphs' rank are about 0.

    Args:
        graphs: one hypergraph, or several over the same nodes.
        dim: the number of columns.
        passes: as above.
        importance: [nodes]. A node with a higher one gets more of the columns.
        seed: for the random vectors.

    Example:
        >>> graph = hr.Hypergraph([0, 1, 2, 3], [0, 0, 1, 1], num_nodes=4, num_hyperedges=2)
        >>> x = hr.encoders.spectral_features(graph, dim=2)
        >>> torch.allclose(x[0], x[1]), torch.allclose(x[0], x[2])
        (True, False)
    """
    graphs = [graphs] if isinstance(graphs, Hypergraph) else graphs
    size, generator = graphs[0].num_nodes, torch.Generator().manual_seed(seed)
    x = torch.randn(size, min(dim, size), generator=generator).to(graphs[0].device)
    incidences = [_incidence(graph, importance) for graph in graphs]
    for done in range(1, passes + 1):
        crossed = (matrix @ (matrix.transposed @ x) for matrix in incidences)
        x = reduce(Tensor.add_, (y.div_(y.norm().clamp(min=1e-12)) for y in crossed))
        if done % 2 == 0 and done < passes:
            x = _orthonormal(x)
    return _orthonormal(x) if dim <= size else F.pad(_orthonormal(x), (0, dim - size))


def audience_codes(interactions: Hypergraph, dim: int, seed: int = 0) -> Tensor:
    """The items' spectral features, by the users that they share."""
    codes = spectral_features(interactions, dim, seed=seed)
    # The rows of small, closed groups come out long, and would drown the others.
    return codes.div_(codes.norm(dim=1, keepdim=True).clamp(min=1e-6) ** 0.3)


def audience_scale(interactions: Hypergraph) -> Tensor:
    """[items, 1]: a popular item is likelier as a candidate, and says less in a history."""
    users = torch.bincount(interactions.node, minlength=interactions.num_nodes)
    return users.clamp(min=1)[:, None] ** 0.4


def _incidence(graph: Hypergraph, importance: Tensor | None) -> SparseMatrix:
    pattern = Pattern(graph.node, graph.hyperedge, (graph.num_nodes, graph.num_hyperedges))
    degree, size = pattern.row_sums(graph.weight), pattern.transposed.row_sums(graph.weight)
    scale = degree[graph.node].sqrt() * size[graph.hyperedge] ** _SIZE_POWER
    weight = graph.weight if importance is None else graph.weight * importance.flatten()[graph.node]
    return pattern.matrix(weight / scale.clamp(min=1e-12))


def _orthonormal(x: Tensor) -> Tensor:
    """Cholesky QR. The ridge keeps rounding errors from growing into directions of their own."""
    square = gram(x)
    square.diagonal().add_(1e-12 * square.trace() + 1e-30)
    inverse = torch.linalg.cholesky(square).inverse()
    return products(x, inverse.to(x)).contiguous()
