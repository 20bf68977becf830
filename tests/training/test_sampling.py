import numpy as np
import pytest

from hyperrec.training import NegativeSampler


def test_negatives_are_uniform_over_the_columns_that_a_row_lacks():
    # Row 0 has every column in use, row 2 has none, and column 3 is cold.
    sampler = NegativeSampler(np.array([0, 0, 0, 0, 1, 1, 1]), np.array([0, 1, 2, 4, 0, 2, 2]), 3)
    drawn = sampler.draw(np.arange(3), 8000, np.random.default_rng(0))
    assert (drawn[0] == -1).all()
    assert np.bincount(drawn[1]) / 8000 == pytest.approx([0, 0.5, 0, 0, 0.5], abs=0.02)
    assert np.bincount(drawn[2]) / 8000 == pytest.approx([0.25, 0.25, 0.25, 0, 0.25], abs=0.02)
    assert 3 not in drawn
