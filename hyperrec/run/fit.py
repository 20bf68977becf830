"""From a data set to a run."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Any

from hyperrec.console import Reporter
from hyperrec.data import Dataset, load, make_split
from hyperrec.errors import HyperrecError, listing
from hyperrec.plugins import Addition, gather
from hyperrec.recipes import Recipe, make_recipe
from hyperrec.run import store, warm
from hyperrec.run.catalogue import standing
from hyperrec.run.run import Run, load_run
from hyperrec.run.training import Training
from hyperrec.tasks import Interactions, Task, default_tasks
from hyperrec.training.devices import usable_device
from hyperrec.training.distributed import ProcessGroup, joined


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
    retire: bool | None = None,
    refit: bool | None = None,
    baselines: bool = True,
    device: str = "cpu",
    distributed: bool = False,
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
        seed: for the model.
        split: `time`, `time:TEST`, `time:VALID,TEST`, `last`, `random`, `cold-items:0.1`,
            `cold-users:0.1` or `none`. A log with dates is split at a date by default.
        split_seed: for the splits that draw.
        warm_start: a run whose weights this one starts from.
        retire: as for `hr.update`: whether its items that the catalogue lacks have left it.
        refit: after measuring, go on briefly on all rows but those marked as `test`, and keep the
            figures from before. It is on by default, unless the recipe only pretrains.
        baselines: also tune the cheap baselines, and keep the figures of the best one.
        device: where to train, such as `cuda`.
        distributed: train together with the other processes of `torchrun`, which make the same
            call. Each gets the run; the first one writes it.
        out: a folder for checkpoints and for the finished run.
        resume: go on from the checkpoint in `out`.
        overwrite: replace a run that `out` already holds.
        verbose: report progress on stderr.

    Returns:
        The run, which evaluates, recommends and exports.

    Example:
        >>> run = hr.fit(data, "itemknn", verbose=False)
        >>> run
        <Run of itemknn: 60 users, 40 items>
        >>> run.evaluate()["test"]["recall@10"]
        1.0
    """
    more_tasks, plugged = gather(plugins)
    config, where = make_recipe(recipe, settings, plugged), usable_device(device, distributed)
    if resume and out is None:
        raise HyperrecError("resume needs `out`, the folder of the run")
    source = warm_start if isinstance(warm_start, Run | None) else load_run(warm_start)
    if source is not None:
        config = config.following(source.manifest.chosen)

    with ExitStack() as stack:
        group = stack.enter_context(joined(where)) if distributed else ProcessGroup()
        folder = Path(out) if out is not None and group.is_main else None
        if folder is not None:
            stack.enter_context(store.claim(folder, may_hold_a_run=resume or overwrite))
        data = as_dataset(data).keeping(config.event_columns)
        repeats = None if source is None else not source.manifest.mask_seen
        parts = make_split(data, split, split_seed, repeats, warm.trained_until(source))
        chosen = _tasks_for(config, data, tasks, more_tasks)
        training = Training(
            chosen,
            plugged,
            seed,
            source,
            where,
            group,
            Reporter(verbose and group.is_main),
            folder,
            resume,
            overwrite,
            not config.only_pretrains if refit is None else refit,
            baselines,
            standing(data, data.vocabularies["item"], source, retire),
        )
        return training.run(config, parts)


def as_dataset(data: Dataset | str | PathLike[str]) -> Dataset:
    """A data set as it is, from a path, or from a frame of interactions."""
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
