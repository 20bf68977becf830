"""Runs of the formats 1 to 3, as runs of today's. Nothing else knows how those were laid out.

Their users' and items' vectors stay as they are, and so do the lists. Format 3 also kept
"snapshots" of its models, which become a config, weights and `NodeStates`.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F

from hyperrec.data import Feedback, Vocabulary
from hyperrec.data.events import NOTHING, Events
from hyperrec.encoders.said.writer import DEFAULT_WRITER
from hyperrec.encoders.text_models import DEFAULT_MODEL
from hyperrec.mappings import under, within
from hyperrec.models.base import GraphData, Items, Queries, Users, bags
from hyperrec.models.features import FeatureEncoder
from hyperrec.models.fused.config import FusedConfig, TaskConfig
from hyperrec.models.fused.model import FusedModel
from hyperrec.models.linear import LinearConfig, LinearModel
from hyperrec.models.node_encoders import EncoderConfig
from hyperrec.plugins import Plugin
from hyperrec.ranking.outputs import EVERYWHERE
from hyperrec.run.contents import Contents
from hyperrec.run.manifest import FORMAT, Layout, Manifest, SavedModel

type Arrays = dict[str, np.ndarray]


class Format3Config(LinearConfig, frozen=True):
    """The arguments of a `Format3Model`."""

    kind: Literal["format 3"] = "format 3"  # type: ignore[assignment]
    network: FusedConfig
    weights: tuple[float, float]
    """Of the network's state, and of the history's mean item."""
    places_items: bool
    """Whether the network can give a new item its whole vector."""
    scenarios: tuple[int, ...] = ()
    """Those that have a column before the last."""
    code_length: float | None = None
    """If no two items shared a user, a code's typical length."""


class Format3Model(LinearModel):
    """A `FusedModel`'s history encoder, and the counted columns that followed its own.

    A row of `read` is the network's two vectors of an item, and then the item's code. A user is

        [a · state + b · mean item, mean code, the scenario's mark, 1]

    A new item's counted columns cannot be computed, nor can its features by some encoders. Then
    its co-members place it.
    """

    config: Format3Config

    def __init__(self, config: Format3Config, plugins: Sequence[Plugin] = ()) -> None:
        super().__init__(config)
        self.network = FusedModel(config.network)
        self.scenario, self.counted = self.network.scenario, config.dim - config.network.dim
        vars(self)["encoders"] = self.network.encoders

    def load_state_dict(self, state_dict: Mapping[str, Any], *args: Any, **options: Any) -> Any:
        """A snapshot lacks the weights that only training used, so those stay as they are."""
        return super().load_state_dict(self.state_dict() | dict(state_dict), *args, **options)

    def encode_items(
        self, graphs: GraphData, nodes: Tensor | None = None, fold: int | None = None
    ) -> Items:
        if self.config.places_items:
            read, scored, sent = self.network.encode_items(graphs)
            return Items(torch.cat([read, scored], 1), scored, sent)
        scored = super().encode_items(graphs).scored
        codes = self.counted and self.counted - len(self.config.scenarios) - 1
        width = 2 * self.config.network.dim + codes
        return Items(scored.new_zeros(len(scored), width), scored)

    def encode_users(
        self, graphs: GraphData, items: Tensor, queries: Queries, features: Tensor | None = None
    ) -> Users:
        vectors, blank = super().encode_users(graphs, items, queries)
        return Users(vectors + self.shifts(queries.scenario), blank)

    def sent_by_users(self, items: Tensor, events: Events) -> Tensor:
        config, network, history = self.config, self.config.network, self.network.history
        read, rest = items[:, : network.dim], items[:, network.dim :]
        states = history(read, events, np.full(len(events.lengths), NOTHING))
        states = history.states(read, events) if network.has_histories else states
        age = events.last[events.owner] - np.arange(len(events.item))
        faded = events.weight * (0.6**age if network.reads_order else 1)
        sums = bags(events._replace(weight=faded), rest) @ rest
        mean, codes = F.normalize(sums[:, : network.dim]), F.normalize(sums[:, network.dim :])
        if config.code_length:
            size = np.bincount(events.owner, faded**2, len(states)).clip(1e-24) ** 0.5
            codes = (
                sums[:, network.dim :] / torch.tensor(size * config.code_length).float()[:, None]
            )
        users = torch.cat([config.weights[0] * states + config.weights[1] * mean, codes], 1)
        if self.counted:
            users = F.pad(F.pad(users, (0, len(config.scenarios))), (0, 1), value=1)
        return users * torch.from_numpy(events.lengths > 0)[:, None]

    def shifts(self, scenario: np.ndarray) -> Tensor:
        marks = torch.from_numpy(scenario[:, None] == np.array(self.config.scenarios)).float()
        return F.pad(marks, (self.config.dim - marks.shape[1] - 1, 1))


