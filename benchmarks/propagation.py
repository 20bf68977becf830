"""Nodes to hyperedges and back, forward and backward, beside torch's CSR product and PyG.

python benchmarks/propagation.py
"""

import timeit
import warnings

import torch
from torch_geometric.nn import HypergraphConv

import hyperrec as hr

NODES, HYPEREDGES, MEMBERSHIPS, DIM = 30_000, 41_000, 1_000_000, 64


def main() -> None:
    warnings.simplefilter("ignore")  # torch calls its CSR tensors a beta
    torch.manual_seed(0)
    node, edge = torch.randint(NODES, [MEMBERSHIPS]), torch.randint(HYPEREDGES, [MEMBERSHIPS])
    graph = hr.Hypergraph(node, edge, NODES, HYPEREDGES)
    index = torch.stack([graph.node, graph.hyperedge])
    x, probe = torch.randn(NODES, DIM, requires_grad=True), torch.randn(NODES, DIM)

    def means(index: torch.Tensor, shape: tuple[int, int]) -> list[torch.Tensor]:
        matrix = torch.sparse_coo_tensor(index, 1 / index[0].bincount()[index[0]], shape)
        return [matrix.to_sparse_csr(), matrix.T.to_sparse_csr()]

    gather, spread = means(index.flip(0), (HYPEREDGES, NODES)), means(index, (NODES, HYPEREDGES))
    conv = HypergraphConv(DIM, DIM, bias=False)
    conv.lin = torch.nn.Identity()

    def with_gradient(y: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return y, *torch.autograd.grad(y, x, probe)

    contenders = {
        "hyperrec": lambda: with_gradient(graph.to_nodes(graph.to_edges(x))),
        "torch CSR, transposes cached, no autograd": lambda: (
            spread[0] @ (gather[0] @ x.detach()),
            gather[1] @ (spread[1] @ probe),
        ),
        "PyG HypergraphConv": lambda: with_gradient(conv(x, index, num_edges=HYPEREDGES)),
    }
    print("| | Time | Ratio |\n|---|---|---|")
    times = {}
    for name, work in contenders.items():
        torch.testing.assert_close(work(), contenders["hyperrec"]())
        times[name] = min(timeit.repeat(work, number=1, repeat=10))
        print(f"| {name} | {1000 * times[name]:.1f} ms | {times[name] / times['hyperrec']:.1f} |")


if __name__ == "__main__":
    main()
