"""What each of the two processes of `test_team.py` does. It ends with one of them killed."""

import os
import signal
import sys

import torch
from torch import distributed

import hyperrec as hr
from hyperrec.models.fused import plan
from hyperrec.training import loop
from hyperrec.training.distributed import ProcessGroup

distributed.init_process_group("gloo")
rank, settings = distributed.get_rank(), {"train.epochs": 8, "model.text": "none"}

both, one, neither, table = (torch.zeros(4, 2, requires_grad=True) for _ in range(4))
rows = torch.tensor([[0, 1], [1, 1]][rank])
loss = (rank + 1) * both.sum() + torch.nn.functional.embedding(rows, table, sparse=True).sum()
(loss + one.sum() if rank else loss).backward()
mean = ProcessGroup(rank, 2).average([both, one, neither, table], torch.tensor([float(rank)]))
assert (mean.item(), both.grad[0, 0], one.grad[0, 0], neither.grad) == (0.5, 1.5, 0.5, None)
assert table.grad.to_dense()[:, 0].tolist() == [0.5, 1.5, 0, 0]


def fit(**options):
    return hr.fit(sys.argv[1], settings=settings, distributed=True, verbose=False, **options)


fit(out="unbroken").save(f"own-{rank}")
assert fit(out="unbroken", resume=True).manifest.seconds  # finished, which only one can see

dense, plan.Plan.large_table = plan.Plan.large_table, 0
fit().save(f"sparse-{rank}")
plan.Plan.large_table = dense

loop._CHECKPOINT_SHARE, generator = float("inf"), loop._Training._generator


def die_in_the_fourth_epoch(training, step, *arguments):
    if (rank, training.at.epoch, step) == (1, 3, 2):
        os.kill(os.getpid(), signal.SIGKILL)
    return generator(training, step, *arguments)


loop._Training._generator = die_in_the_fourth_epoch
fit(out="killed")
