"""The application, and the options that several commands share."""

import functools
import inspect
from annotationlib import Format
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import hyperrec as hr
from hyperrec.errors import HyperrecError

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)

Command = Callable[..., None]
Data = Annotated[
    Path, Argument(metavar="DATA", help="An interactions file, or a folder of tables.")
]
RunFolder = Annotated[Path, Argument(metavar="RUN", help="The folder that `train` wrote.")]
AsJson = Annotated[bool, Option("--json", help="Print only JSON on stdout.")]
UserColumn = Annotated[str | None, Option(metavar="COLUMN", help="The column of user IDs.")]
ItemColumn = Annotated[str | None, Option(metavar="COLUMN", help="The column of item IDs.")]
TimeColumn = Annotated[str | None, Option(metavar="COLUMN", help="The column of timestamps.")]
Encoding = Annotated[str | None, Option(help="The encoding of text files.")]
DateFormat = Annotated[
    str | None, Option(help="The format of times, such as %d/%m/%Y; or serial or counter.")
]
SplitMethod = Annotated[
    str | None,
    Option(help="time[:[VALID,]TEST], last, random, cold-items:0.1, cold-users:0.1 or none."),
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
Seed = Annotated[int, Option(help="The seed of the model.")]
RecipeName = Annotated[
    str | None,
    Option(
        help="fused (the default), uprth, precise, said, mpt, ubert, sasrec, lightgcn, "
        "spectral, ease, itemknn, transitions, buy-again, trending, popular, or a TOML file."
    ),
]
Retire = Annotated[
    bool | None, Option(help="Whether the earlier run's items that the catalogue lacks have left.")
]
PluginFiles = Annotated[
    list[Path] | None,
    Option(
        "--task",
        "--plugin",
        metavar="FILE.py",
        help="Add a file's tasks and plug-ins; repeat for more.",
    ),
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


def _reading(
    data: Data,
    items: Annotated[
        Path | None, Option(metavar="FILE", help="The catalogue, if DATA lacks it.")
    ] = None,
    users: Annotated[
        Path | None, Option(metavar="FILE", help="The users' attributes, likewise.")
    ] = None,
    user: UserColumn = None,
    item: ItemColumn = None,
    time: TimeColumn = None,
    basket: Annotated[
        str | None, Option(metavar="COLUMN", help="The column of orders or baskets.")
    ] = None,
    target: Annotated[
        str | None,
        Option(metavar="EVENT", help="What to predict: the deepest event, or `all` for every row."),
    ] = None,
    min_rating: Annotated[
        float | None, Option(help="The lowest rating that is a like; half the highest by default.")
    ] = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Leave it out; repeat for more.")
    ] = None,
    header: Annotated[
        list[str] | None,
        Option(
            metavar="[TABLE=]NAMES",
            help="The columns of a file with no header: user,item,rating or items=item,title.",
        ),
    ] = None,
    sheet: Annotated[
        list[str] | None,
        Option(metavar="[TABLE=]NAME", help="A workbook's sheet: Orders, or items=Products."),
    ] = None,
    encoding: Encoding = None,
    date_format: DateFormat = None,
) -> dict[str, Any]:
    """The arguments of `hr.load`."""
    given: dict[str, Any] = {
        "path": data,
        "items": items,
        "users": users,
        "user": user,
        "item": item,
        "timestamp": time,
        "basket": basket,
        "target": target,
        "min_rating": min_rating,
    }
    given |= {"ignore": ignore or None, "encoding": encoding, "date_format": date_format}
    names = {table: [*map(str.strip, x.split(","))] for table, x in _by_table(header).items()}
    given |= {"header": names or None, "sheet": _by_table(sheet) or None}
    return {name: value for name, value in given.items() if value is not None}


def _by_table(values: list[str] | None) -> dict[str, str]:
    """`items=x` is for the items' table, and a bare `x` for the interactions."""
    parts = (value.rpartition("=") for value in values or [])
    return {table or "interactions": value for table, _, value in parts}


def sharing(name: str, options: Callable[..., Any], command: Command) -> Command:
    """The command's parameter `name` gives way to those of `options`, and gets its result."""
    shared = inspect.signature(options).parameters
    signature = inspect.signature(command, annotation_format=Format.FORWARDREF)
    own = {key: p for key, p in signature.parameters.items() if key != name}

    @functools.wraps(command, assigned=("__name__", "__doc__"))
    def run(**given: Any) -> None:
        made = options(**{key: given.pop(key) for key in shared})
        command(**{name: made}, **given)

    del run.__wrapped__
    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (own | shared).values()]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in parameters}
    return run


def with_data(command: Command) -> Command:
    """A command's parameter `data`, a data set, becomes DATA and the options that read it.

    If the command has a `run`, that is opened, and the options that read its data are the defaults.
    """

    @functools.wraps(command)
    def load(data: dict[str, Any], **given: Any) -> None:
        if "run" in given:
            from hyperrec.run.later_files import load_later

            given["run"] = hr.load_run(given["run"])
            command(data=load_later(given["run"], **data), **given)
        else:
            command(data=hr.load(**data), **given)

    return sharing("data", _reading, load)


def settings(changes: list[str] | None, option: str = "--set") -> dict[str, Any]:
    """From texts such as `train.epochs=6` to a mapping. An error message names the `option`."""
    for text in (text for text in changes or [] if "=" not in text):
        raise HyperrecError(f"{option} takes KEY=VALUE, such as train.epochs=6, not {text!r}")
    pairs = (text.split("=", 1) for text in changes or [])
    return {key.strip(): value.strip() for key, value in pairs}


@contextmanager
def resumable(how: str = " with --resume") -> Iterator[None]:
    """If the block is interrupted with Ctrl-C, tell the user how to go on."""
    from hyperrec.cli import show

    try:
        yield
    except KeyboardInterrupt:
        show.remark(f"interrupted; to go on, run the command again{how}")
        raise
