"""PyG's `HyperGraphData` with stated sizes. This module needs PyG, and is imported on first use."""

import copy

import torch
from torch import Tensor
from torch_geometric.data.hypergraph_data import HyperGraphData


class SizedHyperGraphData(HyperGraphData):
    """PyG takes the sizes from the largest numbers in `edge_index`, and offsets a batch by them.

    That misses empty hyperedges and isolated nodes at the end, and fails with no memberships.
    """

    @property
    def num_edges(self) -> int:
        """The number of hyperedges; in a batch, of all its graphs."""
        return int(torch.as_tensor(self.num_hyperedges).sum())

    @property
    def num_nodes(self) -> int:
        """The number of nodes as it was stated, isolated ones included."""
        return self._store.num_nodes

    @num_nodes.setter
    def num_nodes(self, count: int) -> None:
        self._store.num_nodes = count

    def is_edge_attr(self, key: str) -> bool:
        """Whether it has a row for each hyperedge. PyG's own test fails on a plain number."""
        return isinstance(self.get(key), Tensor) and super().is_edge_attr(key)

    def subgraph(self, subset: Tensor) -> SizedHyperGraphData:
        """As PyG's: the nodes of `subset`, and the hyperedges that keep two members or more."""
        node, hyperedge = self.edge_index
        inside = torch.zeros(self.num_nodes, dtype=torch.bool, device=node.device)
        inside[subset] = True
        stays = torch.bincount(hyperedge[inside[node]], minlength=self.num_edges) > 1
        kept, bare = inside[node] & stays[hyperedge], copy.copy(self)
        bare.membership_weight = bare.membership_role = None  # PyG would take them for hyperedges'
        part = HyperGraphData.subgraph(bare, subset)
        part.num_hyperedges = int(stays.sum())
        part.membership_weight = self.membership_weight[kept]
        part.membership_role = self.membership_role[kept]
        return part
