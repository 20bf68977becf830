"""Token states from a pretrained language model, whose last layer can be trained."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector

from hyperrec.console import Reporter
from hyperrec.data.ranges import ranges
from hyperrec.encoders.text_models import (
    DEFAULT_MODEL,
    attention_kind,
    cache_path,
    cached,
    loading,
    pinned,
)
from hyperrec.models.features import LENGTH, whitening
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
        texts: one for each node.
        model: an encoder or a causal model, by its name on the Hugging Face hub or its folder.
        tokens: the most that are read of a text.
        device: where the model runs, and the states are kept.
        reporter: for a progress bar.
        ends: divides the texts into parts, which are encoded and cached apart. The first part
            alone decides the centre and the whitening.
        frozen: nothing will train `layer`, so its result is kept on disk in place of its input.
        standard: the `centre` and `white` of other texts, to use for these.
    """

    def __init__(
        self,
        texts: Sequence[str],
        model: str = DEFAULT_MODEL,
        tokens: int = 64,
        device: torch.device | str = "cpu",
        reporter: Reporter | None = None,
        ends: Sequence[int] = (),
        frozen: bool = False,
        standard: tuple[Tensor, Tensor] | None = None,
    ) -> None:
        self.device, self._reporter = torch.device(device), reporter or Reporter(verbose=False)
        with loading(model := pinned(model)) as (name, revision):
            self._model = _LanguageModel(name, revision, self.device)
            ids = self._model.tokenize(texts, tokens)
        self.layer, self.width = self._model.layer, self._model.width
        self.lengths = torch.tensor([len(row) for row in ids], device=self.device)
        self._starts = self.lengths.cumsum(0) - self.lengths
        nodes = torch.arange(len(ids), device=self.device)
        self._parts = [part for part in nodes.tensor_split(list(ends)) if len(part)]
        self._ids = torch.as_tensor(np.concatenate(ids).astype(np.int64), device=self.device)
        run = self._model.run if frozen else self._model.below

        def encoded(part: Tensor) -> Tensor:
            path = cache_path("tokens", model, [tokens, frozen, [texts[n] for n in part.tolist()]])
            found = cached(path, lambda: {"states": self._encode(part, run, self._ids).cpu()})
            return found["states"].to(self.device)

        self._states = self._below = torch.cat([*map(encoded, self._parts)])
        self._model.drop_lower_layers()
        self._weights = parameters_to_vector(self.layer.parameters())
        if not frozen:
            self._run_layer()
        self.means = self._mean_states()
        """Each node's mean token state, as of the last `refresh`."""
        if standard is None:
            centre = self.fitted_means.mean(0)
            standard = centre, whitening(self.fitted_means - centre) * LENGTH
        self.centre, self.white = standard
        self._standardise()

    @property
    def fitted_means(self) -> Tensor:
        """Those of the first part's texts."""
        return self.means[self._parts[0][self.lengths[self._parts[0]] > 0]]

    def where(self, token: str) -> Tensor:
        """[nodes, tokens], true at each occurrence of a token."""
        mask = torch.arange(int(self.lengths.max()), device=self.device) < self.lengths[:, None]
        number = self._model.tokenizer.convert_tokens_to_ids(token)
        return mask.masked_scatter(mask, self._ids == number)

    def end_to_end(self, nodes: Tensor) -> Iterator[Tensor]:
        """The nodes' states in their order, in chunks of [tokens, width]."""
        rows = ranges(*(x[nodes].cpu().numpy() for x in (self._starts, self.lengths)))
        for some in torch.as_tensor(rows, device=self.device).split(_TOKENS_AT_ONCE):
            yield self._states.index_select(0, some)

    def refresh(self) -> None:
        """Bring the remembered states up to the layer's weights, if those have changed."""
        if not torch.equal(parameters_to_vector(self.layer.parameters()), self._weights):
            self._run_layer()
            self.means = self._mean_states()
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

    def _run_layer(self) -> None:
        self._weights = parameters_to_vector(self.layer.parameters())
        self._states = torch.cat(
            [self._encode(p, self._model.last, self._below) for p in self._parts]
        )

    def _mean_states(self) -> Tensor:
        means = torch.zeros(len(self.lengths), self.width, device=self.device)
        for part in self._parts:
            for some, slots, mask in self._chunks(part):
                sums = (self._states[slots] * mask[..., None]).sum(1, dtype=torch.float32)
                means[part[some]] = sums / mask.sum(1, keepdim=True)
        return means

    def _standardise(self) -> None:
        for states in self._states.split(_TOKENS_AT_ONCE):
            states.copy_(self._standard(states))
        self.means = self._standard(self.means).float() * (self.lengths[:, None] > 0)

    def _standard(self, states: Tensor) -> Tensor:
        with mixed_precision(self.device):
            return (states - self.centre) @ self.white

    def _chunks(self, nodes: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Places in `nodes` of about equal length, their tokens' rows, padded, and a mask."""
        lengths, order = self.lengths[nodes].sort(stable=True)
        lengths, order = lengths[lengths > 0], order[lengths > 0]
        if not len(order):
            return
        sizes = (lengths.cumsum(0) // _TOKENS_AT_ONCE).unique_consecutive(return_counts=True)[1]
        for some, length in zip(
            order.split(sizes.tolist()), lengths.split(sizes.tolist()), strict=True
        ):
            steps = torch.arange(int(length[-1]), device=self.device)
            mask = steps < length[:, None]
            yield some, self._starts[nodes[some], None] + steps * mask, mask

    @torch.no_grad()
    def _encode(
        self, part: Tensor, run: Callable[[Tensor, Tensor], Tensor], inputs: Tensor
    ) -> Tensor:
        """The states of a part's tokens, from their rows of `inputs`."""
        count, chunks = int(self.lengths[part].sum()), list(self._chunks(part))
        states = torch.empty(count, self.width, dtype=torch.bfloat16, device=self.device)
        with self._reporter.bar("encoding text", len(chunks), 0) as show:
            for done, (_, slots, mask) in enumerate(chunks, 1):
                states[slots[mask] - self._starts[part[0]]] = run(inputs[slots], mask)[
                    mask
                ].bfloat16()
                show(done, f"{count:,} tokens in all")
        return states


def special_tokens(model: str) -> tuple[str, list[str]]:
    """A BERT-style model's mask, and all the texts that its tokenizer takes for marks."""
    with loading(model) as (name, revision):
        from transformers import AutoTokenizer

        tokenizer: Any = AutoTokenizer.from_pretrained(name, revision=revision)
        if tokenizer.mask_token is None:
            raise ValueError("hiding words needs a model with a mask token, as BERT has")
    return tokenizer.mask_token, tokenizer.all_special_tokens


class _LanguageModel:
    """A Hugging Face model, cut below its last layer. It never uses dropout."""

    def __init__(self, name: str, revision: str, device: torch.device) -> None:
        from transformers import AutoModel, AutoTokenizer

        self.tokenizer: Any = AutoTokenizer.from_pretrained(name, revision=revision)
        self.model: Any = AutoModel.from_pretrained(
            name, revision=revision, dtype=torch.float32, attn_implementation=attention_kind(device)
        ).to(device)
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

        def stop(_: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            given.append(inputs[0])
            raise StopIteration

        with self.layer.register_forward_pre_hook(stop), suppress(StopIteration):
            self.run(ids, mask)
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
            return self.run(torch.zeros_like(mask, dtype=torch.long), mask)

    def run(self, ids: Tensor, mask: Tensor) -> Tensor:
        self.model.eval()
        with mixed_precision(ids.device):
            return self.model(input_ids=ids, attention_mask=mask.long()).last_hidden_state
