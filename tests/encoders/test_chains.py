from itertools import pairwise

import numpy as np
import pytest
from scipy.special import gammaln

from hyperrec.encoders.mpt.chains import bayes_loss, draw_chains, frequency_loss


def test_two_steps_from_one_state_agree_as_often_as_the_dirichlet_says():
    chains = draw_chains(40_000, 3, 3, np.random.default_rng(0), alpha=0.5)
    stayed = chains[:, 0] == chains[:, 1]
    assert stayed.mean() == pytest.approx(1 / 3, abs=0.01)
    # Pólya's urn: (1 + α) / (1 + 3α). One matrix for all chains would not give this.
    assert (chains[stayed, 2] == chains[stayed, 1]).mean() == pytest.approx(0.6, abs=0.015)
    assert np.bincount(chains.ravel()) / chains.size == pytest.approx([1 / 3] * 3, abs=0.01)


def test_the_bayes_limit_is_the_dirichlet_multinomial_evidence():
    chains, evidence = draw_chains(5, 4, 30, np.random.default_rng(0), alpha=0.3), 0
    for chain in chains:
        counts = np.zeros((4, 4))
        for i, j in pairwise(chain):
            counts[i, j] += 1
        evidence += (gammaln(counts + 0.3) - gammaln(0.3)).sum()
        evidence -= (gammaln(counts.sum(1) + 1.2) - gammaln(1.2)).sum()
    assert bayes_loss(chains, 4, 0.3) == pytest.approx(-evidence / (5 * 29))


def test_counting_states_lies_between_the_limit_and_guessing():
    chains = draw_chains(300, 10, 50, np.random.default_rng(0))
    assert bayes_loss(chains, 10) < frequency_loss(chains, 10) < np.log(10)
    assert bayes_loss(chains, 10) < min(bayes_loss(chains, 10, alpha) for alpha in (0.02, 0.12))
