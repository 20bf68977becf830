import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import RECIPES, interrupted, quick_fit

import hyperrec as hr
from hyperrec.run import store


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_saved_run_is_the_same_run(shop, recipe, tmp_path):
    run = quick_fit(shop, recipe, out=tmp_path)
    opened = hr.load_run(tmp_path)
    assert {path.suffix for path in tmp_path.iterdir()} == {".json", ".parquet", ".safetensors"}
    assert len({path.stat().st_mode for path in tmp_path.iterdir()}) == 1
    pd.testing.assert_frame_equal(opened.recommend(), run.recommend())
    assert opened.evaluate() == run.evaluate()
    assert opened.evaluate([20, 10]) == run.evaluate()  # computed anew from the stored vectors


def test_processes_agree_whatever_their_hash_seed_and_need_no_source_files(shop_folder, tmp_path):
    def command(*arguments, hash_seed):
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        line = [sys.executable, "-m", "hyperrec", *arguments]
        return subprocess.run(
            line, cwd=tmp_path, env=environment, check=True, capture_output=True
        ).stdout

    shutil.copytree(shop_folder, tmp_path / "shop")
    for seed in "12":
        settings = "--set=train.epochs=2", "--set=model.text=none"
        command("train", "shop", "--out", seed, *settings, hash_seed=seed)
    shutil.rmtree(tmp_path / "shop")
    first, second = hr.load_run(tmp_path / "1"), hr.load_run(tmp_path / "2")
    assert all(first.embeddings(node).equals(second.embeddings(node)) for node in ("user", "item"))
    printed = command("recommend", "1", "u7", hash_seed="3").decode().splitlines()[1:]
    assert [line.split(",")[1] for line in printed] == list(second.recommend("u7")["item"])


def interrupt(data, recipe, folder, after):
    with interrupted(after):
        quick_fit(data, recipe, {"train.epochs": 4}, out=folder)


@pytest.mark.parametrize(
    ("recipe", "after", "ordered"),
    [
        *((recipe, 2, True) for recipe in ("fused", "sasrec", "mpt", "said", "ubert")),
        *((recipe, 4, True) for recipe in ("fused", "uprth")),  # as a stage ends
        ("uprth", 6, True),  # in a later stage
        ("lightgcn", 6, True),
        *(("precise", after, True) for after in (5, 6, 7)),  # the thaw, and two targeted stages
        ("fused", 2, False),
    ],
)
def test_a_resumed_run_equals_an_unbroken_one(shop, recipe, after, ordered, tmp_path):
    if not ordered:
        shop = hr.Dataset(shop.interactions[["user", "item"]], shop.items, shop.users)
    interrupt(shop, recipe, tmp_path, after)
    resumed = quick_fit(shop, recipe, {"train.epochs": 4}, out=tmp_path, resume=True)
    unbroken = quick_fit(shop, recipe, {"train.epochs": 4})
    assert all(
        resumed.embeddings(node).equals(unbroken.embeddings(node)) for node in ("user", "item")
    )
    np.testing.assert_equal(resumed.contents.arrays["weights"], unbroken.contents.arrays["weights"])
    assert not (tmp_path / store.CHECKPOINT).exists()


def test_resuming_needs_the_same_data_and_settings(shop, board, tmp_path):
    interrupt(shop, "uprth", tmp_path, 2)
    for data, epochs, cause in [(board, 4, "the data"), (shop, 5, "train.epochs")]:
        with pytest.raises(hr.HyperrecError, match=f"cannot resume .*{cause}"):
            quick_fit(data, settings={"train.epochs": epochs}, out=tmp_path, resume=True)
    with pytest.raises(hr.HyperrecError, match="unfinished"):
        hr.load_run(tmp_path)
    with pytest.raises(hr.HyperrecError, match="--resume"):
        quick_fit(shop, out=tmp_path)


def test_a_run_is_never_overwritten_unasked(board, tmp_path):
    quick_fit(board, "popular", out=tmp_path)
    (tmp_path / "mine.txt").write_text("kept")
    other = quick_fit(board, "itemknn")
    for attempt in (lambda: other.save(tmp_path), lambda: quick_fit(board, out=tmp_path)):
        with pytest.raises(hr.HyperrecError, match="already holds a run"):
            attempt()
    with pytest.raises(hr.HyperrecError, match="the recipe"):
        quick_fit(board, out=tmp_path, resume=True)
    assert hr.load_run(tmp_path).manifest.recipe == "popular"
    other.save(tmp_path, overwrite=True)
    assert hr.load_run(tmp_path).manifest.recipe == "itemknn"
    assert (tmp_path / "mine.txt").read_text() == "kept"


def test_a_folder_of_other_files_or_another_writer_is_refused(board, tmp_path):
    run = quick_fit(board, "popular")
    with (
        store.claim(tmp_path / "busy", False),
        pytest.raises(hr.HyperrecError, match="another process"),
    ):
        run.save(tmp_path / "busy")
    for name in ("events.parquet", "run.json", "item.parquet"):
        (tmp_path / name).write_text("mine")
    with pytest.raises(hr.HyperrecError, match="not an earlier export"):
        quick_fit(board).export(tmp_path)
    with pytest.raises(hr.HyperrecError, match="other files"):
        run.save(tmp_path, overwrite=True)


def test_a_failed_save_leaves_the_old_run_whole(board, tmp_path, monkeypatch):
    before = quick_fit(board, "popular", out=tmp_path).recommend()

    def disk_full(*arguments, **options):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(pd.DataFrame, "to_parquet", disk_full)
    with pytest.raises(OSError, match="No space"):
        quick_fit(board, "itemknn", out=tmp_path, overwrite=True)
    assert hr.load_run(tmp_path).recommend().equals(before)


def test_a_save_cut_short_while_moving_files_is_finished_on_opening(board, tmp_path, monkeypatch):
    quick_fit(board, "popular", out=tmp_path)
    new, replace = quick_fit(board, "itemknn"), Path.replace

    def stop_halfway(path, target):
        if target == tmp_path / "outputs.safetensors":
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", stop_halfway)
        new.save(tmp_path, overwrite=True)
    assert hr.load_run(tmp_path).recommend().equals(new.recommend())


def test_a_damaged_or_newer_run_gets_a_clear_message(board, tmp_path):
    run = quick_fit(board, "popular", out=tmp_path)
    (tmp_path / "outputs.safetensors").write_bytes(b"cut")
    with pytest.raises(hr.HyperrecError, match="damaged"):
        hr.load_run(tmp_path)
    (tmp_path / "run.json").write_text(json.dumps(run.manifest.model_dump() | {"format": 99}))
    with pytest.raises(hr.HyperrecError, match="format 99"):
        hr.load_run(tmp_path)
