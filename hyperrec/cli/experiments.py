"""The commands that train or compare many runs, and the report."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import hyperrec as hr
from hyperrec.cli.options import (
    Changes,
    Device,
    PluginFiles,
    RecipeName,
    RunFolder,
    Seed,
    SplitMethod,
    SplitSeed,
    app,
    resumable,
    settings,
    sharing,
    with_data,
)
from hyperrec.errors import listing

if TYPE_CHECKING:
    from hyperrec.data import Dataset


Folder = Annotated[
    Path, Option(metavar="DIR", help="For the runs and results; the same again resumes.")
]
Seeds = Annotated[int, Option(min=1, help="How many seeds each model is trained with.")]
Metric = Annotated[str, Option(help="The validation figure.")]
Metrics = Annotated[
    list[str] | None, Option("--metric", help="hr@10 and ndcg@10 by default; repeat for more.")
]
PartName = Annotated[str, Option(help="test, or valid while you are still choosing.")]
Retrain = Annotated[bool, Option("--overwrite", help="Train again the runs that have changed.")]


def _bench(
    out: Folder,
    changes: Changes = None,
    plugins: PluginFiles = None,
    split: SplitMethod = None,
    split_seed: SplitSeed = 0,
    device: Device = "cpu",
    overwrite: Retrain = False,
) -> dict[str, Any]:
    """The options that `study`, `ablate` and `tune` share, as Python takes them."""
    given = {"out": out, "settings": settings(changes), "plugins": plugins or [], "split": split}
    return given | {"split_seed": split_seed, "device": device, "overwrite": overwrite}


@app.command()
@with_data
@partial(sharing, "bench", _bench)
def study(
    data: Dataset,
    bench: dict[str, Any],
    models: Annotated[
        list[str],
        Option(
            "--recipe",
            metavar="MODEL",
            help="[NAME:] RECIPE [KEY=VALUE ...]; repeat for more.",
        ),
    ],
    seeds: Seeds = 3,
    metrics: Metrics = None,
    part: PartName = "test",
) -> None:
    """Train recipes by seeds on one split, and test each against the first."""
    from hyperrec.cli import show

    with resumable(""):
        found = hr.study(data, models, seeds=seeds, metrics=metrics or [], part=part, **bench)
    show.comparison(found)
    show.remark(f"wrote results.csv, results.md, results.tex and slices.tex to {bench['out']}")


@app.command()
def compare(
    runs: Annotated[
        list[str], Argument(metavar="[NAME=]RUN...", help="Runs of one name are a model's seeds.")
    ],
    metrics: Metrics = None,
    part: PartName = "test",
    out: Annotated[Path | None, Option(metavar="DIR", help="For CSV, Markdown and LaTeX.")] = None,
) -> None:
    """Make a study's table of saved runs. They must share their split and masking."""
    from hyperrec.cli import show

    models: dict[str, list[str]] = {}
    for text in runs:
        name, _, folder = ("", "", text) if Path(text).exists() else text.partition("=")
        models.setdefault(name or text, []).append(folder or text)
    found = hr.compare(models, metrics or [], part)
    show.comparison(found)
    if out:
        show.remark(f"wrote {listing(found.write(out))}")


@app.command()
@with_data
@partial(sharing, "bench", _bench)
def ablate(
    data: Dataset,
    bench: dict[str, Any],
    recipe: Annotated[
        str | None, Option(help="fused (the default), uprth, or a TOML file.")
    ] = None,
    only: Annotated[
        list[str] | None, Option(metavar="TASK", help="Judge this alone; repeat for more.")
    ] = None,
    shuffle: Annotated[
        bool, Option("--shuffle", help="Also train with each task shuffled.")
    ] = False,
    seeds: Seeds = 3,
    metric: Metric = "ndcg@10",
) -> None:
    """Train again without each task, and write its gain on validation to ablation.csv."""
    from hyperrec.cli import show

    with resumable(""):
        show.frame(
            hr.ablate(
                data, recipe, only=only or [], shuffle=shuffle, seeds=seeds, metric=metric, **bench
            )
        )
    show.remark(f"gains are in validation {metric}; wrote {bench['out'] / 'ablation.csv'}")


@app.command()
@with_data
@partial(sharing, "bench", _bench)
def tune(
    data: Dataset,
    bench: dict[str, Any],
    recipe: RecipeName = None,
    space: Annotated[
        list[str] | None, Option(metavar="KEY=RANGE", help="LOW..HIGH or A,B,C; repeat for more.")
    ] = None,
    trials: Annotated[int, Option(min=0, help="In all, with those already made.")] = 20,
    seed: Seed = 0,
    metric: Metric = "ndcg@10",
) -> None:
    """Search settings on validation, and write the best as a recipe file."""
    from hyperrec.cli import show

    with resumable(""):
        found = hr.tune(
            data,
            recipe,
            settings(space, "--space"),
            trials=trials,
            seed=seed,
            metric=metric,
            **bench,
        )
    show.frame(found.trials.nlargest(10, found.trials.columns[1]))
    out = bench["out"]
    show.remark(f"wrote trials.csv and best.toml to {out}; use it as --recipe {out / 'best.toml'}")


@app.command()
def report(
    run: RunFolder,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="report.html in the run by default.")
    ] = None,
) -> None:
    """Write one HTML page: curves, slices, hyperedge sizes, attention, and a map of the items."""
    from hyperrec.cli import show

    show.remark(f"wrote {hr.report(run, out or run / 'report.html')}")
