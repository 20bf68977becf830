"""A pre-norm Transformer over many short sequences."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hyperrec.data.ranges import ranges
from hyperrec.nn.dropout import Dropout

Style = Literal["plain", "llama"]


class Transformer(nn.Module):
    """A pre-norm Transformer (https://arxiv.org/abs/1706.03762) for many short sequences.

    Each layer computes these two steps, and a last norm follows the last layer:

        x ← x + Attention(Norm(x))          with the weights softmax(q · k / √(d / heads) + bias)
        x ← x + FeedForward(Norm(x))

    Position enters only by distance, so any sequence may start anywhere. That lets short sequences
    share a row, where padding each would waste six tokens in seven.

    Args:
        dim: d, the width of the tokens and of their states.
        layers: the number of layers.
        heads: the number of attention heads, which must divide `dim`.
        length: the most tokens that a sequence may have in the `plain` style.
        dropout: the dropout rate.
        style: `plain` has a learned attention bias for each distance below `length`, LayerNorm and
            a GELU network. `llama` (https://arxiv.org/abs/2302.13971) has rotary positions, RMSNorm
            and a gated network, and drops attention weights where `plain` drops a block's outputs.
        causal: whether later tokens are hidden from earlier ones.
    """

    def __init__(
        self,
        dim: int,
        layers: int,
        heads: int,
        length: int,
        dropout: float,
        style: Style = "plain",
        causal: bool = True,
    ) -> None:
        super().__init__()
        llama, self.causal = style == "llama", causal
        self.blocks = nn.ModuleList(
            _LlamaBlock(dim, heads, dropout) if llama else _PlainBlock(dim, heads, length, dropout)
            for _ in range(layers)
        )
        self.norm = _RmsNorm(dim) if llama else nn.LayerNorm(dim)

    def forward(self, x: Tensor, lengths: np.ndarray, wanted: Tensor | None = None) -> Tensor:
        """Encode a batch of sequences. A token attends only to those of its own sequence.

        Args:
            x: the tokens of all sequences, end to end and with no padding, [tokens, d].
            lengths: the number of tokens in each sequence, [sequences].
            wanted: the rows of `x` whose states are needed; all by default.

        Returns:
            The states, as [len(wanted), d] or [tokens, d].
        """
        starts, rows, width = _pack(lengths)
        slots = torch.as_tensor(ranges(starts, lengths), device=x.device)
        owner = torch.full((rows * width,), -1, device=x.device)
        owner[slots] = torch.as_tensor(np.repeat(starts, lengths), device=x.device)
        owner, steps = owner.view(rows, 1, width), torch.arange(width, device=x.device)
        hidden = owner[..., None] != owner[..., None, :]
        if self.causal:
            hidden |= steps[:, None] < steps
        mask = x.new_zeros(hidden.shape).masked_fill_(hidden, -torch.inf)

        x = x.new_zeros(rows * width, x.shape[1]).index_copy(0, slots, x)
        for block in self.blocks[:-1]:
            x = block(x, mask, None)
        return self.norm(self.blocks[-1](x, mask, slots if wanted is None else slots[wanted]))


class _Block(nn.Module):
    heads: int
    attention: nn.Module
    merge: nn.Module
    feed_forward: nn.Module

    def forward(self, x: Tensor, mask: Tensor, kept: Tensor | None) -> Tensor:
        rows, _, width, _ = mask.shape
        q, k, v = self.attention(x).view(rows, width, 3, self.heads, -1).unbind(2)
        # On rows this short, the plain formula is twice as fast as torch's attention kernel.
        read = (self.weights(q, k, mask) @ v.transpose(1, 2)).transpose(1, 2).reshape(x.shape)
        if kept is not None:
            x, read = x.index_select(0, kept), read.index_select(0, kept)
        x = x + self.merge(read)
        return x + self.feed_forward(x)

    def weights(self, q: Tensor, k: Tensor, mask: Tensor) -> Tensor:
        """From [rows, width, heads, d] twice to [rows, heads, width, width]."""
        return (q.transpose(1, 2) @ k.permute(0, 2, 3, 1) * q.shape[-1] ** -0.5 + mask).softmax(-1)


class _PlainBlock(_Block):
    def __init__(self, dim: int, heads: int, length: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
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

    def weights(self, q: Tensor, k: Tensor, mask: Tensor) -> Tensor:
        steps = torch.arange(mask.shape[-1], device=mask.device)
        distance = (steps[:, None] - steps).abs()
        bias = self.distance_bias.index_select(1, distance.flatten()).view(-1, *distance.shape)
        return super().weights(q, k, bias.to(mask.dtype) + mask)


class _LlamaBlock(_Block):
    def __init__(self, dim: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout = heads, Dropout(dropout)
        project = nn.Linear(dim, 3 * dim)
        self.attention = nn.Sequential(_RmsNorm(dim), project)
        # Llama has no bias here. Rotary positions only turn what queries and keys hold, so a head
        # needs something constant in both to attend by distance alone, as to the token before.
        project.bias.data[: 2 * dim] = torch.randn(dim).repeat(2)
        self.merge = nn.Linear(dim, dim, bias=False)
        self.feed_forward = nn.Sequential(
            _RmsNorm(dim),
            nn.Linear(dim, 2 * dim, bias=False),
            _SwiGlu(),
            nn.Linear(dim, dim, bias=False),
        )

    def weights(self, q: Tensor, k: Tensor, mask: Tensor) -> Tensor:
        pairs = q.shape[-1] // 2
        speeds = 10_000 ** -(torch.arange(pairs, device=q.device) / pairs)
        angles = torch.arange(q.shape[1], device=q.device)[:, None, None] * speeds
        cos = angles.cos().repeat(1, 1, 2).to(q.dtype)
        sin = torch.cat([-angles.sin(), angles.sin()], -1).to(q.dtype)
        q, k = (torch.addcmul(x * cos, x.roll(pairs, -1), sin) for x in (q, k))
        return self.dropout(super().weights(q, k, mask))


class _SwiGlu(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        gate, value = x.chunk(2, -1)
        return F.silu(gate) * value


class _RmsNorm(nn.Module):
    """In the type of its input. On a CPU, torch's own makes several float32 copies."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(dim))

    def forward(self, x: Tensor) -> Tensor:
        return x * ((x * x).mean(-1, keepdim=True) + 1e-6).rsqrt() * self.weight.to(x.dtype)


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
