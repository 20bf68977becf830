"""One stage of a scorer's training, with a softmax over each query's candidates."""

from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim import AdamW
from torch.optim.lr_scheduler import LambdaLR

from hyperrec.rerank.examples import Examples
from hyperrec.rerank.model import PairScorer

_RATE, _WEIGHT_DECAY = 6e-3, 0.05
_EPOCHS = 5
_AS_NEW = 0.05
_SHARES = (0, 0.1, 0.2, 0.35, 0.5, 0.7)
_SELF_NORMALISING = 0.03
"""The weight of the term that makes a score a log-probability (Devlin et al. 2014)."""
_ENOUGH = 1_000
"""With fewer queries the network learns more slowly, and the mixture does more of the ranking."""


def learn(
    scorer: PairScorer,
    examples: Examples,
    rows: np.ndarray,
    judges: Examples,
    epochs: int | None,
    rng: np.random.Generator,
    rate: float = 1,
) -> dict[str, Any]:
    """Train in place, and keep the weights that the judges like best: it may be the first ones.

    Args:
        scorer: its weights are the starting point.
        examples, rows: the queries, and those of them to learn from.
        judges: queries that it does not learn from.
        epochs: the most to run.
        rng: for the order of the queries.
        rate: a factor on the learning rates.

    Returns:
        The number of `queries`, and the judges' `losses` before and after each epoch.
    """
    if not (len(rows) and len(judges)):
        return {"queries": 0, "losses": []}
    epochs, lr = min(epochs or _EPOCHS, _EPOCHS), rate * _RATE
    batches = -(-len(rows) // int(np.clip(len(rows) // 32, 16, 64)))
    weights = dict(scorer.named_parameters())
    groups = [
        {"params": [weights.pop("mixture")], "lr": 10 * lr, "weight_decay": 0},
        {"params": [weights.pop("blend")], "lr": 3 * lr, "weight_decay": 0},
        {"params": [*weights.values()], "lr": lr * min(len(rows) / _ENOUGH, 1)},
    ]
    optimizer = AdamW(groups, weight_decay=_WEIGHT_DECAY, fused=True)
    schedule = LambdaLR(optimizer, lambda step: min((step + 1) / 10, 1 - step / (epochs * batches)))
    losses, best = [_mean_loss(scorer, judges)], deepcopy(scorer.state_dict())
    for _ in range(epochs):
        for some in np.array_split(rng.permutation(rows), batches):
            optimizer.zero_grad()
            ranking, drift = _losses(scorer, examples.take(some), _AS_NEW)
            ((ranking + _SELF_NORMALISING * drift) / len(some)).backward()
            optimizer.step()
            schedule.step()
        if (loss := _mean_loss(scorer, judges)) < min(losses):
            best = deepcopy(scorer.state_dict())
        losses.append(loss)
    scorer.load_state_dict(best)
    return {"queries": len(rows), "losses": [round(loss, 4) for loss in losses]}


@torch.no_grad()
def weigh_vectors(scorer: PairScorer, examples: Examples) -> None:
    """Search for the vectors' share of the score, if the queries are too few for steps to find it.

    On a small log the vectors may be far worse than the links, or far better.
    """
    if not (0 < len(examples) < _ENOUGH and examples.pairs.has_vectors.any()):
        return
    blends = torch.tensor([[1 - share, share] for share in _SHARES])
    losses = []
    for blend in blends:
        scorer.blend.copy_(blend)
        losses.append(_mean_loss(scorer, examples))
    scorer.blend.copy_(blends[int(np.argmin(losses))])


def _losses(scorer: PairScorer, examples: Examples, as_new: float = 0) -> tuple[Tensor, Tensor]:
    """The loss of the ranking, and how far each query's probabilities are from summing to 1.

    The first is the weighted sum of the targets' negative log-probabilities among their candidates,
    in which a target does not compete with its query's other targets.
    The share `as_new` of the candidates is scored as if it had no events.
    """
    pairs = examples.pairs
    if as_new:
        # A target that only events have led to would not have been a candidate without them.
        may_pose = (examples.label == 0) | scorer.reached_without_events(pairs)
        pairs = pairs._replace(is_new=may_pose & (torch.rand(len(may_pose)) < as_new))
    scores, sizes = scorer(pairs) + examples.correction, torch.from_numpy(examples.sizes).long()
    query = torch.repeat_interleave(sizes)
    highest = torch.segment_reduce(scores.detach(), "max", lengths=sizes)
    shifted = scores - highest[query]
    odds, hit, none = shifted.exp(), examples.label > 0, torch.zeros(len(sizes))
    others = none.index_add(0, query, odds * ~hit).index_select(0, query)
    ranking = (examples.label * ((others + odds + 1e-20).log() - shifted)).sum()
    return ranking, (none.index_add(0, query, odds).log() + highest).square().sum()


@torch.no_grad()
def _mean_loss(scorer: PairScorer, examples: Examples) -> float:
    pieces = np.array_split(np.arange(len(examples)), len(examples) // 64 + 1)
    total = sum(float(_losses(scorer, examples.take(some))[0]) for some in pieces)
    return total / float(examples.label.sum())
