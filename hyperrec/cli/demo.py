"""`hyperrec demo`: the main job, from CSV files to embeddings, on a generated shop."""

from itertools import count
from pathlib import Path

import hyperrec as hr
from hyperrec.cli import show
from hyperrec.data.shop import write_shop
from hyperrec.errors import HyperrecError


def run_demo(out: Path | None) -> None:
    """Generate a shop, train on it and export, in the empty folder `out` or in a new one."""
    if out is None:
        names = (Path("hyperrec-demo" + (f"-{n}" if n > 1 else "")) for n in count(1))
        out = next(name for name in names if not name.exists())
    elif out.exists() and any(out.iterdir()):
        raise HyperrecError(f"{out} is not empty; choose a new folder")
    files = write_shop(out / "shop")
    print(
        f"Wrote a generated shop to {out / 'shop'}: {', '.join(file.name for file in files)}\n",
        flush=True,
    )

    data = hr.load(out / "shop")
    # With no text model, nothing is downloaded. Titles still count, as hyperedges of words.
    run = hr.fit(data, settings={"model.text": "none", "train.epochs": 12}, out=out / "run")
    print("\nEach signal became a task hypergraph:\n")
    show.tasks(task.model_dump() for task in run.manifest.tasks)
    print("The latest tenth of the purchases was held out, and all items were ranked:\n")
    show.metrics(run.manifest, {"test": run.evaluate()["test"]})

    titles = data.items.set_index("item")["title"]
    for user in data.users["user"][:3]:
        history = data.interactions["item"][data.interactions["user"] == user]
        print(f"\n{user} last bought  {'; '.join(titles[history.tail(3)])}")
        print(
            f"{' ' * len(user)} is offered   {'; '.join(titles[run.recommend(user, k=3)['item']])}"
        )

    print(f"\nThe embeddings are in {' and '.join(map(str, run.export(out / 'embeddings')))}.")
    print(f"Next: hyperrec recommend {out / 'run'} -k 10 --out recommendations.csv")
