"""Sentence embeddings from a pretrained model, computed once and kept on disk."""

import hashlib
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from platformdirs import user_cache_path
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from hyperrec.console import Reporter
from hyperrec.errors import HyperrecError
from hyperrec.files import atomic
from hyperrec.nn.precision import has_bfloat16

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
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
    path = _cache_path(list(distinct), model, tokens)
    try:
        vectors = load_file(path)["vectors"]
    except (OSError, SafetensorError):
        encoder = _load(model, tokens, torch.device(device))
        vectors = _encode(encoder, distinct, reporter or Reporter(verbose=False))
        # A home that cannot be written to, as in many containers, costs time and nothing else.
        with suppress(OSError), atomic(path) as partial:
            partial.write_bytes(save({"vectors": vectors}))
    return (vectors.float() * torch.from_numpy(distinct != "")[:, None])[rows]


def _cache_path(texts: list[str], model: str, tokens: int) -> Path:
    files = [file for file in sorted(Path(model).rglob("*")) if file.is_file()]
    versions = [(str(file.resolve()), file.stat().st_mtime_ns) for file in files]
    key = hashlib.sha256(json.dumps([model, versions, tokens, texts]).encode()).hexdigest()
    folder = Path(os.environ.get("HYPERREC_CACHE") or user_cache_path("hyperrec"))
    return folder / "sentences" / f"{key[:32]}.safetensors"


def _load(model: str, tokens: int, device: torch.device) -> Any:
    advice = "To train without it, set model.text=none"
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError:
        raise HyperrecError(
            f"the text model needs `pip install 'hyperrec[text]'`. {advice}"
        ) from None
    try:
        encoder = SentenceTransformer(model, device=str(device))
    except Exception as error:  # the hub's client, the tokenizers and torch each have their own
        cause = " ".join(str(error).split())[:200]
        raise HyperrecError(f"cannot load the text model {model!r} ({cause}). {advice}") from None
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
