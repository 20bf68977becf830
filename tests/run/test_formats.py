"""Runs that released versions saved, on generated data. Never write them again: add new ones."""

from pathlib import Path

import pandas as pd
import pytest

import hyperrec as hr

RECOMMENDED = sorted((Path(__file__).parent / "saved").glob("*.csv"))


@pytest.mark.parametrize("answer", RECOMMENDED, ids=lambda path: path.stem)
def test_an_old_run_opens_whole(answer):
    run = hr.load_run(answer.with_suffix(""))
    pd.testing.assert_frame_equal(
        run.recommend(k=2), pd.read_csv(answer), check_dtype=False, atol=1e-5
    )
    assert run.evaluate([20, 10])["test"] == pytest.approx(run.evaluate()["test"])
