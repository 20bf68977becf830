"""A search that was cut short goes on as an unbroken one does."""

import pandas as pd
import pytest

import hyperrec as hr
from hyperrec.experiments.variants import Bench

SPACE = {"model.neighbours": "1..30", "model.shrink": "0..50.5", "train.patience": [3, 4]}


def test_a_search_interrupted_in_each_trial_equals_an_unbroken_one(board, tmp_path, monkeypatch):
    def search(space=SPACE, **options):
        return hr.tune(board, "itemknn", space, trials=10, verbose=False, **options)

    train, attempts = Bench.train, []

    def fail_some(self, variant, seed, name=None):
        if variant.settings.get("model.neighbours") == 1:
            raise hr.HyperrecError("diverged")
        return train(self, variant, seed, name)

    def stop_at_first(self, variant, seed, name=None):
        if name is None:
            attempts.append(variant.settings)
            if len(attempts) % 2:
                raise KeyboardInterrupt
        return fail_some(self, variant, seed, name)

    monkeypatch.setattr(Bench, "train", fail_some)
    unbroken = search()
    monkeypatch.setattr(Bench, "train", stop_at_first)
    for _ in range(10):
        with pytest.raises(KeyboardInterrupt):
            search(out=tmp_path)
    resumed = search(out=tmp_path)
    pd.testing.assert_frame_equal(resumed.trials, unbroken.trials, check_exact=True)
    assert resumed.best == unbroken.best
    assert attempts[::2] == attempts[1::2]

    monkeypatch.undo()
    search({"model.shrink": [1, 2]}, out=tmp_path, overwrite=True)
    assert list(pd.read_csv(tmp_path / "trials.csv")) == ["trial", "ndcg@10", "model.shrink"]
