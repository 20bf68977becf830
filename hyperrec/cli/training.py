"""The commands that read data, or train."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import hyperrec as hr
from hyperrec.cli.options import (
    AsJson,
    Changes,
    Device,
    Overwrite,
    PluginFiles,
    RecipeName,
    Resume,
    Retire,
    RunFolder,
    Seed,
    SplitMethod,
    SplitSeed,
    app,
    resumable,
    settings,
    with_data,
)

if TYPE_CHECKING:
    from hyperrec.data import Dataset


@app.command()
def demo(
    out: Annotated[Path | None, Option(help="A new folder; hyperrec-demo by default.")] = None,
) -> None:
    """Generate a small shop, train on it, and show the results."""
    from hyperrec.cli.demo import run_demo

    run_demo(out)


@app.command()
@with_data
def inspect(
    data: Dataset,
    plugins: PluginFiles = None,
    split: SplitMethod = None,
    split_seed: SplitSeed = 0,
    as_json: AsJson = False,
) -> None:
    """Show what the data holds, how it would be split, and the tasks made from it."""
    from hyperrec.cli import show
    from hyperrec.data import make_split
    from hyperrec.plugins import gather
    from hyperrec.run import inspection

    facts = inspection.inspect(
        make_split(data, split, split_seed), [*hr.default_tasks(data), *gather(plugins or [])[0]]
    )
    print(json.dumps(facts, indent=1)) if as_json else show.inspection(facts)


@app.command()
@with_data
def train(
    data: Dataset,
    out: Annotated[Path, Option(metavar="RUN", help="A new folder for the run.")],
    recipe: RecipeName = None,
    changes: Changes = None,
    plugins: PluginFiles = None,
    seed: Seed = 0,
    split: SplitMethod = None,
    split_seed: SplitSeed = 0,
    warm_start: Annotated[
        Path | None, Option(metavar="RUN", help="Start from a run's weights.")
    ] = None,
    retire: Retire = None,
    refit: Annotated[
        bool | None, Option(help="After measuring, go on briefly on all rows, as by default.")
    ] = None,
    baselines: Annotated[bool, Option(help="Tune the cheap baselines, and show the best.")] = True,
    device: Device = "cpu",
    resume: Resume = False,
    overwrite: Overwrite = False,
) -> None:
    """Train a recipe, and save the run. Under torchrun, the processes share the work."""
    from hyperrec.cli import show

    distributed = "TORCHELASTIC_RUN_ID" in os.environ  # which `torchrun` sets
    with resumable():
        run = hr.fit(
            data,
            recipe,
            plugins=plugins or [],
            settings=settings(changes),
            seed=seed,
            split=split,
            split_seed=split_seed,
            warm_start=warm_start,
            retire=retire,
            refit=refit,
            baselines=baselines,
            device=device,
            distributed=distributed,
            out=out,
            resume=resume,
            overwrite=overwrite,
        )
    if not distributed or os.environ["RANK"] == "0":
        show.metrics(run.manifest, run.evaluate())
        show.remark(f"saved the run to {out}")


@app.command()
@with_data
def update(
    run: RunFolder,
    data: Dataset,
    out: Annotated[Path, Option(metavar="RUN2", help="A new folder for the updated run.")],
    plugins: PluginFiles = None,
    retire: Retire = None,
    overwrite: Overwrite = False,
) -> None:
    """Add new items, users and events without training. The old items' vectors stay."""
    from hyperrec.cli import show

    hr.update(run, data, plugins=plugins or [], retire=retire, out=out, overwrite=overwrite)
    show.remark(f"saved the run to {out}")


@app.command()
def pretrain_mpt(
    out: Annotated[
        Path | None, Option(metavar="BACKBONE", help="A new folder; one in the cache by default.")
    ] = None,
    size: Annotated[str, Option(help="small, for a CPU, or paper.")] = "small",
    changes: Changes = None,
    seed: Annotated[int, Option(help="The seed of the weights and the chains.")] = 0,
    device: Device = "cpu",
    resume: Resume = False,
    overwrite: Overwrite = False,
) -> None:
    """Pretrain an MPT backbone on Markov chains. It needs no data."""
    from hyperrec.cli import show

    with resumable():
        backbone = hr.pretrain_mpt(
            out,
            size,
            settings=settings(changes),
            seed=seed,
            device=device,
            resume=resume,
            overwrite=overwrite,
        )
    last = backbone.log[-1]
    names = ["uniform", "state counts", "unseen chains", "Bayes limit"]
    show.table([*names, "gap closed"], [[*(last[name] for name in names), backbone.gap_closed]])
    show.remark(f"the backbone is in {backbone.folder}; name that folder as model.backbone")
