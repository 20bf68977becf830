import pytest
import torch
from torch.nn import functional as F

from hyperrec.training.rows import RowAdam


@pytest.mark.parametrize("every", [1, 10, 100])
def test_a_row_travels_about_as_far_as_under_adamw_however_rare_it_is(every):
    dense, rows = (torch.ones(3, 4, requires_grad=True) for _ in range(2))
    optimizers = {
        dense: torch.optim.AdamW([dense], 1e-3, (0.9, 0.98), weight_decay=0.5),
        rows: RowAdam([rows], 1e-3, 0.98, weight_decay=0.5),
    }
    for step in range(1, 651):
        touched = torch.tensor([0, 1] if step % every == 0 else [0])
        for table, optimizer in optimizers.items():
            table.grad = None
            F.embedding(touched, table, sparse=table is rows).sum().backward()
            optimizer.step()
    assert (1 - rows[:2]).detach() == pytest.approx((1 - dense[:2]).detach(), rel=0.1)
    assert (rows[2] == 1).all()
