import numpy as np
import torch

import hyperrec as hr
from hyperrec.encoders import spectral_features


def test_many_passes_span_the_top_eigenvectors():
    rng = np.random.default_rng(0)
    group = np.arange(60) % 3
    member = rng.random((60, 45)) < np.where(group[:, None] == np.arange(45) % 3, 0.6, 0.03)
    a = member / np.sqrt(member.sum(1, keepdims=True)) / member.sum(0) ** 0.3
    top = np.linalg.eigh(a @ a.T)[1][:, -3:]
    found = spectral_features(hr.Hypergraph(*member.nonzero(), 60, 45), 3, passes=20).numpy()
    np.testing.assert_allclose(found @ found.T, top @ top.T, atol=1e-4)


def test_a_graph_of_low_rank_gives_the_projection_on_its_hyperedges():
    found = spectral_features(hr.Hypergraph([0, 1, 2], [0, 0, 1], 4, 2), 6)
    expected = torch.block_diag(torch.full((2, 2), 0.5), torch.ones(1, 1), torch.zeros(1, 1))
    assert found.shape == (4, 6)
    torch.testing.assert_close(found @ found.T, expected, atol=1e-3, rtol=0)
