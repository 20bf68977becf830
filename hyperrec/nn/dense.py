"""Large dense products. On a CPU torch gives them to MKL, which is slow on AMD processors."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

_ROWS_AT_ONCE = 4096


def products(items: Tensor, users: Tensor) -> Tensor:
    """`items @ users.T`."""
    if not items.is_cpu:
        return items @ users.T
    # As a 1×1 convolution it runs in oneDNN. The dilation does nothing but make torch choose that.
    image = items[None, :, None].permute(0, 3, 1, 2)
    return F.conv2d(image, users[..., None, None], dilation=2)[0, :, :, 0].T


def gram(x: Tensor) -> Tensor:
    """`x.T @ x` in float64, on the CPU. NumPy computes only one half of it."""
    total = np.zeros((x.shape[1], x.shape[1]))
    for rows in x.split(_ROWS_AT_ONCE):
        exact = rows.cpu().numpy().astype(np.float64)
        total += exact.T @ exact
    return torch.from_numpy(total)
