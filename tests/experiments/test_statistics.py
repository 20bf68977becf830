import numpy as np
import pytest
from scipy import stats

from hyperrec.experiments.statistics import estimate, holm


def test_with_one_seed_it_is_the_paired_t_test():
    a, b = np.random.default_rng(0).random((2, 1, 40))
    found, expected = estimate(a, np.arange(40), b), stats.ttest_rel(a[0], b[0])
    assert found[1:] == pytest.approx([*expected.confidence_interval(), expected.pvalue])


def test_a_users_queries_count_as_one():
    scores = np.random.default_rng(0).random((1, 30))
    once, thrice = (estimate(scores.repeat(n, 1), np.arange(30).repeat(n)) for n in (1, 3))
    assert thrice == pytest.approx(once)


@pytest.mark.parametrize("seed_effect", [0, 0.1, 1])
def test_equal_models_differ_about_one_time_in_twenty(seed_effect):
    rng, false = np.random.default_rng(0), []
    for _ in range(1000):
        of_users, of_seeds = rng.normal(size=(2, 1, 100)), seed_effect * rng.normal(size=(2, 3, 1))
        a, b = rng.normal(size=100) + of_users + of_seeds + rng.normal(size=(2, 3, 100))
        false.append(estimate(a, np.arange(100), b).p < 0.05)
    assert 0.025 < np.mean(false) < 0.075


def test_what_does_not_vary():
    ones = np.ones((2, 5))
    assert estimate(ones, np.arange(5), ones) == (0, 0, 0, 1)
    assert np.isnan(estimate(ones[:, :1], np.arange(1)).p)


def test_holm():
    found = holm(np.array([0.04, np.nan, 0.01, 0.03, 0.005, 0.9]))
    np.testing.assert_allclose(found, [0.09, np.nan, 0.04, 0.09, 0.025, 0.9])
