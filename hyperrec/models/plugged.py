"""A user's functions as parts of a model, with a check on whatever they return."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from hyperrec.data import Train
from hyperrec.data.vocabulary import as_text
from hyperrec.errors import HyperrecError, listing
from hyperrec.hypergraph import Hypergraph
from hyperrec.models.encoder import NewNodes, NodeEncoder, Setup
from hyperrec.models.features import LENGTH, ByFold, FeatureEncoder
from hyperrec.models.problem import Problem
from hyperrec.nn.conv import CONVS, Conv, FromPyG
from hyperrec.plugins import Plugin


def conv_name(asked: str | None, plugins: Sequence[Plugin]) -> str:
    """The convolution that `model.conv` means. Unset, it is the user's own, or else `none`."""
    own = [plugin.name for plugin in plugins if plugin.kind == "convolution"]
    if asked is None and len(own) > 1:
        raise HyperrecError(
            f"there are several convolutions; set model.conv to one of {listing(own)}"
        )
    known = dict.fromkeys(["none", *CONVS, *own])
    if (name := asked or next(iter(own), "none")) not in known:
        raise HyperrecError(f"model.conv is one of {listing(known, 20)}, not {name!r}")
    return name


def conv_named(name: str, plugins: Sequence[Plugin]) -> Conv | None:
    """What builds that convolution. It is `None` for `none`, and for one that `plugins` lacks."""
    own = {p.name: partial(_PluggedConv, p) for p in plugins if p.kind == "convolution"}
    return own.get(name) or CONVS.get(name)


class _PluggedConv(nn.Module):
    def __init__(self, plugin: Plugin, in_dim: int, out_dim: int) -> None:
        super().__init__()
        self.plugin, self.dim, conv = plugin, out_dim, plugin(in_dim, out_dim)
        if not isinstance(conv, nn.Module):
            raise HyperrecError(f"the convolution {plugin.name} must build a torch module")
        is_pygs = any(kind.__module__.endswith(".hypergraph_conv") for kind in type(conv).__mro__)
        self.conv = FromPyG(conv) if is_pygs else conv

    def forward(self, x: Tensor, graph: Hypergraph) -> Tensor:
        with self.plugin.blamed():
            return shaped(self.conv(x, graph), (len(x), self.dim))


class TaskLosses:
    """The users' objectives, by task. One for a task that the `problem` lacks is refused."""

    def __init__(self, problem: Problem) -> None:
        self._plugins: dict[str, Plugin] = {}
        for plugin in (p for p in problem.plugins if p.kind == "loss"):
            task = str(plugin.target)
            known = [name for name in problem.graphs.tasks if not name.endswith(".interactions")]
            if task not in known:
                raise HyperrecError(
                    f"the loss {plugin.name} is for {task!r}; the tasks are {listing(known, 30)}"
                )
            if self._plugins.setdefault(task, plugin) is not plugin:
                raise HyperrecError(f"the task {task} has two losses")

    def __contains__(self, task: str) -> bool:
        return task in self._plugins

    def __call__(self, task: str, nodes: Tensor, edges: Tensor, graph: Hypergraph) -> Tensor:
        if not len(graph):  # a mean over nothing would stop the run
            return nodes[:0].sum()
        with self._plugins[task].blamed():
            return shaped(self._plugins[task].function(nodes, edges, graph), ())


class _Result(NamedTuple):
    """Of a user's function on all training rows."""

    plugin: Plugin
    made: Any
    reads_events: bool


def run_encoder(plugin: Plugin, setup: Setup) -> tuple[Literal["features", "module"], Setup]:
    """Call a user's encoder function. Returns what kind of result it gave, and a setup with it."""
    train = setup.train(str(plugin.target))
    made = plugin(train, setup.dim)
    if not isinstance(made, nn.Module):
        result = _Result(plugin, _as_frame(made, plugin, train), train.interactions_were_read)
        return "features", replace(setup, loaded=result)
    if train.interactions_were_read:
        raise HyperrecError(
            f"the encoder {plugin.name} reads interactions, so it must return features and no "
            "module: they are computed again for each fold, without its targets"
        )
    return "module", replace(setup, loaded=_Result(plugin, made, False))