def migrated(
    old: dict[str, Any], arrays: dict[str, Arrays], tables: dict[str, pd.DataFrame]
) -> Contents:
    """The run whose manifest and files these are. The arguments are changed."""
    tables["events"]["feedback"] = np.int8(Feedback.TARGET)
    if old["scenarios"]:
        scenario = Vocabulary(old["scenarios"]).nums(tables["events"]["scenario"])
        arrays["histories"]["known/columns/scenario"] = scenario.astype(np.int32)
    contents = Contents(
        Manifest(**old | {"format": FORMAT, "layout": _layout(old)}), arrays, tables
    )
    _mark_listed_items(contents)
    outputs = arrays["outputs"]
    snapshots, ratings, said = (_popped(name, outputs) for name in ("snapshots", "ratings", "said"))
    outputs |= within("encoders/said", said) | within("encoders/ubert", ratings)
    for key in dict.fromkeys(name.partition("/")[0] for name in snapshots):
        snapshot = under(key, snapshots)
        convert = _linear if "table" in snapshot else _fused
        config, weights, states = convert(contents, key, snapshot)
        states |= {"popular": snapshot["popular"], "unplaced": outputs["unplaced/item"]}
        if config.user_tasks:
            known = outputs["users/known" if key == EVERYWHERE else f"scenario_users/{key}"]
            placed = ~outputs["fallback/known"][:, None]
            states["sent_by_users"] = (known - weights.get("offset", 0)) * placed
        prefix = f"migrated.{key}."
        arrays["weights"] |= {prefix + name: x for name, x in weights.items()}
        outputs |= within(f"states/{key}", states)
        contents.manifest.models[key] = SavedModel(config=config.model_dump(), prefix=prefix)
    return contents


def _popped(group: str, arrays: Arrays) -> Arrays:
    return {name: arrays.pop(f"{group}/{name}") for name in [*under(group, arrays)]}


def _layout(old: Mapping[str, Any]) -> Layout:
    """With the parts under today's names, so that a warm start finds them."""
    parts, text = dict[str, list[str]](), old["settings"].get("model", {}).get("text")
    for name, weights in old.get("parts", {}).items():
        name = re.sub(r"^(history encoder: (?!mpt)\w+), small$", r"\1", name)
        name = re.sub(r"^text (encoder: \w+,|model:)", f"encoder {text}:", name)
        name = re.sub(r"^(encoder [^:]+)$", r"\1: ", name)
        parts.setdefault(name, []).extend(weights)
    tables = {name: old.get(name, {}) for name in ("id_tables", "hyperedge_tables")}
    return Layout(**tables, parts=parts)


def _mark_listed_items(contents: Contents) -> None:
    """The catalogue shows only in the tasks that were made of it."""
    nodes, listed = contents.tables["nodes"], np.zeros(contents.manifest.nodes["item"], bool)
    for task in contents.manifest.tasks:
        if task.node == "item" and not task.reads_interactions:
            listed[contents.memberships(task.name).node] = True
    nodes["listed"], nodes["retired"] = False, False
    nodes.loc[nodes["type"] == "item", "listed"] = listed


def _user_tasks(manifest: Manifest) -> list[str]:
    return [t.name for t in manifest.tasks if t.node == "user" and t.kind != "Interactions"]


def _linear(contents: Contents, key: str, snapshot: Arrays) -> tuple[LinearConfig, Arrays, Arrays]:
    config = LinearConfig(
        dim=snapshot["table"].shape[1],
        power=snapshot["power"].item(),
        weighted=snapshot["weighted"].item(),
        offset=True,
        user_tasks=_user_tasks(contents.manifest),
    )
    return config, {"offset": snapshot["offset"]}, {"read": snapshot["table"]}


