"""U-BERT's rating errors on random splits, as rows of a Markdown table.

    python benchmarks/ubert.py data/instruments ubert "no co-matching" --splits 0 1 2
    python benchmarks/ubert.py data/instruments "target only" "pretrained on source" --domains

With `--domains`, a fixed draw puts a quarter of the items into a constructed scenario `target`
and the others into `source`, and the figures are the target's. The biases are those of the same
run: fitted on the rows that it fine-tunes on. Time and memory are as in `default.py`.
"""

import argparse
import resource
import time

import _papers
import numpy as np

import hyperrec as hr

VARIANTS = {
    "ubert": {},
    "no opinion words": {"mask_rate": 0},
    "no rating task": {"rating_weight": 0},
    "no pretraining": {"pretrain_epochs": 0},
    "no co-matching": {"co_matching": False},
    "no biases": {"biases": False},
    "target only": {"pretrain_on": "target", "finetune_on": "target"},
    "pretrained on source": {"pretrain_on": "source", "finetune_on": "target"},
}


def with_domains(data: hr.Dataset) -> hr.Dataset:
    is_target = np.random.default_rng(0).random(len(data.items)) < 0.25
    scenario = np.where(is_target[data.item_num], "target", "source")
    return hr.Dataset(data.interactions.assign(scenario=scenario), target="all", basket="")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("variants", nargs="+", choices=VARIANTS)
    parser.add_argument("--splits", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--domains", action="store_true")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    data = _papers.load(arguments.data)
    data = with_domains(data) if arguments.domains else data
    options = {"split": "random", "device": arguments.device}

    header = ["model", "split", "mse", "mae", "biases' mse", "biases' mae", "seconds", "peak GB"]
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for split in arguments.splits:
        for name in arguments.variants:
            started, settings = time.perf_counter(), {"ubert": VARIANTS[name]}
            run = _papers.fit(data, "ubert", settings=settings, split_seed=split, **options)
            errors = [getattr(run.manifest, model)["test"] for model in ("ratings", "biases")]
            errors = [e["scenarios"]["target"] for e in errors] if arguments.domains else errors
            cells = [name, str(split), *(f"{e[key]:.4f}" for e in errors for key in ("mse", "mae"))]
            cells.append(f"{time.perf_counter() - started:.0f}")
            cells.append(f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f}")
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
