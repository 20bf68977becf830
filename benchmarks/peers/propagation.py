"""Means to the hyperedges and back, forward and backward."""

from collections.abc import Callable
from typing import Any

import dgl
import dgl.ops
import numpy as np
import torch
from _job import answer, fastest
from torch_geometric.nn import HypergraphConv


def work(
    node: np.ndarray, edge: np.ndarray, x: np.ndarray, probe: np.ndarray, library: str
) -> dict[str, Any]:
    index, shape = torch.tensor(np.stack([node, edge])), (len(x), int(edge.max()) + 1)
    features, gradient = torch.tensor(x, requires_grad=True), torch.tensor(probe)

    def with_gradient(y: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return y.detach(), *torch.autograd.grad(y, features, gradient)

    def by_dgl() -> Callable[[], Any]:
        sizes = dict(zip("ve", shape, strict=True))
        there = dgl.heterograph({("v", "in", "e"): tuple(index.int())}, sizes)
        back, mean = dgl.reverse(there), dgl.ops.copy_u_mean
        return lambda: with_gradient(mean(back, mean(there, features)))

    def by_csr() -> Callable[[], Any]:
        """With both transposes cached, and no autograd."""

        def means(index: torch.Tensor, shape: tuple[int, int]) -> list[torch.Tensor]:
            matrix = torch.sparse_coo_tensor(index, 1 / index[0].bincount()[index[0]], shape)
            return [matrix.to_sparse_csr(), matrix.T.to_sparse_csr()]

        there, back = means(index.flip(0), shape[::-1]), means(index, shape)
        return lambda: (back[0] @ (there[0] @ features.detach()), there[1] @ (back[1] @ gradient))

    def by_pyg() -> Callable[[], Any]:
        conv = HypergraphConv(x.shape[1], x.shape[1], bias=False)
        conv.lin = torch.nn.Identity()
        return lambda: with_gradient(conv(features, index, num_edges=shape[1]))

    propagate = {"dgl": by_dgl, "csr": by_csr, "pyg": by_pyg}[library]()
    seconds, results = fastest(propagate, 5 if library == "pyg" else 50)
    return {"seconds": seconds, "results": torch.stack(results).numpy()}


answer(work)
