"""Which weights of a fused model learn at which rate."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.optim import SGD, AdamW, Optimizer

from hyperrec.models.fused.model import FusedModel
from hyperrec.training import Stage
from hyperrec.training.rows import RowAdam

_BETA = 0.98
_DESCENT_RATE = 0.3
_LONGEST_NEW = 1
"""Of a new item's ID vector. A trained one is about half as long."""


def adam(groups: list[dict], sparse: set[Tensor], weight_decay: float) -> list[Optimizer]:
    """AdamW over some parameter groups, and `RowAdam` over the `sparse` tables among them."""
    dense, rows = (
        [g | {"params": [p for p in g["params"] if (p in sparse) == wanted]} for g in groups]
        for wanted in (False, True)
    )
    return [
        AdamW(dense, betas=(0.9, _BETA), weight_decay=weight_decay, fused=True),
        RowAdam(rows, 0, _BETA, weight_decay),
    ]


def ranking_optimizers(model: FusedModel, lr: float, weight_decay: float) -> list[Optimizer]:
    """Over all that the ranking loss trains, each kind of weight at its own multiple of `lr`."""
    config, (ids, *others) = model.config, model.id_tables().values()
    hyperedges = model.hyperedge_tables()
    encoders = [model.history, *(encoder for _, encoder in model.encoders.named())]
    frozen = {p for encoder in encoders for p in encoder.frozen}
    frozen |= {*model.correction.parameters()} if model.correction else set()
    free = {name: p for name, p in model.named_parameters() if p not in frozen}
    scales = [p for name, p in free.items() if p.dim() != 2 or name.endswith("bias")]
    scales.append(model.scenario_vectors)
    # What items share should outrun the ID vectors. But pooling has little else to train.
    id_rate = 1.2 if config.has_histories and not config.reads_order else 0.35
    # Single events are too little evidence for a quick hyperedge vector.
    hyperedge_rate = 4 if config.has_histories else 0.35
    groups: list[dict] = [
        {"params": [*hyperedges.values()], "lr": hyperedge_rate * lr},
        {"params": [ids.weight], "lr": (1.5 if model.ids_stand_alone else id_rate) * lr},
        {"params": [table.weight for table in others], "lr": 4 * lr},
        {"params": scales, "lr": 3 * lr, "weight_decay": 0},
    ]
    special = {p for group in groups for p in group["params"]}
    groups.append({"params": [p for p in free.values() if p not in special], "lr": lr})
    tasks = [*model.item_layers.reader.sparse, *model.user_layers.reader.sparse]
    sparse = {*map(hyperedges.get, tasks), *(t.weight for t in (ids, *others) if t.sparse)}
    return adam(groups, sparse, weight_decay)  # type: ignore[arg-type]


def catching_up(stage: Stage, table: Tensor, new: Tensor) -> Stage:
    """The stage from trained weights, in whose few steps a sudden best-seller must be learned.

    Args:
        stage: one of the ranking loss.
        table: [items, d], the ID vectors.
        new: the numbers of the items whose first events have come since those were trained.
    """

    @torch.no_grad()
    def prepare() -> None:
        # Without events an item went without its ID vector, which is still random.
        table[new] = 0

    @torch.no_grad()
    def shorten(*_: object) -> None:
        # Normalising has a huge slope at 0, and a very long vector could never turn again.
        table[new] = table[new].renorm(2, 0, _LONGEST_NEW)

    def optimizers() -> list[Optimizer]:
        # Adam moves every row alike, and plain descent each by the number of its events.
        descent = SGD([table], _DESCENT_RATE)
        descent.register_step_post_hook(shorten)
        return [*stage.optimizers(), descent]

    return replace(stage, prepare=prepare, optimizers=optimizers)
