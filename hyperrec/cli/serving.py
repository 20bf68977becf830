"""The commands that ask a saved run."""

import json
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import hyperrec as hr
from hyperrec.cli.options import (
    AsJson,
    Device,
    Encoding,
    ItemColumn,
    OutFile,
    RunFolder,
    Scenario,
    UserColumn,
    app,
)
from hyperrec.errors import HyperrecError, listing

if TYPE_CHECKING:
    import pandas as pd

Allow = Annotated[Path | None, Option(metavar="FILE", help="Only these IDs: a list or a table.")]
Exclude = Annotated[Path | None, Option(metavar="FILE", help="Never these IDs: a list or a table.")]
Rerank = Annotated[bool, Option(help="Without it, the score is that of the exported vectors.")]


@app.command()
def evaluate(
    run: RunFolder,
    k: Annotated[list[int] | None, Option("-k", help="A cut-off; 10 and 20 by default.")] = None,
    scenario: Scenario = None,
    as_json: AsJson = False,
    device: Device = "cpu",
) -> None:
    """Show Recall, HR, NDCG, MRR and coverage on the held-out rows; for ratings, MSE and MAE."""
    from hyperrec.cli import show
    from hyperrec.run.held_out import DEFAULT_KS, of_scenario

    opened = hr.load_run(run, device)
    figures = opened.evaluate(k or DEFAULT_KS, scenario)
    manifest, context = opened.manifest.model_copy(deep=True), ["recipe", "popularity"]
    if manifest.vectors:
        manifest.vectors = opened.evaluate(k or DEFAULT_KS, scenario, rerank=False)
    if scenario is not None:
        manifest.popularity = of_scenario(manifest.popularity, scenario)
        manifest.biases = of_scenario(manifest.biases, scenario)
        if manifest.baseline:
            manifest.baseline.metrics = of_scenario(manifest.baseline.metrics, scenario)
    context += [name for name in ("vectors", "baseline", "biases") if getattr(manifest, name)]
    report = figures | manifest.protocol | manifest.model_dump(include={*context})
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
    history: Annotated[
        list[str] | None,
        Option(metavar="ITEM", help="A raw history, or the user's session; repeat, oldest first."),
    ] = None,
    histories: Annotated[
        Path | None, Option(metavar="FILE", help="Many of them, with the log's columns.")
    ] = None,
    cart: Annotated[
        list[str] | None, Option(metavar="ITEM", help="In the cart, so not offered; repeat.")
    ] = None,
    rerank: Rerank = True,
    allow: Allow = None,
    exclude: Exclude = None,
    mark_fallback: Annotated[
        bool, Option("--mark-fallback", help="Add a column that marks users with no history.")
    ] = False,
    plugins: Annotated[
        list[Path] | None,
        Option("--plugin", metavar="FILE.py", help="The run's own history encoder, if it has one."),
    ] = None,
    device: Device = "cpu",
) -> None:
    """Write user,item,rank,score."""
    from hyperrec.cli import show

    if history and histories:
        raise HyperrecError("give --history or --histories, not both")
    opened, events = _open(run, scenario, device, plugins or []), histories or history or None
    rules: dict[str, Any] = {"allowed": allow, "excluded": exclude, "rerank": rerank}
    with warnings.catch_warnings(action="ignore"):
        rows = opened.recommend(
            users or None, k, scenario, history=events, cart=cart or None, **rules
        )
    unknown = rows.attrs["unknown"]
    asked = {opened.vocabulary("user").spelling(name) for name in users or ()}
    if strangers := [name for name in unknown if name in asked]:
        show.remark(f"the run does not know the users {listing(strangers)}")
    if skipped := [name for name in unknown if name not in strangers]:
        show.remark(f"skipped the unknown items {listing(skipped)}")
    fallback = rows["user"][rows["fallback"]].unique()
    _write(rows if mark_fallback else rows.drop(columns="fallback"), out)
    if list(fallback) == [""]:
        show.remark("no item of the history could be read, so the list is of what is popular")
    elif len(fallback):
        show.remark(
            f"nothing is known of {len(fallback):,} of the users, who get what is popular: "
            f"{listing(fallback)}; --mark-fallback marks their rows"
        )


