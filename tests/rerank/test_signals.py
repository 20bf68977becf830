"""For each signal, data that only it explains: the reranker learns it, and fails without it."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from helpers import quick_fit, two_domains

import hyperrec as hr

START = pd.Timestamp("2024-01-01")


def hit_rate(rows, *tables, k=10, fit=None, **options):
    run = quick_fit(hr.Dataset(rows, *tables, **options), "links", refit=False, **(fit or {}))
    return run.evaluate(k)["test"][f"hr@{k}"]


def frame(rows, columns):
    return pd.DataFrame(rows, columns=columns.split())


def test_a_users_own_task_over_items_ranks():
    # Each item is taken so rarely that no event links it to its twin.
    rng = np.random.default_rng(0)
    pairs = rng.permutation(3_000)[:900]
    rows = [
        (u, i, n) for u, p in enumerate(pairs) for n, i in enumerate((-u - 1, 2 * p, 2 * p + 1))
    ]
    rows += [(f"x{i}", i, 0) for i in range(6_000)]

    @hr.task(node="item")
    def twins(train):
        return train.items.assign(hyperedge=train.items["item"].astype(int) // 2)

    rows = frame(rows, "user item position")
    assert hit_rate(rows, fit={"plugins": [twins]}) > 0.9
    assert hit_rate(rows) < 0.1


def test_a_task_over_users_ranks():
    rng = np.random.default_rng(0)
    club = rng.integers(30, size=900)
    rows = [(u, i) for u, c in enumerate(club) for i in ("bag", c * 8 + rng.integers(8))]
    rows = frame(rows, "user item").assign(split="train")
    rows.loc[1::6, "split"], rows.loc[3::12, "split"] = "test", "valid"
    users = pd.DataFrame({"user": range(900), "club": [f"c{c}" for c in club]})
    assert hit_rate(rows, None, users) > 0.8
    assert hit_rate(rows) < 0.15


def test_it_knows_when_an_item_is_due():
    # Each user takes four staples in turn, so the one taken longest ago comes next.
    rng = np.random.default_rng(0)
    staples = [rng.choice(400, 4, replace=False) for _ in range(300)]
    rows = [(u, own[n % 4], n) for u, own in enumerate(staples) for n in range(12 + u % 4)]
    assert hit_rate(frame(rows, "user item position"), k=1, fit={"tasks": []}) > 0.9


def test_a_cart_counts_for_more_than_a_view():
    rng, rows = np.random.default_rng(0), []
    for user in range(600):
        day, items = rng.integers(200), rng.choice(300, 8, replace=False)
        kinds = rng.permutation(["cart", *["view"] * 7])
        rows += [(user, i, kind, day) for i, kind in zip(items, kinds, strict=True)]
        rows.append((user, items[kinds == "cart"][0], "purchase", day + 25))
    rows = frame(rows, "user item event day")
    rows["timestamp"] = START + pd.to_timedelta(rows.pop("day"), unit="D")
    assert hit_rate(rows, k=1) > 0.9
    assert hit_rate(rows.replace({"event": {"cart": "view"}}), k=1) < 0.3


def test_a_high_rating_counts_for_more_than_a_middling_one():
    rng, rows = np.random.default_rng(0), []
    for user in range(900):
        genres, stars = rng.choice(40, 4, replace=False), rng.permutation([5, 3, 3, 3])
        rows += [(user, f"{g}-0", s, "train") for g, s in zip(genres, stars, strict=True)]
        part = ["train", "valid", "test"][user % 3]
        rows.append((user, f"{genres[stars == 5][0]}-1", 3, part))
    rows = frame(rows, "user item rating split")
    assert hit_rate(rows, k=1) > 0.8
    assert hit_rate(rows.drop(columns="rating"), k=1) < 0.4


def test_it_ranks_for_the_querys_scenario():
    run = quick_fit(hr.Dataset(two_domains(300)), "links")
    assert run.evaluate(1)["test"]["hr@1"] > 0.9
    for scenario, first in (("food", "food4"), ("tool", "tool9")):
        found = run.recommend(history=["tool7", "food2", "food3", "tool8"], scenario=scenario, k=1)
        assert found["item"][0] == first


def test_it_follows_what_sells_now():
    # Each week has five best-sellers of its own.
    rng = np.random.default_rng(0)
    day = np.sort(rng.integers(7 * 20 - 1, size=6_000))
    rows = {
        "user": rng.integers(1_500, size=6_000),
        "item": day // 7 * 5 + rng.integers(5, size=6_000),
    }
    rows = pd.DataFrame(rows).assign(timestamp=START + pd.to_timedelta(day, unit="D"))
    run = quick_fit(hr.Dataset(rows, repeats=True), "links", split="time:2024-05-10,2024-05-16")
    for users in run.evaluate(5)["test"]["users"].values():
        assert users["recall@5"] > 0.8
    assert sorted(run.recommend("nobody", k=5)["item"]) == ["95", "96", "97", "98", "99"]


def habits(users, seed):
    """Users buy a few items again and again, and now and then what is popular."""
    rng, rows = np.random.default_rng(seed), []
    popular = 1 / np.arange(1, 151)
    for user in range(users):
        own = rng.choice(150, 6, replace=False)
        for day in rng.choice(300, 12, replace=False):
            other = rng.choice(150, p=popular / popular.sum())
            rows.append((user, rng.choice(own) if rng.random() < 0.6 else other, day))
    rows = frame(rows, "user item day")
    return rows.assign(timestamp=START + pd.to_timedelta(rows.pop("day"), unit="D"))


@pytest.mark.parametrize(("users", "split"), [(30, "none"), (30, None), (200, "none"), (200, None)])
def test_on_little_data_it_is_level_with_the_best_baseline(users, split):
    rows = habits(users, seed=0)
    past = rows["timestamp"] < START + pd.Timedelta(days=230)
    later = rows[~past].astype({"user": "str", "item": "str"})[["user", "item"]].drop_duplicates()

    def hits(recipe):
        run = quick_fit(hr.Dataset(rows[past]), recipe, split=split)
        return len(run.recommend(k=5).merge(later))

    assert hits("links") > 0.92 * hits("buy-again")


@pytest.mark.slow
def test_on_little_data_vectors_that_know_nothing_do_no_harm():
    rng = np.random.default_rng(0)
    walks = rng.integers(300, size=(150, 1)) + rng.integers(1, 12, (150, 12)).cumsum(1)
    rows = [(user, item % 300, n) for user, walk in enumerate(walks) for n, item in enumerate(walk)]
    data = hr.Dataset(pd.DataFrame(rows, columns=["user", "item", "position"]))
    untrained = {"train.lr": 1e-9, "model.distil": False, "rerank.enabled": True}
    run, links = quick_fit(data, "fused", untrained), quick_fit(data, "links")
    figure = links.evaluate()["test"]["ndcg@10"]
    assert run.evaluate(rerank=False)["test"]["ndcg@10"] < 0.5 * figure
    assert run.evaluate()["test"]["ndcg@10"] > 0.9 * figure
    assert run.contents.output_group("reranker")["weights/blend"][1] < 0.3


@pytest.mark.slow
def test_a_huge_history_and_a_huge_hyperedge_cost_only_their_size():
    size, rng = 100_000, np.random.default_rng(0)
    user = np.append(np.zeros(size, int), 1 + np.arange(3_000) // 6)
    item = np.append(rng.permutation(size), rng.integers(300, size=3_000))
    rows = pd.DataFrame({"user": user, "item": item, "position": range(len(user))})
    items = pd.DataFrame({"item": range(size + 50), "shelf": ["big"] * size + ["small"] * 50})
    data = hr.Dataset(rows, items, real_ids=["0"])
    tracemalloc.start()
    try:
        run = quick_fit(data, "links", {"rerank.queries": 100}, refit=False)
        offered = run.recommend("0", k=50)["item"].astype(int)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert sorted(offered) == list(range(size, size + 50))
    assert peak < 1.5e9  # one table of the pairs would take 40 GB
