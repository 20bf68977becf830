"""Token states from a pretrained language model, whose last layer can be trained."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector

from hyperrec.console import Reporter
from hyperrec.encoders.features import LENGTH, whitening
from hyperrec.encoders.text_models import DEFAULT_MODEL, cached, loading
from hyperrec.nn.precision import mixed_precision

_TOKENS_AT_ONCE = 4096
_TOKENS_WITH_GRADIENT = 2048
"""A step's gradient passes through the layer for so many. The others' states come from memory."""


class TokenStates:
    """The states of each node's first `tokens` tokens. A node with an empty text has none.

    They are centred and whitened, by the nodes' mean states under the pretrained weights.
    The layers below the last are run once, and their result is kept on disk. This is no module, so
    that several networks can share it; whichever trains `layer` must hold that.

    Args:
        model: an encoder or a causal model, by its name on the Hugging Face hub or its folder.
    """

    def __init__(
        self,
        texts: Sequence[str],
        model: str = DEFAULT_MODEL,
        tokens: int = 64,
        device: torch.device | str = "cpu",
        reporter: Reporter | None = None,
    ) -> None:
        self.device, self._reporter = torch.device(device), reporter or Reporter(verbose=False)
        with loading(model):
            self._model = _LanguageModel(model, self.device)
            ids = self._model.tokenize(texts, tokens)
        self.layer, self.width = self._model.layer, self._model.width
        self.lengths = torch.tensor([len(row) for row in ids], device=self.device)
        self._starts = self.lengths.cumsum(0) - self.lengths
        flat = torch.as_tensor(np.concatenate(ids).astype(np.int64), device=self.device)
        below = cached("tokens", model, tokens, list(texts), lambda: self._encode(flat).cpu())
        self._model.drop_lower_layers()
        self._below = below.to(self.device)
        self._states = torch.empty_like(self._below)
        self.means = torch.zeros(len(ids), self.width, device=self.device)
        """Each node's mean token state, as of the last `refresh`."""
        self._run_layer()
        means = self.means[self.lengths > 0]
        self.centre = means.mean(0)
        self.white = whitening(means - self.centre) * LENGTH
        self._standardise()

    def refresh(self) -> None:
        """Bring the remembered states up to the layer's weights, if those have changed."""
        if not torch.equal(parameters_to_vector(self.layer.parameters()), self._weights):
            self._run_layer()
            self._standardise()

    def read(self, nodes: Tensor, learn: bool) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """In chunks: places in `nodes`, their states [n, tokens, width], and a mask of tokens.

        With `learn`, some chunks' states are computed anew, with a gradient.
        """
        places = torch.arange(len(nodes), device=self.device)
        groups = [(places, False)]
        if learn:
            places = places[torch.randperm(len(nodes), device=self.device)]
            live = self.lengths[nodes[places]].cumsum(0) <= _TOKENS_WITH_GRADIENT
            groups = [(places[live], True), (places[~live], False)]
        for group, anew in groups:
            for some, slots, mask in self._chunks(nodes[group]):
                table = self._below if anew else self._states
                states = table.index_select(0, slots.flatten()).view(*slots.shape, -1)
                yield (
                    group[some],
                    self._standard(self._model.last(states, mask)) if anew else states,
                    mask,
                )

    @torch.no_grad()
    def _run_layer(self) -> None:
        self._weights = parameters_to_vector(self.layer.parameters())
        for nodes, slots, mask in self._chunks(self._all()):
            states = self._model.last(self._below[slots], mask)
            self._states[slots[mask]] = states[mask].bfloat16()
            self.means[nodes] = (states.float() * mask[..., None]).sum(1) / mask.sum(1, True)

    def _standardise(self) -> None:
        for states in self._states.split(_TOKENS_AT_ONCE):
            states.copy_(self._standard(states))
        self.means = self._standard(self.means).float() * (self.lengths[:, None] > 0)

    def _standard(self, states: Tensor) -> Tensor:
        with mixed_precision(self.device):
            return (states - self.centre) @ self.white

    def _all(self) -> Tensor:
        return torch.arange(len(self.lengths), device=self.device)

    def _chunks(self, nodes: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Places in `nodes` of about equal length, their tokens' rows, padded, and a mask."""
        lengths, order = self.lengths[nodes].sort(stable=True)
        lengths, order = lengths[lengths > 0], order[lengths > 0]
        sizes = (lengths.cumsum(0) // _TOKENS_AT_ONCE).unique_consecutive(return_counts=True)[1]
        for some, length in zip(
            order.split(sizes.tolist()), lengths.split(sizes.tolist()), strict=True
        ):
            steps = torch.arange(int(length[-1]), device=self.device)
            mask = steps < length[:, None]
            yield some, self._starts[nodes[some], None] + steps * mask, mask

    @torch.no_grad()
    def _encode(self, ids: Tensor) -> Tensor:
        below = torch.empty(len(ids), self.width, dtype=torch.bfloat16, device=self.device)
        chunks = list(self._chunks(self._all()))
        with self._reporter.bar("encoding text", len(chunks), 0) as show:
            for done, (_, slots, mask) in enumerate(chunks, 1):
                below[slots[mask]] = self._model.below(ids[slots], mask)[mask].bfloat16()
                show(done, f"{len(ids):,} tokens in all")
        return below


class _LanguageModel:
    """A Hugging Face model, cut below its last layer. It never uses dropout."""

    def __init__(self, name: str, device: torch.device) -> None:
        from transformers import AutoModel, AutoTokenizer

        self.tokenizer: Any = AutoTokenizer.from_pretrained(name)
        self.model: Any = AutoModel.from_pretrained(name, dtype=torch.float32).to(device)
        config = self.model.config
        self.width, config.use_cache = int(config.hidden_size), False
        stacks = [
            module
            for module in self.model.modules()
            if isinstance(module, nn.ModuleList) and len(module) == config.num_hidden_layers
        ]
        if config.is_encoder_decoder or not stacks:
            raise ValueError("it is not one stack of layers, as BERT, GPT-2 and Llama are")
        self.layers, self.layer = stacks[0], stacks[0][-1]
        self.model.requires_grad_(False)

    def tokenize(self, texts: Sequence[str], tokens: int) -> list[list[int]]:
        most = min(tokens, getattr(self.model.config, "max_position_embeddings", tokens) - 2)
        ids = self.tokenizer(list(texts), truncation=True, max_length=most)["input_ids"]
        return [row if text else [] for row, text in zip(ids, texts, strict=True)]

    def below(self, ids: Tensor, mask: Tensor) -> Tensor:
        """What the last layer is given."""
        given = []
        with self.layer.register_forward_pre_hook(lambda _, inputs: given.append(inputs[0])):
            self._run(ids, mask)
        return given[0]

    def drop_lower_layers(self) -> None:
        del self.layers[:-1]
        # Where layers differ, as in Gemma, the model picks a mask by the layer's place.
        if kinds := getattr(self.model.config, "layer_types", None):
            kinds[0] = kinds[-1]

    def last(self, below: Tensor, mask: Tensor) -> Tensor:
        """The model makes its own masks and positions, and the layer gets `below` as its input."""
        below = below.float()
        with self.layer.register_forward_pre_hook(lambda _, inputs: (below, *inputs[1:])):
            return self._run(torch.zeros_like(mask, dtype=torch.long), mask)

    def _run(self, ids: Tensor, mask: Tensor) -> Tensor:
        self.model.eval()
        with mixed_precision(ids.device):
            return self.model(input_ids=ids, attention_mask=mask.long()).last_hidden_state
