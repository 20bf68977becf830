"""The history encoder of a scenario's own model."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hyperrec.data import Split
from hyperrec.data.events import Events
from hyperrec.errors import HyperrecError
from hyperrec.models.encoder import HistoryEncoder
from hyperrec.nn import Transformer
from hyperrec.plugins import history_encoder

TARGETED = "precise-targeted"


@history_encoder(name=TARGETED)
class BidirectionalTransformer(HistoryEncoder):
    """PRECISE's targeted encoder (https://arxiv.org/abs/2412.06308), which has no causal mask.

    It has one state for each history: the whole. The MLP's result is added to the last position's
    state and starts at 0, so that a `CausalTransformer`'s weights are a good start:

        state = h_last + W₂ · GELU(W₁ · [h_last ; h_before ; ...])

    Args:
        dim, layers, heads, length, dropout: as for `CausalTransformer`.
    """

    length: int

    def __init__(
        self, dim: int, layers: int = 2, heads: int = 2, length: int = 50, dropout: float = 0.3
    ) -> None:
        super().__init__(dim, dropout, length)
        self.transformer = Transformer(dim, layers, heads, length, dropout, causal=False)
        self.positions, self.output = nn.Linear(length * dim, dim), nn.Linear(dim, dim)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    @classmethod
    def check(cls, split: Split, settings: Any, warm: bool) -> None:
        raise HyperrecError(f"{TARGETED} would read a step's targets; set model.sequence=precise")

    def read(self, items: Tensor, events: Events, after: Tensor) -> Tensor:
        states = self.transformer(self.tokens(items, events.item), events.lengths)
        owners = events.owner
        ages = events.last[owners] - np.arange(len(owners))
        owner, age = (torch.as_tensor(a, device=items.device) for a in (owners, ages))
        # The last event comes first, so the padding that no history reaches can be left out.
        longest = int(events.lengths.max())
        rows = states.new_zeros(len(events.lengths) * longest, states.shape[1])
        rows = rows.index_copy(0, owner * longest + age, self.dropout(states))
        rows = rows.view(len(events.lengths), -1)
        hidden = F.linear(rows, self.positions.weight[:, : rows.shape[1]], self.positions.bias)
        summary = self.output(F.gelu(hidden))
        return states.index_select(0, after) + summary.index_select(0, owner[after])
