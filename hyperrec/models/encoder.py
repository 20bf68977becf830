"""What an encoder implements to plug into a model. The built-in ones use nothing else."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hyperrec.console import Reporter
from hyperrec.data import Histories, Part, Split, Train
from hyperrec.data.events import NOTHING, Events
from hyperrec.data.ranges import ranges
from hyperrec.models.problem import Problem
from hyperrec.nn.dropout import Dropout
from hyperrec.nn.pieces import in_pieces
from hyperrec.nn.precision import working_type
from hyperrec.plugins import Plugin
from hyperrec.settings import Settings
from hyperrec.training import Stage

if TYPE_CHECKING:
    from hyperrec.models.fused.trainer import FusedTrainer

type Rate = Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From the numbers of some pairs' users, items and scenarios, with -1 for an unknown one, to their
ratings and a mask of the pairs of which one side has no rows."""
_AT_ONCE = 4096
"""Events outside training: few enough for the caches."""


@dataclass(frozen=True)
class Loaded:
    """What an encoder fetched or computed before any training, such as sentence embeddings."""

    value: Any = None
    """It comes back as `Setup.loaded`."""
    identity: Mapping[str, str] = field(default_factory=dict)
    """Digests of what the value depends on, by the words for it. `resume` refuses a change."""
    sizes: Mapping[str, int] = field(default_factory=dict)
    """The settings under `model` that the value fixes, such as `dim`."""


@dataclass(frozen=True)
class Setup:
    """What an encoder is built from."""

    problem: Problem
    """The split, its hypergraphs and folds, and the device."""
    settings: Any
    """The recipe's, as in `settings.model.dim`. The encoder's own groups are among them."""
    loaded: Any
    """The value that its `load` returned."""
    dim: int
    """The width of its output."""
    layers: int = 1
    """The depth that the rules or the settings chose for a history encoder."""
    dropout: float = 0
    """Likewise its rate of dropout."""

    def train(self, node: str = "item", fold: int | None = None) -> Train:
        """The training rows as a task over `node` sees them: all, or without a fold's."""
        folds = self.problem.folds
        rows = folds.visible(fold, node) if folds and fold is not None else None
        return Train(self.problem.split, rows)


class NewNodes(NamedTuple):
    """The nodes of one type that an update adds."""

    table: pd.DataFrame
    """Their IDs and attributes, in the order of their numbers."""
    train: Train
    """All the data that the update was given."""
    arrays: Mapping[str, np.ndarray]
    """What the encoder's `arrays` left in the run."""
    plugin: Plugin | None
    """The user's plug-in of this encoder's name, if the update was given it."""
    reporter: Reporter
    """It shows progress and notes."""


class Encoder(nn.Module):
    """The steps that node encoders and history encoders share. Each has a default.

    A training calls `check`, `load`, `configure`, the constructor and `prepare`, in that order. A
    saved run calls only the constructor, and then loads the weights.
    """

    settings: ClassVar[Mapping[str, type[Settings]]] = {}
    """Its own settings by group, such as `model`. A recipe has them only if it has the encoder."""
    frozen: Collection[nn.Parameter] = ()
    """The parameters that the ranking loss must not train."""

    @classmethod
    def check(cls, split: Split, settings: Any, warm: bool) -> None:
        """Raise a `HyperrecError` if it cannot work. `warm` says whether there is a warm start."""

    @classmethod
    def following(cls, settings: Any, chosen: Mapping[str, Any]) -> dict[str, Any]:
        """The settings under `model` to take from the choices of a warm start."""
        return {}

    @classmethod
    def load(cls, split: Split, settings: Any, device: torch.device, reporter: Reporter) -> Loaded:
        """Do the slow work that the measured model and its refit can share."""
        return Loaded()

    @classmethod
    def configure(cls, setup: Setup) -> dict[str, Any] | None:
        """The constructor's arguments, which must fit JSON. `None` leaves the encoder out."""
        return {"dim": setup.dim}

    def prepare(self, setup: Setup) -> Any:
        """Set any weights that come from the data, and return the inputs for `forward`."""
        return setup.loaded

    @property
    def variant(self) -> str | None:
        """What decides the weights' meaning beyond their shapes, such as a text model's name.

        A warm start copies them if this is the same. With `None` it never does.
        """
        return ""

    def choices(self, inputs: Any) -> dict[str, Any]:
        """What it has decided, for `chosen` in the run's manifest."""
        return {}

    def notes(self, inputs: Any) -> list[str]:
        """The same in words, which the training prints."""
        return []


