"""U-BERT's layers over the token states of reviews."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hyperrec.nn.precision import working_type

_LEFT_OUT = -1e4


class Tokens(NamedTuple):
    """For each of some nodes, the states of its reviews' tokens, end to end."""

    states: Tensor
    """[nodes, tokens, d]."""
    mask: Tensor
    """[nodes, tokens], false for padding. A node may have none."""

    def padding(self, like: Tensor) -> Tensor:
        """To add to scores, so that padding never wins."""
        return torch.where(self.mask, 0, _LEFT_OUT).to(like)

    def attended(self, queries: Tensor) -> Tensor:
        """Attn(queries, S, S) for queries [nodes, n, d]; 0 for a node without tokens."""
        # On a CPU, these two products are thrice as fast as the fused kernel.
        states = working_type(self.states)
        hidden = self.padding(states)[:, None]
        logits = torch.baddbmm(hidden, queries, states.mT, alpha=states.shape[-1] ** -0.5)
        return logits.softmax(-1) @ states * self.mask.any(1)[:, None, None]


class ReviewReader(nn.Module):
    """The encoder of users, or of items. For the embeddings u of a node and o of a domain:

    q = LN(u + o) · W      H = LN(q + Attn(q, S, S))      û = LN(H + FFN(H))
    """

    def __init__(self, count: int, dim: int) -> None:
        super().__init__()
        self.embeddings = nn.Parameter(torch.zeros(count, dim))
        self.query = nn.Sequential(nn.LayerNorm(dim), nn.Linear(dim, dim, bias=False))
        self.feed = nn.Sequential(nn.Linear(dim, 2 * dim), nn.GELU(), nn.Linear(2 * dim, dim))
        self.inner, self.outer = nn.LayerNorm(dim), nn.LayerNorm(dim)

    def embed(self, nodes: Tensor) -> Tensor:
        """The u. An unknown node is numbered below 0, and has the one that all start from."""
        return F.embedding(nodes.clamp(min=0), self.embeddings) * (nodes >= 0)[:, None]

    def forward(self, nodes: Tensor, domains: Tensor, tokens: Tokens) -> Tensor:
        """[nodes, dim], from the nodes' numbers, their [nodes, dim] domains and their reviews."""
        query = self.query(self.embed(nodes) + domains)
        hidden = self.inner((query + tokens.attended(query[:, None])[:, 0]).float())
        return self.outer(hidden + self.feed(hidden))


class CoMatching(nn.Module):
    """What one side's tokens find among the other's:

    D = Attn(S, S', S')      t = max over the tokens of tanh([S − D ; S ⊙ D] · W + b)
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.compare = nn.Linear(2 * dim, dim)

    def forward(self, own: Tokens, other: Tokens) -> Tensor:
        """[pairs, dim]: how the tokens of one side match those of the `other`."""
        states = working_type(own.states)
        found = other.attended(states)
        matches = self.compare(torch.cat([states - found, states * found], dim=-1))
        best = (matches + own.padding(matches)[..., None]).max(1).values
        # tanh keeps the order, so it can follow the maximum.
        return best.float().tanh() * own.mask.any(1, keepdim=True)
