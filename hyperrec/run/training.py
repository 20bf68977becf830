"""From a split to a run: train a model, measure it, and go on with all rows."""

import gc
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from hyperrec import __version__
from hyperrec.baselines.counting import without_votes
from hyperrec.console import Reporter
from hyperrec.data import Histories, Part, Split
from hyperrec.data.popularity import popularity
from hyperrec.data.scored import scored_rows
from hyperrec.data.split import describe_split
from hyperrec.data.train import tables_not_split
from hyperrec.errors import HyperrecError, listing
from hyperrec.mappings import within
from hyperrec.models.trainer import Result
from hyperrec.plugins import Plugin
from hyperrec.ranking.outputs import Vectors
from hyperrec.recipes import Recipe
from hyperrec.run import contents as saved
from hyperrec.run import record, store, warm
from hyperrec.run.baselines import best_baseline
from hyperrec.run.building import Builder, Built
from hyperrec.run.catalogue import retirement_notes
from hyperrec.run.contents import LONGEST_LIST, Contents
from hyperrec.run.identity import identity_of, require_agreement
from hyperrec.run.inspection import reading_notes
from hyperrec.run.manifest import Manifest
from hyperrec.run.refit import Measured
from hyperrec.run.reranking import Reranking
from hyperrec.run.run import Run
from hyperrec.run.saved_models import state_arrays, weights_of
from hyperrec.tasks import Task
from hyperrec.training import Checkpoint, train
from hyperrec.training.checkpoint import require_same
from hyperrec.training.devices import seeded
from hyperrec.training.distributed import ProcessGroup


class _Trained(NamedTuple):
    built: Built
    result: Result
    manifest: Manifest


