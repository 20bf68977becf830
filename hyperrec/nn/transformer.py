"""A causal pre-norm Transformer over many short sequences."""

import numpy as np
import torch
from torch import Tensor, nn

from hyperrec.data.ranges import ranges
from hyperrec.nn.dropout import Dropout


class Transformer(nn.Module):
    """Position enters as a learned attention bias by distance, so any sequence may start anywhere.

    That lets short sequences share a row, where padding each would waste six tokens in seven.
    """

    def __init__(self, dim: int, layers: int, heads: int, length: int, dropout: float) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(_Block(dim, heads, length, dropout) for _ in range(layers))
        self.norm = nn.LayerNorm(dim)

    def forward(self, x: Tensor, lengths: np.ndarray, wanted: Tensor) -> Tensor:
        """From the sequences' tokens, end to end, to the states of the `wanted` tokens."""
        starts, rows, width = _pack(lengths)
        slots = torch.as_tensor(ranges(starts, lengths), device=x.device)
        owner = torch.full((rows * width,), -1, device=x.device)
        owner[slots] = torch.as_tensor(np.repeat(starts, lengths), device=x.device)
        owner, steps = owner.view(rows, 1, width), torch.arange(width, device=x.device)
        distance = steps[:, None] - steps
        hidden = (owner[..., None] != owner[..., None, :]) | (distance < 0)
        mask = x.new_zeros(hidden.shape).masked_fill_(hidden, -torch.inf)

        x = x.new_zeros(rows * width, x.shape[1]).index_copy(0, slots, x)
        for block in self.blocks:
            kept = slots[wanted] if block is self.blocks[-1] else None
            x = block(x, distance.clamp(min=0), mask, kept)
        return self.norm(x)


class _Block(nn.Module):
    def __init__(self, dim: int, heads: int, length: int, dropout: float) -> None:
        super().__init__()
        self.attention = nn.Sequential(nn.LayerNorm(dim), nn.Linear(dim, 3 * dim))
        self.merge = nn.Sequential(nn.Linear(dim, dim), Dropout(dropout))
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(dim),
            nn.Linear(dim, 2 * dim),
            nn.GELU(),
            nn.Linear(2 * dim, dim),
            Dropout(dropout),
        )
        # Each head starts with a liking for recent events, the first one most.
        slopes = torch.linspace(1, 0.3, heads)[:, None]
        self.distance_bias = nn.Parameter(-slopes * torch.arange(length).log1p())

    def forward(self, x: Tensor, distance: Tensor, mask: Tensor, kept: Tensor | None) -> Tensor:
        heads, (rows, _, width, _) = len(self.distance_bias), mask.shape
        q, k, v = self.attention(x).view(rows, width, 3, heads, -1).permute(2, 0, 3, 1, 4)
        bias = self.distance_bias.index_select(1, distance.flatten()).view(heads, width, width)
        # On rows this short, the plain formula is twice as fast as torch's attention kernel.
        weights = (q @ k.mT * q.shape[-1] ** -0.5 + bias.to(mask.dtype) + mask).softmax(-1)
        read = (weights @ v).transpose(1, 2).reshape(x.shape)
        if kept is not None:
            x, read = x.index_select(0, kept), read.index_select(0, kept)
        x = x + self.merge(read)
        return x + self.feed_forward(x)


def _pack(lengths: np.ndarray) -> tuple[np.ndarray, int, int]:
    """Each sequence's first slot, and the rows and their width. A row takes the longest sequence
    that is left, and is filled up with the shortest."""
    order, sizes = np.argsort(lengths, kind="stable"), np.sort(lengths).tolist()
    width, starts = max(sizes[-1], 1), [0] * len(sizes)
    short, long, rows = 0, len(sizes) - 1, 0
    while short <= long:
        slot, rows = rows * width, rows + 1
        while short <= long and slot + sizes[long] <= rows * width:
            starts[long], slot, long = slot, slot + sizes[long], long - 1
        while short <= long and slot + sizes[short] <= rows * width:
            starts[short], slot, short = slot, slot + sizes[short], short + 1
    return np.array(starts)[np.argsort(order)], rows, width
