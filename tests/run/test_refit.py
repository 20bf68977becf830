"""The model that serves has learned from every row, and the figures are those from before."""

from contextlib import suppress
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from helpers import RECIPES, checkerboard, interrupted, quick_fit, two_domains, whole_fit

import hyperrec as hr
from hyperrec.run.refit import Measured
from hyperrec.training import Stage

OWNERS = [f"u{u}" for u in range(500, 550)]


def printers(each, groups, dated):
    """500 users end with a printer and then its ink. Fifty have just bought the printer."""
    rng, rows = np.random.default_rng(0), []
    for u in range(550):
        items = [f"i{i}" for i in rng.choice(range(u % groups, 200, groups), each, replace=False)]
        for n, item in enumerate([*items, "printer", *["ink"] * (u < 500)]):
            day = pd.Timedelta(days=10 * (n + (u >= 500)) + int(rng.integers(9)))
            rows.append((f"u{u}", item, pd.Timestamp("2024-01-01") + day if dated else n))
    return hr.Dataset(pd.DataFrame(rows, columns=["user", "item", "timestamp"]))


@pytest.mark.parametrize(
    ("each", "groups", "dated"), [(3, 1, False), (6, 5, False), (12, 5, True), (1, 1, False)]
)
def test_the_ink_reaches_the_new_owners_of_a_printer(each, groups, dated):
    run = quick_fit(printers(each, groups, dated), "fused", {"train.epochs": None})
    assert (run.recommend(OWNERS)["item"] == "ink").sum() == 50


def test_so_it_does_from_a_warm_start_that_never_met_them():
    data = printers(12, 5, dated=True)
    earlier = hr.Dataset(data.interactions.query("timestamp < '2024-04-30'"))
    source = quick_fit(earlier, "fused", {"train.epochs": 8})
    run = quick_fit(data, "fused", {"train.epochs": 4}, warm_start=source, split="none")
    assert (run.recommend(OWNERS)["item"] == "ink").sum() == 50


def test_a_new_items_id_vector_stays_of_a_size_that_can_go_on_learning():
    run = quick_fit(printers(3, 1, dated=False), "fused", {"model.fusion": "none"})
    lengths = np.linalg.norm(run.contents.arrays["weights"]["model.tables.0.weight"], axis=1)
    assert 0 < lengths[run.vocabulary("item").row_of("ink")] < 10 * np.median(lengths)


def test_without_a_refit_it_does_not():
    run = quick_fit(printers(6, 5, False), "transitions", refit=False)
    assert "ink" not in set(run.recommend(OWNERS)["item"])


@pytest.mark.parametrize("recipe", RECIPES)
def test_it_has_all_rows_and_the_measured_models_figures(board, recipe, tmp_path):
    measured = whole_fit(board, recipe, refit=False)
    whole_fit(board, recipe).save(tmp_path / "run")
    run = hr.load_run(tmp_path / "run")
    assert len(run.contents.tables["trained"]) == len(run.hypergraphs()["user.interactions"]) == 480
    assert "went on with the 120 held-out rows" in run.manifest.notes[-1]
    for k in ([10, 20], 1, [7, 100]):
        assert run.evaluate(k) == measured.evaluate(k)
    gaps = hr.compare({"measured": measured, "served": run}).results["difference"].dropna()
    assert (gaps == 0).all()
    pairs = [("u0", f"i{n}") for n in range(40)]
    assert not run.predict(pairs).equals(measured.predict(pairs))


def test_the_report_has_its_slices_and_longer_lists_are_refused(tmp_path):
    run = quick_fit(hr.Dataset(*checkerboard(items=120)), "itemknn")
    assert "Metrics by slice" in hr.report(run, tmp_path / "report.html").read_text()
    with pytest.raises(hr.HyperrecError, match=r"up to k = 100.*--no-refit"):
        run.evaluate(101)


@pytest.mark.parametrize("recipe", ["fused", "lightgcn"])
def test_it_goes_on_from_the_measured_weights_for_under_a_fifth_of_the_steps(recipe, monkeypatch):
    steps, backward = [], hr.training.loop.ProcessGroup.average

    def counted(self, parameters, values):
        steps[-1] += 1
        return backward(self, parameters, values)

    monkeypatch.setattr(hr.training.loop.ProcessGroup, "average", counted)
    runs = []
    for refit in (False, True):
        steps.append(0)
        data = hr.Dataset(*checkerboard(300))
        settings = {"train.epochs": 16} | ({"model.distil": False} if recipe == "fused" else {})
        runs.append(quick_fit(data, recipe, settings, refit=refit))
    assert 0 < steps[1] - steps[0] < steps[0] / 5
    old, new = (r.contents.arrays["weights"][r.manifest.layout.id_tables["item"]] for r in runs)
    assert np.corrcoef(old.ravel(), new.ravel())[0, 1] > 0.5


