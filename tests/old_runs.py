"""What release 0.4.0 was asked of the runs in `run/saved`, whose answers lie beside them."""

from pathlib import Path

import pandas as pd

import hyperrec as hr
from hyperrec.mappings import flatten

SAVED = Path(__file__).parent / "run" / "saved"
_OF_ALL = ["recommend", "evaluate", "history"]
# A new item gets the vector that it got only where no mean of other items places it.
QUESTIONS = {
    "format-3-sentence": [*_OF_ALL, "another k"],
    "format-3-precise": [*_OF_ALL, "new item", "another k", "in a scenario"],
    "format-3-said": [*_OF_ALL, "another k", "decode"],
    "format-3-mpt": [*_OF_ALL, "new item", "another k"],
    "format-3-ubert": [*_OF_ALL, "new item", "another k", "predict"],
    "format-3-plugins": [*_OF_ALL, "another k"],
    "format-3-refit": _OF_ALL,
    "format-3-updated": _OF_ALL,
}
_HISTORY = ["i1", "i5", "i9"]


def shop(columns=("position",), new=()):
    """Twelve users with five events each, and twenty items, followed by the `new` ones."""
    rows = pd.read_csv(SAVED / "shop" / "events.csv", parse_dates=["timestamp"])
    items = pd.read_csv(SAVED / "shop" / "items.csv")
    for name in new:
        items.loc[len(items)] = name, "g1", f"brass horn {name}"
    kinds = {"item": {"title": "text"}}
    return hr.Dataset(rows[["user", "item", *columns]], items, columns=kinds)


def ask(run, question):
    """The answer, as a mapping to numbers and to lists."""
    match question:
        case "recommend":
            return run.recommend(k=3).to_dict("list")
        case "evaluate":
            return flatten(run.evaluate())
        case "another k":
            return flatten(run.evaluate(3))
        case "history":
            return run.recommend(history=_HISTORY, k=5)[["item", "score"]].to_dict("list")
        case "in a scenario":
            return {
                "targeted": [run.adapts_to(scenario) for scenario in ("app", "web")],
                "history": run.embed(_HISTORY, "app").tolist(),
                **run.recommend(k=3, scenario="app").to_dict("list"),
                **flatten(run.evaluate(3, "app")),
            }
        case "new item":
            columns = run.contents.tables["events"].columns.intersection(
                ["position", "timestamp", "scenario", "event", "rating"]
            )
            new = hr.update(run, shop(columns, ["new"]), verbose=False)
            return {
                scenario or "everywhere": new.embeddings("item", scenario).loc["new"].tolist()
                for scenario in [None, *run.manifest.scenarios]
            }
        case "predict":
            pairs = [(f"u{n}", f"i{n + 3}") for n in range(12)]
            return run.predict(pairs).to_dict("list")
        case "decode":
            return run.decode(["i0", "i1", "i2"]).to_dict("list")
    raise ValueError(question)
