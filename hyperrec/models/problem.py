"""What a trainer is given: the data of one training, and what came before it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from hyperrec.data import Folds, Histories, Split
from hyperrec.hypergraph import TypedHypergraph
from hyperrec.plugins import Plugin
from hyperrec.rerank.moments import Moments


@dataclass(frozen=True)
class Problem:
    """The data of one training."""

    split: Split
    graphs: TypedHypergraph
    """The tasks, compiled from the training rows."""
    folds: Folds | None
    valid: Histories
    """The validation queries. There may be none."""
    device: torch.device
    moments: Moments | None = None
    """It gives the exact links of the training rows, which the reranker reads too."""
    loaded: Mapping[Plugin, Any] = field(default_factory=dict)
    """By encoder, the `Loaded` that its `load` returned."""
    plugins: Sequence[Plugin] = ()
    earlier: Mapping[str, Any] = field(default_factory=dict)
    """What an earlier run of this recipe chose on validation, for when there is none."""
    novelty: float = 1
    """The share of the training rows that a warm start of the same model has not trained on."""
    continues: bool = False
    """Whether the model will get all weights of that earlier run, and so must have its plan."""
    new_items: np.ndarray | None = None
    """If the model starts from trained weights, the items whose first events have come since."""
    judged: np.ndarray | None = None
    """Marks the held-out rows that may take part in a choice; by default all."""
