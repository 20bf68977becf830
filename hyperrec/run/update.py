"""New items, users and events in a trained run, with no training."""

from collections.abc import Iterable
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hyperrec import __version__
from hyperrec.console import Reporter
from hyperrec.data import Dataset, Histories, Split, Train
from hyperrec.data.event_columns import event_columns
from hyperrec.data.feedback import FeedbackRule
from hyperrec.errors import HyperrecError, listing
from hyperrec.hypergraph import TypedHypergraph
from hyperrec.mappings import within
from hyperrec.plugins import Addition, gather
from hyperrec.ranking.outputs import Counts, Vectors
from hyperrec.recipes.placing import place
from hyperrec.recipes.snapshot import EVERYWHERE, NewItems, Snapshot, padded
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
from hyperrec.run.new_events import joined_events
from hyperrec.run.run import Run, load_run
from hyperrec.run.serving import recipe_of, restore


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
        data: the new rows, with or without the old. A path is read with the run's own options.
        plugins: the run's custom tasks, or the files that hold them.
        retire: whether the items that the catalogue no longer lists have left it, and are never
            recommended. By default they have, unless the file holds only additions.
    """
    run, reporter = run if isinstance(run, Run) else load_run(run), Reporter(verbose)
    with ExitStack() as stack:
        folder = stack.enter_context(store.claim(Path(out), overwrite)) if out else None
        if isinstance(data, str | PathLike):
            data = load_later(run, path=data)
        updated = Run(_Update(run, as_dataset(data), plugins, retire, reporter).contents())
        reporter.say(*updated.manifest["updates"][-1]["notes"])
        if folder:
            store.write(updated.contents, folder)
    return updated


class _Update:
    """New nodes are numbered after the old, so that all which the run holds keeps its place."""

    def __init__(
        self,
        run: Run,
        data: Dataset,
        plugins: Addition | Iterable[Addition],
        retire: bool | None,
        reporter: Reporter,
    ) -> None:
        self.run, self.counts = run, run.manifest["nodes"]
        self.nodes = {node: run.vocabulary(node) for node in self.counts}
        given = {node: data.vocabularies[node].ids for node in ("user", "item")}
        if all((self.nodes[node].nums(ids) < 0).all() for node, ids in given.items()):
            raise HyperrecError("the data has none of the run's items, and none of its users")
        _refuse_guests(run, data)
        for node, ids in given.items():
            self.nodes[node] = self.nodes[node].extended(ids)
        self.scenarios = list(dict.fromkeys([*run.manifest["scenarios"], *data.scenarios]))
        data = data.read_by(_rule_of(run, data))
        self.events, self.is_new = joined_events(run, data, self.nodes)
        mostly_new = self.is_new.sum() > len(data.interactions) / 2
        self.standing = standing(data, self.nodes["item"], run, retire, mostly_new)
        self.user, self.item = (self.nodes[node].nums(self.events[node]) for node in given)
        kinds = self.events["event"].dropna().unique() if "event" in self.events else []
        self.kinds = list(dict.fromkeys([*run.manifest.get("event_kinds", []), *kinds]))
        feedback, names = self.events["feedback"].to_numpy(), (self.kinds, self.scenarios)
        self.columns = event_columns(self.events, self.user, feedback, *names, run.contents.options)
        self.known = self._histories(np.ones(len(self.events), dtype=bool))

        train = Train(Split.whole(data))
        self.tasks, self.unknown = grown_tasks(run, self.nodes, train, gather(plugins)[0])
        rows = data.vocabularies["item"].nums(self.nodes["item"].ids[self.counts["item"] :])
        graphs = TypedHypergraph(self.tasks, torch.device("cpu"))
        self.new = NewItems(graphs, data.items.take(rows), reporter)

    def contents(self) -> saved.Contents:
        old, before = self.run.contents, self.run.contents.outputs()
        if isinstance(before, Counts):
            counts = recipe_of(old).recounted(before, self._past(), old.manifest.get("chosen", {}))
            arrays, notes = saved.output_arrays(counts), []
        else:
            outputs, snapshots = self._vectors(before)
            arrays = saved.output_arrays(outputs) | saved.snapshot_arrays(snapshots)
            notes = record.check_outputs(outputs)
        for group in ("ratings", "said", RERANKER, *LISTS):
            arrays |= within(group, old.output_group(group))
        if RERANKER in old.manifest:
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
        given = self.run.manifest["split"]["method"] == "given"
        return self._histories(((self.events["part"] != "test") | (not given)).to_numpy())

    def _live_graph(self) -> LiveGraph:
        record = Record.model_validate(self.run.manifest[RERANKER])
        builder = GraphBuilder(record.signals, record.tasks, self.scenarios)
        return builder.build(self._past(), {c.task.name: c.whole for c in self.tasks})

    def _manifest(self, notes: list[str]) -> dict[str, Any]:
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
        facts: dict[str, Any] = added | {
            "unknown": {task: len(x) for task, x in self.unknown.items()},
            "notes": notes,
        }
        ids = [self.events[["user", "item"]], *(its.ids for its in self.nodes.values())]
        ids.append(self.nodes["item"].ids[self.standing["retired"]])
        facts["digest"] = str([int(pd.util.hash_pandas_object(its).sum()) for its in ids])
        return manifest | {
            "hyperrec": __version__,
            "format": saved.FORMAT,
            "nodes": {node: len(ids) for node, ids in self.nodes.items()},
            "measured_items": manifest.get("measured_items", self.counts["item"]),
            "scenarios": self.scenarios,
            "event_kinds": self.kinds,
            "figures_from": manifest.get("figures_from", "before the update"),
            "updates": [*manifest.get("updates", []), facts],
        }

    @torch.no_grad()
    def _vectors(self, before: Vectors) -> tuple[Vectors, dict[str, Snapshot]]:
        snapshots, items, users, lost = restore(self.run.contents), {}, {}, {}
        for key, snapshot in snapshots.items():
            old = before if key == EVERYWHERE else before.within(int(key))
            items[key] = torch.from_numpy(old.nodes["item"])
            lost[key] = torch.zeros(0, dtype=torch.bool)
            if len(self.new.table):
                snapshots[key], added, lost[key] = snapshot.extended(items[key], self.new)
                items[key] = torch.cat([items[key], added])
            users[key] = self._users(snapshots[key], key, items[key], old)
        (known, fallback), own = users.pop(EVERYWHERE), items.pop(EVERYWHERE)
        return Vectors(
            before.nodes | {"item": own.numpy()},
            before.unplaced | {"item": np.append(before.unplaced["item"], lost[EVERYWHERE])},
            {"known": known},
            {"known": fallback},
            before.shifts,
            {key: x.numpy() for key, x in items.items()},
            {key: x for key, (x, _) in users.items()},
        ), snapshots

    def _users(
        self, snapshot: Snapshot, key: str, items: Tensor, old: Vectors
    ) -> tuple[np.ndarray, np.ndarray]:
        """A user moves as the history's reading does, and so keeps what the user tasks said."""
        count, scenario = len(self.nodes["user"]), -1 if key == EVERYWHERE else int(key)
        vectors = padded(torch.from_numpy(old.users["known"]), count)
        fallback = np.pad(
            old.fallback["known"], (0, count - self.counts["user"]), constant_values=True
        )
        changed = np.union1d(self.user[self.is_new], np.arange(self.counts["user"], count))
        if not len(changed):
            return vectors.numpy(), fallback

        def read(events: np.ndarray) -> tuple[Tensor, Tensor]:
            histories, inside = self._histories(events).take(changed), None
            if key != EVERYWHERE:
                inside = (self.events["scenario"] == self.scenarios[scenario]).to_numpy()[events][
                    histories.event_row
                ]
            users, blank = snapshot.users(histories, items, inside)
            return users + snapshot.shift(scenario), blank

        (then, was_blank), (now, blank) = read(~self.is_new), read(np.ones_like(self.is_new))
        rows = torch.from_numpy(changed)
        moved = torch.where(was_blank[:, None], now, vectors[rows] + (now - then))
        stays = blank & torch.from_numpy(~fallback[changed])
        vectors[rows] = torch.where(stays[:, None], vectors[rows], moved)
        fallback[changed] &= blank.numpy()

        newcomers, graphs = (
            np.flatnonzero(fallback[self.counts["user"] :]) + self.counts["user"],
            self.new.graphs,
        )
        if len(newcomers) and not fallback.all():
            placed, lost = place(vectors, torch.from_numpy(~fallback), graphs.over("user").values())
            newcomers = newcomers[~lost.numpy()[newcomers]]
            vectors[newcomers], fallback[newcomers] = placed[newcomers], False
        return vectors.numpy(), fallback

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
    rule = FeedbackRule(**run.manifest.get("feedback", {"all_rows": True}))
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
