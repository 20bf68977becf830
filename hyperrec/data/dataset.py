"""The `Dataset`: interactions, node tables and side tables, under the user's own IDs."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hyperrec.data.clean import clean_interactions, clean_nodes, clean_side_table
from hyperrec.data.event_columns import event_columns
from hyperrec.data.feedback import Feedback, FeedbackRule, infer_rule
from hyperrec.data.groups import first_rows, opens_run, stable_order
from hyperrec.data.kinds import Column
from hyperrec.data.names import spellings, squash
from hyperrec.data.options import DataOptions
from hyperrec.data.order_lines import items_on_lines
from hyperrec.data.side_pairs import SidePairs, find_side_pairs
from hyperrec.data.table import Table
from hyperrec.data.times import as_numbers
from hyperrec.data.vocabulary import Vocabulary
from hyperrec.errors import HyperrecError, listing
from hyperrec.settings import listed

type Source = pd.DataFrame | Table
ANY_SCENARIO = -1
_ONE_TIME = 0.99
"""A timestamp that so many rows share is that of an export or a migration, not of the events."""


class Dataset:
    """Data frames in the folder layout. `hr.load` builds one from files.

    Args:
        interactions: a `user` and an `item` column, and any of the optional ones.
        items, users: the node's column, then its attributes.
        tables: by name: relations, memberships, and the tables of other node types (`authors`).
        options: the keys of `dataset.toml`, such as `user="customer_no"`.

    Attributes:
        interactions: sorted by user, then by time; ties keep the order of the file.
        user_num, item_num: the vocabulary rows of each interaction.
        nodes: a table for each node type, with one row for each ID of its vocabulary.
        listed: for each node type with a table of its own, marks the nodes that the table has.
        side_pairs: the columns and tables that name pairs of the log, which a split must cut.
        options: as given, with the columns and the marks for guests that the cells showed.
        notes: what was left out or assumed while reading.

    Example:
        >>> log = pd.DataFrame({"user": ["ann", "ann", "bob"], "item": ["tea", "jam", "tea"]})
        >>> catalogue = pd.DataFrame({"item": ["tea", "jam", "oil"], "price": [3.5, 2.0, 6.0]})
        >>> hr.Dataset(log, catalogue)
        <Dataset: 2 users, 3 items, 3 interactions>
    """

    def __init__(
        self,
        interactions: Source,
        items: Source | None = None,
        users: Source | None = None,
        tables: Mapping[str, Source] | None = None,
        **options: Any,
    ) -> None:
        self.options = DataOptions.parse(options, "the data options")
        self.notes: list[str] = []
        self.columns: list[Column] = []
        given = {"interactions": interactions, "items": items, "users": users, **(tables or {})}
        sources = {name: as_table(name, s) for name, s in given.items() if s is not None}
        self.encodings = {s.source: s.encoding for s in sources.values() if s.encoding}
        self.notes += [note for source in sources.values() for note in source.notes]
        self._drop_ignored(sources)
        log = sources.pop("interactions")
        events, settled = clean_interactions(log, self.options, self.notes)

        # Other tables may spell the user and the item as the log does.
        alike = self.options.model_copy(update={n: log.written[n] for n in ("user", "item")})
        described: dict[str, pd.DataFrame] = {}
        for name in list(sources):
            if node := _node_type_of(name, sources[name], alike):
                active = None
                if node in ("user", "item"):
                    active = pd.Series(events[node].unique(), dtype="str", name=log.written[node])
                described[node], columns = clean_nodes(
                    sources.pop(name), node, active, events, self.options, self.notes
                )
                self.columns += columns
        own_tables = [*described]
        if "item" not in described and (lines := items_on_lines(events, log, self.options)):
            described["item"], columns = clean_nodes(
                lines, "item", None, events, self.options, self.notes
            )
            self.columns += columns
        self._check_declared_columns()
        self.vocabularies: dict[str, Vocabulary] = {}
        self.nodes: dict[str, pd.DataFrame] = {}
        types = list(dict.fromkeys(["user", "item", *described]))
        with ThreadPoolExecutor() as pool:
            numbered = pool.map(lambda node: _numbered(node, events, described.get(node)), types)
        nums: dict[str, np.ndarray] = {}
        for node, found in zip(types, numbered, strict=True):
            self.vocabularies[node], self.nodes[node], nums[node] = found
        self.listed = {
            node: np.isin(np.arange(len(ids)), ids.nums(described[node][node]))
            for node, ids in self.vocabularies.items()
            if node in own_tables
        }
        self.tables = {
            name: clean_side_table(source, self.vocabularies, alike, self.notes)
            for name, source in sources.items()
        }

        keys = [as_numbers(events[name]) for name in ("position", "timestamp") if name in events]
        order = np.lexsort(keys) if keys else np.arange(len(events))
        order = order[stable_order(nums["user"][order])]
        self.user_num, self.item_num = nums["user"][order], nums["item"][order]
        ids = {n: self.vocabularies[n].ids.take(nums[n][order]) for n in ("user", "item")}
        self.interactions = pd.DataFrame(
            {
                name: ids[name] if name in ids else x.take(order).reset_index(drop=True)
                for name, x in events.items()
            },
            copy=False,
        )
        self.options = settled
        self.side_pairs: SidePairs = find_side_pairs(self)
        self.columns = [self.side_pairs.retyped(column) for column in self.columns]

    @property
    def items(self) -> pd.DataFrame:
        """A row for each item, in the order of their numbers: `item`, and then its attributes."""
        return self.nodes["item"]

    @property
    def users(self) -> pd.DataFrame:
        """A row for each user, in the order of their numbers: `user`, and then its attributes."""
        return self.nodes["user"]

    @property
    def weights(self) -> np.ndarray:
        """[interactions]: each one's weight, which is 1 where the log has no such column."""
        if "weight" in self.interactions:
            return self.interactions["weight"].to_numpy(np.float32)
        return np.ones(len(self.interactions), dtype=np.float32)

    @cached_property
    def rule(self) -> FeedbackRule:
        """How the kinds of events, the ratings and the like are read."""
        return infer_rule(self.interactions, self.pair, self.ordered, self.options)

    def keeping(self, columns: Sequence[str]) -> Dataset:
        """Have histories keep further columns of the log, for an encoder to read.

        Args:
            columns: the names of columns of `interactions` that hold numbers.

        Returns:
            The same data, with these among its `event_columns`. This data set is not changed.
        """
        if not (missing := [name for name in columns if name not in self.event_columns]):
            return self
        for name in (name for name in missing if name not in self.interactions):
            raise HyperrecError(
                f"an encoder reads the events' column {name!r}, and the log has only "
                f"{listing(self.interactions.columns, 20)}"
            )
        data = copy(self)
        data.options = self.options.model_copy(update={"keep": (*self.options.keep, *missing)})
        del data.event_columns
        return data

    def read_by(self, rule: FeedbackRule) -> Dataset:
        """Read the events by a given rule, in place of the one that the log suggests.

        Args:
            rule: such as that of an earlier run, so that later events are read alike.

        Returns:
            The same data, with that `rule` and the `feedback` that follows from it.
        """
        data = copy(self)
        vars(data).pop("event_columns", None)
        data.rule, data.feedback = rule, rule.apply(self.interactions)
        return data

    @cached_property
    def feedback(self) -> np.ndarray:
        """[interactions]: each one's `Feedback`, from -1 for a dislike to 2 for a target."""
        return self.rule.apply(self.interactions)

    @property
    def positive(self) -> np.ndarray:
        """[interactions]: true for those that a model learns from: targets, and interest."""
        return self.feedback >= Feedback.INTEREST

    @cached_property
    def event_kinds(self) -> list[str]:
        """The distinct values of the `event` column, sorted; none if there is no such column."""
        events = self.interactions
        return sorted(events["event"].dropna().unique()) if "event" in events else []

    @property
    def text_columns(self) -> list[str]:
        """The names of the items' columns that hold text."""
        return [c.name for c in self.columns if (c.node, c.kind) == ("item", "text")]

    @cached_property
    def event_columns(self) -> dict[str, np.ndarray]:
        """By name, the arrays of [interactions] that histories keep, such as `step` and `time`."""
        names = self.event_kinds, self.scenarios
        return event_columns(self.interactions, self.user_num, self.feedback, *names, self.options)

    @cached_property
    def times(self) -> np.ndarray | None:
        """[interactions]: timestamps as numbers; `None` if nearly all are the same, or absent."""
        if "timestamp" not in self.interactions:
            return None
        times = as_numbers(self.interactions["timestamp"])
        return None if (times == np.median(times)).mean() >= _ONE_TIME else times

    @property
    def dated(self) -> bool:
        """Whether timestamps are real times, and not just counters."""
        return self.times is not None and self.interactions["timestamp"].dtype.kind == "M"

    @cached_property
    def moment(self) -> np.ndarray:
        """[interactions]: a rising number, which a user's events share if none came first."""
        keys = [x.to_numpy() for _, x in self.interactions.filter(["position"]).items()]
        keys += [] if self.times is None else [self.times]
        return np.cumsum(opens_run(self.user_num, *keys))

    @cached_property
    def ordered(self) -> bool:
        """Whether timestamps or positions put any user's interactions in an order."""
        return bool(self.moment[-1] > np.count_nonzero(opens_run(self.user_num)))

    @cached_property
    def pair(self) -> np.ndarray:
        """[interactions]: for each, the row of the first one of that user with that item."""
        return first_rows(self.user_num, self.item_num)

    @cached_property
    def scenarios(self) -> list[str]:
        """The distinct values of the `scenario` column, sorted; none if there is no such column."""
        return (
            sorted(self.interactions["scenario"].unique())
            if "scenario" in self.interactions
            else []
        )

    @cached_property
    def scenario_num(self) -> np.ndarray:
        """[interactions]: each one's place in `scenarios`, or `ANY_SCENARIO` if there are none."""
        if "scenario" in self.interactions:
            return pd.factorize(self.interactions["scenario"], sort=True)[0]
        return np.full(len(self.interactions), ANY_SCENARIO)

    def __repr__(self) -> str:
        counts = [f"{len(vocabulary):,} {node}s" for node, vocabulary in self.vocabularies.items()]
        return f"<Dataset: {', '.join(counts)}, {len(self.interactions):,} interactions>"

    def _drop_ignored(self, sources: dict[str, Table]) -> None:
        for name in self.options.ignore:
            found = [
                (t, c) for t in sources.values() for c in t.frame if squash(str(c)) == squash(name)
            ]
            if not (found or self.options.partial):
                raise HyperrecError(f"no table has the column {name!r}, which is to be ignored")
            for table, column in found:
                table.frame = table.frame.drop(columns=column)
                self.notes.append(f"{table.source}: left out the column {column}, as asked")

    def _check_declared_columns(self) -> None:
        present = {(column.node, column.name) for column in self.columns}
        for node, kinds in self.options.columns.items():
            for name in kinds:
                if (node, name) not in present and not self.options.partial:
                    raise HyperrecError(
                        f"columns.{node}.{name} is set, but there is no such column"
                    )


