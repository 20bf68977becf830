import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import checkerboard

import hyperrec as hr
from hyperrec.run.store import CHECKPOINT


def torchrun(folder, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    line = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    line += ["--master-addr=127.0.0.1", f"--master-port={port}", *arguments]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    return subprocess.run(
        line, cwd=folder, env=environment, capture_output=True, text=True, timeout=300
    )


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_processes_learn_as_one_does_and_resume_after_one_is_killed(tmp_path):
    (data := tmp_path / "data").mkdir()
    for name, table in zip(["interactions", "items"], checkerboard(users=200), strict=True):
        table.to_csv(data / f"{name}.csv", index=False)
    killed = torchrun(tmp_path, Path(__file__).with_name("team_job.py"), "data")
    assert killed.returncode
    assert [path.name for path in tmp_path.glob("killed/[!.]*")] == [CHECKPOINT], killed.stderr

    options = "--out=killed", "--set=train.epochs=8", "--set=model.text=none", "--resume"
    resumed = torchrun(tmp_path, "-m", "hyperrec", "train", "data", *options)
    assert resumed.stderr.count("resuming train after epoch 3") == 1, resumed.stderr
    assert (resumed.returncode, resumed.stdout.count("ndcg@10")) == (0, 1)

    def vectors(name):
        return hr.load_run(tmp_path / name).embeddings("user")

    assert all(vectors(name).equals(vectors("unbroken")) for name in ("killed", "own-0", "own-1"))
    assert vectors("sparse-0").equals(vectors("sparse-1"))
    alone = hr.fit(data, settings={"train.epochs": 8, "model.text": "none"}, verbose=False)
    # The network's own figure: distillation would solve this without any training.
    runs = alone, hr.load_run(tmp_path / "unbroken"), hr.load_run(tmp_path / "sparse-0")
    figures = [run.manifest.log[-1]["validation"] for run in runs]
    assert figures == pytest.approx([figures[0]] * 3, abs=0.06)
    assert min(figures) > 0.5  # chance is 0.13


def test_distributed_training_without_torchrun_is_refused(board):
    with pytest.raises(hr.HyperrecError, match="torchrun"):
        hr.fit(board, distributed=True)
