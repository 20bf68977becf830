"""Runs that released versions saved, on generated data. Never write them again: add new ones."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import checkerboard, precision
from old_runs import QUESTIONS, SAVED, ask, shop

import hyperrec as hr
from hyperrec.mappings import flatten

RECOMMENDED = sorted(SAVED.glob("*.csv"))
NEED_A_LANGUAGE_MODEL = {"new item", "decode"}
ASKED = [
    pytest.param(name, question, marks=[pytest.mark.slow] * (question in NEED_A_LANGUAGE_MODEL))
    for name, questions in QUESTIONS.items()
    for question in questions
]


@pytest.fixture
def as_recorded(monkeypatch):
    """The runs name their language models by relative folders, and answered in float32."""
    monkeypatch.chdir(SAVED)
    with precision("float32"):
        yield


def assert_answers(run, name, question):
    expected = json.loads((SAVED / f"{name}.json").read_text())[question]
    found = ask(run, question)
    for key, value in expected.items():  # later versions may say more
        assert found[key] == pytest.approx(value, abs=2e-3), key


@pytest.mark.parametrize("answer", RECOMMENDED, ids=lambda path: path.stem)
def test_an_old_run_opens_whole(answer):
    run = hr.load_run(answer.with_suffix(""))
    rows = pd.read_csv(answer)
    for scenario, expected in rows.groupby("scenario") if "scenario" in rows else [(None, rows)]:
        found = run.recommend(k=2, scenario=scenario)
        expected = expected[found.columns].reset_index(drop=True)
        pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-5)
    again, saved = (flatten(run.evaluate(k)["test"]) for k in ([20, 10], [10, 20]))
    assert again == pytest.approx(saved)


def test_an_old_snapshot_still_reads_histories_and_places_items():
    folder = SAVED / "format-3-snapshots"
    run, expected = hr.load_run(folder), json.loads(folder.with_suffix(".json").read_text())
    assert list(run.embed(["i1", "i5"])) == pytest.approx(expected["history"], abs=1e-3)
    rows, items = checkerboard(users=12, items=20, each=5)
    items.loc[len(items)] = "new", "g1"
    later = hr.update(run, hr.Dataset(rows, items), verbose=False)
    co_members = run.embeddings().loc[items.query("genre == 'g1'")["item"][:-1]]
    assert list(later.embeddings().loc["new"]) == pytest.approx(list(co_members.mean()), abs=1e-5)
    assert not later.recommend(history=["new"])["fallback"].any()


@pytest.mark.parametrize("name", [name for name in QUESTIONS if "new item" not in QUESTIONS[name]])
def test_a_new_item_that_other_items_place_is_still_like_the_one_it_was(name, as_recorded):
    before = json.loads((SAVED / f"{name}.json").read_text())["new item"]["everywhere"]
    now = ask(hr.load_run(name), "new item")["everywhere"]
    assert np.corrcoef(now, before)[0, 1] > 0.7


def test_an_old_run_reads_a_history_when_it_is_given_its_plug_in(as_recorded):
    plugin = Path(hr.__file__).parents[1] / "plugins" / "gated_conv.py"
    assert_answers(hr.load_run("format-3-plugins", plugins=plugin), "format-3-plugins", "history")


@pytest.mark.parametrize("name", ["format-1-uprth", "format-2-fused"])
def test_a_run_that_kept_no_model_gives_a_stranger_what_is_popular(name):
    run = hr.load_run(SAVED / name)
    found = run.recommend("nobody", k=100).set_index("item")
    assert found["fallback"].all()
    users = run.contents.tables["events"].groupby("item")["user"].nunique()
    assert found["score"].corr(users) > 0.2


@pytest.mark.parametrize(("name", "question"), ASKED)
def test_an_old_run_answers_as_it_did(name, question, as_recorded):
    assert_answers(hr.load_run(name), name, question)


@pytest.mark.parametrize("name", QUESTIONS)
def test_an_old_run_that_is_saved_again_answers_as_it_did(name, as_recorded, tmp_path):
    hr.load_run(name).save(tmp_path / "run")
    for question in ("recommend", "evaluate", "history"):
        assert_answers(hr.load_run(tmp_path / "run"), name, question)


@pytest.mark.parametrize("name", QUESTIONS)
def test_an_old_run_is_reported_and_exported(name, cli, tmp_path):
    for line in ("evaluate", "report --out report.html", "export --out vectors"):
        status, _, error = cli(*line.split(), SAVED / name)
        assert status == 0, error
    exported = pd.read_parquet(tmp_path / "vectors" / "item.parquet")
    assert set(shop().items["item"]) <= set(exported["id"])