def _node_type_of(name: str, table: Table, options: DataOptions) -> str | None:
    """`authors` describes the node type `author` if it has that column and no other ID."""
    if name in ("items", "users"):
        return name[:-1]
    columns = {squash(str(column)) for column in table.frame.columns}
    if any(columns & {*spellings(n, options)} for n in ("related", "hyperedge", "user", "item")):
        return None
    return next((n for n in singulars(name) if columns & {*spellings(n, options)}), None)


def _numbered(
    node: str, events: pd.DataFrame, table: pd.DataFrame | None
) -> tuple[Vocabulary, pd.DataFrame, np.ndarray]:
    """A node type's IDs, its table with a row for each, and the number of each event's node."""
    nobody = pd.DataFrame({node: pd.Series(dtype="str")})
    table = nobody if table is None else table
    active = (events if node in ("user", "item") else nobody)[node]
    vocabulary, (nums, rows) = Vocabulary.numbering(active, table[node])
    frame = table.drop(columns=node).set_axis(rows).reindex(range(len(vocabulary)))
    frame.insert(0, node, vocabulary.ids)
    return vocabulary, frame.reset_index(drop=True), nums


def scenario_number(name: str, scenarios: Sequence[str]) -> int:
    """A scenario's place in `scenarios`. An unknown name raises, and lists the known ones."""
    if name in scenarios:
        return scenarios.index(name)
    known = f"only {listing(map(repr, scenarios), 20)}" if scenarios else "no `scenario` column"
    raise HyperrecError(f"there is no scenario {name!r}: the data has {known}")


def scenario_numbers(names: list[str] | str, scenarios: Sequence[str]) -> list[int]:
    """The distinct places in `scenarios`, sorted, of a list of names or names joined by commas."""
    return sorted({scenario_number(name, scenarios) for name in listed(names, scenarios)})


def singulars(name: str) -> list[str]:
    """The node types that a table's name could stand for: `authors`, `boxes`, `categories`."""
    endings = (("s", ""), ("es", ""), ("ies", "y"))
    return [name.removesuffix(end) + new for end, new in endings if name.endswith(end)]


def as_table(name: str, source: Source) -> Table:
    """A data frame as a `Table`, with a named index as a column. Messages call it by `name`."""
    if isinstance(source, Table):
        return source
    if not isinstance(source, pd.DataFrame):
        raise HyperrecError(f"{name} must be a pandas DataFrame, not {type(source).__name__}")
    # An index with a name is a column that the user has set aside, most often the ID.
    named = [level for level in source.index.names if level is not None and level not in source]
    return Table(source.reset_index(named) if named else source, f"the {name} frame")
