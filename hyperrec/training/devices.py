"""Where a training runs, and its random numbers there."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from hyperrec.errors import HyperrecError


def usable_device(name: str) -> torch.device:
    try:
        device = torch.device(name)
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
    with torch.random.fork_rng(range(torch.cuda.device_count()) if device.type == "cuda" else []):
        torch.manual_seed(seed)
        yield