class PluggedFeatures(FeatureEncoder):
    """The frame that a user's function returns, with standardised columns, through an MLP.

    Args:
        dim: the width of the result.
        columns: the frame's names for its columns.
        reads_events: whether the function reads interactions. It is then run for each fold.
    """

    spread: Tensor

    def __init__(self, dim: int, columns: list[str], reads_events: bool) -> None:
        super().__init__(dim, len(columns))
        self.dim, self.columns, self.reads_events = dim, columns, reads_events
        self.register_buffer("spread", torch.ones(len(columns)))

    @classmethod
    def configure(cls, setup: Setup) -> dict[str, Any]:
        _, frame, reads_events = setup.loaded
        return {"dim": setup.dim, "columns": [*frame.columns], "reads_events": reads_events}

    def prepare(self, setup: Setup) -> ByFold:
        (plugin, whole, _), folds = setup.loaded, setup.problem.folds
        spread = whole.std(ddof=0).replace(0, 1) * whole.shape[1] ** 0.5 / LENGTH
        self.centre.copy_(torch.tensor(whole.mean().fillna(0).to_numpy()))
        self.spread.copy_(torch.tensor(spread.fillna(1).to_numpy()))
        by_fold: dict[int | None, Tensor] = {None: self._standard(whole)}
        for fold in range(folds.count if folds and self.reads_events else 0):
            train = setup.train(plugin.target, fold)
            by_fold[fold] = self._standard(_as_frame(plugin(train, self.dim), plugin, train))
        return lambda fold: by_fold.get(fold, by_fold[None])

    def inputs_for(self, new: NewNodes) -> ByFold | None:
        if self.reads_events or (plugin := new.plugin) is None:
            return None
        frame = _as_frame(plugin(new.train, self.dim), plugin, new.train)
        x = self._standard(frame.reindex(new.table[plugin.target]))
        return lambda fold: x

    def summary(self, inputs: Any) -> None:  # type: ignore[override]
        return None

    def _standard(self, frame: pd.DataFrame) -> Tensor:
        values = frame.reindex(columns=self.columns) - self.centre.cpu().numpy()
        return torch.tensor(values.fillna(0).to_numpy(np.float32)).to(self.spread) / self.spread


class PluggedModule(NodeEncoder):
    """The module that a user's function returns, from the nodes' numbers to [nodes, dim]."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.dim = dim

    def prepare(self, setup: Setup) -> Plugin:
        self.module = setup.loaded.made.to(setup.problem.device)
        return setup.loaded.plugin

    def forward(self, inputs: Any, nodes: Tensor, fold: int | None) -> Tensor:
        with inputs.blamed(), torch.autocast(nodes.device.type, enabled=False):
            return shaped(self.module(nodes), (len(nodes), self.dim))


def _as_frame(made: Any, plugin: Plugin, train: Train) -> pd.DataFrame:
    """A row for each node, with NaN where the encoder gave none."""
    node = str(plugin.target)
    ids = pd.Index(train.nodes(node)[node])
    with plugin.blamed():
        if isinstance(made, pd.DataFrame | pd.Series):
            frame = pd.DataFrame(made).set_axis(as_text(made.index.to_series()))
            if len(frame) and not frame.index.isin(ids).any():
                raise ValueError(f"its index must hold {node} IDs, not {frame.index[0]!r}")
            frame = frame.reindex(ids)
        else:
            frame = pd.DataFrame(np.asarray(made).reshape(len(made), -1), index=ids)
        frame = frame.set_axis([str(name) for name in frame.columns], axis="columns")
        return frame.astype(float).replace([np.inf, -np.inf], np.nan)


def shaped(result: Any, shape: tuple[int, ...]) -> Tensor:
    """The `result` of a user's code, if it is a tensor of that shape. Else a `ValueError`."""
    if not isinstance(result, Tensor) or result.shape != shape:
        found = list(result.shape) if isinstance(result, Tensor) else type(result).__name__
        raise ValueError(f"it must return a tensor of the shape {list(shape)}, not {found}")
    return result
