"""Computing many rows a piece at a time."""

from collections.abc import Callable, Sequence

import numpy as np
from torch import Tensor


def in_pieces[Rows: (Tensor, np.ndarray)](
    compute: Callable[[Rows], Sequence[Tensor]], pieces: Sequence[Rows]
) -> list[Tensor]:
    """Each piece numbers some rows, and all of them number every row once, in any order.

    Unlike `torch.cat`, this never holds the result twice.
    """
    wholes: list[Tensor] = []
    for rows in pieces:
        parts = compute(rows)
        wholes = wholes or [x.new_empty(sum(map(len, pieces)), *x.shape[1:]) for x in parts]
        for whole, part in zip(wholes, parts, strict=True):
            whole[rows] = part
    return wholes
