import numpy as np
import pytest
import torch

from hyperrec.data import Histories
from hyperrec.ranking.weighing import weigh


def test_it_recovers_planted_weights_and_leaves_noise_at_zero():
    torch.manual_seed(0)
    queries, items = 3000, 400
    terms = [(torch.randn(queries, 4) / 2, torch.randn(items, 4)) for _ in range(3)]

    def combine(weights):
        users = [weight * users for weight, (users, _) in zip(weights, terms, strict=True)]
        return torch.cat(users, 1), torch.cat([vectors for _, vectors in terms], 1)

    users, vectors = combine([2, -0.7, 0])
    targets = torch.multinomial((users @ vectors.T).softmax(1), 1)[:, 0].numpy()
    rows, none = np.arange(queries), np.empty(0, dtype=int)
    valid = Histories(rows, rows, np.zeros(queries + 1, int), none, none, rows, targets, items)
    start, judged = torch.tensor([1.0, 0, 0]), np.ones(items, dtype=bool)
    found = weigh(lambda: terms, combine, start, torch.ones(3), valid, True, judged)
    assert found[:2].tolist() == pytest.approx([2, -0.7], abs=0.1)
    assert found[2] == 0
