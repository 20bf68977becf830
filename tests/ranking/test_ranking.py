import numpy as np
import pytest
import pytrec_eval
from scipy import sparse

from hyperrec.data import Histories
from hyperrec.ranking.evaluation import evaluate
from hyperrec.ranking.outputs import Counts, Vectors
from hyperrec.ranking.top_k import Ranker, top_k


def queries(seen, wanted=None):
    """From boolean [queries, items] matrices."""
    (row, item), count = np.nonzero(seen), len(seen)
    offsets = np.searchsorted(row, np.arange(count + 1))
    targets = np.nonzero(seen if wanted is None else wanted)
    return Histories(
        np.arange(count),
        np.arange(count) % 2,
        offsets,
        item,
        np.ones(len(item)),
        *targets,
        seen.shape[1],
    )


def scored(scores):
    return Vectors(
        {"item": np.eye(scores.shape[1], dtype="f4")}, {}, {"q": scores.astype("f4")}, {}
    )


@pytest.mark.parametrize("k", [1, 5, 20])
def test_metrics_agree_with_pytrec_eval(k):
    rng = np.random.default_rng(k)
    scores, draw = rng.normal(size=(40, 90)), rng.random((40, 90))
    seen, wanted = draw < 0.2, draw > 0.9
    wanted[:, 0], seen[:, 0] = True, False
    found = evaluate(
        scored(scores), "q", queries(seen, wanted), [k], mask_seen=True, scenarios=["a", "b"]
    )

    best = np.argsort(-np.where(seen, -np.inf, scores))[:, :k]
    truth = {str(q): {str(i): 1 for i in np.flatnonzero(row)} for q, row in enumerate(wanted)}
    lists = {str(q): {str(i): scores[q, i] for i in row} for q, row in enumerate(best)}
    names = {
        "recall": f"recall_{k}",
        "hr": f"success_{k}",
        "ndcg": f"ndcg_cut_{k}",
        "mrr": "recip_rank",
    }
    theirs = pytrec_eval.RelevanceEvaluator(truth, set(names.values())).evaluate(lists)
    for ours, name in names.items():
        values = [theirs[str(q)][name] for q in range(40)]
        assert found[f"{ours}@{k}"] == pytest.approx(np.mean(values))
        assert found["scenarios"]["b"][f"{ours}@{k}"] == pytest.approx(np.mean(values[1::2]))
    assert found[f"coverage@{k}"] == len(np.unique(best)) / 90


@pytest.mark.parametrize("items", [7, 64, 1000])
def test_top_k_is_exact_and_ties_do_not_depend_on_k_or_batch(items):
    rng = np.random.default_rng(0)
    scores, seen = rng.integers(-20, 20, (30, items)), rng.random((30, items)) < 0.3
    arguments = scored(scores), "q", queries(seen)
    found, values = top_k(*arguments, 12, mask_seen=True)
    assert (values == -np.sort(-np.where(seen, -np.inf, scores))[:, :12]).all()
    assert ((np.take_along_axis(scores, found, 1) == values) | (found == -1)).all()
    assert (top_k(*arguments, 3, mask_seen=True, batch_size=7)[0] == found[:, :3]).all()


@pytest.mark.parametrize("batch_size", [1, 64, None])
def test_equal_scores_give_chance_even_when_low_ids_are_the_targets(batch_size):
    outputs = Counts(np.zeros(1000, "f4"), sparse.csr_array((1000, 1000), dtype="f4"))
    found, _ = top_k(
        outputs, "q", queries(np.zeros((5, 1000), bool)), 200, mask_seen=True, batch_size=batch_size
    )
    assert (found < 200).mean() == pytest.approx(0.2, abs=0.07)
    assert (found == found[0]).all()


def test_a_user_with_nothing_left_scores_zero_and_is_counted():
    seen, wanted = np.array([[1, 1], [1, 0]], bool), np.array([[1, 0], [0, 1]], bool)
    found = evaluate(scored(np.ones((2, 2))), "q", queries(seen, wanted), [10], mask_seen=True)
    assert found == {"queries": 2} | {
        f"{m}@10": 0.5 for m in ("recall", "hr", "ndcg", "mrr", "coverage")
    }


@pytest.mark.parametrize("kind", ["plain", "close", "tied", "negative", "uneven columns"])
def test_the_bfloat16_shortlist_loses_no_item(kind, monkeypatch):
    monkeypatch.setattr("hyperrec.ranking.top_k.has_bfloat16", lambda device: True)
    rng = np.random.default_rng(0)
    # Small whole numbers make every float32 sum exact, and they have more digits than bfloat16.
    items, users = (rng.integers(-600, 600, (n, 8)).astype(np.float32) for n in (1500, 1100))
    if kind == "close":
        items = items[rng.integers(150, size=1500)] + rng.integers(2, size=items.shape)
    elif kind == "tied":
        items, users[::2] = items[rng.integers(150, size=1500)], 0
    elif kind == "negative":
        items, users[::2] = np.abs(items), -np.abs(users[::2])
    elif kind == "uneven columns":
        items, users = items * 2.0 ** np.arange(8), users / 2.0 ** np.arange(8)
    items, users = items.astype(np.float32), users.astype(np.float32)
    seen, blocked = sparse.csr_array(rng.random((1100, 1500)) < 0.1), rng.random(1500) < 0.1
    found, scores = Ranker(items)(users, 5, seen, blocked)

    exact = np.where(seen.toarray() | blocked, -np.inf, users.astype(float) @ items.T)
    assert (scores == -np.sort(-exact)[:, :5]).all()
    assert (np.take_along_axis(exact, found, 1) == scores).all()
    assert (found[:100] == Ranker(items)(users[:100], 5, seen[:100], blocked)[0]).all()
