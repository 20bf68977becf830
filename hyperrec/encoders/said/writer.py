"""A frozen causal language model that writes a text from one vector, as SAID uses it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hyperrec.encoders.text_models import attention_kind, loading
from hyperrec.nn.precision import has_bfloat16

DEFAULT_WRITER = "distilbert/distilgpt2"
PADDING = -1


class Writer:
    """The model reads its start token and then the vector, which is as wide as a token.

    Texts are rows of token numbers, filled up with `PADDING`.
    """

    def __init__(self, name: str, device: torch.device, **advice: str) -> None:
        dtype = torch.bfloat16 if has_bfloat16(device) else torch.float32
        with loading(name, **advice) as (name, revision):
            from transformers import AutoModelForCausalLM, AutoTokenizer
            from transformers.activations import NewGELUActivation

            self.tokenizer: Any = AutoTokenizer.from_pretrained(name, revision=revision)
            model: Any = AutoModelForCausalLM.from_pretrained(
                name, revision=revision, dtype=dtype, attn_implementation=attention_kind(device)
            )
            for path, module in [*model.named_modules()]:
                if isinstance(module, NewGELUActivation):  # GPT-2's, in one kernel and not eight
                    model.set_submodule(path, nn.GELU("tanh"))
            self.model = model.to(device).eval().requires_grad_(False)
            self.end = self.tokenizer.eos_token_id
            if self.end is None or not self._is_causal():
                raise ValueError("SAID needs a causal model, such as GPT-2 or Llama")
        start = self.tokenizer.bos_token_id
        self._start = self.end if start is None else start
        self._head = model.get_output_embeddings()
        self._head_path = next(path for path, x in model.named_modules() if x is self._head)

    @property
    def embeddings(self) -> Tensor:
        """Of all tokens, as [tokens, width]. They are not the table's rows, which Gemma scales."""
        count = len(self.model.get_input_embeddings().weight)
        return self._embed(torch.arange(count, device=self.model.device))

    def tokenize(self, texts: Sequence[str], most: int) -> np.ndarray:
        """A text that is not cut short ends in the end token, so that decoding stops there."""
        most = min(most, getattr(self.model.config, "max_position_embeddings", most + 1) - 1)
        options = {"add_special_tokens": False, "split_special_tokens": True, "truncation": True}
        rows = self.tokenizer([f" {text}" for text in texts], max_length=most, **options)
        ids = np.full((len(texts), most), PADDING)
        for row, tokens in zip(ids, rows["input_ids"], strict=True):
            row[: len(tokens) + 1] = [*tokens, self.end][:most]
        return ids

    def spell(self, ids: np.ndarray) -> list[str]:
        """The text of each row of [texts, tokens], without its padding."""
        rows = [row[row != PADDING].tolist() for row in ids]
        return [self.tokenizer.decode(row, skip_special_tokens=True).strip() for row in rows]

    def head(self, tokens: Tensor) -> nn.Linear:
        """An output layer for only these tokens."""
        head = nn.Linear(self._head.in_features, len(tokens), bias=False, device="meta")
        for name, values in self._head.named_parameters():
            head.register_parameter(name, nn.Parameter(values[tokens], requires_grad=False))
        return head

    def logits(self, vectors: Tensor, ids: Tensor, head: nn.Module | None = None) -> Tensor:
        """The model's prediction of each token of the texts, end to end.

        Args:
            vectors: one for each text, as [texts, width].
            ids: the texts, as [texts, tokens].
            head: the output layer to use in place of the whole one.

        Returns:
            [all tokens of the texts, tokens of the output layer], in float32.
        """
        ids, head = ids[:, : int((ids != PADDING).sum(1).max())], head or self._head
        # Padding comes last, where a causal model cannot see it, so it needs no mask.
        inputs = torch.cat([self._prompt(vectors), self._embed(ids[:, :-1].clamp(min=0))], dim=1)
        # The model's own forward pass calls the layer, since many scale or cap what it gives.
        self.model.set_submodule(self._head_path, head)
        try:
            with head.register_forward_pre_hook(lambda _, x: x[0][:, 1:][ids != PADDING][None]):
                return self._run(inputs)[0].float()
        finally:
            self.model.set_submodule(self._head_path, self._head)

    @torch.no_grad()
    def loss(self, vectors: Tensor, ids: Tensor) -> Tensor:
        """Of each token, with a softmax over the whole vocabulary."""
        return F.cross_entropy(self.logits(vectors, ids), ids[ids != PADDING], reduction="none")

    @torch.no_grad()
    def write(self, vectors: Tensor, most: int) -> list[str]:
        """The likeliest token at each step."""
        prompt = self._prompt(vectors)
        ids = self.model.generate(
            inputs_embeds=prompt,
            attention_mask=torch.ones_like(prompt[..., 0], dtype=torch.long),
            max_new_tokens=most,
            do_sample=False,
            eos_token_id=self.end,
            pad_token_id=self.end,
        )
        return self.spell(ids.cpu().numpy())

    def _prompt(self, vectors: Tensor) -> Tensor:
        start = self._embed(torch.full((len(vectors), 1), self._start, device=vectors.device))
        return torch.cat([start, vectors[:, None].to(start.dtype)], dim=1)

    def _embed(self, ids: Tensor) -> Tensor:
        return self.model.get_input_embeddings()(ids)

    def _run(self, inputs: Tensor) -> Tensor:
        return self.model(inputs_embeds=inputs, use_cache=False).logits

    @torch.enable_grad()
    def _is_causal(self) -> bool:
        """transformers also loads BERT as a causal model, which could then read the answer.

        A gradient tells. Two outputs would not, since a mixture of experts rounds a token's
        result by which other tokens share its experts.
        """
        inputs = self._embed(torch.tensor([[1, 2]], device=self.model.device)).requires_grad_()
        (gradient,) = torch.autograd.grad(self._run(inputs)[0, 0].mean(), inputs)
        own, later = gradient[0].float().norm(dim=1)
        return bool(later <= 1e-6 * own)
