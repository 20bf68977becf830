import numpy as np
import pandas as pd
import pytest
from helpers import checkerboard, quick_fit

import hyperrec as hr

STILL = {"train.lr": 1e-12, "train.epochs": 1}


def test_tables_follow_their_ids_and_are_there_when_training_starts(board):
    source = quick_fit(board)
    ids = source.vocabulary("item").ids
    sentinels = pd.Series(np.arange(40.0) + 100, ids)
    source.contents.arrays["weights"][source.manifest.layout.id_tables["item"]][:] = (
        sentinels.to_numpy()[:, None]
    )

    changed = checkerboard()[0].replace({"item": {"i0": "zz"}}).sample(frac=1, random_state=0)
    run = quick_fit(hr.Dataset(changed), "lightgcn", STILL, warm_start=source)
    table = run.contents.arrays["weights"][run.manifest.layout.id_tables["item"]]
    found = pd.Series(table[:, 0], run.vocabulary("item").ids)
    assert found.drop("zz").to_dict() == sentinels.drop("i0").to_dict()
    assert abs(found["zz"]) < 1
    assert "warm start: 39 items matched, 1 new" in run.manifest.notes


def test_rows_that_a_warm_start_trained_on_are_never_scored(board):
    frame = checkerboard()[0]
    first = quick_fit(hr.Dataset(frame[frame["user"] != "u0"]), split="none")
    second = quick_fit(board, "lightgcn", warm_start=first, refit=False)
    third = quick_fit(board, "lightgcn", warm_start=second)
    for run in (second, third):
        # One user is too few to validate on.
        assert {name: part["queries"] for name, part in run.evaluate().items()} == {"test": 1}


@pytest.mark.parametrize(
    ("source", "recipe", "settings", "cause"),
    [
        ("uprth", "lightgcn", {"model.dim": 8}, "model.dim=64"),
        ("popular", "lightgcn", {}, "ID tables"),
    ],
)
def test_a_warm_start_that_cannot_fit_is_refused(board, source, recipe, settings, cause):
    with pytest.raises(hr.HyperrecError, match=cause):
        quick_fit(board, recipe, settings, warm_start=quick_fit(board, source))


@pytest.mark.parametrize("columns", [["position"], []])
def test_with_repeats_only_the_trained_events_go_unscored(columns):
    frame = checkerboard(each=2)[0]
    data = hr.Dataset(
        pd.concat([frame] * 4).assign(position=range(480))[["user", "item", *columns]]
    )
    run = quick_fit(data, "lightgcn", warm_start=quick_fit(data, refit=False))
    assert run.evaluate()["test"]["queries"] == 60
    assert quick_fit(data, "lightgcn", warm_start=quick_fit(data, split="none")).evaluate() == {}


def test_a_warm_start_never_ends_worse_than_it_began(board):
    source, ruinous = quick_fit(board, "lightgcn", refit=False), {"train.l2": 1e6, "train.lr": 1e4}
    run = quick_fit(board, "lightgcn", ruinous, warm_start=source, refit=False)
    assert run.embeddings().equals(source.embeddings())


def test_items_keep_their_vectors_in_a_log_of_other_users():
    rows = checkerboard()[0]
    source = quick_fit(hr.Dataset(rows), "fused")
    others = hr.Dataset(rows.assign(user="other " + rows["user"]))
    run = quick_fit(others, "fused", STILL, warm_start=source, split="none")
    old, new = (
        r.contents.arrays["weights"][r.manifest.layout.id_tables["item"]] for r in (source, run)
    )
    assert np.corrcoef(old.ravel(), new.ravel())[0, 1] > 0.8


def test_pretraining_alone_hands_over_its_tables(board):
    source = quick_fit(board, settings={"pretrain.only": True})
    assert {record["stage"] for record in source.manifest.log} == {"pretrain"}
    weights = quick_fit(board, "lightgcn", STILL, warm_start=source).contents.arrays["weights"]
    for name, table in weights.items():
        np.testing.assert_allclose(table, source.contents.arrays["weights"][name], atol=1e-8)