@dataclass(frozen=True)
class Training:
    """The arguments of `fit`, once they are checked, and the steps that follow from them."""

    tasks: Sequence[Task]
    plugins: Sequence[Plugin]
    seed: int
    source: Run | None
    device: torch.device
    group: ProcessGroup
    reporter: Reporter
    folder: Path | None
    resume: bool
    overwrite: bool
    refit: bool
    baselines: bool
    standing: Mapping[str, np.ndarray]
    seconds: dict[str, float] = field(default_factory=dict)

    def run(self, config: Recipe, split: Split) -> Run:
        """Train a recipe on a split, and write the run if there is a folder."""
        with seeded(self.seed, self.device):
            return Run(self._run(config, split), plugins=self.plugins)

    def _run(self, config: Recipe, asked: Split) -> Contents:
        if not asked.training_rows.any():
            raise HyperrecError("every training interaction has the weight 0")
        config.check(asked, warm=self.source is not None)
        trained = warm.already_trained(asked, self.source)
        split, notes = warm.worth_holding_out(asked, trained, self.refit)
        sampled, sample_notes = scored_rows(split, config.train.scored_users)
        scored, histories = sampled & ~trained & split.scorable, {"known": Histories.known(split)}
        for part in (Part.VALID, Part.TEST):
            histories[part.name.lower()] = Histories.held_out(split, part, scored & split.targets)
        notes += sample_notes + record.notes_on_scoring(split, histories)
        notes += retirement_notes(self.standing, split.data.vocabularies["item"])

        builder = self._builder(config, split)
        with self._timed("compile"):
            built = builder.to_measure(split, histories["valid"], scored, trained)
        built = built._replace(notes=[*reading_notes(split), *built.notes, *notes])
        serving = split.for_serving() if self.refit else split
        refits = not np.array_equal(serving.part, split.part)
        identity = self._identity(builder, built) | {"the refit": str(refits)}
        if done := self._finished(identity):
            return done

        final, arrays = self._measure(builder.recipe, built, histories, scored, identity, refits)
        manifest, reranking = final.manifest, None
        if settings := config.reranker:
            with self._timed("rerank"):
                outputs = final.result.outputs
                reranking = Reranking.train(settings, built, outputs, histories, self.seed)
            arrays |= within("reranked", reranking.lists)
            manifest.vectors = manifest.metrics if isinstance(outputs, Vectors) else {}
            manifest.metrics = record.figures(reranking.lists, histories, manifest.scenarios)
            self._note(manifest, reranking.fitted.describe())
            del outputs
        if self.baselines and manifest.metrics:
            with self._timed("baselines"):
                manifest.baseline = best_baseline(config, built.trainer.problem, asked, histories)
        if refits:
            measured = Measured.of(built, manifest)
            del built, final
            gc.collect()  # a trainer's stages refer to it, and its hypergraphs are large
            with self._timed("refit"):
                final = self._refit(builder, measured, serving, histories["known"])

        self._note(final.manifest, *record.check_outputs(final.result.outputs))
        if reranking:
            with self._timed("links"):
                final.manifest.reranker, of_reranker = reranking.saved(serving if refits else None)
            arrays |= of_reranker
        contents = self._contents(final, split, serving, histories, arrays)
        if self.folder is not None:
            store.write(contents, self.folder)
        return contents

    def _builder(self, config: Recipe, split: Split) -> Builder:
        source = self.source
        if source and warm.same_model(config, source.manifest) and not split.rows(Part.VALID).any():
            config = config.settled(source.manifest)
        with self._timed("text"):
            loaded = config.load(split, self.device, self.reporter)
        return Builder(config, loaded, self.tasks, self.plugins, self.seed, source, self.device)

    def _identity(self, builder: Builder, built: Built) -> dict[str, Any]:
        start = self.source.contents.arrays["weights"] if self.source else {}
        inputs = built.trainer.problem.split, built.compiled, builder.loaded
        return identity_of(builder.recipe, self.seed, *inputs, self.plugins, start)

    def _finished(self, identity: dict[str, Any]) -> Contents | None:
        """The run that is to be resumed, if it is whole already."""
        require_agreement(identity, self.group.broadcast(identity))
        folder, done = self.folder, None
        if folder and self.resume and not self.overwrite and store.is_finished(folder):
            done = store.read(folder)
            require_same(done.manifest.identity, identity, folder)
            self.reporter.say(f"{folder} is already finished")
        return self.group.broadcast(done)

    def _measure(
        self,
        config: Recipe,
        built: Built,
        histories: dict[str, Histories],
        scored: np.ndarray,
        identity: dict[str, Any],
        refits: bool,
    ) -> tuple[_Trained, dict[str, np.ndarray]]:
        """With `refits`, also its lists by part, since the vectors that made them will be gone."""
        (trainer, compiled, notes), problem = built, built.trainer.problem
        split, stages, say = problem.split, trainer.stages(), self.reporter.say
        if self.group.size > 1 and not any(stage.divide for stage in stages):
            notes.append(f"{config.name} cannot share its work, so each process does all of it")
        checkpoint = Checkpoint(self.folder / store.CHECKPOINT, identity) if self.folder else None
        if checkpoint and not self.resume:
            checkpoint.path.unlink(missing_ok=True)
        names = listing((c.task.name for c in compiled), most=50)
        say(repr(split.data).strip("<>"), describe_split(split.record()), f"tasks: {names}", *notes)

        with self._timed("train"):
            warmed = self.source is not None
            log = train(trainer, stages, self.seed, checkpoint, self.reporter, warmed, self.group)
        with self._timed("vectors"):
            # The measured model's vectors of all users would only be thrown away.
            asked = histories | ({"known": histories["known"].sample(1)} if refits else {})
            result, of_model = built.result(asked)
        record.check_outputs(result.outputs)
        with self._timed("evaluate"):
            metrics, lists = record.metrics(
                result.outputs, histories, problem, LONGEST_LIST * refits
            )
            popular, _ = record.metrics(without_votes(popularity(split)), histories, problem)
            ratings = record.ratings(trainer, scored)
        manifest = Manifest(
            hyperrec=__version__,
            recipe=config.name,
            settings=config.model_dump(),
            seed=self.seed,
            notes=notes,
            data_options=split.data.options.model_dump(exclude_defaults=True),
            nodes={node: len(ids) for node, ids in split.data.vocabularies.items()},
            scenarios=split.data.scenarios,
            event_kinds=split.data.event_kinds,
            not_split=[name for name in tables_not_split(split) if config.reads_tasks],
            plugins=[plugin.record() for plugin in self.plugins],
            metrics=metrics,
            popularity=popular,
            identity=identity,
            log=log,
            **split.record() | of_model | ratings,
        )
        self._note(manifest, *(note for note in trainer.notes() if note not in notes))
        kept = {part: items.astype(np.int32) for part, items in lists.items() if refits}
        return _Trained(built, result, manifest), within("lists", kept)

    def _refit(
        self, builder: Builder, measured: Measured, split: Split, known: Histories
    ) -> _Trained:
        """It has no checkpoint: it is brief, and a resumed run gets here from the last one."""
        built, stages, note = measured.successor(builder, split)
        log = train(built.trainer, stages, self.seed, None, self.reporter, group=self.group)
        result, facts = built.result({"known": known})
        facts |= {"figures_from": "before the refit", "refit_log": log}
        self._note(manifest := measured.manifest.model_copy(update=facts), note)
        return _Trained(built, result, manifest)

    def _contents(
        self,
        final: _Trained,
        split: Split,
        serving: Split,
        histories: Mapping[str, Histories],
        more_outputs: Mapping[str, np.ndarray],
    ) -> Contents:
        """`split` is the one that was measured, and `serving` that of the final model."""
        ((trainer, compiled, _), (outputs, served, of_encoders), manifest), data = final, split.data
        weights, manifest.models, manifest.layout = weights_of(trainer, served)
        manifest.seconds = self.seconds
        arrays = {
            "weights": weights,
            "outputs": {
                **saved.output_arrays(outputs),
                **state_arrays(served),
                **of_encoders,
                **more_outputs,
            },
            "histories": saved.history_arrays(histories),
            "hypergraphs": saved.graph_arrays(compiled),
        }
        part = pd.Categorical.from_codes(split.part, [part.name.lower() for part in Part])
        events = saved.kept_events(data.interactions, data.options)
        tables = saved.name_tables(data.vocabularies, compiled, self.standing)
        tables["events"] = events.assign(part=part, feedback=data.feedback)
        tables["trained"] = warm.trained_rows(serving, self.source).reset_index(drop=True)
        return Contents(manifest, arrays, tables)

    def _note(self, manifest: Manifest, *notes: str) -> None:
        self.reporter.say(*notes)
        manifest.notes = [*manifest.notes, *notes]

    @contextmanager
    def _timed(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[name] = time.perf_counter() - started
