"""The cheap baselines against plain arithmetic, and their place beside a run's figures."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import checkerboard, quick_fit
from scipy import sparse

import hyperrec as hr
from hyperrec.baselines.search import hill_climb
from hyperrec.ranking.outputs import Counts
from hyperrec.ranking.top_k import Ranker

START = pd.Timestamp("2024-01-01")


def habits(users=120, seed=0):
    """Each user buys the same three items again and again, and takes three others from day 50."""
    rng, rows = np.random.default_rng(seed), []
    for user in range(users):
        own = rng.choice(300, (2, 3), replace=False)
        for day in rng.uniform(0, 100, 30):
            item = rng.choice(own[int(day > 50)])
            rows.append((f"u{user}", f"i{item}", START + pd.Timedelta(days=day).round("s")))
    return pd.DataFrame(rows, columns=["user", "item", "timestamp"])


def fashions(users=400, seed=0):
    """Five items sell in the first 70 days, and five others after them."""
    rng = np.random.default_rng(seed)
    day = rng.uniform(0, 100, users)
    item = rng.integers(5, size=users) + 5 * (day > 70)
    times = START + pd.to_timedelta(day, "D").round("s")
    return pd.DataFrame({"user": np.arange(users), "item": item, "timestamp": times})


def faded(rows, now, half_life):
    rows = rows.assign(day=rows["timestamp"].dt.floor("D")).sort_values("timestamp")
    rows = rows.drop_duplicates(["user", "item", "day"])
    age = (now - rows["timestamp"]) / pd.Timedelta(days=half_life)
    return (0.5**age).groupby(rows["item"]).sum()


def test_buy_again_is_the_users_own_items_faded_plus_the_trend():
    rows, settings = habits(), {"model": {"half_life": 20, "trend": 0.1, "trend_half_life": 7}}
    run = quick_fit(hr.Dataset(rows), "buy-again", settings)
    own = rows[rows["user"] == "u3"]
    trend = faded(rows, rows["timestamp"].max(), 7)
    expected = faded(own, own["timestamp"].max(), 20).add(0.1 * trend / trend.max(), fill_value=0)
    found = run.recommend("u3", 8).set_index("item")["score"]
    assert found.to_dict() == pytest.approx(expected.nlargest(8).to_dict(), rel=1e-4)


def test_validation_finds_that_habits_and_fashions_change():
    run = quick_fit(hr.Dataset(habits()), "buy-again")
    assert run.manifest.chosen["half_life"] <= 30
    assert run.evaluate(3)["test"]["recall@3"] > 0.9
    trending, popular = (quick_fit(hr.Dataset(fashions()), r) for r in ("trending", "popular"))
    assert trending.evaluate(5)["test"]["hr@5"] == 1
    assert popular.evaluate(5)["test"]["hr@5"] == 0


@pytest.mark.parametrize("recipe", ["buy-again", "trending", "ease"])
def test_the_test_rows_choose_nothing_and_make_no_trend(recipe):
    rows, cuts = habits(), "time:2024-03-15,2024-03-28"
    later = rows["timestamp"] >= "2024-03-28"
    catalogue = pd.DataFrame({"item": [f"i{n}" for n in range(300)]})
    first, second = (
        quick_fit(hr.Dataset(its, catalogue), recipe, split=cuts, refit=False)
        for its in (rows, rows.assign(item=rows["item"].mask(later, "i0")))
    )
    assert first.manifest.chosen == second.manifest.chosen
    np.testing.assert_equal(first.contents.arrays["outputs"], second.contents.arrays["outputs"])
    assert first.evaluate([20, 10]) == first.evaluate()


def test_an_update_moves_the_trend_and_offers_a_new_item_again():
    run = quick_fit(hr.Dataset(habits()), "buy-again", {"model.trend_half_life": 3})
    today = pd.DataFrame({"user": [f"u{n}" for n in range(60)], "item": "hit"})
    data = hr.Dataset(today.assign(timestamp=pd.Timestamp("2024-04-11")))
    updated = hr.update(run, data, verbose=False)
    assert list(updated.recommend("stranger", 1)["item"]) == ["hit"]
    scores = updated.predict([("u0", "hit"), ("u100", "hit")])["prediction"]
    assert scores[0] - scores[1] == pytest.approx(1, abs=1e-4)


def test_ease_solves_a_ridge_regression_for_each_item():
    rows = checkerboard(groups=2)[0]
    run = quick_fit(hr.Dataset(rows), "ease", {"model.l2": 5}, split="none")
    x = pd.crosstab(rows["user"], rows["item"]).astype(float)
    for item in x.columns[:5]:
        others = x.drop(columns=item).to_numpy()
        weights = np.linalg.solve(others.T @ others + 5 * np.eye(39), others.T @ x[item])
        found = run.predict([(user, item) for user in x.index])["prediction"]
        assert list(found) == pytest.approx(list(others @ weights), abs=1e-4)


def test_negative_votes_sink_the_items_with_the_highest_prior():
    prior = np.arange(500, 0, -1, dtype=np.float32)
    votes = sparse.csr_array((np.full(200, -1000, np.float32), ([0] * 200, range(200))), (500, 500))
    voter = sparse.csr_array(([1.0], ([0], [0])), (1, 500), dtype=np.float32)
    assert list(Ranker(Counts(prior, votes))(voter, 3)[0][0]) == [200, 201, 202]


def test_the_search_reaches_a_far_corner_without_trying_everything():
    tried = []

    def score(point):
        tried.append(point)
        return point["a"] - abs(point["b"] - 2)

    assert hill_climb({"a": range(11), "b": range(11)}, score) == {"a": 10, "b": 2}
    assert len(tried) < 30


@pytest.mark.parametrize(
    ("rows", "best"), [(habits, {"buy-again"}), (fashions, {"trending", "ease"})]
)
def test_train_prints_the_best_cheap_baseline_beside_its_figures(cli, rows, best):
    rows().to_csv("log.csv", index=False)
    status, out, _ = cli("train", "log.csv", "--out", "run", "--recipe", "spectral")
    baseline = json.loads(cli("evaluate", "run", "--json")[1])["baseline"]
    assert status == 0
    assert baseline["recipe"] in best
    alone = quick_fit("log.csv", baseline["recipe"]).evaluate()
    assert baseline["metrics"] == alone
    assert f"test: {baseline['recipe']}" in out
    assert f"{alone['test']['ndcg@10']:.4f}" in out
    assert cli("report", "run")[0] == 0
