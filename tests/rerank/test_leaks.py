"""No query that trains or measures the reranker sees its own answer."""

import numpy as np
import pandas as pd
import pytest
from helpers import quick_fit

import hyperrec as hr
from hyperrec.data import Feedback, Part, make_split
from hyperrec.rerank.rounds import rounds
from hyperrec.rerank.signals import Signals

ITEMS = 200


def noise(users=500, each=12, seed=0, clock="timestamp"):
    """Every kind of signal, and none of them says anything."""
    rng, size = np.random.default_rng(seed), users * each
    rows = pd.DataFrame(
        {
            "user": np.repeat(np.arange(users), each),
            "item": rng.integers(ITEMS, size=size),
            "event": rng.choice(["view", "cart", "purchase"], size, p=[0.2, 0.1, 0.7]),
            "rating": rng.integers(2, 6, size),
            "scenario": rng.choice(["app", "web"], size),
            "review": [f"w{a} w{b}" for a, b in rng.integers(60, size=(size, 2))],
        }
    )
    hours = rng.integers(24 * 200, size=size // 2).repeat(2)
    if clock:
        rows[clock] = hours if clock == "position" else pd.to_datetime(hours + 470_000, unit="h")
    items = pd.DataFrame({"item": range(ITEMS), "brand": rng.choice(list("abcdefgh"), ITEMS)})
    people = pd.DataFrame({"user": range(users), "town": rng.choice(list("pqrstu"), users)})
    return rows, items, people


@hr.task(node="item")
def bought_by(train):
    """Were it made with a query's targets, it would give them away."""
    return train.interactions.rename(columns={"user": "hyperedge"})[["item", "hyperedge"]]


@hr.task(node="user")
def bought(train):
    return train.interactions.rename(columns={"item": "hyperedge"})[["user", "hyperedge"]]


@pytest.mark.parametrize("clock", ["timestamp", "position", None])
def test_a_round_hides_its_targets_and_all_that_is_later(clock):
    data = hr.Dataset(*noise(clock=clock))
    split, seen = make_split(data), 0
    for inner, asked in rounds(split, Signals.of(split), 10_000, np.random.default_rng(0)):
        visible, hidden = inner.rows(Part.TRAIN), inner.rows(Part.VALID)
        assert not ((visible | hidden) & ~split.rows(Part.TRAIN)).any()
        if clock == "timestamp":
            assert data.times[visible].max() < data.times[hidden].min()
        answers = hidden & (data.feedback == Feedback.TARGET)
        answers = {*zip(data.user_num[answers], data.item_num[answers], strict=True)}
        for histories in (queries.histories for queries in asked):
            wanted = histories.user[histories.target_query], histories.target_item
            assert {*zip(*wanted, strict=True)} <= answers
            seen += len(histories)
    assert seen > 1_000


@pytest.mark.parametrize(
    ("recipe", "clock", "repeats"),
    [("fused", "timestamp", True), ("links", "position", False), ("links", None, False)],
)
def test_on_noise_the_figures_stay_at_chance(recipe, clock, repeats):
    data = hr.Dataset(*noise(clock=clock), repeats=repeats)
    run = quick_fit(
        data, recipe, {"rerank.enabled": True}, plugins=[bought_by, bought], refit=False
    )
    for figures in run.evaluate().values():
        assert figures["recall@20"] == pytest.approx(20 / ITEMS, abs=0.045)


@pytest.mark.parametrize("clock", ["timestamp", "position", None])
def test_on_noise_its_own_queries_cannot_be_learned(clock):
    data = hr.Dataset(*noise(users=250, clock=clock), repeats=True)
    run = quick_fit(data, "links", plugins=[bought_by, bought], split="none")
    # With no validation rows, some of those queries judge. Guessing among 100 costs 4.6.
    assert min(run.manifest.reranker["log"][0]["losses"]) > 4.2


@pytest.mark.parametrize("clock", ["timestamp", "position"])
def test_other_test_rows_give_the_same_weights(clock):
    data = hr.Dataset(*noise(users=150, clock=clock), repeats=False)
    part = np.array(["train", "valid", "test"])[make_split(data).part]
    rows = data.interactions.assign(split=part)
    other = rows.assign(item=rows["item"].where(part != "test", "7"))
    runs = [
        quick_fit(
            hr.Dataset(its, data.items, repeats=False), "links", plugins=[bought], refit=False
        )
        for its in (rows, other)
    ]
    ours, theirs = (run.contents.output_group("reranker/weights") for run in runs)
    assert ours["linear.weight"].any()
    assert all(np.array_equal(x, theirs[name]) for name, x in ours.items())
