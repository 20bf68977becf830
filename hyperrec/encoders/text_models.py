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

from hyperrec.errors import HyperrecError, extra
from hyperrec.files import atomic, cache_folder

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_ADVICE = "To train without it, set model.text=none"


@contextmanager
def loading(model: str, advice: str = _ADVICE) -> Iterator[None]:
    """Around the imports and calls that open a text model."""
    with extra("text", f". {advice}"):
        try:
            yield
        except ImportError:
            raise
        except Exception as error:  # the hub's client, the tokenizers and torch each have their own
            cause = " ".join(str(error).split())[:200]
            raise HyperrecError(
                f"cannot load the text model {model!r} ({cause}). {advice}"
            ) from None


def attention_kind(device: torch.device) -> str | None:
    """On a CPU, plain products beat the fused kernel on texts this short."""
    return "eager" if device.type == "cpu" else None


def cache_path(kind: str, model: str, inputs: list[Any]) -> Path:
    """The file for what `model` makes of `inputs`. A model in a folder counts as it is now."""
    files = [file for file in sorted(Path(model).rglob("*")) if file.is_file()]
    versions = [(str(file.resolve()), file.stat().st_mtime_ns) for file in files]
    key = hashlib.sha256(json.dumps([model, versions, *inputs]).encode()).hexdigest()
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
