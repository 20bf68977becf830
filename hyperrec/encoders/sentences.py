"""Sentence embeddings from a pretrained model, computed once and kept on disk."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hyperrec.console import Reporter
from hyperrec.data import Split
from hyperrec.encoders.text import (
    TextEncoder,
    item_order,
    item_texts,
    no_text,
    text_cells,
    text_identity,
)
from hyperrec.encoders.text_models import DEFAULT_MODEL, cache_path, cached, loading, pinned
from hyperrec.models.encoder import Loaded, NewNodes, Setup
from hyperrec.models.features import ByFold, FeatureEncoder
from hyperrec.nn.precision import has_bfloat16
from hyperrec.plugins import encoder

_TEXTS_AT_ONCE = 1024
_E5_NAME = re.compile(r"(?i)(?<![a-z0-9])e5[-_](small|base|large)(?!.*instruct)")
_E5_CARD = b'should start with "query: " or "passage: "'


@encoder("item", name="sentence")
class Sentences(FeatureEncoder, TextEncoder):
    """The items' text columns, embedded by a frozen sentence model, through a small network.

    The models are those of Sentence-BERT's library (https://arxiv.org/abs/1908.10084).

    Args:
        dim, width, adaptor: those of a `FeatureEncoder`.
        text_model, tokens, as_documents: as for `embed_sentences`.
        columns: the items' columns that it reads.
    """

    def __init__(
        self,
        dim: int,
        width: int,
        adaptor: bool,
        text_model: str,
        tokens: int,
        columns: list[str],
        as_documents: bool = True,
    ) -> None:
        super().__init__(dim, width, adaptor)
        self.text_model, self.tokens, self.columns = text_model, tokens, columns
        self.as_documents = as_documents

    @classmethod
    def check(cls, split: Split, settings: Any, warm: bool) -> None:
        if not (settings.model.ids or split.data.text_columns):
            raise no_text(settings)

    @classmethod
    def load(cls, split: Split, settings: Any, device: torch.device, reporter: Reporter) -> Loaded:
        if not (columns := split.data.text_columns):
            return Loaded()
        cells, (model, tokens) = split.data.items[columns], cls.reading(settings)
        texts = item_texts(cells.take(item_order(len(cells), settings)))
        vectors = embed_sentences(texts, model, tokens, device, reporter)
        arguments = {"text_model": model, "tokens": tokens, "columns": columns}
        return Loaded((vectors, arguments), text_identity(model, cells))

    @classmethod
    def configure(cls, setup: Setup) -> dict[str, Any] | None:
        if setup.loaded is None:
            return None
        (vectors, arguments), adaptor = setup.loaded, not setup.settings.model.ids
        return {"dim": setup.dim, "width": vectors.shape[1], "adaptor": adaptor, **arguments}

    def prepare(self, setup: Setup) -> ByFold:
        self.fit(setup.loaded[0])
        return self.fixed(setup.loaded[0])

    def inputs_for(self, new: NewNodes) -> ByFold | None:
        if not any(texts := item_texts(text_cells(new.table, self.columns))):
            return None
        reading = self.text_model, self.tokens, "cpu", new.reporter, self.as_documents
        return self.fixed(embed_sentences(texts, *reading))

    def notes(self, inputs: Any) -> list[str]:
        return [f"item text by sentence embeddings, of {self.variant}"]


def embed_sentences(
    texts: Sequence[str],
    model: str = DEFAULT_MODEL,
    tokens: int = 64,
    device: torch.device | str = "cpu",
    reporter: Reporter | None = None,
    as_documents: bool = True,
) -> Tensor:
    """A vector for each text, as [texts, width]. An empty text gets zeros.

    Args:
        texts: they are embedded once, and the result is kept in the cache.
        model: a name on the Hugging Face hub or a folder, which may end in `@REVISION`.
        tokens: how much of each text is read.
        device: where the model runs. The result is on the CPU.
        reporter: for a progress bar.
        as_documents: use the prompt and the modules that the model has for documents.
    """
    distinct, rows = np.unique(np.array(texts, dtype=object), return_inverse=True)
    model = pinned(model)

    def compute() -> dict[str, Tensor]:
        encode = _load(model, tokens, torch.device(device), as_documents)
        return {"vectors": _encode(encode, distinct, reporter or Reporter(verbose=False))}

    path = cache_path("sentences", model, [tokens, as_documents, list(distinct)])
    vectors = cached(path, compute)["vectors"]
    return (vectors.float() * torch.from_numpy(distinct != "")[:, None])[rows]


def _load(model: str, tokens: int, device: torch.device, as_documents: bool) -> Callable[..., Any]:
    with loading(model) as (name, revision):
        from sentence_transformers import SentenceTransformer

        network = SentenceTransformer(name, revision=revision, device=str(device))
    if has_bfloat16(device):
        network.to(torch.bfloat16)
    prompt = _document_prompt(network, name) if as_documents else ""
    _truncate(network, tokens, prompt)
    return partial(network.encode_document, prompt=prompt) if as_documents else network.encode


def _document_prompt(network: Any, name: str) -> str:
    """`encode_document` would stop at `document`, which every model has, if only as empty."""
    for kind in ("document", "passage", "corpus", network.default_prompt_name):
        if prompt := network.prompts.get(kind):
            return prompt
    # E5 declares no prompts. Its card asks for this one where the vectors serve as features.
    card = Path(name, "README.md")
    is_e5 = _E5_NAME.search(Path(name).name) or (card.is_file() and _E5_CARD in card.read_bytes())
    return "query: " if is_e5 else ""


def _truncate(network: Any, tokens: int, prompt: str) -> None:
    """Let each module that tokenizes read the prompt, and then `tokens` more."""
    for module in network.modules():
        tokenizer: Any = vars(module).get("tokenizer")
        if hasattr(tokenizer, "enable_truncation"):  # a static model, which has no limit to set
            extra = len(tokenizer.encode(prompt, add_special_tokens=False))
            tokenizer.enable_truncation(tokens + extra)
        elif hasattr(module, "auto_model"):
            most = tokens + len(module.tokenizer.encode(prompt, add_special_tokens=False))
            module.max_seq_length = min(most, module.max_seq_length or most)


def _encode(encode: Callable[..., Any], texts: np.ndarray, reporter: Reporter) -> Tensor:
    order = np.argsort([len(text) for text in texts], kind="stable")  # so that little is padding
    chunks = []
    with reporter.bar("encoding text", -(-len(texts) // _TEXTS_AT_ONCE), 0) as show:
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            chunk = list(texts[order[start : start + _TEXTS_AT_ONCE]])
            vectors = encode(chunk, batch_size=64, convert_to_tensor=True, show_progress_bar=False)
            chunks.append(vectors.to("cpu", torch.bfloat16))
            show(len(chunks), f"{start + len(chunk):,} of {len(texts):,} texts")
    return torch.cat(chunks)[torch.from_numpy(np.argsort(order))]
