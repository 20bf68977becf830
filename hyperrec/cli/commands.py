"""The commands and their options."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import hyperrec as hr
from hyperrec.errors import HyperrecError, listing

if TYPE_CHECKING:
    import pandas as pd

    from hyperrec.data import Dataset
    from hyperrec.tasks import Task

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)

Data = Annotated[
    Path, Argument(metavar="DATA", help="An interactions file, or a folder of tables.")
]
RunFolder = Annotated[Path, Argument(metavar="RUN", help="The folder that `train` wrote.")]
AsJson = Annotated[bool, Option("--json", help="Print only JSON on stdout.")]
UserColumn = Annotated[str | None, Option(metavar="COLUMN", help="The column of user IDs.")]
ItemColumn = Annotated[str | None, Option(metavar="COLUMN", help="The column of item IDs.")]
TimeColumn = Annotated[str | None, Option(metavar="COLUMN", help="The column of timestamps.")]
Encoding = Annotated[str | None, Option(help="The encoding of text files.")]
DateFormat = Annotated[str | None, Option(help="The format of timestamps, such as %d/%m/%Y.")]
SplitMethod = Annotated[
    str | None, Option(help="last, random, time:DATE, cold-items:0.1, cold-users:0.1 or none.")
]
SplitSeed = Annotated[int, Option(help="The seed of the split.")]
Scenario = Annotated[str | None, Option(metavar="NAME", help="A value of the scenario column.")]
Changes = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a setting; repeat for more."),
]
OutFile = Annotated[Path | None, Option(metavar="FILE", help="CSV or .parquet; else stdout.")]
Device = Annotated[str, Option(help="cpu, cuda, cuda:1, ...")]
Resume = Annotated[bool, Option("--resume", help="Go on from the last checkpoint.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what the folder holds.")]
TaskFiles = Annotated[
    list[Path] | None, Option(metavar="FILE.py", help="Add the tasks of a file. May be repeated.")
]


@app.callback(invoke_without_command=True)
def overview(
    context: typer.Context,
    version: Annotated[bool, Option("--version", help="Print the version.")] = False,
) -> None:
    """Graph learning on task hypergraphs: from tables to recommendations and embeddings."""
    if version or context.invoked_subcommand is None:
        print(f"hyperrec {hr.__version__}" if version else context.get_help())
        raise typer.Exit


@app.command()
def demo(
    out: Annotated[Path | None, Option(help="A new folder; hyperrec-demo by default.")] = None,
) -> None:
    """Generate a small shop, train on it, and show the results."""
    from hyperrec.cli.demo import run_demo

    run_demo(out)


@app.command()
def inspect(
    data: Data,
    task: TaskFiles = None,
    split: SplitMethod = None,
    split_seed: SplitSeed = 0,
    user: UserColumn = None,
    item: ItemColumn = None,
    time: TimeColumn = None,
    encoding: Encoding = None,
    date_format: DateFormat = None,
    as_json: AsJson = False,
) -> None:
    """Show what the data holds, how it would be split, and the tasks made from it."""
    from hyperrec.cli import show
    from hyperrec.data import make_split
    from hyperrec.run.survey import survey

    dataset = hr.load(
        data, user=user, item=item, timestamp=time, encoding=encoding, date_format=date_format
    )
    facts = survey(make_split(dataset, split, split_seed), _tasks(dataset, task))
    print(json.dumps(facts, indent=1)) if as_json else show.survey(facts)


@app.command()
def train(
    data: Data,
    out: Annotated[Path, Option(metavar="RUN", help="A new folder for the run.")],
    recipe: Annotated[
        str | None,
        Option(
            help="fused (the default), uprth, precise, said, mpt, ubert, sasrec, lightgcn, "
            "transitions, itemknn, popular, or a TOML file."
        ),
    ] = None,
    changes: Changes = None,
    task: TaskFiles = None,
    seed: Annotated[int, Option(help="The seed of the model.")] = 0,
    split: SplitMethod = None,
    split_seed: SplitSeed = 0,
    warm_start: Annotated[
        Path | None, Option(metavar="RUN", help="Start from a run's weights.")
    ] = None,
    device: Device = "cpu",
    resume: Resume = False,
    overwrite: Overwrite = False,
    user: UserColumn = None,
    item: ItemColumn = None,
    time: TimeColumn = None,
    encoding: Encoding = None,
    date_format: DateFormat = None,
) -> None:
    """Train a recipe, and save the run."""
    from hyperrec.cli import show

    settings = dict(map(_setting, changes or []))
    dataset = hr.load(
        data, user=user, item=item, timestamp=time, encoding=encoding, date_format=date_format
    )
    tasks = _tasks(dataset, task)
    with _resumable():
        run = hr.fit(
            dataset,
            recipe,
            tasks=tasks,
            settings=settings,
            seed=seed,
            split=split,
            split_seed=split_seed,
            warm_start=warm_start,
            device=device,
            out=out,
            resume=resume,
            overwrite=overwrite,
        )
    show.metrics(run.manifest, run.evaluate())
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

    settings = dict(map(_setting, changes or []))
    with _resumable():
        backbone = hr.pretrain_mpt(
            out,
            size,
            settings=settings,
            seed=seed,
            device=device,
            resume=resume,
            overwrite=overwrite,
        )
    last = backbone.log[-1]
    names = ["uniform", "state counts", "unseen chains", "Bayes limit"]
    show.table([*names, "gap closed"], [[*(last[name] for name in names), backbone.gap_closed]])
    show.remark(f"the backbone is in {backbone.folder}; name that folder as model.backbone")


@app.command()
def evaluate(
    run: RunFolder,
    k: Annotated[list[int] | None, Option("-k", help="A cut-off; 10 and 20 by default.")] = None,
    scenario: Scenario = None,
    as_json: AsJson = False,
) -> None:
    """Show Recall, HR, NDCG, MRR and coverage on the held-out rows; for ratings, MSE and MAE."""
    from hyperrec.cli import show
    from hyperrec.run.run import DEFAULT_KS, of_scenario

    opened = hr.load_run(run)
    figures = opened.evaluate(k or DEFAULT_KS, scenario)
    manifest = opened.manifest
    baselines = ["popularity", *["biases"] * opened.predicts_ratings]
    if scenario is not None:
        manifest = manifest | {name: of_scenario(manifest[name], scenario) for name in baselines}
    context = ("recipe", "split", "mask_seen", "not_split", *baselines)
    report = figures | {name: manifest[name] for name in context}
    print(json.dumps(report, indent=1)) if as_json else show.metrics(manifest, figures)


@app.command()
def recommend(
    run: RunFolder,
    users: Annotated[
        list[str] | None, Argument(metavar="[USER]...", help="All by default.")
    ] = None,
    k: Annotated[int, Option("-k", help="Items for each user.")] = 10,
    out: OutFile = None,
    scenario: Scenario = None,
    mark_fallback: Annotated[
        bool, Option("--mark-fallback", help="Add a column that marks users with no history.")
    ] = False,
) -> None:
    """Write user,item,rank,score."""
    from hyperrec.cli import show

    rows = _open(run, scenario).recommend(users or None, k, scenario)
    fallback = rows["user"][rows["fallback"]].unique()
    _write(rows if mark_fallback else rows.drop(columns="fallback"), out)
    if len(fallback):
        show.remark(
            f"{len(fallback):,} users have no history and got the popularity fallback: "
            f"{listing(fallback)}; --mark-fallback marks their rows"
        )


@app.command()
def predict(
    run: RunFolder,
    pairs: Annotated[Path, Argument(metavar="PAIRS", help="A file of users and items.")],
    out: OutFile = None,
    scenario: Scenario = None,
    user: UserColumn = None,
    item: ItemColumn = None,
    encoding: Encoding = None,
) -> None:
    """Write user,item,prediction: U-BERT's rating, or with any other model the ranking score."""
    from hyperrec.cli import show

    if out and out.exists() and pairs.exists() and out.samefile(pairs):
        raise HyperrecError(f"{out} holds the pairs; choose another name for the predictions")
    opened = hr.load_run(run)
    rows = opened.predict(pairs, scenario, user=user, item=item, encoding=encoding)
    _write(rows.drop(columns="fallback"), out)
    if not opened.predicts_ratings:
        show.remark("these are ranking scores; for ratings, train with --recipe ubert")
    if len(unknown := rows[rows["fallback"]]):
        show.remark(
            f"{len(unknown):,} pairs have an unknown user or item, and are rated by the rest: "
            + listing(unknown["user"] + " " + unknown["item"])
        )


