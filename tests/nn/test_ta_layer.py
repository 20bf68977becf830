import pytest
import torch
from torch.testing import assert_close

import hyperrec as hr

# Node 2 is only in task a, and node 4 is in neither.
GRAPHS = {
    "a": hr.Hypergraph([0, 1, 1, 2], [0, 0, 1, 1], 5, 2),
    "b": hr.Hypergraph([0, 1, 3], [0, 0, 0], 5, 1),
}


def task_vectors(x):
    first, second, third, zero = (
        x[[0, 1]].mean(0),
        x[[1, 2]].mean(0),
        x[[0, 1, 3]].mean(0),
        0 * x[0],
    )
    a = torch.stack([first, (first + second) / 2, second, zero, zero])
    return a, torch.stack([third, third, zero, third, zero])


@pytest.mark.parametrize("own_query", [False, True])
def test_attention_follows_the_equations_and_skips_absent_tasks(own_query):
    torch.manual_seed(0)
    x = torch.randn(5, 4, requires_grad=True)
    query = torch.randn(5, 4) if own_query else x
    a, b = task_vectors(x)
    expected = []
    for node, present in enumerate([[a, b], [a, b], [a], [b]]):
        vectors = torch.stack([task[node] for task in present])
        alpha = torch.softmax(vectors @ query[node] / 2, dim=0)
        expected.append(query[node] + 0.5 * torch.tanh(alpha @ vectors))
    expected = torch.stack([*expected, query[4]])

    found = hr.nn.TALayer(4, ["a", "b"], gamma=0.5)(x, GRAPHS, query if own_query else None)
    assert_close(found, expected)
    assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in (found, expected)))


def test_the_other_fusions():
    x = torch.randn(5, 4)
    a, b = task_vectors(x)
    layers = {name: hr.nn.TALayer(4, ["a", "b"], fusion=name) for name in ("sum", "concat", "none")}
    left, right = layers["concat"].project.weight.chunk(2, dim=1)
    assert_close(layers["sum"](x, GRAPHS), x + torch.tanh(a + b))
    assert_close(layers["concat"](x, GRAPHS), x + torch.tanh(a @ left.T + b @ right.T))
    assert_close(layers["none"](x, GRAPHS), x)


def test_a_missing_hypergraph_is_named():
    with pytest.raises(hr.HyperrecError, match="scene"):
        hr.nn.TALayer(4, ["scene"])(torch.randn(5, 4), GRAPHS)
