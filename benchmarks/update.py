"""Items added by `update`, beside the same items in a cold split.

    python benchmarks/update.py data/beauty --out runs/update

A tenth of the items is held out with all its events. The `cold` run has them in its catalogue; the
`without` run has never heard of them, and is then updated. Both are asked for the same held-out
rows. A run that is already in `--out` is not trained again. The items' text is cached.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import _papers
import numpy as np

import hyperrec as hr
from hyperrec.data import Part, make_split

SPLIT = "cold-items:0.1"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    data, out = _papers.load(arguments.data), arguments.out
    split = make_split(data, SPLIT)
    rows = data.interactions.assign(split=np.where(split.rows(Part.VALID), "valid", "train"))
    known, asked = rows[~split.rows(Part.TEST)], rows[split.rows(Part.TEST)]
    if not (out / "without").exists():
        old = hr.Dataset(known, data.items[~data.items["item"].isin(asked["item"])])
        _papers.fit(old, out=out / "without")
    if not (out / "cold").exists():
        _papers.fit(data, split=SPLIT, out=out / "cold")

    (folder := out / "today").mkdir(exist_ok=True)
    for name, table in (("interactions", known), ("items", data.items), ("users", data.users)):
        table.to_parquet(folder / f"{name}.parquet")
    command = ["update", out / "without", folder, "--out", out / "updated", "--overwrite"]
    for label in ("with any text to encode", "with the text cached"):
        started = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "hyperrec", *command], check=True, capture_output=True
        )
        print(f"the command `update`, {label}: {time.perf_counter() - started:.1f} s")

    run = hr.load_run(out / "updated")
    hits = run.recommend(asked["user"].unique()).merge(asked, on=["user", "item"])
    print(f"HR@10 after the update: {hits['user'].nunique() / asked['user'].nunique():.4f}")
    print(f"HR@10 of the cold split: {hr.load_run(out / 'cold').evaluate()['test']['hr@10']:.4f}")


if __name__ == "__main__":
    main()
