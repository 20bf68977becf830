"""Transitional Attention, from "Unified Pretraining for Recommendation via Task Hypergraphs"."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Literal, NamedTuple, get_args

import torch
from torch import Tensor, nn

from hyperrec.errors import HyperrecError, listing
from hyperrec.hypergraph import Hypergraph
from hyperrec.nn.attention import attend
from hyperrec.nn.conv import Conv

Fusion = Literal["attention", "sum", "concat", "none"]


class Messages(NamedTuple):
    """What each of a layer's tasks says of some nodes.

    Args:
        vectors: the e_t of a `TALayer`, as [tasks, nodes, d].
        mask: [tasks, nodes], false where a task says nothing.
    """

    vectors: Tensor
    mask: Tensor


class TALayer(nn.Module):
    """Each node attends over what its tasks say of it, and adds the result to its query.

        e_t = to_nodes(to_edges(x)) on task t's hypergraph
        α_t = softmax over t of  query · e_t / √d + b_t
        h   = query + γ · tanh( Σ_t α_t · e_t )

    The query is the node's own feature `x`. In UPRTH (https://arxiv.org/abs/2310.13286) it is the
    mean of the recommendation hyperedge that stands for the node, and there is no `b`.

    Args:
        dim: d.
        tasks: the names of the hypergraphs to read.
        gamma: γ.
        fusion: in place of attention, `sum` adds the e_t, `concat` maps their concatenation
            back to d linearly, and `none` returns the query.
        bias: whether to learn b.
        learn_gamma: whether γ only starts at `gamma`, and is learned for each dimension. The layer
            can then fall silent when no task helps.
        conv: builds a convolution for each task, which gives its e_t in place of the two means.
        name: how `recorded_attention` calls it.

    Example:
        >>> graphs = {"brand": hr.Hypergraph([0, 1, 2], [0, 0, 1], num_nodes=4, num_hyperedges=2)}
        >>> x = torch.randn(4, 8)
        >>> h = hr.nn.TALayer(8, ["brand"])(x, graphs)
        >>> h.shape, h[3].equal(x[3])  # node 3 is in no hyperedge
        (torch.Size([4, 8]), True)
    """

    def __init__(
        self,
        dim: int,
        tasks: Sequence[str],
        gamma: float = 1.0,
        fusion: Fusion = "attention",
        bias: bool = True,
        learn_gamma: bool = False,
        conv: Conv | None = None,
        name: str = "nodes",
    ) -> None:
        super().__init__()
        if fusion not in get_args(Fusion):
            raise HyperrecError(f"fusion is one of {listing(get_args(Fusion))}, not {fusion!r}")
        self.tasks, self.fusion = list(tasks), fusion if tasks else "none"
        self.gamma = nn.Parameter(torch.full((dim,), float(gamma))) if learn_gamma else gamma
        self.bias = (
            nn.Parameter(torch.zeros(len(tasks))) if bias and self.fusion == "attention" else None
        )
        self.convs = nn.ModuleList([conv(dim, dim) for _ in tasks] if conv else [])
        self.name = name
        self.observer: Callable[[TALayer, Tensor], None] | None = None
        if self.fusion == "concat":
            self.project = nn.Linear(len(tasks) * dim, dim, bias=False)

    def forward(
        self,
        x: Tensor,
        graphs: Mapping[str, Hypergraph] | Messages,
        query: Tensor | None = None,
        task_vectors: Mapping[str, Tensor] | None = None,
    ) -> Tensor:
        """Add to each node's query what its tasks say of it.

        Args:
            x: the nodes' features, [nodes, d].
            graphs: each task's hypergraph, by name. To fuse a subset of the nodes, pass their
                `Messages` in place of the graphs, and their rows as `x`.
            query: [nodes, d]; `x` by default.
            task_vectors: the e_t by name, each [nodes, d], if you have them already. A layer with
                convolutions ignores them.

        Returns:
            h, as [nodes, d].
        """
        query = x if query is None else query
        if self.fusion == "none":
            return query
        vectors, mask = (
            graphs if isinstance(graphs, Messages) else self._messages(x, graphs, task_vectors)
        )
        if self.fusion == "attention":
            fused, alpha = attend(query, vectors, mask, self.bias)
            if self.observer:
                self.observer(self, alpha)
        else:
            vectors = vectors * mask[..., None]
            summed = self.fusion == "sum"
            fused = vectors.sum(0) if summed else self.project(torch.cat([*vectors], dim=-1))
        return query + torch.as_tensor(self.gamma, dtype=fused.dtype) * torch.tanh(fused)

    def _messages(
        self, x: Tensor, graphs: Mapping[str, Hypergraph], vectors: Mapping[str, Tensor] | None
    ) -> Messages:
        if missing := [name for name in self.tasks if name not in graphs]:
            raise HyperrecError(f"the TA layer was given no hypergraph for {listing(missing)}")
        if self.convs:
            vectors = {
                t: conv(x, graphs[t]) for t, conv in zip(self.tasks, self.convs, strict=True)
            }
        elif vectors is None:
            vectors = {t: graphs[t].to_nodes(graphs[t].to_edges(x)) for t in self.tasks}
        return Messages(
            torch.stack([vectors[t] for t in self.tasks]),
            torch.stack([graphs[t].covered for t in self.tasks]),
        )


@contextmanager
def recorded_attention(model: nn.Module) -> Iterator[dict[str, dict[str, float]]]:
    """Record how the TA layers divide their attention among the tasks during a `with` block.

    Args:
        model: a `TALayer`, or a module that holds some.

    Yields:
        A mapping from the name of each layer that ran to each task's mean α. Read it after the
        block, when a layer's shares sum to 1. Nodes that are in no task do not count.
    """
    shares: dict[str, dict[str, float]] = {}

    def observe(layer: TALayer, alpha: Tensor) -> None:
        totals = shares.setdefault(layer.name, {})
        for task, total in zip(layer.tasks, alpha.float().sum(1).tolist(), strict=True):
            totals[task] = totals.get(task, 0) + total

    layers = [module for module in model.modules() if isinstance(module, TALayer)]
    for layer in layers:
        layer.observer = observe
    try:
        yield shares
    finally:
        for layer in layers:
            layer.observer = None
        for name, totals in shares.items():
            shares[name] = {task: x / (sum(totals.values()) or 1) for task, x in totals.items()}
