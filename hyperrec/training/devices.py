"""Where a training runs, and its random numbers there."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from hyperrec.errors import HyperrecError


def usable_device(name: str, distributed: bool = False) -> torch.device:
    """The device of that name, once it has computed something.

    With `distributed`, a plain `cuda` is the GPU of this process's rank on its machine. Trying
    any other would take memory there for as long as the process lives.
    """
    try:
        device = torch.device(name)
        if distributed and device == torch.device("cuda"):
            device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise HyperrecError(
            f"cannot use the device {name!r}: {str(error).splitlines()[0][:150]}"
        ) from None
    return device


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch for a block, without disturbing the caller's own random numbers."""
    if not 0 <= seed < 2**63:
        raise HyperrecError(f"a seed is 0 or more, not {seed}")
    count = 0 if device.type == "cpu" else torch.get_device_module(device).device_count()
    with torch.random.fork_rng(range(count), device_type=device.type):
        reseed(seed, device)
        yield


def reseed(seed: int, device: torch.device) -> None:
    """`torch.manual_seed` also seeds the GPUs, which takes milliseconds while none is in use."""
    (torch.default_generator if device.type == "cpu" else torch).manual_seed(seed)
