"""Does UPRTH's pretraining, and its TA layer, each find a signal that is known to be there?

Items fall into 40 genres, and each user picks three items of one genre, uniformly, so popularity
says nothing. Items and users each have a task that gives the right genre 60% of the time, and
tasks that are noise.

    python benchmarks/planted.py
"""

import numpy as np
import pandas as pd

import hyperrec as hr

USERS, ITEMS, GENRES, PICKS = 2400, 1200, 40, 3
VARIANTS = {
    "uprth": ("uprth", {}),
    "no pretraining": ("uprth", {"pretrain.epochs": 0}),
    "no TA layer": ("uprth", {"model.fusion": "none"}),
    "fusion by sum": ("uprth", {"model.fusion": "sum"}),
    "fusion by concatenation": ("uprth", {"model.fusion": "concat"}),
    "lightgcn": ("lightgcn", {}),
    "popular": ("popular", {}),
}


def planted(seed: int, noise_tasks: int = 1) -> hr.Dataset:
    rng = np.random.default_rng(seed)
    genre, taste = np.arange(ITEMS) % GENRES, np.arange(USERS) % GENRES
    picks = rng.random((USERS, ITEMS // GENRES)).argsort(axis=1)[:, :PICKS]
    events = {
        "user": np.arange(USERS).repeat(PICKS),
        "item": (picks * GENRES + taste[:, None]).ravel(),
        "position": np.tile(np.arange(PICKS), USERS),
    }

    def nodes(node: str, truth: np.ndarray) -> pd.DataFrame:
        wrong, *noise = rng.integers(GENRES, size=(1 + noise_tasks, len(truth)))
        hint = np.where(rng.random(len(truth)) < 0.6, truth, wrong)
        columns = {f"noise_{n}_id": values for n, values in enumerate(noise)}
        return pd.DataFrame({node: np.arange(len(truth)), "hint_id": hint, **columns})

    return hr.Dataset(pd.DataFrame(events), items=nodes("item", genre), users=nodes("user", taste))


def recall(variant: str, seed: int, noise_tasks: int = 1) -> float:
    recipe, settings = VARIANTS[variant]
    options = {"seed": seed, "refit": False, "baselines": False, "verbose": False}
    run = hr.fit(planted(seed, noise_tasks), recipe, settings=settings, **options)
    return run.evaluate()["test"]["recall@10"]


def main() -> None:
    print("| Recall@10 | 1 noise task a side | 3 noise tasks a side |\n|---|---|---|")
    for variant in VARIANTS:
        figures = [[recall(variant, seed, noise) for seed in range(3)] for noise in (1, 3)]
        cells = [f"{np.mean(seeds):.3f} ± {np.std(seeds, ddof=1):.3f}" for seeds in figures]
        print(f"| {variant} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
