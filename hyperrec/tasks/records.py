"""A task as a run's manifest has it."""

from typing import Any

from pydantic import BaseModel

_OF_EVENTS = ("Interactions", "Sessions", "Windows", "Neighbours")


class TaskRecord(BaseModel, frozen=True):
    """What a run keeps of a task, which for a built-in one is enough to make it again."""

    name: str
    node: str
    kind: str
    """The name of its class."""
    settings: dict[str, Any] | None = None
    """Its fields, if it is built in."""

    @property
    def is_live(self) -> bool:
        """Whether it reads only the columns that a run keeps of its events."""
        if self.settings is None or self.kind not in _OF_EVENTS:
            return False
        return self.settings.get("column") in (None, "basket", "session")
