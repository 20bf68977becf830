"""From a split to a run: train a model, measure it, and go on with all rows."""

import gc
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from hyperrec import __version__
from hyperrec.console import Reporter
from hyperrec.data import Histories, Part, Split
from hyperrec.data.scored import scored_rows
from hyperrec.data.split import describe_split
from hyperrec.data.train import tables_not_split
from hyperrec.errors import HyperrecError, listing
from hyperrec.mappings import within
from hyperrec.plugins import Plugin
from hyperrec.ranking.outputs import Outputs, Vectors
from hyperrec.recipes import Recipe
from hyperrec.recipes.counting import popularity, without_votes
from hyperrec.run import record, store, warm
from hyperrec.run.baselines import best_baseline
from hyperrec.run.building import Builder, Built
from hyperrec.run.catalogue import retirement_notes
from hyperrec.run.contents import LONGEST_LIST, RERANKER, Contents, collect
from hyperrec.run.identity import identity_of, require_agreement
from hyperrec.run.refit import Measured
from hyperrec.run.reranking import Reranking
from hyperrec.run.run import Run
from hyperrec.run.survey import reading_notes
from hyperrec.tasks import Task
from hyperrec.training import Checkpoint, train
from hyperrec.training.checkpoint import require_same
from hyperrec.training.devices import seeded
from hyperrec.training.team import Team


class _Trained(NamedTuple):
    built: Built
    outputs: Outputs
    manifest: dict[str, Any]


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

        result, lists = self._measure(builder.config, built, histories, scored, identity, refits)
        reranking = None
        if settings := config.reranker:
            with self._timed("rerank"):
                reranking = Reranking.train(settings, built, result.outputs, histories, self.seed)
            lists |= within("reranked", reranking.lists)
            result.manifest.update(self._reranked(result, reranking, histories))
        if self.baselines and result.manifest["metrics"]:
            with self._timed("baselines"):
                baseline = best_baseline(config, built.model.problem, asked, histories)
            result.manifest["baseline"] = baseline
        if refits:
            measured = Measured.of(built, result.manifest)
            del built, result
            gc.collect()  # a model's stages refer to it, and its hypergraphs are large
            with self._timed("refit"):
                result = self._refit(builder, measured, serving, histories["known"])

        (model, compiled, _), outputs, manifest = result
        self.reporter.say(*(late_notes := record.check_outputs(outputs)))
        manifest["notes"] += late_notes
        rows = warm.trained_rows(serving, self.source)
        if reranking:
            with self._timed("links"):
                manifest[RERANKER], arrays = reranking.saved(serving if refits else None)
            lists |= arrays
        kept = histories, outputs, lists, rows, self.standing
        contents = collect(manifest, split, compiled, model, *kept)
        if self.folder is not None:
            store.write(contents, self.folder)
        return contents

    def _builder(self, config: Recipe, split: Split) -> Builder:
        source = self.source
        if source and warm.same_model(config, source.manifest) and not split.rows(Part.VALID).any():
            config = config.settled(source.manifest)
        with self._timed("text"):
            pretrained = config.pretrained(split, self.device, self.reporter)
        return Builder(config, pretrained, self.tasks, self.plugins, self.seed, source, self.device)

    def _identity(self, builder: Builder, built: Built) -> dict[str, Any]:
        start = self.source.contents.arrays["weights"] if self.source else {}
        inputs = built.model.problem.split, built.compiled, builder.pretrained
        return identity_of(builder.config, self.seed, *inputs, self.plugins, start)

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
        built: Built,
        histories: dict[str, Histories],
        scored: np.ndarray,
        identity: dict[str, Any],
        refits: bool,
    ) -> tuple[_Trained, dict[str, np.ndarray]]:
        """With `refits`, also its lists by part, since the vectors that made them will be gone."""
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
            outputs, of_model = built.outputs(asked)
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
        kept = {part: items.astype(np.int32) for part, items in lists.items() if refits}
        return _Trained(built, outputs, manifest), within("lists", kept)

    def _reranked(
        self, measured: _Trained, reranking: Reranking, histories: Mapping[str, Histories]
    ) -> dict[str, Any]:
        """The manifest's figures, and beside them those of the vectors alone."""
        manifest, note = measured.manifest, reranking.fitted.describe()
        self.reporter.say(note)
        return {
            "metrics": record.figures(reranking.lists, histories, manifest["scenarios"]),
            "vectors": manifest["metrics"] if isinstance(measured.outputs, Vectors) else {},
            "notes": [*manifest["notes"], note],
        }

    def _refit(
        self, builder: Builder, measured: Measured, split: Split, known: Histories
    ) -> _Trained:
        """It has no checkpoint: it is brief, and a resumed run gets here from the last one."""
        built, stages, note = measured.successor(builder, split)
        log = train(built.model, stages, self.seed, None, self.reporter, team=self.team)
        outputs, facts = built.outputs({"known": known})
        self.reporter.say(note)
        facts |= {"figures_from": "before the refit", "refit": {"log": log}}
        facts["notes"] = [*measured.manifest["notes"], note]
        return _Trained(built, outputs, measured.manifest | facts)

    @contextmanager
    def _timed(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[name] = time.perf_counter() - started
