"""For each signal, data that only it explains: the default learns it, and fails without it."""

import numpy as np
import pandas as pd
import pytest
from helpers import quick_fit

import hyperrec as hr

GROUPS, ITEMS, USERS = 20, 200, 600
GROUP = np.arange(ITEMS) % GROUPS
"""A group has ten items, so knowing it gives a recall of 1. Chance is 0.05."""


def one_event_each(**columns):
    """Both of a user's items are of one group, but only one is for training: no two items share a
    user, and popularity is flat."""
    user = np.arange(USERS)
    held_out = (user + GROUPS * np.random.default_rng(0).integers(1, 10, USERS)) % ITEMS
    train = pd.DataFrame({"user": user, "item": user % ITEMS, "split": "train", **columns})
    part = np.where(user % 7 < 3, "valid", "test")
    return pd.concat([train, pd.DataFrame({"user": user, "item": held_out, "split": part})])


def several_events_each(size=4):
    rng, user = np.random.default_rng(0), np.arange(USERS)
    picks = rng.random((USERS, 10)).argsort(1)[:, :size] * GROUPS + user[:, None] % GROUPS
    return pd.DataFrame({"user": user.repeat(size), "item": picks.ravel()})


def recall(data, without=(), extra=(), settings=None, **options):
    tasks = [t for t in hr.default_tasks(data) if not any(word in t.name for word in without)]
    settings = {"train.epochs": 10} | (settings or {})
    run = quick_fit(data, "fused", settings, tasks=[*tasks, *extra], **options)
    return run.evaluate()["test"]["recall@10"]


NETWORK_ALONE = {"model.distil": False}


@pytest.mark.parametrize("settings", [{}, NETWORK_ALONE])
def test_interactions(settings):
    rows = several_events_each()
    assert recall(hr.Dataset(rows), settings=settings) > 0.9
    shuffled = rows.assign(item=np.random.default_rng(0).permutation(rows["item"]))
    assert recall(hr.Dataset(shuffled), settings=settings) < 0.15


def test_relations():
    pairs = [(a, b) for a in range(ITEMS) for b in range(a % GROUPS, ITEMS, 3 * GROUPS)]
    table = pd.DataFrame(pairs, columns=["item", "related"])
    data = hr.Dataset(one_event_each(), tables={"accessories": table})
    assert recall(data) > 0.8
    assert recall(data, without=["accessories"]) < 0.15


def test_attributes():
    data = hr.Dataset(one_event_each(), pd.DataFrame({"item": range(ITEMS), "brand_id": GROUP}))
    assert recall(data) > 0.9
    assert recall(data, without=["brand"]) < 0.15


def test_review_tokens():
    data = hr.Dataset(one_event_each(review=[f"good for hobby{u % GROUPS}" for u in range(USERS)]))
    assert recall(data) > 0.9
    assert recall(data, without=["review"]) < 0.15


def test_scenario_sequences():
    """In the shop, item i leads to i + 1, but six random events elsewhere always lie between."""
    rng, rows = np.random.default_rng(0), []
    for user in range(USERS):
        first, noise = rng.integers(ITEMS), ITEMS + rng.choice(ITEMS, 12, replace=False)
        items = [first, *noise[:6], (first + 1) % ITEMS, *noise[6:], (first + 2) % ITEMS]
        rows += [(user, i, n, "shop" if i < ITEMS else "news") for n, i in enumerate(items)]
    frame = pd.DataFrame(rows, columns=["user", "item", "position", "scenario"])
    # Only a scenario's own sequence knows the direction; pooling reads none from the history.
    frame["split"] = np.where(
        frame["position"] < 14, "train", np.where(frame["user"] % 2, "valid", "test")
    )
    data, settings = hr.Dataset(frame), {"model.sequence": "pool", "train.epochs": 4}

    def first_hit(tasks):
        return quick_fit(data, "fused", settings, tasks=tasks).evaluate(1)["test"]["recall@1"]

    tasks = hr.default_tasks(data)
    assert first_hit(tasks) > 0.8
    assert first_hit([task for task in tasks if not task.name.endswith(".shop")]) < 0.7


