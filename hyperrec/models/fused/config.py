"""All that decides the shape and the arithmetic of a fused model. A run keeps it as JSON."""

from typing import Literal

from pydantic import BaseModel

from hyperrec.models.node_encoders import EncoderConfig
from hyperrec.nn import Fusion


class TaskConfig(BaseModel, frozen=True):
    """A task that the TA layers attend over."""

    name: str
    node: str
    num_hyperedges: int
    """How many have a learned vector."""
    from_events: bool
    """Such a task has no learned vectors, which would only memorise its events."""


class FusedConfig(BaseModel, frozen=True):
    """The arguments of a `FusedModel`."""

    kind: Literal["fused"] = "fused"
    dim: int
    nodes: dict[str, int]
    """The rows of each ID table: the items', and those of any other type that has an objective."""
    tasks: list[TaskConfig]
    encoders: list[EncoderConfig]
    history: EncoderConfig
    has_histories: bool
    """If false, training could not teach the history encoder, and a plain mean stands in."""
    reads_order: bool
    fusion: Fusion
    conv: str = "none"
    temperature: float
    dropout: float = 0
    id_dropout: float = 0
    """The share of the items that a training step sees without their ID vectors."""
    large_table: int = 48_000
    """A table with more rows gets sparse gradients."""
    scenarios: int = 0
    """How many scenarios have a vector that is added to their users'."""
    scenario: int | None = None
    """The one whose events a scenario's own model reads."""
    distilled: bool = False
    """Whether it has a `Correction`."""
    shuffle_histories: bool = False
