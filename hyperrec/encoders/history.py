"""The plain encoders of histories: a Transformer, a GRU, and a mean."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from hyperrec.data.events import Events
from hyperrec.data.ranges import ranges
from hyperrec.errors import HyperrecError
from hyperrec.models.base import bags
from hyperrec.models.encoder import HistoryEncoder, Setup
from hyperrec.nn.transformer import Transformer
from hyperrec.plugins import history_encoder


@history_encoder(name="transformer")
class CausalTransformer(HistoryEncoder):
    """SASRec's encoder (https://arxiv.org/abs/1808.09781), with a learned bias for each distance:

        state_t = Transformer(√d · item_1, ..., √d · item_t)_t

    Args:
        dim: d, the width of the items' vectors and of the states.
        layers: the Transformer's blocks.
        heads: their attention heads.
        length: the most events of a history.
        dropout: on the inputs, and in each block.

    Example:
        >>> encoder = hr.encoders.CausalTransformer(dim=8)
        >>> events = hr.encoders.Events(np.array([0, 2, 1]), np.ones(3), lengths=np.array([2, 1]))
        >>> encoder.states(torch.randn(3, 8), events).shape
        torch.Size([2, 8])
    """

    variant = "transformer"

    def __init__(
        self, dim: int, layers: int = 2, heads: int = 2, length: int = 50, dropout: float = 0.3
    ) -> None:
        super().__init__(dim, dropout, length)
        self.transformer = Transformer(dim, layers, heads, length, dropout)

    @classmethod
    def configure(cls, setup: Setup) -> dict[str, Any]:
        if setup.dim % (heads := setup.settings.model.heads):
            raise HyperrecError(f"model.dim={setup.dim} is no multiple of model.heads={heads}")
        return super().configure(setup) | {"layers": setup.layers, "heads": heads}

    def read(self, items: Tensor, events: Events, after: Tensor) -> Tensor:
        return self.transformer(self.tokens(items, events.item), events.lengths, after)


@history_encoder(name="gru")
class Gru(HistoryEncoder):
    """GRU4Rec's encoder (https://arxiv.org/abs/1511.06939):

        state_t = W · GRU(√d · item_1, ..., √d · item_t)_t

    Args:
        dim, layers, length, dropout: as for `CausalTransformer`.
    """

    def __init__(self, dim: int, layers: int = 1, length: int = 50, dropout: float = 0.3) -> None:
        super().__init__(dim, dropout, length)
        self.gru, self.project = nn.GRU(dim, dim, layers), nn.Linear(dim, dim)

    @classmethod
    def configure(cls, setup: Setup) -> dict[str, Any]:
        return super().configure(setup) | {"layers": setup.layers}

    def read(self, items: Tensor, events: Events, after: Tensor) -> Tensor:
        # torch's packed layout: every first event, then every second one, longest history first.
        step = ranges(np.zeros_like(events.lengths), events.lengths)
        order = np.lexsort([-np.repeat(events.lengths, events.lengths), step])
        x = self.tokens(items, events.item[order]).float()
        with torch.autocast(x.device.type, enabled=False):
            states, _ = self.gru(PackedSequence(x, torch.as_tensor(np.bincount(step))))
        slots = torch.as_tensor(np.argsort(order), device=x.device)[after]
        return self.project(self.dropout(states.data.index_select(0, slots)))


@history_encoder(name="pool")
class Pooling(HistoryEncoder):
    """state = Σ weight · item, over a whole history. Its arguments are a `HistoryEncoder`'s."""

    reads_order: ClassVar[bool] = False

    def read(self, items: Tensor, events: Events, after: Tensor) -> Tensor:
        owner = torch.as_tensor(events.owner, device=items.device)
        return (bags(events, items) @ self.dropout(items).float()).index_select(0, owner[after])
