"""Runs that released versions saved, on generated data. Never write them again: add new ones."""

import json
from pathlib import Path

import pandas as pd
import pytest
from helpers import checkerboard

import hyperrec as hr
from hyperrec.mappings import flatten

RECOMMENDED = sorted((Path(__file__).parent / "saved").glob("*.csv"))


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
    folder = Path(__file__).parent / "saved" / "format-3-snapshots"
    run, expected = hr.load_run(folder), json.loads(folder.with_suffix(".json").read_text())
    assert list(run.embed(["i1", "i5"])) == pytest.approx(expected["history"], abs=1e-3)
    rows, items = checkerboard(users=12, items=20, each=5)
    items.loc[len(items)] = "new", "g1"
    vectors = hr.update(run, hr.Dataset(rows, items), verbose=False).embeddings()
    assert list(vectors.loc["new"]) == pytest.approx(expected["new item"], abs=1e-3)
