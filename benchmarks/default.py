"""The default recipe beside its ablations and the baselines, as rows of a Markdown table.

    python benchmarks/default.py data/beauty fused sasrec "network, sum" --seeds 0 1 2

Every recipe runs with its defaults, and each ablation without a reranker. The time is that of
`hr.load` and `hr.fit` together, and the peak memory is that of the process so far, on Linux.
"""

import argparse
import resource
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import _papers

import hyperrec as hr
from hyperrec.recipes import RECIPES

FIGURES = ["hr@10", "recall@10", "ndcg@10", "recall@20", "ndcg@20"]
_MPT = {"model.sequence": "mpt"}
_PRECISE = {"model.sequence": "precise", "model.text": "precise"}


@dataclass(frozen=True)
class Variant:
    recipe: str = "fused"
    settings: dict[str, Any] = field(default_factory=dict)
    keeps: Callable[[hr.Task], bool] = lambda task: True


VARIANTS = {
    **{name: Variant(name) for name in RECIPES},
    # Distillation reads the tasks too, so the TA layer is compared without it.
    **{
        f"network, {fusion}": Variant(settings={"model.distil": False, "model.fusion": fusion})
        for fusion in ("attention", "sum", "concat", "none")
    },
    "mpt, LoRA": Variant("mpt", {"model.lora": 16}),
    "mpt, random backbone": Variant("mpt", {"model.backbone": "random"}),
    "fused mpt": Variant(settings=_MPT),
    "fused mpt, shuffled": Variant(settings=_MPT | {"model.shuffle": "sequence"}),
    "fused precise": Variant(settings=_PRECISE),
    **{
        f"fused precise, {encoder} shuffled": Variant(
            settings=_PRECISE | {"model.shuffle": encoder}
        )
        for encoder in ("text", "sequence")
    },
    "said, random vectors": Variant("said", {"said.vectors": "random"}),
    "said, sentence embeddings": Variant("said", {"model.text": "sentence"}),
    "said, gru": Variant("said", {"model.sequence": "gru"}),
    **{f"fused {text}": Variant(settings={"model.text": text}) for text in ("said", "ubert")},
    **{
        f"fused {text}, shuffled": Variant(settings={"model.text": text, "model.shuffle": "text"})
        for text in ("said", "ubert")
    },
    "no distillation": Variant(settings={"model.distil": False}),
    "spectral features": Variant(settings={"model.spectral": 128}),
    "gru": Variant(settings={"model.sequence": "gru"}),
    "no text model": Variant(settings={"model.text": "none"}),
    "no review tasks": Variant(keeps=lambda task: not isinstance(task, hr.tasks.ReviewWords)),
    "no scenario tasks": Variant(keeps=lambda task: getattr(task, "scenario", None) is None),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("variants", nargs="+", choices=VARIANTS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--split")
    parser.add_argument("--epochs", type=int, help="in place of the default, to save time")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    options = {"split": arguments.split, "device": arguments.device}

    header = ["model", "seed", *FIGURES, "validation ndcg@10", "ndcg@10, vectors", "seconds", "GB"]
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for name in arguments.variants:
        for seed in arguments.seeds:
            started, variant = time.perf_counter(), VARIANTS[name]
            data = _papers.load(arguments.data)
            tasks = list(filter(variant.keeps, hr.default_tasks(data)))
            settings = variant.settings | {"train.epochs": arguments.epochs}
            if name not in RECIPES:  # an ablation is of the vectors
                settings["rerank.enabled"] = False
            run = _papers.fit(
                data, variant.recipe, tasks=tasks, settings=settings, seed=seed, **options
            )
            seconds, figures = time.perf_counter() - started, run.evaluate()
            values = [*(figures["test"][key] for key in FIGURES), figures["valid"]["ndcg@10"]]
            cells = [name, str(seed), *(f"{value:.4f}" for value in values)]
            alone = run.manifest.vectors
            cells += [f"{alone['test']['ndcg@10']:.4f}" if alone else "", f"{seconds:.0f}"]
            cells.append(f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f}")
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