@pytest.mark.parametrize("ordered", [False, True])
def test_a_user_task_places_users_with_no_history(ordered):
    rows = several_events_each()
    rows = rows.assign(position=rows.index) if ordered else rows
    users = pd.DataFrame({"user": range(USERS), "club_id": np.arange(USERS) % GROUPS})
    data = hr.Dataset(rows, users=users)
    assert recall(data, split="cold-users:0.1") > 0.8
    assert recall(data, without=["club"], split="cold-users:0.1") < 0.2


def test_a_custom_objective():
    """With the TA layer and distillation off, only the objective can relate two items."""
    members = pd.DataFrame({"item": range(ITEMS), "hyperedge": GROUP})
    items, found = pd.DataFrame({"item": range(ITEMS)}), {}
    for pretrain in (True, False):
        shelf = hr.task(node="item", name="shelf", pretrain=pretrain)(lambda train: members)
        data = hr.Dataset(one_event_each(), items)
        settings = {"model.fusion": "none", "model.distil": False, "train.epochs": 30}
        found[pretrain] = recall(data, extra=[shelf], settings=settings)
    assert found[True] > 0.5
    assert found[False] < 0.15


@pytest.mark.parametrize("node", ["item", "user"])
def test_an_objective_is_learned_beside_the_interactions(node):
    size = {"item": ITEMS, "user": USERS}[node]
    members = pd.DataFrame({node: range(size), "hyperedge": np.arange(size) // GROUPS})
    tier = hr.task(node=node, name="tier", pretrain=True)(lambda train: members)
    run = quick_fit(
        hr.Dataset(several_events_each()),
        "fused",
        {"train.epochs": 12, "train.pretrain_weight": 1},
        tasks=[tier],
    )
    losses = [record["loss"]["tier"] for record in run.manifest.log if record["stage"] == "train"]
    assert losses[-1] < min(0.7 * max(losses), 0.8 * losses[0])


@pytest.mark.parametrize("sequence", ["transformer", "gru"])
def test_order(sequence):
    """Each user walks on from a random item, so only the last event tells the next."""
    start = np.random.default_rng(0).integers(ITEMS, size=USERS)
    walk = (start[:, None] + np.arange(6)) % ITEMS
    rows = pd.DataFrame({"user": np.arange(USERS).repeat(6), "item": walk.ravel()})
    data = hr.Dataset(rows.assign(position=rows.index))
    settings = {"model.sequence": sequence, "model.fusion": "none", "train.epochs": 15}
    run = quick_fit(data, "fused", settings | NETWORK_ALONE)
    assert run.evaluate(1)["test"]["recall@1"] > 0.9


@pytest.mark.parametrize("settings", [{}, NETWORK_ALONE])
def test_attributes_place_cold_items(settings):
    items = pd.DataFrame({"item": range(ITEMS), "brand_id": GROUP})
    data = hr.Dataset(several_events_each(), items)
    assert recall(data, split="cold-items:0.1", settings=settings) > 0.8
    assert recall(data, without=["brand"], split="cold-items:0.1", settings=settings) < 0.3


def test_useless_tasks_cost_almost_nothing():
    rng, rows = np.random.default_rng(1), several_events_each()
    rows["item"] = rows["item"].mask(
        rng.random(len(rows)) < 0.3, rng.integers(ITEMS, size=len(rows))
    )

    def noise(node, size):
        columns = {f"noise{n}_id": rng.integers(30, size=size) for n in range(4)}
        return pd.DataFrame({node: range(size), **columns})

    data = hr.Dataset(rows, noise("item", ITEMS), noise("user", USERS))
    assert recall(data) > recall(data, without=["noise"]) - 0.04


def test_a_task_that_holds_the_target_does_no_harm():
    """Without folds, the model would learn to copy the last item out of this task."""

    @hr.task(node="user")
    def latest(train):
        return train.interactions.groupby("user").tail(1).rename(columns={"item": "hyperedge"})

    rows = several_events_each(5)
    data = hr.Dataset(rows.assign(position=rows.index))
    assert recall(data, extra=[latest], settings=NETWORK_ALONE) > 0.9
