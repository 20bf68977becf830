"""What a shop's files of the next day do to a run."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import checkerboard, quick_fit

import hyperrec as hr

ROWS, ITEMS = checkerboard()
TIMES = pd.Timestamp("2024-01-01") + pd.to_timedelta(ROWS["position"], "D")
LOG = ROWS[["user", "item"]].assign(
    timestamp=TIMES + pd.to_timedelta(np.arange(480) * 61_137, "ms"),
    event=np.where(ROWS["position"] % 2, "purchase", "view"),
)
TOMORROW = pd.Timestamp("2024-01-09 10:00")


def update(run, *tables, retire=None, **options):
    return hr.update(run, hr.Dataset(*tables, **options), retire=retire, verbose=False)


def added(run):
    return run.manifest.updates[-1].events


@pytest.fixture(scope="module")
def run():
    return quick_fit(hr.Dataset(LOG, ITEMS), "spectral")


@pytest.mark.parametrize("columns", [["timestamp"], []])
def test_a_purchase_of_an_item_viewed_before_is_added_and_then_masked(columns):
    run = quick_fit(hr.Dataset(LOG[["user", "item", "event", *columns]]), "popular")
    today = LOG[:1].assign(event="purchase", timestamp=TOMORROW)[
        ["user", "item", "event", *columns]
    ]
    updated, item = update(run, today), LOG["item"][0]
    assert added(updated) == 1
    assert item in set(run.recommend("u0", 40)["item"])
    assert item not in set(updated.recommend("u0", 40)["item"])
    assert added(update(updated, today)) == 0


@pytest.mark.parametrize(("event", "masked"), [("view", False), ("refund", True)])
def test_a_day_without_a_purchase_is_read_by_the_runs_rule(run, event, masked):
    today = pd.DataFrame({"user": ["u0"], "item": "i1", "event": event, "timestamp": TOMORROW})
    assert ("i1" not in set(update(run, today).recommend("u0", 40)["item"])) == masked


@pytest.mark.parametrize("repeats", [True, False])
@pytest.mark.parametrize("export", ["floor s", "round s", "floor min", "floor D"])
def test_the_same_rows_with_coarser_times_add_nothing(export, repeats):
    how, unit = export.split()
    coarse = LOG.assign(timestamp=getattr(LOG["timestamp"].dt, how)(unit))
    for old, new in ((LOG, coarse), (coarse, LOG)):
        run = quick_fit(hr.Dataset(old, repeats=repeats), "popular")
        assert added(update(run, new)) == 0
        assert (
            added(update(run, pd.concat([new, new[1:2].assign(timestamp=TOMORROW.floor("D"))])))
            == 1
        )


def test_nor_do_they_with_their_kinds_in_capitals_and_without_kinds_they_are_refused(run):
    assert added(update(run, LOG.assign(event=LOG["event"].str.upper()))) == 0
    with pytest.raises(hr.HyperrecError, match="no kinds of events"):
        update(run, LOG.drop(columns="event"))


def test_a_days_file_needs_no_more_than_the_run_can_tell(cli):
    def write(rows, name):
        rows.assign(timestamp=rows["timestamp"].dt.strftime("%d/%m/%Y")).to_csv(name, index=False)

    write(LOG.assign(timestamp=LOG["timestamp"] + pd.Timedelta(days=23)), "log.csv")
    write(LOG[:1].assign(timestamp=pd.Timestamp("2024-02-01")), "today.csv")
    ITEMS.assign(margin=1).to_csv("items.csv", index=False)
    reading = "--items", "items.csv", "--ignore", "margin"
    assert cli("train", "log.csv", *reading, "--recipe", "popular", "--out", "a")[0] == 0
    assert cli("update", "a", "today.csv", "--out", "b")[0] == 0
    new = hr.load_run("b").contents.tables["events"].query("part == 'new'")
    assert list(new["timestamp"]) == [pd.Timestamp("2024-02-01")]


def test_a_nightly_warm_start_is_tested_on_the_new_day_beside_a_baseline_as_fresh():
    day = np.arange(4100) // 100
    rows = pd.DataFrame(
        {"user": np.arange(4100) % 700, "item": (day + 5) // 10 * 3 + np.arange(4100) % 3}
    )
    rows["timestamp"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D")
    source = quick_fit(hr.Dataset(rows[day < 40]), "lightgcn")
    run = quick_fit(hr.Dataset(rows), "lightgcn", warm_start=source, baselines=True)
    assert run.manifest.split.rows["test"] == run.evaluate()["test"]["queries"] == 100
    assert run.manifest.baseline.metrics["test"]["hr@10"] == 1


def test_rows_with_coarser_times_are_not_scored_after_a_warm_start():
    source = quick_fit(hr.Dataset(LOG, repeats=True), "lightgcn")
    coarse = hr.Dataset(LOG.assign(timestamp=LOG["timestamp"].dt.floor("s")))
    assert quick_fit(coarse, "lightgcn", warm_start=source).evaluate() == {}


def test_a_run_whose_ids_were_saved_with_a_decimal_gains_no_twins():
    rows = ROWS.assign(user=ROWS["user"].str[1:])
    run = quick_fit(hr.Dataset(rows), "popular")
    nodes, events = run.contents.tables["nodes"], run.contents.tables["events"]
    nodes.loc[nodes["type"] == "user", "id"] += ".0"
    events["user"] += ".0"
    updated = update(run, rows)
    assert (updated.manifest.nodes["user"], added(updated)) == (60, 0)


def test_an_item_that_left_the_catalogue_is_never_recommended_until_it_is_back(run, tmp_path):
    gone = run.recommend(k=1)["item"].mode()[0]
    update(run, LOG, ITEMS[ITEMS["item"] != gone]).save(tmp_path / "run")
    updated = hr.load_run(tmp_path / "run")
    for later in (updated, update(updated, LOG)):
        lists = [later.recommend(k=40), later.recommend(history=[], k=40, allowed=[gone, "i9"])]
        assert gone not in {*pd.concat(lists)["item"], *later.similar(k=40)["similar"]}
    assert updated.embeddings().equals(run.embeddings())
    updated.export(tmp_path / "out")
    assert json.loads((tmp_path / "out/manifest.json").read_text())["retired"] == [gone]
    assert gone in set(update(updated, LOG, ITEMS).recommend(k=1)["item"])


def test_it_stays_out_after_a_warm_start():
    source = quick_fit(hr.Dataset(ROWS, ITEMS), "lightgcn")
    run = quick_fit(hr.Dataset(ROWS, ITEMS[1:]), "lightgcn", warm_start=source)
    assert set(ITEMS["item"]) - set(run.recommend(k=40)["item"]) == {"i0"}


def test_an_item_that_no_catalogue_had_and_those_that_a_days_file_lacks_stay():
    run = quick_fit(hr.Dataset(LOG, ITEMS[1:]), "popular")
    today = LOG[:60].assign(timestamp=TOMORROW)
    assert 20 < today["item"].nunique() < 39
    for tables in ((LOG, ITEMS[1:]), (today, ITEMS[ITEMS["item"].isin(today["item"])])):
        assert len(update(run, *tables).recommend("stranger", 40)) == 40


def test_a_catalogue_that_lost_most_of_its_items_must_be_meant(run):
    with pytest.raises(hr.HyperrecError, match="lacks 30 of the run's 40 items; pass --retire"):
        update(run, LOG, ITEMS[:10])
    left = [len(update(run, LOG, ITEMS[:10], retire=r).recommend("x", 40)) for r in (True, False)]
    assert left == [10, 40]


def test_a_user_who_left_is_not_named_after_a_warm_start(tmp_path):
    rows = ROWS.replace({"user": {"u0": "forget-me"}})
    source = quick_fit(hr.Dataset(rows), "fused")
    run = quick_fit(hr.Dataset(rows[rows["user"] != "forget-me"]), "fused", warm_start=source)
    cells = [table.to_csv() for table in run.contents.tables.values()]
    assert "forget-me" not in str([run.manifest, cells])


@pytest.mark.parametrize("recipe", ["fused", "spectral", "itemknn"])
def test_an_unknown_user_in_a_batch_gets_the_labelled_fallback(board, recipe):
    run = quick_fit(board, recipe)
    found = run.recommend(["u1", "nobody", "u2"], 3, excluded=["i0"])
    assert list(found["user"]) == ["u1"] * 3 + ["nobody"] * 3 + ["u2"] * 3
    assert list(found["fallback"]) == [False] * 3 + [True] * 3 + [False] * 3
    assert found.attrs["unknown"] == ["nobody"]
    blank = run.recommend(history=[], k=3, excluded=["i0"])  # equally popular items may swap
    assert list(found["score"][3:6]) == pytest.approx(list(blank["score"]), abs=1e-5)
    assert list(found["item"][6:]) == list(run.recommend("u2", 3, excluded=["i0"])["item"])
    again = run.predict(found)
    assert list(again["prediction"]) == pytest.approx(list(found["score"]), abs=1e-4)
    assert list(again["fallback"]) == list(found["fallback"])


def test_exclusions_in_any_shape_are_applied_or_refused(cli, tmp_path):
    run = quick_fit(hr.Dataset(ROWS.assign(item=ROWS["item"].str[1:])), "popular")
    best = run.recommend("u0", 2)
    shapes = best[["item"]], torch.tensor([int(x) for x in best["item"]]), [list(best["item"])]
    for excluded in shapes:
        assert not {*best["item"]} & {*run.recommend("u0", excluded=excluded)["item"]}
    with pytest.raises(hr.HyperrecError, match="give one for each"):
        run.recommend("u0", excluded=[list(best["item"])] * 2)
    run.save("run")
    (tmp_path / "out.csv").write_text(
        '"sku","why"\n' + "".join(f'"{x}",sold\n' for x in best["item"])
    )
    status, out, said = cli("recommend", "run", "u0", "nobody", "--exclude", "out.csv")
    assert (status, out.count("\n")) == (0, 21)
    assert not {*best["item"]} & {line.split(",")[1] for line in out.splitlines()}
    assert "does not know the users nobody" in said
