import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torch_geometric.nn import HypergraphConv

import hyperrec as hr


@st.composite
def graphs(draw):
    nodes, edges = draw(st.integers(1, 7)), draw(st.integers(1, 7))
    member = st.tuples(st.integers(0, nodes - 1), st.integers(0, edges - 1), st.integers(0, 2))
    members = draw(st.lists(member, unique=True))
    node, edge, role = ([m[n] for m in members] for n in range(3))
    return hr.Hypergraph(node, edge, nodes, edges, role=role)


def dense_means(graph, weight):
    def mean(skipped_role):
        counted = weight * (graph.role != skipped_role)
        empty = weight.new_zeros(graph.num_nodes, graph.num_hyperedges)
        return empty.index_put((graph.node, graph.hyperedge), counted, accumulate=True)

    sends, receives = mean(2).T, mean(1)
    return (m / (m.sum(1, keepdim=True) + (m.sum(1, keepdim=True) == 0)) for m in (sends, receives))


@given(graphs())
def test_values_and_gradients_equal_the_dense_formula(graph):
    torch.manual_seed(0)
    x = torch.randn(graph.num_nodes, 3, dtype=torch.float64, requires_grad=True)
    weight = (torch.rand(len(graph), dtype=torch.float64) + 0.1).requires_grad_()
    to_edges, to_nodes = dense_means(graph, weight)
    ours, dense = graph.to_nodes(graph.to_edges(x, weight), weight), to_nodes @ to_edges @ x
    assert_close(ours, dense)
    probe = torch.randn_like(x)
    assert_close(*(torch.autograd.grad(y, [x, weight], probe) for y in (ours, dense)))
    assert_close(graph.covered, to_nodes.sum(1) > 0)


@given(graphs(), st.data())
def test_a_block_equals_the_whole_graph_on_its_nodes(graph, data):
    asked = data.draw(st.lists(st.integers(0, graph.num_nodes - 1), min_size=1))
    x, block = torch.randn(graph.num_nodes, 3), graph.block(asked)
    part = block.graph.to_nodes(block.graph.to_edges(x[block.nodes]))[block.outputs]
    assert_close(part, graph.to_nodes(graph.to_edges(x))[asked])


def test_unit_weights_agree_with_pyg():
    torch.manual_seed(0)
    index = (torch.rand(30, 12) < 0.2).nonzero().T
    conv, x = HypergraphConv(4, 4, bias=False), torch.randn(30, 4)
    graph = hr.Hypergraph(index[0], index[1], 30, 12)
    assert_close(graph.to_nodes(graph.to_edges(conv.lin(x))), conv(x, index, num_edges=12))


def test_weights_scale_messages():
    graph = hr.Hypergraph([0, 0], [0, 1], 1, 2, weight=[1, 3])
    assert graph.to_nodes(torch.tensor([[4.0], [8.0]])).item() == 7
    assert graph.to_nodes(torch.tensor([[4.0], [8.0]]), weight=[3, 1]).item() == 5


def test_a_member_counts_once_and_equal_hyperedges_stay_two():
    graph = hr.Hypergraph([2, 2, 3, 2, 3], [0, 0, 0, 1, 1], num_nodes=4, num_hyperedges=2)
    x = torch.arange(4.0)[:, None]
    assert graph.to_edges(x).tolist() == [[2.5], [2.5]]
    assert graph.to_edges(x, weight=torch.tensor([3.0, 3, 1, 1, 1])).tolist() == [[2.25], [2.5]]


def test_messages_run_from_sources_to_targets():
    graph = hr.Hypergraph([0, 1], [0, 0], 2, 1, role=["source", "target"])
    assert graph.to_nodes(graph.to_edges(torch.tensor([[5.0], [7.0]]))).tolist() == [[0], [5]]


def test_a_huge_hyperedge_takes_memory_linear_in_its_members():
    size = 50_000
    with torch.profiler.profile(profile_memory=True) as profile:
        graph = hr.Hypergraph(torch.arange(size), torch.zeros(size, dtype=torch.long), size, 1)
        x = torch.ones(size, 8, requires_grad=True)
        graph.to_nodes(graph.to_edges(x)).sum().backward()
    assert 0 < max(event.cpu_memory_usage for event in profile.events()) < 200 * size
    assert_close(x.grad, torch.ones_like(x))


@pytest.mark.parametrize(
    "change",
    [
        {"node": [0, 2]},
        {"node": [-1, 0]},
        {"hyperedge": [0]},
        {"weight": [1]},
        {"weight": [1, -1]},
        {"role": ["up", "up"]},
    ],
)
def test_bad_memberships_are_refused(change):
    with pytest.raises(hr.HyperrecError, match=next(iter(change))):
        hr.Hypergraph(
            **{"node": [0, 1], "hyperedge": [0, 0], "num_nodes": 2, "num_hyperedges": 1} | change
        )


@pytest.mark.parametrize("scale", [1, 1e-30, 1e30])
def test_a_degree_does_not_depend_on_the_weights_scale(scale):
    weight = torch.tensor([1, 3, 2, 2, 2, 0]) * scale
    graph = hr.Hypergraph([0, 0, 1, 1, 1, 2], [0, 1, 0, 1, 2, 0], 4, 3, weight)
    assert_close(graph.degree, torch.tensor([4**2 / (1 + 3**2), 3, 0, 0]))
