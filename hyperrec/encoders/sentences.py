"""Sentence embeddings from a pretrained model, computed once and kept on disk."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hyperrec.console import Reporter
from hyperrec.encoders.text_models import DEFAULT_MODEL, cache_path, cached, loading
from hyperrec.nn.precision import has_bfloat16

_TEXTS_AT_ONCE = 1024


def embed_sentences(
    texts: Sequence[str],
    model: str = DEFAULT_MODEL,
    tokens: int = 64,
    device: torch.device | str = "cpu",
    reporter: Reporter | None = None,
) -> Tensor:
    """A vector for each text, from its first `tokens` tokens; zeros for an empty one.

    `model` is a name on the Hugging Face hub, or a folder.
    """
    distinct, rows = np.unique(np.array(texts, dtype=object), return_inverse=True)

    def compute() -> dict[str, Tensor]:
        encoder = _load(model, tokens, torch.device(device))
        return {"vectors": _encode(encoder, distinct, reporter or Reporter(verbose=False))}

    vectors = cached(cache_path("sentences", model, [tokens, list(distinct)]), compute)["vectors"]
    return (vectors.float() * torch.from_numpy(distinct != "")[:, None])[rows]


def _load(model: str, tokens: int, device: torch.device) -> Any:
    with loading(model):
        from sentence_transformers import SentenceTransformer

        encoder = SentenceTransformer(model, device=str(device))
    encoder.max_seq_length = min(tokens, encoder.max_seq_length or tokens)
    return encoder.to(torch.bfloat16) if has_bfloat16(device) else encoder


def _encode(encoder: Any, texts: np.ndarray, reporter: Reporter) -> Tensor:
    order = np.argsort([len(text) for text in texts], kind="stable")  # so that little is padding
    chunks = []
    with reporter.bar("encoding text", -(-len(texts) // _TEXTS_AT_ONCE), 0) as show:
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            chunk = list(texts[order[start : start + _TEXTS_AT_ONCE]])
            vectors = encoder.encode(
                chunk, batch_size=64, convert_to_tensor=True, show_progress_bar=False
            )
            chunks.append(vectors.to("cpu", torch.bfloat16))
            show(len(chunks), f"{start + len(chunk):,} of {len(texts):,} texts")
    return torch.cat(chunks)[np.argsort(order)]
