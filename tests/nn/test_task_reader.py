import numpy as np
import torch

import hyperrec as hr
from hyperrec.nn import TaskReader, sampled_softmax


def test_messages_for_some_nodes_equal_the_dense_formula_with_gradients():
    torch.manual_seed(0)
    h = torch.rand(9, 5) * (torch.rand(9, 5) < 0.5)
    h[7], h[0] = 0, 1
    graph = hr.Hypergraph(*h.nonzero().T, 9, 5, h[h > 0])
    reader, x, nodes = (
        TaskReader(4, {"t": graph}, ["t"], 0),
        torch.randn(9, 4),
        torch.tensor([7, 2, 0, 2]),
    )
    table = torch.nn.init.normal_(reader.hyperedges[0])
    reader.listen(x, {"t": graph})
    found = reader(nodes)

    back = (h / h.sum(1, keepdim=True)).nan_to_num()
    others = (back @ (h / h.sum(0)).T).fill_diagonal_(0)
    root = (h.sum(1) / h.norm(dim=1)).nan_to_num()[:, None]
    expected = (root * (reader.gates[0] * (others @ x) + back @ table))[nodes]
    torch.testing.assert_close(found.vectors[0], expected)
    assert found.mask[0].tolist() == (h[nodes] > 0).any(1).tolist()
    gradients = (
        torch.autograd.grad(y.square().sum(), [table, reader.gates])
        for y in (found.vectors, expected)
    )
    torch.testing.assert_close(*gradients)


def test_the_sampled_softmax_equals_cross_entropy():
    torch.manual_seed(0)
    inputs = queries, positives, negatives = [
        torch.randn(n, 4, requires_grad=True) for n in (3, 5, 7)
    ]
    query, offsets = torch.tensor([0, 0, 1, 2, 2]), torch.full((3, 7), np.log(4))
    offsets[1, 2:] = offsets[2] = -1e4
    own = (queries[query] * positives).sum(1, keepdim=True)
    logits = torch.cat([own, (queries @ negatives.T + offsets)[query]], 1)
    losses = (
        sampled_softmax(queries, query, positives, negatives, offsets),
        -logits.log_softmax(1)[:, 0].mean(),
    )
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*(torch.autograd.grad(loss, inputs) for loss in losses))