class NodeEncoder(Encoder, ABC):
    """Gives the nodes of one type their features, which are added to those of the others.

    It holds weights alone. Its inputs are whatever `prepare` returns, and each call is given them.

    Example:
        >>> @hr.encoder(node="item")
        ... class TitleLength(hr.encoders.NodeEncoder):
        ...     def __init__(self, dim):
        ...         super().__init__()
        ...         self.linear = torch.nn.Linear(1, dim)
        ...
        ...     def read(self, table):
        ...         return torch.tensor(table["title"].str.len().to_numpy("float32") / 20)[:, None]
        ...
        ...     def prepare(self, setup):
        ...         return self.read(setup.train().items)
        ...
        ...     def inputs_for(self, new):
        ...         return self.read(new.table)
        ...
        ...     def forward(self, inputs, nodes, fold):
        ...         return self.linear(inputs.to(nodes.device)[nodes])
        >>> run = hr.fit(data, plugins=[TitleLength], settings=quick, verbose=False)
        >>> [encoder["name"] for encoder in run.manifest.models["all"].config["encoders"]]
        ['TitleLength']
    """

    reads_events = False
    """Whether its inputs come from interactions. It then says nothing of a node without any."""
    reusable = True
    """Whether its inputs are the same in any training, so that old weights serve untrained."""
    reserved = 0
    """How many of the last columns the ID vectors leave to it."""

    @abstractmethod
    def forward(self, inputs: Any, nodes: Tensor, fold: int | None) -> Tensor:
        """The features of some nodes, as [len(nodes), dim].

        Args:
            inputs: from `prepare` or from `inputs_for`.
            nodes: the nodes' rows in those inputs.
            fold: if it reads events, the fold whose rows it must leave out.
        """

    def inputs_for(self, new: NewNodes) -> Any:
        """The inputs of the nodes that an update adds. With `None` it adds nothing to them."""
        return None

    def summary(self, inputs: Any) -> Tensor | None:
        """[nodes, any width], with zeros for the nodes that it knows nothing of, and equal rows for
        those that it cannot tell apart. `None` says that it knows all."""
        return None

    def refresh(self, inputs: Any) -> None:
        """Bring what the inputs cache up to the weights. It precedes each pass over all nodes."""

    def stages(self, inputs: Any, stages: list[Stage], trainer: Any) -> list[Stage]:
        """The model's `stages`, with any of its own put before or after them."""
        return stages

    def refit_stages(self, inputs: Any, stages: list[Stage], ran: Counter[str]) -> list[Stage]:
        """Likewise for a refit. `ran` has the epochs of the first training, by stage."""
        return stages

    def arrays(self, inputs: Any, known: Histories) -> dict[str, np.ndarray]:
        """The data that the run must keep for it. `known` has all users' histories."""
        return {}


class RatingEncoder(NodeEncoder):
    """A node encoder that also predicts ratings, for `Run.predict` and `Run.evaluate`."""

    @abstractmethod
    def rating_errors(self, inputs: Any, part: Part, rows: np.ndarray) -> dict[str, Any]:
        """The figures of the `model` and of plain `biases`, on the marked `rows` of a part."""

    @abstractmethod
    def rating_function(self, arrays: Mapping[str, np.ndarray]) -> Rate:
        """What rates pairs, from the `arrays` that it left in the run."""


class DecodingEncoder(NodeEncoder):
    """A node encoder whose inputs can be put into words again, for `Run.decode`."""

    @abstractmethod
    def decode(
        self, arrays: Mapping[str, np.ndarray], items: pd.Series, model: str | None
    ) -> pd.DataFrame:
        """The rows of `Run.decode`, from the saved `arrays`. `items` has numbers, indexed by ID."""


