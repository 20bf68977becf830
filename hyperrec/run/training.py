"""One training, from a split to the contents of a run; and two, for a refit."""

import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from hyperrec import __version__
from hyperrec.console import Reporter
from hyperrec.data import Histories, Part, Split
from hyperrec.data.histories import spared
from hyperrec.data.scored import scored_rows
from hyperrec.data.split import describe_split
from hyperrec.data.train import tables_not_split
from hyperrec.errors import HyperrecError, listing
from hyperrec.hypergraph import TypedHypergraph
from hyperrec.nn import recorded_attention
from hyperrec.plugins import Plugin
from hyperrec.recipes import Problem, Recipe
from hyperrec.recipes.counting import popularity
from hyperrec.run import record, store, warm
from hyperrec.run.contents import collect
from hyperrec.run.identity import identity_of, require_agreement
from hyperrec.run.run import Run
from hyperrec.run.survey import reading_notes
from hyperrec.tasks import Task, compile_tasks
from hyperrec.training import Checkpoint, train
from hyperrec.training.checkpoint import require_same
from hyperrec.training.devices import seeded
from hyperrec.training.team import Team

_FIGURES = ("split", "not_split", "metrics", "popularity", "ratings", "biases")


@dataclass(frozen=True)
class Training:
    tasks: Sequence[Task]
    plugins: Sequence[Plugin]
    seed: int
    source: Run | None
    device: torch.device
    team: Team
    reporter: Reporter
    resume: bool
    overwrite: bool

    def refit(self, config: Recipe, split: Split, folder: Path | None) -> Run:
        """The first run is kept inside the folder until the second is whole."""
        everything = replace(split, part=np.full_like(split.part, Part.TRAIN))
        if split.rows(Part.TRAIN).all():
            return self.run(config, split, folder)
        under_way = folder and (folder / store.BEFORE_REFIT).exists()
        manifest = store.read_manifest(folder) if folder and self._is_done(folder) else None
        if finished := self.team.from_leader(None if under_way else manifest):
            # The run must then be equal to it.
            return self.run(config, everything, folder, finished.get("refit", finished))
        if folder is None:
            first = self.run(config, split, None)
        else:
            with store.claim(folder / store.BEFORE_REFIT, may_hold_a_run=True) as inner:
                first = self.run(config, split, inner)
        self.reporter.say("training again, on all rows")
        before = {
            name: first.manifest[name]
            for name in (*_FIGURES, "chosen", "log", "scenarios", "settings")
        }
        run = replace(self, overwrite=True).run(config, everything, folder, before)
        if folder:
            shutil.rmtree(folder / store.BEFORE_REFIT)
        return run

    def run(
        self,
        config: Recipe,
        split: Split,
        folder: Path | None,
        before: Mapping[str, Any] | None = None,
    ) -> Run:
        """`before` is from the manifest of a refit's first run."""
        with seeded(self.seed, self.device):
            return self._run(config.settled(before) if before else config, split, folder, before)

    def _is_done(self, folder: Path) -> bool:
        return self.resume and not self.overwrite and store.is_finished(folder)

    def _run(
        self, config: Recipe, split: Split, folder: Path | None, before: Mapping[str, Any] | None
    ) -> Run:
        source, reporter, seconds = self.source, self.reporter, dict[str, float]()
        if not split.data.weights[split.rows(Part.TRAIN)].any():
            raise HyperrecError("every training interaction has the weight 0")
        config.check(split, warm=source is not None)
        trained = warm.already_trained(split, source)
        split, notes = warm.worth_validating(split, trained)
        same = source.manifest if source and warm.same_model(config, source.manifest) else None
        if same and not before and not split.rows(Part.VALID).any():
            config = config.settled(same)
        with _timed(seconds, "text"):
            pretrained = config.pretrained(split, self.device, reporter)
        with _timed(seconds, "compile"):
            folds = config.folds(split, split.seed)
            compiled, left_out = compile_tasks(
                self.tasks, split, folds, warm.bins(self.tasks, source)
            )
            graphs = TypedHypergraph(compiled, self.device)
            pa.default_memory_pool().release_unused()  # the tasks' frames: torch cannot reuse them
        histories = {"known": Histories.known(split)}
        sampled, sample_notes = scored_rows(split, config.train.scored_users)
        for part in (Part.VALID, Part.TEST):
            histories[part.name.lower()] = Histories.held_out(split, part, trained | ~sampled)
        valid = histories["valid"]
        if config.train.spare_half:
            valid = valid.take(np.flatnonzero(~spared(valid.user)))
        problem = Problem(
            split, graphs, folds, valid, self.device, pretrained, plugins=self.plugins
        )
        if same:
            problem = replace(problem, earlier=same["chosen"])
            if [task["name"] for task in same["tasks"]] == [c.task.name for c in compiled]:
                problem = replace(
                    problem, novelty=float(1 - trained[split.rows(Part.TRAIN)].mean())
                )
        if before:
            problem = replace(problem, earlier=before["chosen"])
        torch.manual_seed(self.seed)
        model = config.build(problem).to(self.device)
        stages = model.stages()

        notes = [*reading_notes(split), *left_out, *model.notes(), *notes, *sample_notes]
        notes += record.notes_on_scoring(split, histories, trained & ~split.rows(Part.TRAIN))
        notes += record.notes_on_plugins(config, self.plugins)
        if source is not None:
            notes += warm.fill(model, split.data, compiled, source)
        if self.team.size > 1 and not any(stage.divide for stage in stages):
            notes.append(f"{config.name} cannot share its work, so each process does all of it")
        start = source.contents.arrays["weights"] if source else {}
        identity = identity_of(config, self.seed, split, compiled, pretrained, self.plugins, start)
        checkpoint = None if folder is None else Checkpoint(folder / store.CHECKPOINT, identity)
        if checkpoint and not self.resume:
            checkpoint.path.unlink(missing_ok=True)
        require_agreement(identity, self.team.from_leader(identity))
        done = store.read(folder) if folder and self._is_done(folder) else None
        if folder and done:
            require_same(done.manifest["identity"], identity, folder)
            reporter.say(f"{folder} is already finished")
        if done := self.team.from_leader(done):
            return Run(done)
        names = listing((c.task.name for c in compiled), most=50)
        reporter.say(
            repr(split.data).strip("<>"), describe_split(split.record()), f"tasks: {names}", *notes
        )

        with _timed(seconds, "train"):
            log = train(
                model, stages, self.seed, checkpoint, reporter, source is not None, self.team
            )
        with _timed(seconds, "vectors"), recorded_attention(model) as attention:
            outputs = model.eval().outputs(histories)
        late_notes = [note for note in model.notes() if note not in notes]
        late_notes += record.check_outputs(outputs)
        with _timed(seconds, "evaluate"):
            figures = {
                "metrics": record.metrics(outputs, histories, split, self.device),
                "popularity": record.metrics(popularity(split), histories, split, self.device),
                **record.ratings(model, histories),
            }
        reporter.say(*late_notes)
        manifest = {
            "hyperrec": __version__,
            "recipe": config.name,
            "settings": config.model_dump(),
            "seed": self.seed,
            "data_options": split.data.options.model_dump(exclude_defaults=True),
            **split.record(),
            "scenarios": split.data.scenarios,
            "not_split": [name for name in tables_not_split(split) if config.reads_tasks],
            "tasks": [record.task(c) for c in compiled],
            "plugins": [plugin.record() for plugin in self.plugins],
            "attention": attention,
            "chosen": model.choices(),
            **figures,
            "notes": notes + late_notes,
            "identity": identity,
            "seconds": seconds,
            "log": log,
        }
        if before:
            manifest |= {name: before[name] for name in _FIGURES}
            manifest |= {"figures_from": "before the refit", "refit": before}
        rows = warm.trained_rows(split, source)
        run = Run(collect(manifest, split, compiled, model, histories, outputs, rows))
        if folder is not None:
            store.write(run.contents, folder)
        return run


@contextmanager
def _timed(seconds: dict[str, float], name: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    seconds[name] = time.perf_counter() - started
