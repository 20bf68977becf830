"""U-BERT's layers against their equations, one node at a time and with no padding."""

import torch
from torch.nn import functional as F

from hyperrec.encoders.ubert.layers import CoMatching, ReviewReader, Tokens


def tokens(lengths):
    return Tokens(torch.randn(len(lengths), 6, 8), torch.arange(6) < torch.tensor(lengths)[:, None])


def attention(queries, states):
    return (queries @ states.T / 8**0.5).softmax(-1) @ states


def test_the_reader():
    reader, given, domain = ReviewReader(3, 8), tokens([6, 2, 0]), torch.randn(3, 8)
    torch.nn.init.normal_(reader.embeddings)
    found = reader(torch.tensor([2, -1, 0]), domain, given)
    for n, embedding in enumerate([reader.embeddings[2], 0, reader.embeddings[0]]):
        query = F.layer_norm(embedding + domain[n], [8]) @ reader.query[1].weight.T
        hidden = F.layer_norm(query + attention(query, given.states[n][given.mask[n]]), [8])
        torch.testing.assert_close(found[n], F.layer_norm(hidden + reader.feed(hidden), [8]))


def test_co_matching():
    layer, own, other = CoMatching(8), tokens([6, 2, 3, 0]), tokens([1, 5, 0, 4])
    found = layer(own, other)
    for n in range(3):
        states = own.states[n][own.mask[n]]
        matched = attention(states, other.states[n][other.mask[n]])
        rows = layer.compare(torch.cat([states - matched, states * matched], 1)).tanh()
        torch.testing.assert_close(found[n], rows.amax(0))
    assert not found[3].any()
