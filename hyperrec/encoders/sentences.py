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
from hyperrec.encoders.text_models import DEFAULT_MODEL, cache_path, cached, loading, pinned
from hyperrec.nn.precision import has_bfloat16

_TEXTS_AT_ONCE = 1024
_E5_NAME = re.compile(r"(?i)(?<![a-z0-9])e5[-_](small|base|large)(?!.*instruct)")
_E5_CARD = b'should start with "query: " or "passage: "'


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
        model: a name on the Hugging Face hub or a folder, which may end in `@REVISION`.
        tokens: how much of each text is read.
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

        encoder = SentenceTransformer(name, revision=revision, device=str(device))
    if has_bfloat16(device):
        encoder.to(torch.bfloat16)
    prompt = _document_prompt(encoder, name) if as_documents else ""
    _truncate(encoder, tokens, prompt)
    return partial(encoder.encode_document, prompt=prompt) if as_documents else encoder.encode


def _document_prompt(encoder: Any, name: str) -> str:
    """`encode_document` would stop at `document`, which every model has, if only as empty."""
    for kind in ("document", "passage", "corpus", encoder.default_prompt_name):
        if prompt := encoder.prompts.get(kind):
            return prompt
    # E5 declares no prompts. Its card asks for this one where the vectors serve as features.
    card = Path(name, "README.md")
    is_e5 = _E5_NAME.search(Path(name).name) or (card.is_file() and _E5_CARD in card.read_bytes())
    return "query: " if is_e5 else ""


def _truncate(encoder: Any, tokens: int, prompt: str) -> None:
    """Let each module that tokenizes read the prompt, and then `tokens` more."""
    for module in encoder.modules():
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
