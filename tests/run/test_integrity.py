"""Damaged files are refused, others' files are kept, and a reader never sees half a save."""

import json
import os
import shutil
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import checkerboard, interrupted, quick_fit

import hyperrec as hr
from hyperrec import files
from hyperrec.run import store
from hyperrec.run.contents import FILES
from hyperrec.run.manifest import Manifest

SAVED = Path(__file__).parent / "saved"
OLD = sorted(path for path in SAVED.glob("format-[123]-*") if path.is_dir())


@pytest.fixture(scope="module")
def runs():
    """Two runs whose files have the same shapes, so that a mix of them would open."""
    data = hr.Dataset(*checkerboard())
    return [quick_fit(data, "lightgcn", {"train.epochs": 1}, seed=seed) for seed in (0, 1)]


def zero_half(path):
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2].ljust(len(whole), b"\0"))


def flip_a_bit(path):
    changed = bytearray(path.read_bytes())
    changed[len(changed) * 3 // 4] ^= 1
    path.write_bytes(changed)


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_one_of(opened, candidates):
    (expected,) = [its for its in candidates if its.manifest.seed == opened.manifest.seed]
    np.testing.assert_equal(opened.contents.arrays, expected.contents.arrays)


@pytest.mark.parametrize("damage", [zero_half, flip_a_bit])
@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file_of_a_run_is_named(runs, name, damage, tmp_path):
    runs[0].save(tmp_path)
    damage(tmp_path / name)
    with pytest.raises(hr.HyperrecError, match=f"{name} is damaged"):
        hr.load_run(tmp_path)


@pytest.mark.parametrize("name", ["outputs.safetensors", "weights.safetensors", "run.json"])
def test_a_file_of_another_run_is_refused(runs, name, tmp_path):
    runs[0].save(tmp_path / "a"), runs[1].save(tmp_path / "b")
    shutil.copy(tmp_path / "b" / name, tmp_path / "a")
    with pytest.raises(hr.HyperrecError, match="damaged"):
        hr.load_run(tmp_path / "a")


def test_the_manifest_may_change_its_layout_and_not_its_values(runs, tmp_path):
    runs[0].save(tmp_path)
    manifest = json.loads((path := tmp_path / "run.json").read_text())
    path.write_bytes(json.dumps(manifest, indent=4).replace("\n", "\r\n").encode())
    assert hr.load_run(tmp_path).manifest == Manifest.model_validate_json(
        runs[0].manifest.model_dump_json()
    )
    path.write_text(json.dumps(manifest | {"mask_seen": not manifest["mask_seen"]}))
    with pytest.raises(hr.HyperrecError, match=r"run\.json is damaged"):
        hr.load_run(tmp_path)


@pytest.mark.parametrize("name", ["outputs.safetensors", "histories.safetensors", "nodes.parquet"])
@pytest.mark.parametrize("old", OLD, ids=lambda path: path.name)
def test_a_zeroed_half_of_an_old_run_is_refused(old, name, tmp_path):
    shutil.copytree(old, tmp_path, dirs_exist_ok=True)
    zero_half(tmp_path / name)
    with pytest.raises(hr.HyperrecError, match="damaged"):
        hr.load_run(tmp_path)


@pytest.mark.parametrize("name", ["outputs.safetensors", "histories.safetensors", "nodes.parquet"])
def test_an_old_run_with_a_file_of_other_data_is_refused(name, tmp_path):
    shutil.copytree(SAVED / "format-3-snapshots", tmp_path, dirs_exist_ok=True)
    shutil.copy(SAVED / "format-2-fused" / name, tmp_path)
    with pytest.raises(hr.HyperrecError, match="damaged"):
        hr.load_run(tmp_path)


@pytest.mark.parametrize("damage", [zero_half, flip_a_bit])
def test_a_damaged_checkpoint_is_not_resumed(board, damage, tmp_path):
    with interrupted(1):
        quick_fit(board, "lightgcn", out=tmp_path)
    damage(tmp_path / store.CHECKPOINT)
    with pytest.raises(hr.HyperrecError, match="damaged"):
        quick_fit(board, "lightgcn", out=tmp_path, resume=True)


@pytest.mark.parametrize("old_format", [False, True])
@pytest.mark.parametrize("reads_before", range(4))
def test_a_run_replaced_between_two_of_its_files_is_read_whole(
    runs, old_format, reads_before, tmp_path, monkeypatch
):
    if old_format:
        shutil.copytree(SAVED / "format-2-fused", tmp_path, dirs_exist_ok=True)
    else:
        runs[0].save(tmp_path)
    load_file, calls = store.load_file, iter(range(100))

    def replace_then_load(path):
        if next(calls) == reads_before:
            runs[1].save(tmp_path, overwrite=True)
        return load_file(path)

    monkeypatch.setattr(store, "load_file", replace_then_load)
    assert_one_of(hr.load_run(tmp_path), runs[1:])


def test_a_reader_gets_a_whole_run_at_each_step_of_a_save_and_writes_nothing(
    runs, tmp_path, monkeypatch
):
    runs[0].save(tmp_path)
    replace, seeds = Path.replace, []

    def read_then_replace(path, target):
        before = snapshot(tmp_path)
        assert_one_of(opened := hr.load_run(tmp_path), runs)
        assert snapshot(tmp_path) == before
        seeds.append(opened.manifest.seed)
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", read_then_replace)
    runs[1].save(tmp_path, overwrite=True)
    assert seeds == [0] + [1] * len(FILES)


def test_readers_beside_a_busy_writer_see_whole_runs(runs, tmp_path):
    runs[0].save(tmp_path)

    def keep_saving():
        for n in range(20):
            runs[n % 2].save(tmp_path, overwrite=True)

    (writer := threading.Thread(target=keep_saving)).start()
    try:
        while True:
            assert_one_of(hr.load_run(tmp_path), runs)
            if not writer.is_alive():
                break
    finally:
        writer.join()


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot sync a folder")
def test_files_are_synced_before_a_rename_and_folders_after_it(runs, tmp_path, monkeypatch):
    fsync, replace, synced, unsynced_folders = os.fsync, Path.replace, set(), set()

    def record_sync(descriptor):
        fsync(descriptor)
        synced.add(inode := os.fstat(descriptor).st_ino)
        unsynced_folders.discard(inode)

    def record_rename(path, target):
        assert path.stat().st_ino in synced
        if target.name == "run.json":  # which says that all the others are there
            assert not unsynced_folders
            assert {its.stat().st_ino for its in target.parent.glob("[!.]*")} <= synced
        unsynced_folders.add(target.parent.stat().st_ino)
        return replace(path, target)

    monkeypatch.setattr(os, "fsync", record_sync)
    monkeypatch.setattr(Path, "replace", record_rename)
    runs[0].save(tmp_path / "run")
    runs[0].export(tmp_path / "export")
    with files.atomic(tmp_path / "one") as partial:
        partial.write_text("one")
    assert not unsynced_folders
    assert (tmp_path / "run").stat().st_ino in synced


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
@pytest.mark.parametrize("command", ["recommend run", "similar run", "predict run pairs.csv"])
def test_a_table_replaces_only_the_earlier_output_of_its_command(runs, cli, command, suffix):
    runs[0].save("run")
    events, items = checkerboard()
    events[:5].to_csv("pairs.csv", index=False)
    path, ranked = Path(f"out{suffix}"), runs[0].recommend().drop(columns="fallback")
    write = getattr(pd.DataFrame, f"to_{suffix[1:]}")
    for data in (events, items, events[["user", "item"]], ranked.assign(clicked=1), None):
        path.write_text("my notes") if data is None else write(data, path, index=False)
        before = path.read_bytes()
        status, _, said = cli(*command.split(), "--out", path)
        assert (status, "not an earlier table" in said, path.read_bytes()) == (1, True, before)

    path.write_bytes(b"")  # as `mktemp` leaves it
    assert cli(*command.split(), "--out", path)[0] == 0
    first = path.read_bytes()
    runs[1].save("run", overwrite=True)
    assert cli(*command.split(), "--out", path)[0] == 0
    assert path.read_bytes() != first


def test_the_fallback_column_may_come_and_go(runs, cli):
    runs[0].save("run")
    for options in ([], ["--mark-fallback"], []):
        assert cli("recommend", "run", "--out", "top.csv", *options)[0] == 0
        assert ("fallback" in pd.read_csv("top.csv")) == bool(options)


@pytest.mark.parametrize("over_an_export", [False, True])
@pytest.mark.parametrize("name", ["item.parquet", "seen.parquet"])
def test_an_export_keeps_a_file_that_it_did_not_write(runs, name, over_an_export, tmp_path):
    if over_an_export:
        runs[0].export(tmp_path)
    pd.DataFrame({"id": ["mine"], "vector": [[1.0, 2.0]]}).to_parquet(tmp_path / name)
    before = snapshot(tmp_path)
    with pytest.raises(hr.HyperrecError, match=f"{name} exists and is not an earlier export"):
        runs[1].export(tmp_path)
    assert snapshot(tmp_path) == before


def test_an_export_removes_only_its_own_outdated_files_and_checks_what_it_aligns_to(runs, tmp_path):
    runs[0].export(tmp_path, "npy")
    zero_half(tmp_path / "item.npy")
    with pytest.raises(hr.HyperrecError, match=r"item\.npy is damaged"):
        runs[1].export(tmp_path / "next", align_to=tmp_path)
    runs[1].export(tmp_path)
    assert [path.name for path in tmp_path.glob("*.npy")] == ["item.npy"]
