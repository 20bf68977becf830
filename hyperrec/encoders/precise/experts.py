"""PRECISE's text encoder: a mixture of experts that pool an item's tokens by attention."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hyperrec.encoders.tokens import TokenStates
from hyperrec.nn.precision import working_type

_QUERY_SCALE = 0.1
"""Single tokens vary far more than their means, so attention would soon rest on one."""


class Experts(nn.Module):
    """PRECISE's pooling (https://arxiv.org/abs/2412.06308). For a node with the token states s_t:

        p_k = Σ_t softmax over t (q_k · s_t) · s_t        expert k's pooling
        g   = softmax over the `top` largest of  G · mean of s_t
        x   = W · GELU( Σ_k g_k · V_k · p_k )

    With no experts, p is the mean token. A node without text gets the zero vector.

    Args:
        width: that of the s_t.
        dim: that of x.
        experts: how many there are.
        top: how many of them a node uses.
    """

    def __init__(self, width: int, dim: int, experts: int = 4, top: int = 2) -> None:
        super().__init__()
        self.top, ways = min(top, experts), max(experts, 1)
        self.queries = nn.Parameter(torch.zeros(experts, width))
        self.gate = nn.Parameter(0.02 * torch.randn(experts, width))
        std = (max(self.top, 1) / 3 / width) ** 0.5
        self.values = nn.Parameter(std * torch.randn(2 * dim, ways * width))
        self.output = nn.Linear(2 * dim, dim, bias=False)

    def forward(self, tokens: TokenStates, nodes: Tensor) -> Tensor:
        """The x of some nodes, as [len(nodes), dim]."""
        learn = self.training and any(p.requires_grad for p in tokens.layer.parameters())
        gates, values = working_type(self.gates(tokens, nodes)), working_type(self.values)
        queries = working_type(self.queries * _QUERY_SCALE)
        places, mixed = [nodes[:0]], [values.new_zeros(0, len(values))]
        for some, states, mask in tokens.read(nodes, learn):
            states, hidden = states.to(values.dtype), ~mask[:, None]
            logits = (states @ queries.T).mT if self.top else states.new_zeros(hidden.shape)
            shares = logits.masked_fill(hidden, -torch.inf).softmax(-1)
            pooled = (shares * gates.index_select(0, some)[..., None]) @ states
            places.append(some)
            mixed.append(F.linear(pooled.flatten(1), values))
        blank = values.new_zeros(len(nodes), len(values))
        return self.output(F.gelu(blank.index_copy_(0, torch.cat(places), torch.cat(mixed))))

    def gates(self, tokens: TokenStates, nodes: Tensor) -> Tensor:
        """The g_k, as [nodes, experts]."""
        if not self.top:
            return self.gate.new_ones(len(nodes), 1)
        scores = F.linear(tokens.means.index_select(0, nodes), self.gate).float()
        best, chosen = scores.topk(self.top)
        return torch.zeros_like(scores).scatter(1, chosen, best.softmax(1))


class AttentionExperts(nn.Module):
    """`Experts` together with the nodes' token states, for a loop of one's own.

    Args:
        tokens: the states of all nodes' texts.
        dim, experts, top: as for `Experts`.
    """

    def __init__(self, tokens: TokenStates, dim: int, experts: int = 4, top: int = 2) -> None:
        super().__init__()
        self.tokens, self.experts = tokens, Experts(tokens.width, dim, experts, top)

    def forward(self, nodes: Tensor | None = None) -> Tensor:
        """The vectors of some nodes, as [len(nodes), dim], or of all."""
        everyone = torch.arange(len(self.tokens.lengths), device=self.tokens.device)
        return self.experts(self.tokens, everyone if nodes is None else nodes)
