"""A log with dates is cut at a date, and what happened at once is held out at once."""

import numpy as np
import pandas as pd
import pytest
from helpers import quick_fit

import hyperrec as hr
from hyperrec.data import Part, Train, make_split

START = pd.Timestamp("2024-01-01")


def log(users=200, each=6, items=50, days=100, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "user": np.repeat([f"u{u}" for u in range(users)], each),
            "item": [f"i{i}" for _ in range(users) for i in rng.choice(items, each, replace=False)],
            "timestamp": START + pd.to_timedelta(rng.integers(days * 24, size=users * each), "h"),
        }
    )


def periods(split):
    return split.data.interactions["timestamp"].groupby(split.part).agg(["min", "max", "size"])


def test_by_default_nothing_in_training_is_later_than_a_held_out_row():
    found = periods(make_split(hr.Dataset(log())))
    assert (found["max"].to_numpy()[:2] < found["min"].to_numpy()[1:]).all()
    assert list(found["size"] / 1200) == pytest.approx([0.8, 0.09, 0.1], abs=0.03)


def test_both_cuts_can_be_given_and_the_run_records_them():
    run = quick_fit(hr.Dataset(log()), "popular", split="time:2024-03-01,2024-03-20")
    rows = run.contents.tables["events"]
    times = rows["timestamp"]
    expected = np.select([times < "2024-03-01", times < "2024-03-20"], ["train", "valid"], "test")
    assert list(rows["part"]) == list(expected)
    assert run.manifest.split.cuts == {"valid": "2024-03-01", "test": "2024-03-20"}


@pytest.mark.parametrize("cuts", ["2024-03-20,2024-03-01", "2031-01-01", "March", "1,2,3"])
def test_cuts_that_make_no_sense_are_refused(cuts):
    with pytest.raises(hr.HyperrecError, match="time"):
        make_split(hr.Dataset(log()), f"time:{cuts}")


def test_users_who_are_new_after_the_cut_are_scored_and_given_apart():
    rows = log()
    best = rows[rows["timestamp"] < "2024-03-01"]["item"].value_counts().index[:30]
    late = pd.DataFrame({"user": [f"n{n}" for n in range(30)], "item": best})
    rows = pd.concat([rows, late.assign(timestamp=pd.Timestamp("2024-04-01"))])
    run = quick_fit(hr.Dataset(rows), "popular", split="time:2024-03-01,2024-03-20", refit=False)
    test, first = run.evaluate()["test"], rows.groupby("user")["timestamp"].min()
    new, known = test["users"]["new"], test["users"]["known"]
    assert new["queries"] == (first >= "2024-03-20").sum() == 30
    assert new["hr@10"] == pytest.approx(1 / 3)
    assert known["queries"] + new["queries"] == test["queries"]


@pytest.mark.parametrize("method", [None, "last", "random"])
def test_lines_of_one_moment_are_one_basket(method):
    rows = log()
    rows["timestamp"] = rows["timestamp"].to_numpy()[np.arange(len(rows)) // 3 * 3]
    split = make_split(hr.Dataset(rows), method)
    found = split.data.interactions.assign(part=split.part)
    assert found.groupby(["user", "timestamp"])["part"].nunique().max() == 1
    assert split.rows(Part.TEST).any()


def test_a_position_orders_the_lines_of_one_moment():
    rows = log(each=3)
    rows["timestamp"] = rows["timestamp"].to_numpy()[np.arange(len(rows)) // 3 * 3]
    split = make_split(hr.Dataset(rows.assign(position=np.arange(len(rows)) % 3)), "last")
    assert list(split.part) == [0, 1, 2] * 200


def test_one_date_on_every_row_is_no_order():
    data = hr.Dataset(log().assign(timestamp=START).sort_values("item"))
    assert make_split(data).method == "random"
    assert [task.name for task in hr.default_tasks(data)] == [
        "user.interactions",
        "item.interactions",
    ]


def test_a_dated_table_is_cut_where_the_log_is():
    rows, days = log(), START + pd.to_timedelta(np.arange(200) // 2, "D")
    table = pd.DataFrame({"item": rows["item"][:200], "hyperedge": "sale", "timestamp": days})
    split = make_split(hr.Dataset(rows, tables={"offers": table}))
    cut = pd.Timestamp(split.record()["split"]["cuts"]["valid"])
    assert len(Train(split).table("offers")) == (days < cut).sum() > 150
