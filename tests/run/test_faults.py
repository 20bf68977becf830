"""Real kills and real write errors. `HYPERREC_KILLS` sets the kills for each kind of training."""

import multiprocessing
import os
import pickle
import random
import sys
import time
from contextlib import contextmanager

import numpy as np
import pytest
from helpers import fit_until_killed, interrupted, quick_fit
from tiny import language_model

import hyperrec as hr
from hyperrec.run import store

resource = pytest.importorskip("resource")
KILLS = int(os.environ.get("HYPERREC_KILLS", 4))


def trainings():
    """Between them they have every kind of stage."""
    short, text = {"train.epochs": 3, "model.dim": 16}, {"model.text_tokens": 16}
    bert, gpt2 = (short | text | {"model.text_model": language_model(k)} for k in ("bert", "gpt2"))
    chains = {"dim": 16, "states": 4, "length": 12, "batch_size": 8, "steps": 10, "epochs": 6}
    return {
        "pretraining and rivals": ("uprth", short | {"train.l2": "0.01,1"}, {}),
        "a refit": ("fused", short | {"model.text": "none"}, {}),
        "universal, thawed and targeted": ("precise", bert, {}),
        "a projector": ("said", gpt2, {}),
        "reviews and ratings": ("ubert", bert, {}),
        "Markov chains": ("backbone", chains, {}),
    }


def test_a_training_killed_at_random_moments_resumes_to_the_same_result(
    shop_folder, tmp_path, monkeypatch
):
    """One test, so that the server that forks the victims imports the libraries once."""
    processes, chance = multiprocessing.get_context("forkserver"), random.Random(0)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    models = [f"transformers.models.{name}.modeling_{name}" for name in ("bert", "gpt2")]
    processes.set_forkserver_preload(["helpers", "hyperrec.run.fit", "torch._dynamo", *models])

    def attempt(training, folder, seconds=None):
        started = processes.Event()
        child = processes.Process(
            target=fit_until_killed, args=(shop_folder, *training, folder, started)
        )
        child.start()
        assert started.wait(120)
        begun = time.perf_counter()
        child.join(seconds)
        child.kill()
        child.join()
        assert child.exitcode in (0, -9)
        return time.perf_counter() - begun, child.exitcode == 0

    for name, training in trainings().items():
        seconds, _ = attempt(training, unbroken := tmp_path / name / "unbroken")
        kills = 0
        while kills < KILLS:
            folder, done = tmp_path / name / f"after {kills}", False
            while not done:
                patience = chance.uniform(0.1, 0.7) * seconds if kills < KILLS else None
                kills += not (done := attempt(training, folder, patience)[1])
            seconds *= 0.7  # the first timing may have been slow, and then no kill would land
            files = [{p.name for p in its.rglob("*") if p.is_file()} for its in (folder, unbroken)]
            assert files[0] == files[1]
            for file in unbroken.glob("*.safetensors"):
                np.testing.assert_equal(store.load_file(folder / file.name), store.load_file(file))


@contextmanager
def full_disk():
    """No file can grow past a few kilobytes."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (8000, before[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_full_disk_leaves_the_last_checkpoint_whole(board, tmp_path):
    with interrupted(1):
        quick_fit(board, "fused", out=tmp_path)
    before = contents(tmp_path)
    with full_disk():
        quick_fit(board, "fused", out=tmp_path, resume=True)
    assert contents(tmp_path) == before
    resumed = quick_fit(board, "fused", out=tmp_path, resume=True)
    assert resumed.embeddings().equals(quick_fit(board, "fused").embeddings())


@pytest.mark.parametrize("form", ["parquet", "npy", "word2vec", "pgvector", "run"])
def test_a_full_disk_leaves_the_last_export_or_run_whole(board, tmp_path, form):
    old, new = (quick_fit(board, "lightgcn", {"train.epochs": 1}, seed=seed) for seed in (0, 1))

    def write(run):
        run.save(tmp_path, overwrite=True) if form == "run" else run.export(tmp_path, form)

    write(old)
    before = contents(tmp_path)
    with full_disk():
        write(new)
    assert contents(tmp_path) == before


def test_any_truncated_or_missing_file_of_a_run_is_named(board, tmp_path):
    quick_fit(board, "spectral", out=tmp_path)
    for name, whole in contents(tmp_path).items():
        for damage in (lambda p, cut=whole[:-9]: p.write_bytes(cut), lambda p: p.unlink()):
            damage(tmp_path / name)
            with pytest.raises(hr.HyperrecError, match=name):
                hr.load_run(tmp_path)
        (tmp_path / name).write_bytes(whole)


def test_opening_a_run_executes_nothing_from_it(board, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    quick_fit(board, "spectral", out=(run := tmp_path / "run"))
    for name, whole in contents(run).items():
        (run / name).write_bytes(pickle.dumps(Payload()))
        with pytest.raises(hr.HyperrecError, match="damaged"):
            hr.load_run(run)
        (run / name).write_bytes(whole)
    assert not (tmp_path / "ran").exists()


def test_markup_and_control_characters_stay_text_in_the_terminal(board, cli, tmp_path):
    name = "[red]50% & _x_ <script>\x1b[2J"
    board.interactions.assign(scenario=name).to_csv(tmp_path / "interactions.csv", index=False)
    board.items.rename(columns={"genre": name}).to_csv(tmp_path / "items.csv", index=False)
    for arguments in (
        ["inspect", "."],
        ["train", ".", "--out=runs/a", "--set=train.epochs=1"],
        ["evaluate", "runs/a"],
        ["inspect", ".", "--user=nobody", f"--ignore={name}"],
        ["export", "runs/a", "--out=runs/b", "--view=nothing"],
    ):
        shown = "".join(cli(*arguments)[1:])
        assert "\x1b" not in shown
        assert "[red]50% & _x_ <script>" in shown or "nobody" in shown
