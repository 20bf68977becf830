"""The fused network after training, without its data or any user's code."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from hyperrec.data import Histories
from hyperrec.encoders import (
    Adaptor,
    AttentionExperts,
    BidirectionalTransformer,
    FrozenFeatures,
    HistoryEncoder,
    TokenStates,
    embed_sentences,
)
from hyperrec.encoders.history import events_of
from hyperrec.errors import HyperrecError
from hyperrec.mappings import under, within
from hyperrec.nn.conv import CONVS
from hyperrec.recipes.base import Problem
from hyperrec.recipes.fused.blend import Blend, Reading, UserSide, blended_items
from hyperrec.recipes.fused.counted import Codes, CountedPart
from hyperrec.recipes.fused.encoders import history_encoder, item_texts
from hyperrec.recipes.fused.network import ITEM_LAYERS, Network, TaskLayers
from hyperrec.recipes.fused.plan import Plan
from hyperrec.recipes.fused.settings import FusedSettings
from hyperrec.recipes.markov_pretraining import BackboneSettings
from hyperrec.recipes.placing import place
from hyperrec.recipes.snapshot import NewItems, Snapshot, by_co_members, padded

_CPU = torch.device("cpu")


@torch.no_grad()
def tensors_to_keep(network: Network, blend: Blend | None, problem: Problem) -> dict[str, Tensor]:
    """All that a `FusedSnapshot` reads, but for the final `read` and `popular`."""
    tensors = within("history", network.history.state_dict())
    tensors["targeted"] = torch.tensor([isinstance(network.history, BidirectionalTransformer)])
    if blend:
        codes = blend.counted.codes
        tensors |= {"sent": codes.sent, "scenarios": torch.tensor(codes.scenarios)}
        tensors |= {"shares": blend.counted.shares, "weights": blend.weights}
        tensors |= within("terms", dict(zip(blend.names, blend.weights[:, None], strict=True)))
    plugged = [p for p in problem.plugins if p.kind == "convolution" or p.target == "item"]
    if plugged or network.shape.text in ("said", "ubert"):
        return tensors
    text, tokens = problem.pretrained.text, problem.pretrained.tokens
    tensors |= {
        "features": network.all_features(None),
        "trained": torch.tensor([len(network.warm)]),
    }
    tensors |= within("layers", network.item_tasks.state_dict())
    if network.text and text is not None:
        tensors |= {"text": text.half()} | within("encoder", network.text.state_dict())
    if tokens:
        tensors |= {"centre": tokens.centre, "white": tokens.white}
        tensors |= within("layer", tokens.layer.state_dict())
    return tensors


@dataclass
class FusedSnapshot(Snapshot):
    """Without `features`, its encoders cannot be run again, and co-members place new items."""

    plan: Plan
    shape: FusedSettings
    backbone: BackboneSettings | None
    text_columns: list[str]
    text_model: str
    """As `NAME@REVISION`. Runs up to format 3 have none, and gave the model no document prompt."""
    _candidates: Tensor | None = field(default=None, init=False)

    @classmethod
    def of(
        cls, tensors: dict[str, Tensor], shape: FusedSettings, chosen: Mapping[str, Any]
    ) -> Self:
        plan = Plan.of(chosen)
        backbone = BackboneSettings(**chosen["backbone"]) if "backbone" in chosen else None
        text = chosen["text_columns"], chosen.get("text_model", "")
        return cls(tensors, plan, shape, backbone, *text)

    @torch.no_grad()
    def users(
        self, histories: Histories, items: Tensor, in_scenario: np.ndarray | None = None
    ) -> tuple[Tensor, Tensor]:
        if self._candidates is None:
            self._candidates = items[:, : self.plan.dim].contiguous()
        read, candidates = self.tensors["read"], self._candidates
        readable = (histories.weight > 0) & self._known[histories.item]
        states = self._history.states(
            read, events_of(histories, readable & self.plan.has_histories, in_scenario)
        )
        reading = Reading(histories, states, states)
        if self.plan.spectral:
            users = UserSide(candidates, self._codes, self.plan).users(
                reading, self.tensors["weights"]
            )
        else:
            users = reading.unblended(candidates, self.plan)
        blank = torch.from_numpy(
            np.bincount(histories.query[readable], minlength=len(histories)) == 0
        )
        return torch.where(blank[:, None], self.tensors["popular"], users), blank

    def shift(self, scenario: int) -> Tensor | float:
        return self._codes.shifts(np.array([scenario]), self.plan.dim) if self.plan.spectral else 0

    @torch.no_grad()
    def extended(self, items: Tensor, new: NewItems) -> tuple[Self, Tensor, Tensor]:
        tensors, old, count = dict(self.tensors), len(items), len(items) + len(new.table)
        if "features" not in tensors:
            tensors["read"], _ = by_co_members(tensors["read"], new)
            vectors, lost = by_co_members(items, new)
            tensors |= {name: padded(tensors[name], count) for name in tensors.keys() & {"sent"}}
            return replace(self, tensors=tensors), vectors[old:], lost[old:]

        x, text = self._text_features(new)
        tensors["features"] = torch.cat([tensors["features"], F.normalize(x)])
        if text is not None:
            tensors["text"] = torch.cat([tensors["text"], text.half()])
        conv = CONVS.get(self.shape.conv or "none")
        layers = self._built(
            "layers",
            lambda: TaskLayers(new.graphs, "item", self.plan, self.shape.fusion, ITEM_LAYERS, conv),
        )
        layers.listen(tensors["features"], None)
        read, candidates = layers(
            x, torch.arange(old, count), torch.zeros(len(x), dtype=torch.bool)
        )
        tensors["read"] = torch.cat([tensors["read"], read])
        candidates = torch.cat([items[:, : self.plan.dim], candidates])
        vectors, lost = place(candidates, candidates.any(1), new.graphs.over("item").values())
        if self.plan.spectral:
            text = tensors["text"].float() if "text" in tensors else None
            shares = padded(tensors["shares"], count)
            counted = CountedPart(
                new.graphs, text, self.plan, self._codes.scenarios, shares, tensors["sent"]
            )
            weights = {name: tensors.get(f"terms/{name}", 0) for name in counted.terms}
            tensors["sent"], vectors = counted.codes.sent, blended_items(vectors, counted, weights)
        return replace(self, tensors=tensors), vectors[old:], lost[old:]

    def _text_features(self, new: NewItems) -> tuple[Tensor, Tensor | None]:
        """The new items' features, which have no ID vectors, and their frozen text vectors."""
        shape, tensors, dim = self.shape, self.tensors, self.plan.dim
        if "text" not in tensors:
            return torch.zeros(len(new.table), dim), None
        for column in set(self.text_columns) - set(new.table):
            raise HyperrecError(
                f"the run read the items' {column!r}, and the data has no such column"
            )
        texts = item_texts(new.table[self.text_columns])
        if not any(texts):
            return torch.zeros(len(texts), dim), torch.zeros(len(texts), tensors["text"].shape[1])
        reading = texts, self.text_model or shape.language_model, shape.tokens, _CPU, new.reporter
        if shape.text == "precise":
            tokens = TokenStates(*reading, standard=(tensors["centre"], tensors["white"]))
            text = tokens.means.clone()
            tokens.layer.load_state_dict(under("layer", self.tensors))
            tokens.refresh()
            experts = self._built(
                "encoder",
                lambda: AttentionExperts(tokens, dim // 2, shape.experts, shape.top_experts),
            )
            return F.pad(experts(), (dim - dim // 2, 0)), text
        text = embed_sentences(*reading, as_documents=bool(self.text_model))
        kind = FrozenFeatures if shape.ids else Adaptor
        trained = tensors["text"][: int(tensors["trained"])].float()
        return self._built("encoder", lambda: kind(text, dim, like=trained))(), text

    @cached_property
    def _history(self) -> HistoryEncoder:
        def build() -> HistoryEncoder:
            backbone = self.backbone.transformer() if self.backbone else None
            return history_encoder(backbone, self.plan, self.shape, bool(self.tensors["targeted"]))

        return self._built("history", build)

    @cached_property
    def _codes(self) -> Codes:
        return Codes(
            self.tensors["sent"], self.tensors["scenarios"].numpy(), self.plan.single_items
        )

    @cached_property
    def _known(self) -> np.ndarray:
        return self.tensors["read"].any(1).numpy()

    def _built[Module: torch.nn.Module](self, name: str, build: Callable[[], Module]) -> Module:
        with torch.random.fork_rng([]):  # the caller's random numbers stay as they are
            module = build().eval()
        # A hyperedge that training never saw has no learned vector.
        fresh = module.state_dict()
        module.load_state_dict(
            {key: padded(x, len(fresh[key])) for key, x in under(name, self.tensors).items()}
        )
        return module
