"""PyG's own loader over graphs whose sizes their memberships do not show."""

import pickle
from itertools import permutations

import pytest
import torch
from helpers import incidence, random_hypergraph
from torch_geometric.data.hypergraph_data import HyperGraphData
from torch_geometric.loader import DataLoader
from torch_geometric.nn import HypergraphConv

import hyperrec as hr
from hyperrec import interop

NONE = torch.zeros(0, dtype=torch.long)
GRAPHS = {
    "an empty last hyperedge": random_hypergraph(weighted=False),
    "no memberships": hr.Hypergraph(NONE, NONE, 3, 2),
    "as many nodes as hyperedges": hr.Hypergraph([0, 1], [0, 3], 4, 4),
}


@pytest.mark.parametrize("names", [*permutations(GRAPHS), ["no memberships"] * 2], ids=", ".join)
def test_a_batch_is_the_graphs_side_by_side(names):
    graphs = [GRAPHS[name] for name in names]
    parts = [interop.to_hypergraph_data(g, torch.randn(g.num_nodes, 3)) for g in graphs]
    (batch,) = DataLoader(pickle.loads(pickle.dumps(parts)), len(parts))
    batch = pickle.loads(pickle.dumps(batch))  # as from a worker
    whole = interop.from_hypergraph_data(batch)
    assert torch.equal(incidence(whole), torch.block_diag(*map(incidence, graphs)))
    assert (batch.num_nodes, batch.num_edges) == incidence(whole).shape
    for graph, part in zip(graphs, batch.to_data_list(), strict=True):
        assert torch.equal(incidence(interop.from_hypergraph_data(part)), incidence(graph))
    conv = HypergraphConv(3, 2, bias=False)
    torch.testing.assert_close(
        conv(batch.x, batch.edge_index, num_edges=batch.num_edges),
        torch.cat(
            [g.to_nodes(g.to_edges(conv.lin(p.x))) for g, p in zip(graphs, parts, strict=True)]
        ),
    )


def test_a_subgraph_has_its_own_sizes_and_weights():
    graph, nodes = random_hypergraph(), torch.tensor([0, 2, 3, 5, 8, 11])
    part = interop.to_hypergraph_data(graph, torch.randn(12, 3)).subgraph(nodes)
    rows = incidence(graph)[nodes]
    expected = rows[:, (rows > 0).sum(0) > 1]
    assert expected.numel()
    assert torch.equal(incidence(interop.from_hypergraph_data(part)), expected)


def test_pygs_own_data_may_have_no_memberships():
    data = HyperGraphData(edge_index=torch.stack([NONE, NONE]), num_nodes=3)
    assert incidence(interop.from_hypergraph_data(data)).shape == (3, 0)
