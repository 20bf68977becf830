"""An MPT backbone's folder: made once, resumable, and reused on any data set."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor

from hyperrec.console import Reporter
from hyperrec.digests import digest
from hyperrec.encoders.mpt.pretraining import SIZES, BackboneSettings, MarkovPretraining
from hyperrec.errors import HyperrecError, listing
from hyperrec.files import atomic, cache_folder, sole_writer
from hyperrec.mappings import flatten
from hyperrec.nn import Transformer
from hyperrec.training import Checkpoint, train
from hyperrec.training.checkpoint import require_same
from hyperrec.training.devices import seeded, usable_device

_FORMAT = 1
_WEIGHTS = "backbone.safetensors"
_CHECKPOINT = "backbone-checkpoint.safetensors"


@dataclass(frozen=True)
class Backbone:
    """A Transformer that was pretrained on Markov chains."""

    settings: BackboneSettings
    seed: int
    weights: dict[str, Tensor] = field(repr=False)
    log: list[dict[str, Any]] = field(repr=False)
    """A record for each epoch, with the loss on unseen chains and its limits."""
    folder: Path | None = None

    @property
    def gap_closed(self) -> float:
        """The share of the way from uniform guessing to the Bayes limit, on unseen chains."""
        last = self.log[-1]
        return (last["uniform"] - last["unseen chains"]) / (last["uniform"] - last["Bayes limit"])

    @property
    def identity(self) -> str:
        """One that hyperrec makes on demand counts by its settings, and a user's by its weights."""
        if self.folder is None or self.folder.parent == cache_folder("backbones"):
            return f"{self.settings.model_dump()} {self.seed}"
        return digest(*(self.weights[name].numpy() for name in sorted(self.weights)))

    def transformer(self, dropout: float) -> Transformer:
        """The module with these weights, and with that dropout on its attention."""
        transformer = self.settings.transformer(dropout)
        transformer.load_state_dict(self.weights)
        return transformer


def pretrain_mpt(
    out: str | PathLike[str] | None = None,
    size: str = "small",
    *,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    device: str = "cpu",
    resume: bool = False,
    overwrite: bool = False,
    verbose: bool = True,
) -> Backbone:
    """Pretrain a backbone on Markov chains, for `model.backbone` to name.

    Args:
        out: its folder. By default one in the cache, which is always resumed or reused.
        size: `small`, for a CPU, or `paper`.
        settings: changes to that size, such as `{"epochs": 60}`.
        seed: for the weights and the chains.
        device: where to train.
        resume: go on from the checkpoint in `out`.
        overwrite: replace a backbone that `out` already holds.
        verbose: report progress on stderr.

    Returns:
        The backbone, with the log of its training.

    Example:
        >>> tiny = {"dim": 32, "length": 8, "epochs": 1, "steps": 2}
        >>> hr.pretrain_mpt("backbone", settings=tiny, verbose=False).settings.dim
        32
    """
    if size not in SIZES:
        raise HyperrecError(f"a backbone's size is one of {listing(SIZES)}, not {size!r}")
    chosen = BackboneSettings.parse(
        SIZES[size].model_dump() | flatten(settings or {}), "a backbone"
    )
    where, reporter = usable_device(device), Reporter(verbose)
    if out is None:
        return _from_cache(chosen, seed, where, reporter, overwrite)
    folder = Path(out)
    with sole_writer(folder):
        held = {path.name for path in folder.iterdir() if not path.name.startswith(".")}
        if held and not held & {_WEIGHTS, _CHECKPOINT}:
            raise HyperrecError(f"{folder} holds other files and no backbone; choose a new folder")
        if held and not (resume or overwrite):
            raise HyperrecError(f"{folder} already holds a backbone; pass --resume or --overwrite")
        return _pretrain(folder, chosen, seed, where, reporter, afresh=not resume)


def find_backbone(name: str, device: torch.device, reporter: Reporter) -> Backbone:
    """`small`, made now if the cache lacks it; `random`, its shape untrained; or a folder."""
    if name == "small":
        return _from_cache(SIZES[name], 0, device, reporter, afresh=False)
    if name == "random":
        with seeded(0, device):
            return Backbone(SIZES["small"], 0, SIZES["small"].transformer().state_dict(), [])
    return _read(Path(name))


def _from_cache(
    settings: BackboneSettings, seed: int, device: torch.device, reporter: Reporter, afresh: bool
) -> Backbone:
    key = hashlib.sha256(json.dumps([_FORMAT, _identity(settings, seed)]).encode()).hexdigest()
    folder = cache_folder("backbones") / key[:16]
    if _is_finished(folder) and not afresh:  # with no lock, so that a read-only cache serves
        return _read(folder)
    reporter.say(f"pretraining an MPT backbone, once, in {folder}")
    with sole_writer(folder, wait=True):
        return _pretrain(folder, settings, seed, device, reporter, afresh)


def _pretrain(
    folder: Path,
    settings: BackboneSettings,
    seed: int,
    device: torch.device,
    reporter: Reporter,
    afresh: bool,
) -> Backbone:
    checkpoint = Checkpoint(folder / _CHECKPOINT, _identity(settings, seed))
    if afresh:
        checkpoint.path.unlink(missing_ok=True)
    elif _is_finished(folder):
        finished = _read(folder)
        require_same(_identity(finished.settings, finished.seed), checkpoint.identity, folder)
        return finished
    with seeded(seed, device):
        model = MarkovPretraining(settings, device).to(device)
        log = train(model, [model.stage()], seed, checkpoint, reporter)
    facts = {"format": _FORMAT, "settings": settings.model_dump(), "seed": seed, "log": log}
    weights = {name: value.cpu() for name, value in model.transformer.state_dict().items()}
    with atomic(folder / _WEIGHTS) as partial:
        partial.write_bytes(save(weights, {"hyperrec": json.dumps(facts)}))
    checkpoint.path.unlink(missing_ok=True)
    return Backbone(settings, seed, weights, log, folder)


def _read(folder: Path) -> Backbone:
    if not (path := folder / _WEIGHTS).is_file():
        if (folder / _CHECKPOINT).exists():
            raise HyperrecError(f"{folder} is unfinished; run `hyperrec pretrain-mpt ... --resume`")
        raise HyperrecError(
            f"model.backbone is small, random or a folder that `hyperrec pretrain-mpt` wrote, "
            f"and {folder} has no {_WEIGHTS}"
        )
    try:
        with safe_open(path, "pt") as file:
            facts = json.loads(file.metadata()["hyperrec"])
        if facts["format"] == _FORMAT:
            settings = BackboneSettings(**facts["settings"])
            return Backbone(settings, facts["seed"], load_file(path), facts["log"], folder)
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise HyperrecError(f"{path} is damaged ({error}); delete it and pretrain again") from None
    raise HyperrecError(f"{path} has format {facts['format']}; upgrade hyperrec to read it")


def _is_finished(folder: Path) -> bool:
    return (folder / _WEIGHTS).exists() and not (folder / _CHECKPOINT).exists()


def _identity(settings: BackboneSettings, seed: int) -> dict[str, str]:
    return {
        name: str(value) for name, value in (settings.model_dump() | {"the seed": seed}).items()
    }