def test_a_shortened_stage_stops_within_an_epoch():
    stage = Stage("", lambda _: range(100), None, None, epochs=4)
    for share, epochs, batches in ((0.1, 1, 40), (0.375, 2, 75)):
        short = stage.shortened(share)
        assert (short.epochs, len(short.batches(None))) == (epochs, batches)


@pytest.mark.parametrize("recipe", ["fused", "trending"])
def test_rows_marked_as_test_are_never_trained_on(recipe):
    rows, items = checkerboard()
    rows["split"] = rows["position"].map({6: "valid", 7: "test"}).fillna("train")
    other = rows.assign(item=rows["item"].mask(rows["split"] == "test", "i0"))
    first, second = (quick_fit(hr.Dataset(r, items, repeats=False), recipe) for r in (rows, other))
    assert len(first.contents.tables["trained"]) == 420
    for group in ("weights", "hypergraphs"):
        np.testing.assert_equal(first.contents.arrays[group], second.contents.arrays[group])
    assert first.recommend(history=["i1"]).equals(second.recommend(history=["i1"]))


def test_hyperedges_that_came_after_the_cut_join_those_that_were_learned():
    rows, items = checkerboard()
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rows.pop("position"), "D")
    offers = pd.DataFrame({"item": ["i0", "i4", "i1", "i5"], "hyperedge": ["z", "z", "a", "a"]})
    offers["timestamp"] = days[[0, 0, 7, 7]].to_numpy()
    data = hr.Dataset(rows.assign(timestamp=days), items, tables={"offers": offers})
    measured, run = (quick_fit(data, "fused", {"train.epochs": 8}, refit=r) for r in (False, True))
    assert list(run.contents.hyperedges("offers")) == ["a", "z"]
    old, new = (
        r.contents.arrays["weights"][r.manifest.layout.hyperedge_tables["offers"]]
        for r in (measured, run)
    )
    assert np.corrcoef(old[0], new[1])[0, 1] > 0.9


def test_the_scenarios_that_validation_chose_still_serve():
    settings = {"targeted.keep": "always", "targeted.scenarios": "tool"}
    run = quick_fit(hr.Dataset(two_domains()), "precise", settings)
    assert (run.adapts_to("tool"), run.adapts_to("food")) == (True, False)
    assert "targeted" in run.manifest.chosen["scenarios"]["tool"]
    briefly = {"targeted.start": "scratch", "targeted.epochs": 1, "train.epochs": 12}
    ruined = quick_fit(hr.Dataset(*checkerboard()), "precise", briefly)
    assert not ruined.manifest.chosen["scenarios"]["all events"]["serves"]
    assert {record["stage"] for record in ruined.manifest.refit_log} == {"refit"}
    assert {record["stage"] for record in run.manifest.refit_log} == {"refit", "refit tool"}


def test_where_only_all_rows_have_histories_a_model_that_reads_them_is_trained():
    run = quick_fit(hr.Dataset(*checkerboard(100, 40, 3)), "fused")
    assert run.manifest.chosen["has_histories"]
    assert "trained anew" in str(run.manifest.notes)


def test_an_interrupted_run_resumes_to_the_same_result(board, tmp_path):
    with interrupted(2):
        quick_fit(board, "fused", out=tmp_path)
    unbroken = quick_fit(board, "fused").embeddings()
    for _ in range(2):
        assert quick_fit(board, "fused", out=tmp_path, resume=True).embeddings().equals(unbroken)
    with pytest.raises(hr.HyperrecError, match="the refit"):
        quick_fit(board, "fused", out=tmp_path, resume=True, refit=False)


def test_a_study_and_mere_pretraining_keep_the_measured_model(board, tmp_path):
    hr.study(board, ["itemknn", "popular"], out=tmp_path, verbose=False)
    runs = [hr.load_run(tmp_path / "runs/itemknn/seed-0")]
    runs.append(quick_fit(board, "uprth", {"pretrain.only": True}))
    assert [len(run.contents.tables["trained"]) for run in runs] == [360, 360]


def test_a_run_that_is_interrupted_in_its_refit_keeps_its_teacher(board, tmp_path, monkeypatch):
    monkeypatch.setattr(hr.training.loop, "_CHECKPOINT_SHARE", np.inf)
    with patch.object(Measured, "of", side_effect=KeyboardInterrupt), suppress(KeyboardInterrupt):
        quick_fit(board, "fused", out=tmp_path)
    resumed, unbroken = (
        quick_fit(board, "fused", **options) for options in ({"out": tmp_path, "resume": True}, {})
    )
    assert resumed.manifest.chosen == unbroken.manifest.chosen
    assert resumed.embeddings().equals(unbroken.embeddings())
