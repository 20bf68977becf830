"""What we ask of other hardware than this machine's, with stand-ins for torch's answers."""

from contextlib import contextmanager

import pytest
import torch

import hyperrec as hr
from hyperrec.nn.precision import has_bfloat16
from hyperrec.training.devices import seeded


@pytest.mark.parametrize(
    ("platform", "features", "expected"),
    [
        ("linux", {"neon": True, "bf16": True}, True),
        ("linux", {"neon": True, "bf16": False}, False),
        ("darwin", {"neon": True, "bf16": True}, False),
        ("win32", {"avx2": True, "avx512_bf16": True}, True),
        ("linux", {"avx2": True, "avx512_bf16": False}, False),
    ],
)
def test_processors_with_bfloat16(platform, features, expected, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("sys.platform", platform)
        patch.setattr(torch.cpu, "get_capabilities", lambda: features)
        found = has_bfloat16(torch.device("cpu"))
    assert found is expected


def test_each_gpu_is_asked_about_its_own_bfloat16(monkeypatch):
    current = [0]

    @contextmanager
    def on(device):
        current.append(device.index)
        yield
        current.pop()

    monkeypatch.setattr(torch.cuda, "device", on)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: current[-1] == 1)
    assert [has_bfloat16(torch.device("cuda", n)) for n in (0, 1)] == [False, True]


@pytest.mark.parametrize(("name", "own"), [("cuda", "cuda:3"), ("cuda:1", "cuda:1")])
def test_a_rank_touches_only_its_own_gpu(board, name, own, monkeypatch):
    touched = []
    monkeypatch.setenv("LOCAL_RANK", "3")
    monkeypatch.delenv("WORLD_SIZE", raising=False)
    monkeypatch.setattr(
        torch, "zeros", lambda size, device: touched.append(device) or torch.ones(1)
    )
    monkeypatch.setattr(torch.cuda, "set_device", touched.append)
    with pytest.raises(hr.HyperrecError, match="started by `torchrun`"):
        hr.fit(board, device=name, distributed=True)
    assert touched == [torch.device(own)] * 2


def test_apples_gpu_gets_its_random_state_back(monkeypatch):
    states = ["the caller's"]
    monkeypatch.setattr(torch.mps, "device_count", lambda: 1)
    monkeypatch.setattr(torch.mps, "get_rng_state", lambda device: states[-1])
    monkeypatch.setattr(torch.mps, "set_rng_state", lambda state, device: states.append(state))
    monkeypatch.setattr(torch.mps, "manual_seed", states.append)
    with seeded(5, torch.device("mps")):
        assert states[-1] == 5
    assert states[-1] == "the caller's"


def failing_with(error, monkeypatch):
    def app(**_):
        raise error

    monkeypatch.setattr("hyperrec.cli.app", app)


@pytest.mark.parametrize(
    "error",
    [
        MemoryError(),
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
        RuntimeError("MPS backend out of memory (MPS allocated: 17.9 GB)"),
        RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 9 bytes"),
        RuntimeError("DefaultCPUAllocator: not enough memory: you tried to allocate 9 bytes"),
    ],
)
def test_a_lack_of_memory_is_reported_as_that(error, cli, monkeypatch):
    failing_with(error, monkeypatch)
    status, _, said = cli("demo")
    assert (status, said.partition(";")[0]) == (1, "hyperrec: out of memory")


@pytest.mark.parametrize(
    "message",
    [
        "CUDA error: an illegal memory access was encountered",
        "more than one element of the written-to tensor refers to a single memory location",
        "CUDA error: uncorrectable ECC error encountered in memory",
    ],
)
def test_other_faults_of_memory_keep_their_own_message(message, cli, monkeypatch):
    failing_with(RuntimeError(message), monkeypatch)
    with pytest.raises(RuntimeError, match=message):
        cli("demo")