def _fused(contents: Contents, key: str, snapshot: Arrays) -> tuple[LinearConfig, Arrays, Arrays]:
    manifest, outputs = contents.manifest, contents.arrays["outputs"]
    chosen, settings = manifest.chosen, manifest.settings["model"]
    items = outputs["nodes/item" if key == EVERYWHERE else f"scenario_items/{key}"]
    places_items = "features" in snapshot and not chosen["spectral"]
    tasks = _item_tasks(manifest, snapshot) if places_items and settings["fusion"] != "none" else []
    encoders, weights = _text_encoder(contents, snapshot, places_items)
    weights = {f"encoders.each.0.{name}": x for name, x in weights.items()}
    weights |= {f"history.{name}": x for name, x in under("history", snapshot).items()}
    weights |= {f"item_layers.{name}": x for name, x in under("layers", snapshot).items() if tasks}
    network = FusedConfig(
        dim=chosen["dim"],
        nodes={"item": 1},
        tasks=tasks,
        encoders=encoders,
        history=_history_encoder(chosen, settings, snapshot["targeted"].item()),
        has_histories=chosen["has_histories"],
        reads_order=chosen["sequence"] != "pool",
        fusion=settings["fusion"],
        conv=settings["conv"] or "none" if tasks else "none",
        temperature=1,
        scenario=None if key == EVERYWHERE else int(key),
    )
    read, own = [snapshot["read"], items[:, : network.dim]], dict[str, Any]()
    own["weights"] = 1, 0 if network.has_histories else 0.2
    if chosen["spectral"]:
        read.append(codes := snapshot["sent"])
        own = {"weights": snapshot["weights"][[0, 2]].tolist()}
        own["scenarios"] = snapshot["scenarios"].tolist()
        if chosen["single_items"]:
            own["code_length"] = float(np.linalg.norm(codes) / len(codes) ** 0.5)
    sizes = {"dim": items.shape[1], "power": 1, "weighted": True, "places_items": places_items}
    config = Format3Config(**sizes, user_tasks=_user_tasks(manifest), network=network, **own)
    states = {"read": np.hstack(read) * snapshot["read"].any(1, keepdims=True)}
    states |= {"sent_by_items": snapshot["features"]} if tasks else {}
    return config, {f"network.{name}": x for name, x in weights.items()}, states


def _item_tasks(manifest: Manifest, snapshot: Arrays) -> list[TaskConfig]:
    tasks, learned = [], 0
    for task in (task for task in manifest.tasks if task.node == "item"):
        given = not task.reads_interactions
        count = len(snapshot[f"layers/reader.hyperedges.{learned}"]) if given else 0
        tasks.append(
            TaskConfig(name=task.name, node="item", num_hyperedges=count, from_events=not given)
        )
        learned += given
    return tasks


def _history_encoder(
    chosen: Mapping[str, Any], settings: Mapping[str, Any], targeted: bool
) -> EncoderConfig:
    name = "precise-targeted" if targeted else chosen["sequence"]
    arguments = {"dim": chosen["dim"], "dropout": 0, "length": None}
    if name != "pool":
        arguments["length"] = settings["length"]
    if name == "mpt":
        own = {"name": settings["backbone"], "backbone": chosen["backbone"]}
        arguments |= own | {"rank": settings["lora"]}
    elif name != "pool":
        arguments |= {"layers": chosen["layers"]}
        arguments |= {} if name == "gru" else {"heads": settings["heads"]}
    return EncoderConfig(name=name, arguments=arguments)


def _text_encoder(
    contents: Contents, snapshot: Arrays, places_items: bool
) -> tuple[list[EncoderConfig], Arrays]:
    """It is wanted to rate, to decode, or to place new items. Returns it, and its weights."""
    manifest, settings = contents.manifest, contents.manifest.settings["model"]
    name, chosen, weights = settings["text"], manifest.chosen, under("encoder", snapshot)
    model = settings["text_model"] or (DEFAULT_WRITER if name == "said" else DEFAULT_MODEL)
    own: dict[str, Any] = {
        "tokens": settings["text_tokens"] or 64,
        "columns": chosen["text_columns"],
    }
    if name == "said":
        own = {"width": 1, "adaptor": False, "columns": chosen["said"]["attributes"]}
        own |= {"epochs": 0, "lr": 1}
    elif name == "ubert":
        rater = contents.output_group("encoders/ubert/weights")
        weights = {f"rater.{name}": x for name, x in rater.items()}
        own = {f"{node}s": len(rater[f"{node}.embeddings"]) for node in ("user", "item")}
        own |= {"options": manifest.settings["ubert"], "domains": len(rater["shares"])}
        own |= {"states": 1, "words": 1}
    elif not (places_items and "text" in snapshot):
        return [], {}
    elif name == "precise":
        names = manifest.layout.parts[f"encoder precise: {model}"][len(weights) :]
        layer = [contents.arrays["weights"][its] for its in names]
        weights = {f"experts.{name}": x for name, x in weights.items()}
        weights |= {f"layer.{n}": x for n, x in enumerate(layer)}
        weights |= {name: snapshot[name] for name in ("centre", "white")}
        own |= {"width": len(snapshot["centre"]), "layer": [list(x.shape) for x in layer]}
        own |= {"experts": settings["experts"], "top": settings["top_experts"]}
    else:
        text = torch.from_numpy(snapshot["text"][: snapshot["trained"].item()]).float()
        own |= {"width": text.shape[1], "adaptor": not settings["ids"], "as_documents": False}
        with torch.random.fork_rng([]):
            (fitted := FeatureEncoder(1, own["width"], own["adaptor"])).fit(text)
        weights |= {name: x.numpy() for name, x in fitted.named_buffers()}
    arguments = {"dim": chosen["dim"], "text_model": model} | own
    return [EncoderConfig(name=name, arguments=arguments)], weights
