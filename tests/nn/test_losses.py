import pytest
import torch
from torch.testing import assert_close

from hyperrec.nn import alignment, bpr, bpr_against_users


def test_bpr_equals_the_formula_and_skips_missing_negatives():
    torch.manual_seed(0)
    q, k = torch.randn(3, 4, requires_grad=True), torch.randn(5, 4, requires_grad=True)
    found = bpr(
        q,
        k,
        torch.tensor([2, 0, 2]),
        torch.tensor([1, 1, 0]),
        torch.tensor([[3, 4], [-1, -1], [3, 3]]),
    )
    gaps = torch.stack([q[2] @ (k[p] - k[n]) for p, n in [(1, 3), (1, 4), (0, 3), (0, 3)]])
    expected = -gaps.sigmoid().log().mean()
    assert_close(found, expected)
    assert_close(*(torch.autograd.grad(loss, [q, k]) for loss in (found, expected)))


@pytest.mark.parametrize(("gap", "loss"), [(10_000.0, 0), (-10_000.0, 10_000)])
def test_bpr_is_finite_at_a_huge_gap(gap, loss):
    zero = torch.tensor([0])
    assert (
        bpr(torch.ones(1, 1), torch.tensor([[gap], [0]]), zero, zero, torch.tensor([[1]])) == loss
    )


def test_alignment():
    keys = torch.tensor([[3.0, 4], [1, 0]])
    assert alignment(torch.zeros(1, 2), keys, torch.tensor([0, 0]), torch.tensor([0, 1])) == 13


def test_bpr_against_users_is_the_mean_over_the_allowed_pairs():
    queries, positives, query = torch.randn(3, 4), torch.randn(2, 4), torch.tensor([2, 0])
    rivals = torch.tensor([[True, True, False], [False, False, True]])
    gaps = [positives[t] @ (queries[query[t]] - queries[v]) for t, v in [(0, 0), (0, 1), (1, 2)]]
    expected = -torch.stack(gaps).sigmoid().log().mean()
    torch.testing.assert_close(bpr_against_users(queries, query, positives, rivals), expected)
    assert bpr_against_users(queries, query, positives, rivals & False) == 0
