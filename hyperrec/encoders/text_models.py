"""What encoders share that read a pretrained model: one-line failures, and results kept on disk."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from hyperrec.encoders.revisions import name_and_revision, resolve_revision
from hyperrec.errors import HyperrecError
from hyperrec.files import atomic, cache_folder

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_ADVICE = "To train without it, set model.text=none"


@contextmanager
def loading(model: str, advice: str = _ADVICE) -> Iterator[tuple[str, str]]:
    """Around the calls that open a text model. Yields the name and the revision to give them."""
    name, revision = name_and_revision(model)
    try:
        yield name, resolve_revision(name, revision)
    except HyperrecError:
        raise
    except Exception as error:  # the hub's client, the tokenizers and torch each have their own
        cause = " ".join(str(error).split())[:200]
        raise HyperrecError(f"cannot load the text model {model!r} ({cause}). {advice}") from None


def pinned(model: str) -> str:
    """A model's name or folder as `NAME@REVISION`, with the current revision if it gives none."""
    with loading(model) as (name, revision):
        return f"{name}@{revision}"


def attention_kind(device: torch.device) -> str | None:
    """On a CPU, plain products beat the fused kernel on texts this short."""
    return "eager" if device.type == "cpu" else None


def cache_path(kind: str, model: str, inputs: list[Any]) -> Path:
    """The file for what `model`, which is `pinned`, makes of `inputs`."""
    key = hashlib.sha256(json.dumps([model, *inputs]).encode()).hexdigest()
    return cache_folder(kind) / f"{key[:32]}.safetensors"


def cached(path: Path, compute: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
    """Computed only the first time."""
    with suppress(OSError, SafetensorError):
        return load_file(path)
    tensors = compute()
    # A home that cannot be written to, as in many containers, costs time and nothing else.
    with suppress(OSError), atomic(path) as partial:
        partial.write_bytes(save(tensors))
    return tensors
