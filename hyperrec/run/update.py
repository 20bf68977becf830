"""New items, users and events in a trained run, with no training."""

from collections.abc import Iterable
from contextlib import ExitStack
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from hyperrec import __version__
from hyperrec.console import Reporter
from hyperrec.data import Dataset, Histories, Split, Train
from hyperrec.data.event_columns import event_columns
from hyperrec.data.feedback import FeedbackRule
from hyperrec.errors import HyperrecError, listing
from hyperrec.mappings import within
from hyperrec.plugins import Addition, Plugin, gather
from hyperrec.ranking.outputs import Counts
from hyperrec.recipes import RECIPES
from hyperrec.rerank.graph import GraphBuilder, LiveGraph
from hyperrec.rerank.saved import Record, graph_arrays
from hyperrec.run import contents as saved
from hyperrec.run import record, store
from hyperrec.run.catalogue import retirement_notes, standing
from hyperrec.run.contents import RERANKER
from hyperrec.run.fit import as_dataset
from hyperrec.run.growth import grown_tasks
from hyperrec.run.held_out import LISTS
from hyperrec.run.later_files import load_later
from hyperrec.run.manifest import Manifest, Update
from hyperrec.run.new_events import joined_events
from hyperrec.run.new_vectors import NewVectors
from hyperrec.run.run import Run, load_run
from hyperrec.run.saved_models import state_arrays
from hyperrec.tasks import Task


def update(
    run: Run | str | PathLike[str],
    data: Dataset | str | PathLike[str],
    *,
    plugins: Addition | Iterable[Addition] = (),
    retire: bool | None = None,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    verbose: bool = True,
) -> Run:
    """A run that also has what is new in `data`. Its old items' vectors are the same, bit for bit.

    The reranker's links and trends follow the new events, so every user's list may change.

    Args:
        run: the run, or its folder. It is not changed.
        data: the new rows, with or without the old. A path is read with the run's own options.
        plugins: the run's custom tasks and plug-ins, or the files that hold them. Plug-ins that the
            `Run` was trained or opened with need not be given again, but tasks do.
        retire: whether the items that the catalogue no longer lists have left it, and are never
            recommended. By default they have, unless the file holds only additions.
        out: a folder for the new run.
        overwrite: replace a run that `out` already holds.
        verbose: say on stderr what was added.

    Example:
        >>> today = pd.DataFrame({"user": ["ann"], "item": ["i1"], "position": [0]})
        >>> later = hr.update(run, hr.Dataset(today), verbose=False)
        >>> later.recommend("ann", k=1)["fallback"].item()
        False
    """
    run, reporter = run if isinstance(run, Run) else load_run(run), Reporter(verbose)
    with ExitStack() as stack:
        folder = stack.enter_context(store.claim(Path(out), overwrite)) if out else None
        if isinstance(data, str | PathLike):
            data = load_later(run, path=data)
        tasks, plugged = gather(plugins)
        plugged = [*{(its.kind, its.name): its for its in (*run.plugins, *plugged)}.values()]
        contents = _Update(run, as_dataset(data), tasks, retire).contents(plugged, reporter)
        updated = Run(contents, plugins=plugged)
        reporter.say(*updated.manifest.updates[-1].notes)
        if folder:
            store.write(updated.contents, folder)
    return updated


