"""From a split to a run: train a model, measure it, and go on with all rows."""

import gc
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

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
from hyperrec.ranking.outputs import Outputs
from hyperrec.recipes import Model, Pretrained, Problem, Recipe
from hyperrec.recipes.counting import popularity, without_votes
from hyperrec.run import record, store, warm
from hyperrec.run.baselines import best_baseline
from hyperrec.run.catalogue import retirement_notes
from hyperrec.run.contents import LONGEST_LIST, Contents, collect
from hyperrec.run.identity import identity_of, require_agreement
from hyperrec.run.refit import Measured, additions
from hyperrec.run.run import Run
from hyperrec.run.survey import reading_notes
from hyperrec.tasks import CompiledTask, Task, compile_tasks
from hyperrec.training import Checkpoint, train
from hyperrec.training.checkpoint import require_same
from hyperrec.training.devices import seeded
from hyperrec.training.team import Team


class _Built(NamedTuple):
    model: Model
    compiled: list[CompiledTask]
    notes: list[str]


class _Trained(NamedTuple):
    built: _Built
    outputs: Outputs
    manifest: dict[str, Any]
    lists: dict[str, np.ndarray]
    """By part, the measured model's items for each held-out query."""


@dataclass(frozen=True)
class Training:
    tasks: Sequence[Task]
    plugins: Sequence[Plugin]
    seed: int
    source: Run | None
    device: torch.device
    team: Team
    reporter: Reporter
    folder: Path | None
    resume: bool
    overwrite: bool
    refit: bool
    baselines: bool
    standing: Mapping[str, np.ndarray]
    seconds: dict[str, float] = field(default_factory=dict)

    def run(self, config: Recipe, split: Split) -> Run:
        with seeded(self.seed, self.device):
            return Run(self._run(config, split))

    def _run(self, config: Recipe, split: Split) -> Contents:
        if not split.training_rows.any():
            raise HyperrecError("every training interaction has the weight 0")
        config.check(split, warm=self.source is not None)
        trained = warm.already_trained(split, self.source)
        asked, (split, scored, notes) = split, self._worth_holding_out(config, split, trained)
        histories = {"known": Histories.known(split)}
        for part in (Part.VALID, Part.TEST):
            histories[part.name.lower()] = Histories.held_out(split, part, scored & split.targets)
        notes += record.notes_on_scoring(split, histories)
        notes += retirement_notes(self.standing, split.data.vocabularies["item"])

        same = self.source and warm.same_model(config, self.source.manifest)
        if self.source and same and not split.rows(Part.VALID).any():
            config = config.settled(self.source.manifest)
        with self._timed("text"):
            pretrained = config.pretrained(split, self.device, self.reporter)
        built = self._to_measure(config, split, pretrained, histories["valid"], scored, trained)
        built.notes.extend(notes)
        start = self.source.contents.arrays["weights"] if self.source else {}
        identity = identity_of(
            config, self.seed, split, built.compiled, pretrained, self.plugins, start
        )
        serving = split.for_serving() if self.refit else split
        refits = not np.array_equal(serving.part, split.part)
        identity["the refit"] = str(refits)
        if done := self._finished(identity):
            return done

        result = self._measure(config, built, histories, scored, identity, refits)
        if self.baselines and result.manifest["metrics"]:
            with self._timed("baselines"):
                baseline = best_baseline(config, built.model.problem, asked, histories)
            result.manifest["baseline"] = baseline
        if refits:
            hyperedges = {c.task.name: c.hyperedges for c in built.compiled}
            measured = Measured(result.manifest, built.model.state_dict(), hyperedges, split)
            lists = result.lists
            del built, result
            gc.collect()  # a model's stages refer to it, and its hypergraphs are large
            with self._timed("refit"):
                result = self._refit(config, measured, serving, pretrained, histories["known"])
            result = result._replace(lists=lists)
        late_notes = record.check_outputs(result.outputs)
        self.reporter.say(*late_notes)
        result.manifest["notes"] += late_notes
        contents = collect(
            result.manifest,
            split,
            result.built.compiled,
            result.built.model,
            histories,
            result.outputs,
            result.lists,
            warm.trained_rows(serving, self.source),
            self.standing,
        )
        if self.folder is not None:
            store.write(contents, self.folder)
        return contents

    def _worth_holding_out(
        self, config: Recipe, split: Split, trained: np.ndarray
    ) -> tuple[Split, np.ndarray, list[str]]:
        """The split without the parts that a warm start has spoiled, and the rows to score."""
        split, notes = warm.worth_validating(split, trained)
        held_out = ~split.rows(Part.TRAIN)
        if spoiled := np.count_nonzero(trained & held_out):
            notes.append(
                f"{spoiled:,} held-out rows are not scored: the warm start trained on them, as a "
                "run does on all of its rows unless it has --no-refit"
            )
            if self.refit and trained[held_out].all():
                split = split.for_serving()
        sampled, sample_notes = scored_rows(split, config.train.scored_users)
        return split, sampled & ~trained & split.scorable, notes + sample_notes

    def _to_measure(
        self,
        config: Recipe,
        split: Split,
        pretrained: Pretrained,
        valid: Histories,
        scored: np.ndarray,
        trained: np.ndarray,
    ) -> _Built:
        source = self.source
        with self._timed("compile"):
            problem, compiled, notes = self._problem(config, split, self.tasks, pretrained, valid)
        if config.train.spare_half:
            unjudged = spared(valid.user)
            scored = scored & ~np.isin(split.data.user_num, valid.user[unjudged])
            problem = replace(problem, valid=valid.take(np.flatnonzero(~unjudged)))
        problem = replace(problem, judged=scored)
        if source and warm.same_model(config, source.manifest):
            added = additions(split, trained & split.data.positive)
            problem = replace(problem, earlier=source.manifest["chosen"], additions=added)
            if [task["name"] for task in source.manifest["tasks"]] == [
                c.task.name for c in compiled
            ]:
                novelty = float(1 - trained[split.rows(Part.TRAIN)].mean())
                problem = replace(problem, novelty=novelty)
        model = self._model(config, problem)
        notes = [*reading_notes(split), *notes, *model.notes()]
        notes += record.notes_on_plugins(config, self.plugins)
        if source is not None:
            notes += warm.fill(model, split.data, compiled, source)
        return _Built(model, compiled, notes)

    def _problem(
        self,
        config: Recipe,
        split: Split,
        tasks: Sequence[Task],
        pretrained: Pretrained,
        valid: Histories,
        continued: Mapping[str, Any] | None = None,
    ) -> tuple[Problem, list[CompiledTask], list[str]]:
        folds = config.folds(split, split.seed, continued)
        compiled, notes = compile_tasks(tasks, split, folds, warm.bins(tasks, self.source))
        graphs = TypedHypergraph(compiled, self.device)
        pa.default_memory_pool().release_unused()  # the tasks' frames: torch cannot reuse them
        problem = Problem(split, graphs, folds, valid, self.device, pretrained, None, self.plugins)
        return problem, compiled, notes

    def _model(self, config: Recipe, problem: Problem) -> Model:
        torch.manual_seed(self.seed)
        return config.build(problem).to(self.device)

    def _finished(self, identity: dict[str, Any]) -> Contents | None:
        """The run that is to be resumed, if it is whole already."""
        require_agreement(identity, self.team.from_leader(identity))
        folder, done = self.folder, None
        if folder and self.resume and not self.overwrite and store.is_finished(folder):
            done = store.read(folder)
            require_same(done.manifest["identity"], identity, folder)
            self.reporter.say(f"{folder} is already finished")
        return self.team.from_leader(done)

    def _measure(
        self,
        config: Recipe,
        built: _Built,
        histories: dict[str, Histories],
        scored: np.ndarray,
        identity: dict[str, Any],
        refits: bool,
    ) -> _Trained:
        """With `refits`, its lists are kept, since the vectors that made them will not be."""
        (model, compiled, notes), problem = built, built.model.problem
        split, stages, say = problem.split, model.stages(), self.reporter.say
        if self.team.size > 1 and not any(stage.divide for stage in stages):
            notes.append(f"{config.name} cannot share its work, so each process does all of it")
        checkpoint = Checkpoint(self.folder / store.CHECKPOINT, identity) if self.folder else None
        if checkpoint and not self.resume:
            checkpoint.path.unlink(missing_ok=True)
        names = listing((c.task.name for c in compiled), most=50)
        say(repr(split.data).strip("<>"), describe_split(split.record()), f"tasks: {names}", *notes)

        with self._timed("train"):
            warmed = self.source is not None
            log = train(model, stages, self.seed, checkpoint, self.reporter, warmed, self.team)
        with self._timed("vectors"):
            # The measured model's vectors of all users would only be thrown away.
            asked = histories | ({"known": histories["known"].sample(1)} if refits else {})
            outputs, of_model = _outputs(built, asked)
        late_notes = [note for note in model.notes() if note not in notes]
        say(*late_notes)
        record.check_outputs(outputs)
        with self._timed("evaluate"):
            metrics, lists = record.metrics(outputs, histories, problem, LONGEST_LIST * refits)
            popular, _ = record.metrics(without_votes(popularity(split)), histories, problem)
            ratings = record.ratings(model, scored)
        manifest = {
            "hyperrec": __version__,
            "recipe": config.name,
            "settings": config.model_dump(),
            "seed": self.seed,
            "data_options": split.data.options.model_dump(exclude_defaults=True),
            **split.record(),
            "scenarios": split.data.scenarios,
            "event_kinds": split.data.event_kinds,
            "not_split": [name for name in tables_not_split(split) if config.reads_tasks],
            "plugins": [plugin.record() for plugin in self.plugins],
            **of_model,
            "metrics": metrics,
            "popularity": popular,
            **ratings,
            "notes": notes + late_notes,
            "identity": identity,
            "seconds": self.seconds,
            "log": log,
        }
        return _Trained(built, outputs, manifest, lists if refits else {})

    def _refit(
        self,
        config: Recipe,
        measured: Measured,
        split: Split,
        pretrained: Pretrained,
        known: Histories,
    ) -> _Trained:
        """It has no checkpoint: it is brief, and a resumed run gets here from the last one."""
        manifest, chosen = measured.manifest, measured.manifest["chosen"]
        config, none = config.settled(manifest), known.take(np.empty(0, np.int64))

        def build(continues: bool) -> _Built:
            tasks = [t for t in self.tasks if t.name in measured.hyperedges or not continues]
            problem, compiled, _ = self._problem(
                config, split, tasks, pretrained, none, chosen if continues else None
            )
            problem = replace(problem, earlier=chosen, continues=continues)
            added = additions(split, measured.split.training_rows) if continues else None
            model = self._model(config, replace(problem, additions=added))
            return _Built(model, compiled, [])

        built = build(continues=True) if config.can_continue(split, chosen) else None
        added = np.count_nonzero(split.part != measured.split.part)
        if built and measured.fill(built.model, built.compiled):
            stages = measured.brief_stages(built.model)
            note = f"after measuring, the model went on with the {added:,} held-out rows too"
        else:
            built = build(continues=False)
            if self.source:
                warm.fill(built.model, split.data, built.compiled, self.source)
            stages = built.model.stages()
            note = (
                f"with its {added:,} held-out rows the data needs another model, so one was "
                "trained anew; the figures are of the first"
            )
        log = train(built.model, stages, self.seed, None, self.reporter, team=self.team)
        outputs, of_model = _outputs(built, {"known": known})
        self.reporter.say(note)
        facts = {"figures_from": "before the refit", "refit": {"rows": int(added), "log": log}}
        notes = {"notes": [*manifest["notes"], note]}
        return _Trained(built, outputs, manifest | of_model | facts | notes, {})

    @contextmanager
    def _timed(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[name] = time.perf_counter() - started


def _outputs(built: _Built, histories: Mapping[str, Histories]) -> tuple[Outputs, dict[str, Any]]:
    """And what the manifest says of the model that gave them."""
    with recorded_attention(built.model) as attention:
        outputs = built.model.eval().outputs(histories)
    tasks = [record.task(c) for c in built.compiled]
    return outputs, {"tasks": tasks, "attention": attention, "chosen": built.model.choices()}
