"""The convolutions against dense arithmetic and PyG, whole, in batches and in blocks."""

import pytest
import torch
from helpers import incidence, random_hypergraph
from torch.nn import functional as F

import hyperrec as hr
from hyperrec.nn.conv import CONVS

every_conv = pytest.mark.parametrize("name", CONVS)


def built(name):
    torch.manual_seed(0)
    conv = CONVS[name](4, 4)
    for weights in conv.parameters():
        torch.nn.init.normal_(weights, std=0.5)
    return conv


def inverse(x):
    return torch.where(x > 0, 1 / x, 0)


def dense(name, conv, x, h):
    d, b = h.sum(1, keepdim=True), h.sum(0)[:, None]
    if name == "unigcnii":
        of_edges = inverse(b) * (h.T @ d)
        heard = inverse(d).sqrt() * (h @ (inverse(of_edges).sqrt() * inverse(b) * (h.T @ x)))
        return (0.9 * heard + 0.1 * x) @ (0.6 * torch.eye(4) + 0.4 * conv.linear.weight).T
    z = x @ conv.linear.weight.T
    if name == "attention":
        a, own, other = conv.vectors[0]
        edges = F.normalize(h.T * (z @ a).exp(), p=1) @ z
        logits = F.leaky_relu((z @ own)[:, None] + edges @ other, 0.2)
        return F.normalize(h * logits.exp(), p=1) @ edges + conv.linear.bias
    left, right = (inverse(d), 1) if name == "mean" else (inverse(d).sqrt(),) * 2
    return left * (h @ (inverse(b) * (h.T @ (right * z)))) + conv.linear.bias


@every_conv
@pytest.mark.parametrize("hyperedges", [5, 12, 20])
def test_values_and_gradients_follow_the_formula(name, hyperedges):
    conv, graph = built(name), random_hypergraph(12, hyperedges)
    x, probe = torch.randn(12, 4, requires_grad=True), torch.randn(12, 4)
    found, expected = conv(x, graph), dense(name, conv, x, incidence(graph))
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(y, [x, *conv.parameters()], probe) for y in (found, expected))
    )


def test_the_mean_is_pygs_hypergraph_conv():
    from torch_geometric.nn import HypergraphConv

    ours, theirs, x = built("mean"), HypergraphConv(4, 4), torch.randn(12, 4)
    theirs.lin.weight, theirs.bias = ours.linear.weight, ours.linear.bias
    graph = random_hypergraph(12, 20, weighted=False)
    torch.testing.assert_close(ours(x, graph), hr.nn.FromPyG(theirs)(x, graph))
    assert hr.nn.FromPyG(HypergraphConv(4, 3, use_attention=True))(x, graph).isfinite().all()


def test_attention_stays_finite_at_any_gap_and_with_several_heads():
    conv = hr.nn.AttentionConv(4, 6, heads=2)
    torch.nn.init.normal_(conv.vectors, std=1e4)
    y = conv(torch.randn(12, 4), random_hypergraph(directed=True))
    y.sum().backward()
    assert y.isfinite().all()
    assert all(weights.grad.isfinite().all() for weights in conv.parameters())


@every_conv
def test_a_batch_equals_its_parts(name):
    graphs = [random_hypergraph(12, 5), random_hypergraph(4, 9, seed=1, directed=True)]
    conv, xs, batch = (
        built(name),
        [torch.randn(12, 4), torch.randn(4, 4)],
        hr.Hypergraph.batch(graphs),
    )
    torch.testing.assert_close(
        conv(torch.cat(xs), batch.graph), torch.cat([*map(conv, xs, graphs, strict=True)])
    )
    assert batch.node_owner.tolist() == [0] * 12 + [1] * 4
    assert batch.hyperedge_owner.tolist() == [0] * 5 + [1] * 9


@every_conv
@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("passes", [1, 2, 3])
def test_an_unsampled_block_equals_the_whole_graph(name, directed, passes):
    generator = torch.Generator().manual_seed(0)
    node, edge, role = (
        torch.randint(n, (400,), generator=generator) for n in (300, 150, 1 + 2 * directed)
    )
    graph, nodes = (
        hr.Hypergraph(node, edge, 301, 150, 1 + edge % 3, role),
        [*node[:3], 300, node[0]],
    )
    conv, x, block = built(name), torch.randn(301, 4), graph.block(nodes, passes)
    assert len(block.nodes) < 200
    part = x[block.nodes]
    for _ in range(passes):
        x, part = conv(x, graph), conv(part, block.graph)
    torch.testing.assert_close(part[block.outputs], x[torch.tensor(nodes)])


def test_a_sampled_block_keeps_its_limits_and_draws_evenly():
    node, edge = torch.cartesian_prod(torch.arange(50), torch.arange(7)).T
    graph, members, edges = hr.Hypergraph(node, edge, 50, 7), torch.zeros(50), torch.zeros(7)
    torch.manual_seed(0)
    for _ in range(700):
        block = graph.block([0], hyperedges=2, members=5)
        assert len(block.hyperedges) == 2
        assert set(block.graph.hyperedge.bincount().tolist()) <= {5, 6}
        members.index_add_(0, block.nodes[block.graph.node], torch.ones(len(block.graph)))
        edges[block.hyperedges] += 1
    assert members[1:].tolist() == pytest.approx([140] * 49, rel=0.3)
    assert edges.tolist() == pytest.approx([200] * 7, rel=0.2)


def test_a_mask_names_nodes_too():
    block = random_hypergraph().block(torch.arange(12) % 5 == 4)
    assert block.nodes[block.outputs].tolist() == [4, 9]


def test_self_loops_add_an_identity():
    graph = random_hypergraph()
    assert torch.equal(
        incidence(graph.with_self_loops()), torch.cat([incidence(graph), torch.eye(12)], 1)
    )


def test_a_ta_layer_takes_its_task_vectors_from_convolutions():
    layer = hr.nn.TALayer(4, ["a", "b"], conv=hr.nn.HGNNConv, bias=False)
    graphs, x = {"a": random_hypergraph(), "b": random_hypergraph(seed=1)}, torch.randn(12, 4)
    vectors = {task: conv(x, graphs[task]) for task, conv in zip("ab", layer.convs, strict=True)}
    plain = hr.nn.TALayer(4, ["a", "b"], bias=False)
    with hr.nn.recorded_attention(layer) as shares:
        torch.testing.assert_close(layer(x, graphs), plain(x, graphs, task_vectors=vectors))
    mask = torch.stack([graph.covered for graph in graphs.values()])
    alpha = hr.nn.attend(x, torch.stack([*vectors.values()]), mask)[1].sum(1)
    assert [*shares["nodes"].values()] == pytest.approx((alpha / alpha.sum()).tolist())
