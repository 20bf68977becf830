"""Mixed precision, where the hardware makes it faster."""

import sys

import numpy as np
import torch


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device multiplies matrices in bfloat16 without emulating it."""
    if device.type == "cuda":
        with torch.cuda.device(device):
            return torch.cuda.is_bf16_supported(including_emulation=False)
    features = torch.cpu.get_capabilities() if device.type == "cpu" else {}
    # Only on Linux does torch come with Arm's Compute Library, which has the kernels.
    on_arm = sys.platform == "linux" and features.get("bf16")
    return bool(features.get("avx512_bf16") or features.get("amx_bf16") or on_arm)


def mixed_precision(device: torch.device) -> torch.autocast:
    """A context that autocasts to bfloat16, or does nothing on a device that would emulate it."""
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device))


def working_type(x: torch.Tensor) -> torch.Tensor:
    """`x` as narrow as autocast allows. By itself, autocast narrows only the matrix products."""
    kind = x.device.type
    return x.to(torch.get_autocast_dtype(kind)) if torch.is_autocast_enabled(kind) else x


def on_device(values: np.ndarray, device: torch.device) -> torch.Tensor:
    """An array as a tensor on a device. float64, which Apple's GPUs lack, becomes float32."""
    dtype = torch.float32 if values.dtype == np.float64 else None
    return torch.as_tensor(values, dtype=dtype, device=device)
