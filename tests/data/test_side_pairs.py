"""Side data that repeats the log must not give away what is held out."""

import numpy as np
import pandas as pd
import pytest
from helpers import quick_fit

import hyperrec as hr
from hyperrec.data import Part, make_split
from hyperrec.tasks import compile_tasks

RNG = np.random.default_rng(0)
NOISE = pd.DataFrame(
    [
        (f"u{u}", f"i{i}", position, f"b{u}-{position // 3}")
        for u in range(150)
        for position, i in enumerate(RNG.choice(200, 9, replace=False))
    ],
    columns=["user", "item", "position", "basket"],
)


def listed(node, other, separator):
    return NOISE.groupby(node)[other].agg(separator.join).reset_index(name="extra")


def memberships(names):
    return {"tables": {"extra": NOISE[["item"]].assign(hyperedge=names)}}


SIDES = {
    "buyers": {"items": listed("item", "user", "|")},
    "buyers, with commas": {"items": listed("item", "user", ", ")},
    "an item's orders": {"items": listed("item", "basket", ";")},
    "a user's items": {"users": listed("user", "item", " ")},
    "the last item": {"users": NOISE.groupby("user")["item"].last().reset_index(name="extra")},
    "users as hyperedges": memberships(NOISE["user"]),
    "baskets as hyperedges": memberships(NOISE["basket"]),
    "baskets under other names": memberships(pd.factorize(NOISE["basket"])[0] * 7 + 1000),
}


@pytest.mark.parametrize("side", SIDES)
def test_no_task_has_more_of_it_than_the_training_rows_give(side):
    data = hr.Dataset(NOISE, **SIDES[side])
    split = make_split(data)
    tasks = [task for task in hr.default_tasks(data) if "extra" in task.name]
    found = sum(len(c.whole) for c in compile_tasks(tasks, split)[0])
    assert tasks
    assert found == (0 if side == "the last item" else split.rows(Part.TRAIN).sum())


@pytest.mark.parametrize("side", ["buyers", "the last item", "baskets under other names"])
def test_noise_stays_noise(side):
    run = quick_fit(hr.Dataset(NOISE, **SIDES[side]), "fused", {"train.epochs": 6}, refit=False)
    assert run.evaluate()["test"]["ndcg@10"] < 0.08  # chance is 0.03


def test_a_code_that_spells_an_id_by_chance_is_kept_whole():
    user = np.arange(400)
    users = pd.DataFrame({"user": user, "country_id": user % 8})
    data = hr.Dataset(pd.DataFrame({"user": user, "item": user % 80}), users=users)
    assert [column.kind for column in data.columns] == ["category"]


def test_numbers_that_name_pairs_by_chance_stay_numbers():
    tiny = pd.DataFrame({"user": [1, 1, 2, 2, 3], "item": [1, 2, 1, 3, 1]})
    items = pd.DataFrame({"item": [1, 2, 3], "price": [1.0, 1.0, 2.0], "buyers": [2, 1, 2]})
    assert [column.kind for column in hr.Dataset(tiny, items).columns] == ["number", "ids"]
    for seed in range(40):
        rng = np.random.default_rng(seed)
        rows = pd.DataFrame({"user": np.arange(360) // 6, "item": rng.integers(40, size=360)})
        users = pd.DataFrame({"user": range(60), "age": rng.integers(18, 40, 60)})
        data = hr.Dataset(rows, users=users.assign(x=rows["item"].array[::6]))
        assert [column.kind for column in data.columns] == ["number", "ids"]