@app.command()
def decode(
    run: RunFolder,
    items: Annotated[
        list[str] | None, Argument(metavar="[ITEM]...", help="The first ten by default.")
    ] = None,
    model: Annotated[str | None, Option(help="The language model, if it has moved.")] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="CSV or .parquet.")] = None,
) -> None:
    """Turn the vectors that SAID learned for some items back into words."""
    from hyperrec.cli import show

    opened = hr.load_run(run)
    rows = opened.decode(items or opened.vocabulary("item").ids[:10], model)
    _write(rows, out) if out else show.decoded(rows.to_numpy())


@app.command()
def export(
    run: RunFolder,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the files.")],
    format: Annotated[str, Option(help="parquet")] = "parquet",
    scenario: Scenario = None,
) -> None:
    """Write the embeddings: a file of id and vector for each node type."""
    from hyperrec.cli import show

    show.remark(f"wrote {listing(_open(run, scenario).export(out, format, scenario))}")


def _open(folder: Path, scenario: str | None) -> "hr.Run":
    from hyperrec.cli import show

    run = hr.load_run(folder)
    if scenario is not None and not run.adapts_to(scenario):
        show.remark(f"this run ranks for {scenario} as it does with no scenario")
    return run


def _write(rows: "pd.DataFrame", out: Path | None) -> None:
    from hyperrec.cli import show
    from hyperrec.run.export import write_table

    if defused := write_table(rows, out):
        show.remark(
            f"{defused:,} cells that a spreadsheet would run got a leading apostrophe; "
            "for exact IDs write Parquet, with --out FILE.parquet"
        )
    if out:
        show.remark(f"wrote {len(rows):,} rows to {out}")


@contextmanager
def _resumable() -> Iterator[None]:
    from hyperrec.cli import show

    try:
        yield
    except KeyboardInterrupt:
        show.remark("interrupted; to go on, run the command again with --resume")
        raise


def _tasks(data: "Dataset", files: list[Path] | None) -> list["Task"]:
    return [
        *hr.default_tasks(data),
        *(task for file in files or [] for task in hr.tasks.load_tasks(file)),
    ]


def _setting(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise HyperrecError(f"--set takes KEY=VALUE, such as train.epochs=6, not {text!r}")
    return key.strip(), value.strip()
