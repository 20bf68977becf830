"""Plug-ins as parts of a model, with a check on whatever they return."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from hyperrec.data import Train
from hyperrec.data.vocabulary import as_text
from hyperrec.encoders import FoldFeatures
from hyperrec.encoders.features import LENGTH
from hyperrec.errors import HyperrecError, listing
from hyperrec.hypergraph import Hypergraph
from hyperrec.nn.conv import CONVS, Conv, FromPyG
from hyperrec.plugins import Plugin
from hyperrec.recipes.base import Problem


def chosen_conv(name: str | None, plugins: Sequence[Plugin]) -> Conv | None:
    """By `model.conv`. Unset, it is the user's own if there is one, and else plain means."""
    own = {p.name: partial(_PluggedConv, p) for p in plugins if p.kind == "convolution"}
    if name is None and len(own) > 1:
        raise HyperrecError(
            f"there are several convolutions; set model.conv to one of {listing(own)}"
        )
    known: dict[str, Conv | None] = {"none": None, **CONVS, **own}
    if (name := name or next(iter(own), "none")) not in known:
        raise HyperrecError(f"model.conv is one of {listing(known, 20)}, not {name!r}")
    return known[name]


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
            return _shaped(self.conv(x, graph), (len(x), self.dim))


class TaskLosses:
    """The users' objectives, by task."""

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
            return _shaped(self._plugins[task].function(nodes, edges, graph), ())


class PluggedFeatures(nn.Module):
    """The sum of the users' encoders of one node type."""

    def __init__(self, problem: Problem, node: str, dim: int) -> None:
        super().__init__()
        self.plugins = [p for p in problem.plugins if (p.kind, p.target) == ("encoder", node)]
        built = [_encoder(plugin, problem, node, dim) for plugin in self.plugins]
        self.encoders = nn.ModuleList(encoder for encoder, _ in built)
        self.dim, self.from_events = dim, [from_events for _, from_events in built]

    def add_to(
        self,
        x: Tensor,
        nodes: Tensor,
        fold: int | None,
        warm: Tensor | None = None,
        scale: float = 1,
    ) -> Tensor:
        """What was computed from events speaks only to the `warm` nodes."""
        for plugin, encoder, from_events in zip(
            self.plugins, self.encoders, self.from_events, strict=True
        ):
            with plugin.blamed(), torch.autocast(x.device.type, enabled=False):
                own = encoder(nodes, fold) if isinstance(encoder, FoldFeatures) else encoder(nodes)
                own = _shaped(own, (len(nodes), self.dim))
            x = x + scale * (own * warm[:, None] if from_events and warm is not None else own).to(x)
        return x


def _encoder(plugin: Plugin, problem: Problem, node: str, dim: int) -> tuple[nn.Module, bool]:
    """Features that read interactions are computed again for each fold, as tasks are."""
    split, folds = problem.split, problem.folds
    train = Train(split)
    made = plugin(train, dim)
    if isinstance(made, nn.Module):
        if train.interactions_were_read:
            raise HyperrecError(
                f"the encoder {plugin.name} reads interactions, so it must return features and no "
                "module: they are computed again for each fold, without its targets"
            )
        return made, False

    whole = _features(made, plugin, problem, node)
    centre, spread = whole.mean(), whole.std(ddof=0).replace(0, 1) * whole.shape[1] ** 0.5 / LENGTH

    def standard(frame: pd.DataFrame) -> Tensor:
        values = ((frame.reindex(columns=whole.columns) - centre) / spread).fillna(0).to_numpy()
        return torch.tensor(values, dtype=torch.float32, device=problem.device)

    features, by_fold = standard(whole), dict[int | None, Tensor]()
    if folds and train.interactions_were_read:
        for fold in range(folds.count):
            made = plugin(Train(split, folds.visible(fold, node)), dim)
            by_fold[fold] = standard(_features(made, plugin, problem, node))
    encoder = FoldFeatures(
        lambda fold: by_fold.get(fold, features), len(whole), whole.shape[1], dim
    )
    return encoder, train.interactions_were_read


def _features(made: Any, plugin: Plugin, problem: Problem, node: str) -> pd.DataFrame:
    """A row for each node, with NaN where the encoder gave none."""
    ids = problem.split.data.vocabularies[node].ids
    with plugin.blamed():
        if isinstance(made, pd.DataFrame | pd.Series):
            frame = pd.DataFrame(made).set_axis(as_text(made.index.to_series()))
            if len(frame) and not frame.index.isin(ids).any():
                raise ValueError(f"its index must hold {node} IDs, not {frame.index[0]!r}")
            frame = frame.reindex(ids)
        else:
            frame = pd.DataFrame(np.asarray(made).reshape(len(made), -1), index=ids)
        return frame.astype(float).replace([np.inf, -np.inf], np.nan)


def _shaped(result: Any, shape: tuple[int, ...]) -> Tensor:
    if not isinstance(result, Tensor) or result.shape != shape:
        found = list(result.shape) if isinstance(result, Tensor) else type(result).__name__
        raise ValueError(f"it must return a tensor of the shape {list(shape)}, not {found}")
    return result