class HistoryEncoder(Encoder, ABC):
    """Reads a user's events, each of which is an item's vector, into the user's state.

    Args:
        dim: the width of the items' vectors, and of the states.
        dropout: on the items' vectors.
        length: the most events that it is given of one history; `None` for all.

    Example:
        >>> @hr.history_encoder
        ... class LastItem(hr.encoders.HistoryEncoder):
        ...     def read(self, items, events, after):
        ...         return self.tokens(items, events.item)[after]
        >>> run = hr.fit(data, plugins=[LastItem], settings=quick, verbose=False)
        >>> run.manifest.chosen["sequence"]
        'LastItem'
    """

    reads_order: ClassVar[bool] = True
    """If true, it is asked for the state after any event. If false, only after a history's last."""
    columns: ClassVar[Collection[str]] = ()
    """The log's own columns of numbers that it reads from `events.columns`, beside the usual."""
    trainer: ClassVar[type[FusedTrainer] | None] = None
    """A subclass of the default's trainer, if it is trained in a way of its own."""
    shuffled = False
    """A control: each query gets another's state."""

    def __init__(self, dim: int, dropout: float, length: int | None = None) -> None:
        super().__init__()
        self.start = nn.Parameter(torch.randn(1, dim))
        self.dropout, self.length = Dropout(dropout), length

    @classmethod
    def following(cls, settings: Any, chosen: Mapping[str, Any]) -> dict[str, Any]:
        """The warm start's sizes, where none are set, so that its weights fit."""
        sizes = (name for name in ("dim", "layers") if name in chosen)
        return {name: getattr(settings.model, name) or chosen[name] for name in sizes}

    @classmethod
    def configure(cls, setup: Setup) -> dict[str, Any]:
        """The constructor's arguments: by default `dim`, `dropout` and `length`."""
        length = setup.settings.model.length if cls.reads_order else None
        return {"dim": setup.dim, "dropout": setup.dropout, "length": length}

    @abstractmethod
    def read(self, items: Tensor, events: Events, after: Tensor) -> Tensor:
        """The states after some events, as [len(after), dim]. None may depend on a later event.

        Args:
            items: [items, dim], the unit vectors that `events.item` numbers.
            events: some histories, end to end.
            after: the numbers of the events after which a state is wanted.
        """

    def forward(self, items: Tensor, events: Events, after: np.ndarray) -> Tensor:
        """As `read`, but of length 1, and with a learned state where `after` is `NOTHING`."""
        if self.shuffled:
            after = np.random.default_rng(len(after)).permutation(after)
        states, known = working_type(self.start), after != NOTHING
        if known.any():
            read = self.read(items, events, torch.as_tensor(after[known], device=items.device))
            states = torch.cat([states, working_type(read)])
        rows = torch.as_tensor(np.cumsum(known) * known, device=items.device)
        return F.normalize(states.index_select(0, rows), dim=1)

    def states(self, items: Tensor, events: Events) -> Tensor:
        """[histories, dim]: the state after each whole history, from its last `length` events."""
        if self.length is None:
            return self(items, events, events.last)
        ends, lengths = np.cumsum(events.lengths), np.minimum(events.lengths, self.length)
        by_length = np.argsort(lengths, kind="stable")  # so that short histories get short rows
        cuts = np.flatnonzero(np.diff(np.cumsum(lengths[by_length]) // _AT_ONCE)) + 1

        def of(some: np.ndarray) -> list[Tensor]:
            recent = events.take(ranges(ends[some] - lengths[some], lengths[some]), lengths[some])
            return [self(items, recent, recent.last)]

        return in_pieces(of, np.split(by_length, cuts))[0]

    def tokens(self, items: Tensor, item: np.ndarray) -> Tensor:
        """The rows `item` of `items`, with dropout, and scaled to entries of variance 1."""
        rows = torch.as_tensor(item, device=items.device)
        return self.dropout(items.index_select(0, rows) * items.shape[1] ** 0.5)