class _Update:
    """New nodes are numbered after the old, so that all which the run holds keeps its place."""

    def __init__(self, run: Run, data: Dataset, tasks: list[Task], retire: bool | None) -> None:
        self.run, self.counts = run, run.manifest.nodes
        self.nodes = {node: run.vocabulary(node) for node in self.counts}
        given = {node: data.vocabularies[node].ids for node in ("user", "item")}
        if all((self.nodes[node].nums(ids) < 0).all() for node, ids in given.items()):
            raise HyperrecError("the data has none of the run's items, and none of its users")
        _refuse_guests(run, data)
        for node, ids in given.items():
            self.nodes[node] = self.nodes[node].extended(ids)
        self.scenarios = list(dict.fromkeys([*run.manifest.scenarios, *data.scenarios]))
        data = data.read_by(_rule_of(run, data))
        self.events, self.is_new = joined_events(run, data, self.nodes)
        mostly_new = self.is_new.sum() > len(data.interactions) / 2
        self.standing = standing(data, self.nodes["item"], run, retire, mostly_new)
        self.user, self.item = (self.nodes[node].nums(self.events[node]) for node in given)
        kinds = self.events["event"].dropna().unique() if "event" in self.events else []
        self.kinds = list(dict.fromkeys([*run.manifest.event_kinds, *kinds]))
        feedback, names = self.events["feedback"].to_numpy(), (self.kinds, self.scenarios)
        self.columns = event_columns(self.events, self.user, feedback, *names, run.contents.options)
        self.known = self._histories(np.ones(len(self.events), dtype=bool))

        self.train = Train(Split.whole(data))
        self.tasks, self.unknown = grown_tasks(run, self.nodes, self.train, tasks)

    def contents(self, plugins: list[Plugin], reporter: Reporter) -> saved.Contents:
        old, manifest, before = self.run.contents, self.run.manifest, self.run.contents.outputs()
        if isinstance(before, Counts):
            recipe = RECIPES[manifest.recipe].parse(manifest.settings, "the run")
            arrays = saved.output_arrays(recipe.recounted(before, self._past(), manifest.chosen))
            notes = []
        else:
            new = NewVectors(old, self.nodes, self.tasks, self.train, plugins, reporter)
            outputs, served = new.after(self.known, self.user[self.is_new])
            arrays = saved.output_arrays(outputs) | state_arrays(served)
            notes = new.notes() + record.check_outputs(outputs)
        for group in ("encoders", RERANKER, *LISTS):
            arrays |= within(group, old.output_group(group))
        if manifest.reranker:
            arrays |= within(f"{RERANKER}/graph", graph_arrays(self._live_graph()))
        held_out = {part: old.histories(part) for its in LISTS for part in old.output_group(its)}
        return saved.Contents(
            self._manifest(notes),
            {
                "weights": old.arrays["weights"],
                "outputs": arrays,
                "histories": saved.history_arrays({"known": self.known} | held_out),
                "hypergraphs": saved.graph_arrays(self.tasks),
            },
            old.tables
            | saved.name_tables(self.nodes, self.tasks, self.standing)
            | {"events": self.events},
        )

    def _past(self) -> Histories:
        """All events but those that the user marked as `test`."""
        given = self.run.manifest.split.method == "given"
        return self._histories(((self.events["part"] != "test") | (not given)).to_numpy())

    def _live_graph(self) -> LiveGraph:
        record = Record.model_validate(self.run.manifest.reranker)
        builder = GraphBuilder(record.signals, record.tasks, self.scenarios)
        return builder.build(self._past(), {c.task.name: c.whole for c in self.tasks})

    def _manifest(self, notes: list[str]) -> Manifest:
        manifest = self.run.manifest
        added = {f"{node}s": len(self.nodes[node]) - self.counts[node] for node in ("item", "user")}
        added["events"] = int(self.is_new.sum())
        unknown = [
            f"{task}: left out {len(names):,} values that training never saw: {listing(names)}"
            for task, names in self.unknown.items()
        ]
        notes = [
            "added " + ", ".join(f"{n:,} {kind}" for kind, n in added.items()),
            *retirement_notes(self.standing, self.nodes["item"]),
            *unknown,
            *notes,
        ]
        ids = [self.events[["user", "item"]], *(its.ids for its in self.nodes.values())]
        ids.append(self.nodes["item"].ids[self.standing["retired"]])
        digest = str([int(pd.util.hash_pandas_object(its).sum()) for its in ids])
        counts = {task: len(names) for task, names in self.unknown.items()}
        changes = {
            "hyperrec": __version__,
            "nodes": {node: len(ids) for node, ids in self.nodes.items()},
            "measured_items": manifest.measured_items or self.counts["item"],
            "scenarios": self.scenarios,
            "event_kinds": self.kinds,
            "figures_from": manifest.figures_from or "before the update",
            "updates": [
                *manifest.updates,
                Update(**added, unknown=counts, notes=notes, digest=digest),
            ],
        }
        return manifest.model_copy(update=changes)

    def _histories(self, events: np.ndarray) -> Histories:
        weight = (
            self.events["weight"].fillna(1) if "weight" in self.events else np.ones(len(events))
        )
        shape = len(self.nodes["user"]), len(self.nodes["item"])
        columns = {name: values[events] for name, values in self.columns.items()}
        weight = np.asarray(weight, np.float32)[events]
        return Histories.of_events(self.user[events], self.item[events], weight, shape, columns)


def _refuse_guests(run: Run, data: Dataset) -> None:
    """Data that was read without the run's options may have too few guests to show them."""
    for node, marks in run.contents.options.missing_ids.items():
        if found := [mark for mark in marks if (data.interactions[node] == mark).any()]:
            raise HyperrecError(
                f"the run takes the {node} {listing(found)} for nobody; give `update` the data's "
                f"path, or read it with missing_ids={{{node!r}: {found}}}"
            )


def _rule_of(run: Run, data: Dataset) -> FeedbackRule:
    """A day's rows are too few to tell a log's target or its scale, so the run's rule holds."""
    rule = run.manifest.rule
    if rule.targets is None and not rule.all_rows and "event" in data.interactions:
        raise HyperrecError(
            "the data has kinds of events, and the run's had none; train it again, with "
            "--warm-start, or leave that column out with --ignore"
        )
    if rule.targets not in (None, [""]) and "event" not in data.interactions:
        raise HyperrecError(
            f"the run's targets are the events {listing(rule.targets or [])}, and the data has no "
            'kinds of events; name that column in dataset.toml, as event = "NAME"'
        )
    return rule
