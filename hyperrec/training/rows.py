"""An optimiser for tables of which a step touches few rows."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer


class RowAdam(Optimizer):
    """Moves only the rows of a sparse gradient, and about as far as AdamW would in the end.

    AdamW spreads a gradient's effect over many steps, in which a rare row is not read anyway. So
    this has no momentum. The mean square is one number a row, and like the weights it decays for
    the steps that the row missed. `SparseAdam` leaves that out, and so starves the rare rows.
    """

    def __init__(
        self, params: Iterable[Any], lr: float, beta: float = 0.98, weight_decay: float = 0
    ) -> None:
        super().__init__(params, {"lr": lr, "beta": beta, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        """Update the rows that each table's sparse gradient names. `closure` is not used."""
        for group in self.param_groups:
            for table in group["params"]:
                if table.grad is not None:
                    self._move(table, group["lr"], group["beta"], group["weight_decay"])

    def _move(self, table: Tensor, lr: float, beta: float, decay: float) -> None:
        state, gradient = self.state[table], table.grad.coalesce()  # type: ignore[union-attr]
        if not state:
            state.update(step=0, square=table.new_zeros(len(table)), at=table.new_zeros(len(table)))
        state["step"] += 1
        rows, values = gradient.indices()[0], gradient.values()
        missed = state["step"] - state["at"][rows]
        square = state["square"][rows] * beta**missed + (1 - beta) * values.square().mean(1)
        state["square"][rows], state["at"][rows] = square, state["step"]
        rate = lr / ((square / (1 - beta ** state["step"])).sqrt() + 1e-8)
        moved = table.index_select(0, rows).mul_((1 - lr * decay) ** missed[:, None])
        table.index_copy_(0, rows, moved.addcmul_(values, rate[:, None], value=-1))
