"""From a data set to a run."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hyperrec import __version__
from hyperrec.console import Reporter
from hyperrec.data import Dataset, Histories, Part, Split, load, make_split
from hyperrec.data.histories import spared
from hyperrec.data.split import describe_split
from hyperrec.data.train import tables_not_split
from hyperrec.errors import HyperrecError, listing
from hyperrec.hypergraph import TypedHypergraph
from hyperrec.nn import recorded_attention
from hyperrec.plugins import Addition, gather
from hyperrec.recipes import Problem, Recipe, make_recipe
from hyperrec.recipes.counting import popularity
from hyperrec.run import record, store, warm
from hyperrec.run.contents import collect
from hyperrec.run.run import Run, load_run
from hyperrec.run.survey import reading_notes
from hyperrec.tasks import Interactions, Task, compile_tasks, default_tasks
from hyperrec.training import Checkpoint, train
from hyperrec.training.checkpoint import require_same
from hyperrec.training.devices import seeded, usable_device


def fit(
    data: Dataset | str | PathLike[str],
    recipe: str | PathLike[str] | None = None,
    *,
    tasks: Sequence[Task] | None = None,
    plugins: Addition | Iterable[Addition] = (),
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    split: str | None = None,
    split_seed: int = 0,
    warm_start: Run | str | PathLike[str] | None = None,
    device: str = "cpu",
    out: str | PathLike[str] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    verbose: bool = True,
) -> Run:
    """Train a recipe on a data set.

    Args:
        data: a `Dataset`, or a path for `hr.load`.
        recipe: a name or a TOML file; `fused` by default.
        tasks: `default_tasks(data)` by default. The interactions are always included.
        plugins: convolutions, encoders, losses and further tasks, or Python files that hold them.
        settings: changes to the recipe, such as `{"train.epochs": 6}`.
        seed: for the model. The split has `split_seed`.
        split: `last`, `random`, `time:DATE`, `cold-items:0.1`, `cold-users:0.1` or `none`.
        warm_start: a run whose weights this one starts from.
        out: a folder for checkpoints and for the finished run.
        resume: go on from the checkpoint in `out`.
        overwrite: replace a run that `out` already holds.
        verbose: report progress on stderr.
    """
    reporter, config, where = (
        Reporter(verbose),
        make_recipe(recipe, settings),
        usable_device(device),
    )
    if resume and out is None:
        raise HyperrecError("resume needs `out`, the folder of the run")
    source = warm_start if isinstance(warm_start, Run | None) else load_run(warm_start)
    if source is not None:
        config = config.following(source.manifest.get("chosen", {}))
    more_tasks, plugged = gather(plugins)
    if plugged and not config.reads_tasks:
        names = listing(plugin.name for plugin in plugged)
        raise HyperrecError(f"the recipe {config.name} takes no plug-ins, so it cannot use {names}")
    seconds: dict[str, float] = {}

    with ExitStack() as stack:
        folder = None if out is None else Path(out)
        if folder is not None:
            stack.enter_context(store.claim(folder, may_hold_a_run=resume or overwrite))
        stack.enter_context(seeded(seed, where))
        parts = make_split(as_dataset(data), split, split_seed)
        if not parts.data.weights[parts.rows(Part.TRAIN)].any():
            raise HyperrecError("every training interaction has the weight 0")
        config.check(parts, warm=source is not None)
        with _timed(seconds, "text"):
            pretrained = config.pretrained(parts, where, reporter)
        with _timed(seconds, "compile"):
            folds = config.folds(parts, split_seed)
            compiled, notes = compile_tasks(
                _tasks_for(config, parts.data, tasks, more_tasks), parts, folds
            )
            graphs = TypedHypergraph(compiled, where)
        histories, unscored = _histories(parts, source)
        valid = histories["valid"]
        if config.train.spare_half:
            valid = valid.take(np.flatnonzero(~spared(valid.user)))
        problem = Problem(parts, graphs, folds, valid, where, pretrained, plugins=plugged)
        torch.manual_seed(seed)
        model = config.build(problem).to(where)
        stages = model.stages()

        notes = [
            *reading_notes(parts),
            *notes,
            *model.notes(),
            *record.notes_on_scoring(parts, histories, unscored),
        ]
        if source is not None:
            notes += warm.fill(model, parts.data, compiled, source)
        identity = record.identity(
            config, seed, parts, compiled, pretrained, plugged, model.state_dict() if source else {}
        )
        checkpoint = None if folder is None else Checkpoint(folder / store.CHECKPOINT, identity)
        if checkpoint and not resume:
            checkpoint.path.unlink(missing_ok=True)
        if resume and not overwrite and folder and store.is_finished(folder):
            finished = load_run(folder)
            require_same(finished.manifest["identity"], identity, folder)
            reporter.say(f"{out} is already finished")
            return finished
        names = listing((c.task.name for c in compiled), most=50)
        notes += record.notes_on_plugins(config, plugged)
        reporter.say(
            repr(parts.data).strip("<>"), describe_split(parts.record()), f"tasks: {names}", *notes
        )

        with _timed(seconds, "train"):
            log = train(model, stages, seed, checkpoint, reporter, warm=source is not None)
        with _timed(seconds, "evaluate"):
            with recorded_attention(model) as attention:
                outputs = model.eval().outputs(histories)
            late_notes = [note for note in model.notes() if note not in notes]
            late_notes += record.check_outputs(outputs)
            metrics = record.metrics(outputs, histories, parts, where)
            ratings = record.ratings(model, histories)
            baseline = record.metrics(popularity(parts), histories, parts, where)
        reporter.say(*late_notes)
        manifest = {
            "hyperrec": __version__,
            "recipe": config.name,
            "settings": config.model_dump(),
            "seed": seed,
            "data_options": parts.data.options.model_dump(exclude_defaults=True),
            **parts.record(),
            "scenarios": parts.data.scenarios,
            "not_split": [name for name in tables_not_split(parts) if config.reads_tasks],
            "tasks": [record.task(c) for c in compiled],
            "plugins": [plugin.record() for plugin in plugged],
            "attention": attention,
            "chosen": model.choices(),
            "metrics": metrics,
            "popularity": baseline,
            **ratings,
            "notes": notes + late_notes,
            "identity": identity,
            "seconds": seconds,
            "log": log,
        }
        trained = warm.trained_rows(parts, source)
        run = Run(collect(manifest, parts, compiled, model, histories, outputs, trained))
        if folder is not None:
            store.write(run.contents, folder)
        return run


@contextmanager
def _timed(seconds: dict[str, float], name: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    seconds[name] = time.perf_counter() - started


def as_dataset(data: Dataset | str | PathLike[str]) -> Dataset:
    if isinstance(data, str | PathLike):
        return load(data)
    return data if isinstance(data, Dataset) else Dataset(data)


def _tasks_for(
    recipe: Recipe, data: Dataset, given: Sequence[Task] | None, more: list[Task]
) -> list[Task]:
    always, defaults = Interactions.both(), default_tasks(data)
    given = [given] if isinstance(given, Task) else given
    tasks = [
        task for task in [*(defaults if given is None else given), *more] if task not in always
    ]
    if recipe.reads_tasks:
        return [*always, *tasks]
    if own := [getattr(task, "name", task) for task in tasks if task not in defaults]:
        raise HyperrecError(
            f"the recipe {recipe.name} reads no tasks, so it cannot use {listing(own)}"
        )
    return [*always]


def _histories(split: Split, source: Run | None) -> tuple[dict[str, Histories], np.ndarray]:
    unscored = warm.already_trained(split, source)
    held_out = {
        p.name.lower(): Histories.held_out(split, p, unscored) for p in (Part.VALID, Part.TEST)
    }
    return {"known": Histories.known(split), **held_out}, unscored
