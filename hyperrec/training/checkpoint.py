"""The whole state of a training in one safetensors file, replaced atomically."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from hyperrec.errors import Changed, HyperrecError
from hyperrec.files import load_checked, save_checked
from hyperrec.tasks.dependencies import FILES_READ, changed_files


@dataclass
class Position:
    """How far the training has come. Random states need no saving: they derive from this."""

    stage: int = 0
    epoch: int = 0
    """Epochs finished in this stage."""
    best_score: float | None = None
    best_place: str = ""
    """The stage and epoch of the best score, among this stage and its alternatives."""
    log: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class Checkpoint:
    """The file from which an interrupted training goes on."""

    path: Path
    identity: dict[str, Any]
    """What must be unchanged for a training to go on, by the name that a message gives it."""

    def save(self, position: Position, groups: dict[str, dict[str, Tensor]]) -> None:
        """Replace the file. `groups` holds the tensors by name, in groups such as `model`."""
        arrays = {
            f"{group}/{name}": tensor.detach().cpu().numpy()
            for group, members in groups.items()
            for name, tensor in members.items()
        }
        state = {"position": json.dumps(asdict(position)), "identity": json.dumps(self.identity)}
        save_checked(arrays, self.path, state)

    def load(self) -> tuple[Position, dict[str, dict[str, Tensor]]] | None:
        """What `save` was given, or `None` with no file. Another identity raises `Changed`."""
        if not self.path.exists():
            return None
        try:
            arrays, state = load_checked(self.path)
            identity, position = json.loads(state["identity"]), json.loads(state["position"])
        except (ValueError, KeyError) as error:
            raise HyperrecError(
                f"{self.path} is damaged ({error}); delete it to start again"
            ) from None
        require_same(identity, self.identity, self.path.parent)
        groups: dict[str, dict[str, Tensor]] = {}
        for key in list(arrays):
            group, name = key.split("/", 1)
            groups.setdefault(group, {})[name] = torch.tensor(arrays.pop(key))
        return Position(**position), groups


def differences(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """The names of what differs between two identities."""
    changed = [name for name in now if name != FILES_READ and before.get(name) != now[name]]
    return changed + changed_files(before.get(FILES_READ, []), now.get(FILES_READ, []))


def require_same(before: dict[str, Any], now: dict[str, Any], run: Path) -> None:
    """Raise `Changed` unless the training that `before` identifies can go on as `now`."""
    if changed := differences(before, now):
        raise Changed(f"cannot resume {run}: {', '.join(changed[:3])} changed since it was started")
