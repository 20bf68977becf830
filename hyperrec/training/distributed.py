"""The processes that train one model together, under `torchrun`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch import distributed as dist

from hyperrec.errors import HyperrecError

_NONE, _DENSE = -2, -1


@dataclass(frozen=True)
class ProcessGroup:
    """This process's place in data-parallel training. By default it trains alone.

    Each process has the whole model and all the data. Only the main one reads or writes the run.

    Args:
        rank: this process's number, from 0.
        size: the number of processes.
    """

    rank: int = 0
    size: int = 1

    @property
    def is_main(self) -> bool:
        """Whether this is the process of rank 0."""
        return self.rank == 0

    def broadcast[T](self, value: T) -> T:
        """The main process's `value`, in every process. All of them must call it."""
        box = [value]
        if self.size > 1:
            dist.broadcast_object_list(box)
        return box[0]

    def align(self, model: nn.Module) -> None:
        """Give every process the main one's weights."""
        for weights in model.state_dict().values() if self.size > 1 else ():
            dist.broadcast(weights, 0)

    def average(self, parameters: Sequence[Tensor], losses: Tensor) -> Tensor:
        """Give every process the mean of the gradients. Returns that of the losses."""
        if self.size == 1:
            return losses
        # A parameter may have had no part in one process's share of a step.
        kinds = torch.stack(self._gathered(losses.new_tensor([*map(_kind, parameters)]).long()))
        dense = []
        for parameter, kind in zip(parameters, kinds.amax(0).tolist(), strict=True):
            if kind == _DENSE:
                if parameter.grad is None:
                    parameter.grad = torch.zeros_like(parameter)
                dense.append(parameter.grad)
            elif kind != _NONE:
                parameter.grad = self._mean_of_rows(parameter, kind)
        flat = torch.cat([x.flatten() for x in (*dense, losses)]).div_(self.size)
        dist.all_reduce(flat)
        *means, losses = flat.split([x.numel() for x in (*dense, losses)])
        for gradient, mean in zip(dense, means, strict=True):
            gradient.copy_(mean.view_as(gradient))
        return losses

    def _mean_of_rows(self, table: Tensor, most: int) -> Tensor:
        """Only the touched rows travel, padded to one number, since NCCL has no sparse tensors."""
        rows, values = (
            table.new_full((most,), -1, dtype=torch.long),
            table.new_zeros(most, table.shape[1]),
        )
        if table.grad is not None:
            own = table.grad.coalesce()
            rows[: len(own.values())], values[: len(own.values())] = own.indices()[0], own.values()
        rows, values = (torch.cat(self._gathered(x)) for x in (rows, values / self.size))
        real = rows >= 0
        return torch.sparse_coo_tensor(
            rows[real][None], values[real], table.shape, check_invariants=False
        )

    def _gathered(self, x: Tensor) -> list[Tensor]:
        found = [torch.empty_like(x) for _ in range(self.size)]
        dist.all_gather(found, x)
        return found


def _kind(parameter: Tensor) -> int:
    """Of its gradient; for a sparse one, the number of rows."""
    if parameter.grad is None:
        return _NONE
    return len(parameter.grad.coalesce().values()) if parameter.grad.is_sparse else _DENSE


@contextmanager
def joined(device: torch.device) -> Iterator[ProcessGroup]:
    """Join the other processes, given this one's device. A group that the caller made is used."""
    if device.type == "cuda":
        torch.cuda.set_device(device)
    ours = not dist.is_initialized()
    if ours:
        if "WORLD_SIZE" not in os.environ:
            raise HyperrecError("distributed training must be started by `torchrun`")
        dist.init_process_group(dist.get_default_backend_for_device(device))
    try:
        yield ProcessGroup(dist.get_rank(), dist.get_world_size())
    finally:
        if ours:
            dist.destroy_process_group()
