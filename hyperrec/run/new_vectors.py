"""The vectors that an update adds or changes. They come from the model that made the others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from hyperrec.console import Reporter
from hyperrec.data import Histories, Train, Vocabulary
from hyperrec.data.events import Events
from hyperrec.errors import listing
from hyperrec.hypergraph import TypedHypergraph
from hyperrec.models.base import GraphData, Model
from hyperrec.models.encoder import NewNodes
from hyperrec.models.inference import Inference
from hyperrec.plugins import Plugin, blamed
from hyperrec.ranking.outputs import EVERYWHERE, Vectors
from hyperrec.run.contents import Contents
from hyperrec.run.saved_models import restored
from hyperrec.tasks import CompiledTask


@dataclass(frozen=True)
class NewVectors:
    """Runs a saved run's models on its grown hypergraphs."""

    contents: Contents
    """The run before the update."""
    nodes: Mapping[str, Vocabulary]
    tasks: Sequence[CompiledTask]
    """Both have the new nodes after the old."""
    train: Train
    """The data that the update was given."""
    plugins: Sequence[Plugin]
    reporter: Reporter

    def after(self, known: Histories, active: np.ndarray) -> tuple[Vectors, dict[str, Inference]]:
        """The run's outputs and its models' states with the new nodes.

        Args:
            known: all users' histories, with the new events.
            active: the users of the new events. Theirs and the new users' vectors are read again.
        """
        before, counts = self.contents.outputs(), self.contents.manifest.nodes
        assert isinstance(before, Vectors)
        newcomers = np.arange(counts["user"], len(known))
        changed, grown = np.union1d(active, newcomers), (0, len(newcomers))
        graphs, served = TypedHypergraph(self.tasks, torch.device("cpu")), {}
        users = {EVERYWHERE: before.users["known"], **before.scenario_users}
        fallback = np.pad(before.fallback["known"], grown)
        for key in self.contents.manifest.models or [EVERYWHERE]:
            old = restored(self.contents, key, self.plugins)
            data = GraphData(graphs, self._inputs(old.model), counts)
            served[key] = old.extended(data, Events.of(known.take(newcomers)))
            users[key] = np.pad(users[key], (grown, (0, 0)))
            if len(changed):
                asking = known.take(changed).asking_in(-1 if key == EVERYWHERE else int(key))
                users[key][changed], blank = served[key].users(asking)
                fallback[changed] = blank if key == EVERYWHERE else fallback[changed]
        items = {key: its.states.items.numpy() for key, its in served.items()}
        return replace(
            before,
            nodes=before.nodes | {"item": items.pop(EVERYWHERE)},
            unplaced=before.unplaced | {"item": served[EVERYWHERE].states.unplaced.numpy()},
            users={"known": users.pop(EVERYWHERE)},
            fallback={"known": fallback},
            scenario_items=items,
            scenario_users=users,
        ), served

    def notes(self) -> list[str]:
        """On the run's plug-ins that the new nodes had to go without."""
        given, counts = {plugin.name for plugin in self.plugins}, self.contents.manifest.nodes
        grown = [node for node, ids in self.nodes.items() if len(ids) > counts[node]]
        missing = [
            its["name"]
            for its in self.contents.manifest.plugins
            if its["name"] not in given
            and its["kind"] in ("encoder", "convolution")
            and (its["target"] or "item") in grown
        ]
        note = f"the new nodes go without {listing(missing)}; pass its file with --plugin"
        return [note] if missing else []

    def _inputs(self, model: Model) -> dict[str, object]:
        """By name, those of the encoders that can read the new nodes."""
        inputs, plugins = {}, {plugin.name: plugin for plugin in self.plugins}
        for node in ("item", "user"):
            if not len(ids := self.nodes[node].ids[self.contents.manifest.nodes[node] :]):
                continue
            table = self.train.nodes(node)
            table = table.take(Vocabulary(table[node]).nums(ids)).reset_index(drop=True)
            for name, encoder in model.encoders.named(node):
                arrays = self.contents.output_group(f"encoders/{name}")
                new = NewNodes(table, self.train, arrays, plugins.get(name), self.reporter)
                with blamed(encoder):
                    if (found := encoder.inputs_for(new)) is not None:
                        inputs[name] = found
        return inputs
