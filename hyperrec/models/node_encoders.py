"""A model's node encoders: building them from a config, and summing their features."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal

from pydantic import BaseModel
from torch import Tensor, nn

from hyperrec.errors import HyperrecError
from hyperrec.models import registry
from hyperrec.models.base import GraphData
from hyperrec.models.encoder import Encoder, Loaded, NodeEncoder, Setup
from hyperrec.models.plugged import PluggedFeatures, PluggedModule, run_encoder, shaped
from hyperrec.plugins import Kind, Plugin, blamed

_ADAPTERS: dict[str, type[Encoder]] = {"features": PluggedFeatures, "module": PluggedModule}


class EncoderConfig(BaseModel, frozen=True):
    """What builds an encoder again."""

    name: str
    node: str = "item"
    source: Literal["built-in", "class", "features", "module"] = "built-in"
    """Or a user's class, or what a user's function returned."""
    arguments: dict[str, Any]

    def build(self, kind: Kind, plugins: Sequence[Plugin]) -> Any:
        """The encoder with fresh weights, or `None` if it is a class that `plugins` lacks."""
        if self.source in _ADAPTERS:
            return _ADAPTERS[self.source](**self.arguments)
        if self.source == "built-in":
            return registry.chosen("the run's encoder", self.name, kind)(**self.arguments)
        given = [plugin for plugin in plugins if (plugin.kind, plugin.name) == (kind, self.name)]
        return given[0](**self.arguments) if given else None


def configure(plugin: Plugin, setup: Setup) -> tuple[EncoderConfig, Setup] | None:
    """An encoder's config and the setup to `prepare` it with, or `None` if it has no input."""
    if isinstance(kind := plugin.function, type):
        setup = replace(setup, loaded=setup.problem.loaded.get(plugin, Loaded()).value)
        source = "built-in" if plugin.is_built_in else "class"
    else:
        source, setup = run_encoder(plugin, setup)
        kind = _ADAPTERS[source]
    with plugin.blamed():
        if not issubclass(kind, Encoder):
            raise TypeError("a class must derive from NodeEncoder or HistoryEncoder")
        if (arguments := kind.configure(setup)) is None:
            return None
        config = {"name": plugin.name, "node": plugin.target or "user", "source": source}
        built = EncoderConfig.model_validate(config | {"arguments": arguments})
        # Through JSON, so that training builds it just as a saved run will.
        return EncoderConfig.model_validate_json(built.model_dump_json()), setup


def configure_nodes(
    plugins: Sequence[Plugin], setup: Setup
) -> tuple[list[EncoderConfig], list[Setup]]:
    """The results of `configure`, for the encoders of nodes that have any input."""
    found = [configure(plugin, setup) for plugin in plugins if plugin.kind == "encoder"]
    return [its[0] for its in found if its], [its[1] for its in found if its]


class NodeEncoders(nn.Module):
    """The encoders of a model's users and items.

    Args:
        configs: one for each.
        plugins: the user's. An encoder whose class is not among them is left out.
    """

    def __init__(self, configs: Sequence[EncoderConfig], plugins: Sequence[Plugin]) -> None:
        super().__init__()
        names = [config.name for config in configs]
        for name in (name for name in names if names.count(name) > 1):
            raise HyperrecError(f"two encoders are named {name}")
        self.configs = list(configs)
        self.each = nn.ModuleList(config.build("encoder", plugins) for config in configs)

    def named(self, node: str | None = None) -> Iterator[tuple[str, NodeEncoder]]:
        """Those of one node type, or all, each with its name."""
        for config, encoder in zip(self.configs, self.each, strict=True):
            if isinstance(encoder, NodeEncoder) and node in (None, config.node):
                yield config.name, encoder

    def forward(
        self, graphs: GraphData, node: str, nodes: Tensor, warm: Tensor, fold: int | None, dim: int
    ) -> Tensor | None:
        """The sum of some nodes' features, as [len(nodes), dim], or `None` if no encoder has any.

        What was computed from events reaches only the nodes that the mask `warm` marks.
        """
        total, rows = None, nodes - graphs.first.get(node, 0)
        for name, encoder in self.named(node):
            if name in graphs.inputs:
                with blamed(encoder):
                    x = shaped(encoder(graphs.inputs[name], rows, fold), (len(rows), dim))
                x = x * warm[:, None] if encoder.reads_events else x
                total = x if total is None else total + x
        return total

    def refresh(self, graphs: GraphData) -> None:
        """Bring what each one's inputs cache up to its weights."""
        for name, encoder in self.named():
            if name in graphs.inputs:
                encoder.refresh(graphs.inputs[name])

    def prepare(self, setups: Sequence[Setup]) -> dict[str, Any]:
        """Each one's inputs by name, from the setup that `configure` gave for it."""
        inputs = {}
        for (name, encoder), setup in zip(self.named(), setups, strict=True):
            with blamed(encoder):
                inputs[name] = encoder.prepare(setup)
        return inputs

    def parts(self) -> dict[str, list[nn.Parameter]]:
        """Their weights for a warm start, each under all that decides what they mean."""
        return {
            f"encoder {name}: {encoder.variant}": [*encoder.parameters()]
            for name, encoder in self.named()
            if encoder.variant is not None
        }