@app.command()
def similar(
    run: RunFolder,
    ids: Annotated[list[str] | None, Argument(metavar="[ID]...", help="All by default.")] = None,
    k: Annotated[int, Option("-k", help="Neighbours for each.")] = 10,
    node: Annotated[str, Option(help="The node type.")] = "item",
    out: OutFile = None,
    scenario: Scenario = None,
    allow: Allow = None,
    exclude: Exclude = None,
    device: Device = "cpu",
) -> None:
    """Write each node's nearest neighbours, by cosine."""
    _write(
        hr.load_run(run, device).similar(
            ids or None, k, node, scenario, allowed=allow, excluded=exclude
        ),
        out,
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
    rerank: Rerank = True,
) -> None:
    """Write user,item,prediction: U-BERT's rating, or with any other model the ranking score."""
    from hyperrec.cli import show

    if out and out.exists() and pairs.exists() and out.samefile(pairs):
        raise HyperrecError(f"{out} holds the pairs; choose another name for the predictions")
    opened = hr.load_run(run)
    rows = opened.predict(pairs, scenario, rerank=rerank, user=user, item=item, encoding=encoding)
    _write(rows.drop(columns="fallback"), out)
    if not opened.predicts_ratings:
        show.remark("these are ranking scores; for ratings, train with --recipe ubert")
    elif len(unknown := rows[rows["fallback"]]):
        show.remark(
            f"{len(unknown):,} pairs have a user or an item with no rows, and rest on the other: "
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
    items = items or list(opened.vocabulary("item").ids[:10])
    rows = opened.decode(items, model)
    if blank := sorted({*items} - {*rows["item"]}):
        show.remark(f"these have no text, and so no vector: {listing(blank)}")
    _write(rows, out) if out else show.frame(rows)


@app.command()
def explain(
    run: RunFolder,
    user: Annotated[str, Argument(metavar="USER")],
    item: Annotated[str, Argument(metavar="ITEM")],
    k: Annotated[int, Option("-k", min=1, help="The most hyperedges to show.")] = 20,
    scenario: Scenario = None,
) -> None:
    """Show each task's part in an item's score for a user, and the hyperedges behind it."""
    from hyperrec.cli import show

    links = hr.load_run(run).explain(user, item, scenario)
    if parts := links.attrs.get("parts"):
        show.table(["from", "part"], [*parts.items(), ("the score", links.attrs["score"])])
    show.frame(links[:k].assign(through=links["through"].map(listing)))
    show.remark(f"{len(links):,} hyperedges link {item} to the history of {user}")


@app.command()
def export(
    run: RunFolder,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the files.")],
    format: Annotated[str, Option(help="parquet, npy, word2vec or pgvector.")] = "parquet",
    scenario: Scenario = None,
    hyperedges: Annotated[
        list[str] | None, Option(metavar="TASK", help="Also its hyperedges; repeat for more.")
    ] = None,
    dim: Annotated[
        int | None, Option(help="Keep only the first so many columns, which matter most.")
    ] = None,
    view: Annotated[
        list[str] | None, Option(metavar="TASK", help="Also its view of the nodes, likewise.")
    ] = None,
    align_to: Annotated[
        Path | None, Option(metavar="OLD", help="An export or a run to rotate onto.")
    ] = None,
) -> None:
    """Write each node type's vectors, the seen pairs, and a manifest."""
    from hyperrec.cli import show
    from hyperrec.run.export_folder import read_manifest

    tasks = {"hyperedges": hyperedges or [], "views": view or []}
    paths = _open(run, scenario).export(out, format, scenario, dim=dim, align_to=align_to, **tasks)
    manifest = read_manifest(out) or {}
    for name, facts in manifest["vectors"].items():
        for kind in filter(facts.get, ("zero", "unplaced", "indistinguishable")):
            show.remark(f"{name}: {facts[kind]:,} of {facts['count']:,} vectors are {kind}")
    if retired := manifest["retired"]:
        show.remark(f"{len(retired):,} items have left the catalogue; the manifest lists them")
    if aligned := manifest["aligned"]:
        show.remark(
            "aligned on {shared_items:,} items, to a mean cosine of {mean_cosine:.3f}".format(
                **aligned
            )
        )
    show.remark(f"wrote {listing(paths)}, with the seen pairs and a manifest")


def _open(
    folder: Path, scenario: str | None, device: str = "cpu", plugins: Sequence[Path] = ()
) -> hr.Run:
    from hyperrec.cli import show

    run = hr.load_run(folder, device, plugins=plugins)
    if scenario is not None and not run.adapts_to(scenario):
        show.remark(f"this run ranks for {scenario} as it does with no scenario")
    return run


def _write(rows: pd.DataFrame, out: Path | None) -> None:
    from hyperrec.cli import show
    from hyperrec.run.tables import write_table

    if defused := write_table(rows, out):
        show.remark(
            f"{defused:,} cells that a spreadsheet would run got a leading apostrophe; "
            "for exact IDs write Parquet, with --out FILE.parquet"
        )
    if out:
        show.remark(f"wrote {len(rows):,} rows to {out}")
