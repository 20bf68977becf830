"""Generated data with a long tail, of any size.

    python benchmarks/long_tail.py data/large --events 10_000_000

There is a user for every 10 events, and an item for every 20. Activity and popularity follow power
laws. Most of a user's items come from one category, so that there is something to learn.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd


def write_long_tail(folder: Path, events: int, seed: int = 0) -> None:
    rng, users, items = np.random.default_rng(seed), events // 10, events // 20
    categories = max(items // 500, 1)

    def power_law(size: int, count: int, power: float) -> np.ndarray:
        weight = np.arange(10, size + 10) ** -power
        return rng.choice(size, count, p=weight / weight.sum())

    user = np.concatenate([np.arange(users).repeat(3), power_law(users, events - 3 * users, 0.6)])
    liked = rng.integers(categories, size=users)[user]
    item = np.where(
        rng.random(events) < 0.6,
        power_law(items // categories, events, 0.8) * categories + liked,
        power_law(items, events, 0.9),
    )
    # Visits of a few minutes, on some days of a year.
    day = (user * 7 + rng.integers(4, size=events) * 61) % 365
    seconds = 1_700_000_000 + 86_400 * day + rng.integers(1500, size=events)
    user_ids, item_ids = (
        prefix + pd.Index(rng.permutation(count)).astype("str")
        for prefix, count in (("u", users), ("i", items))
    )
    order, number = np.argsort(seconds), np.arange(items)
    tables = {
        "interactions": {
            "user": user_ids.take(user[order]),
            "item": item_ids.take(item[order]),
            "timestamp": seconds[order],
        },
        "items": {
            "item": item_ids,
            "category": "c" + pd.Index(number % categories).astype("str"),
            "brand": "b" + pd.Index(power_law(items // 20, items, 0.8)).astype("str"),
            "price": rng.lognormal(3, 1, items).round(2),
        },
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, columns in tables.items():
        pd.DataFrame(columns).to_csv(folder / f"{name}.csv", index=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--events", type=int, default=1_000_000)
    arguments = parser.parse_args()
    write_long_tail(arguments.out, arguments.events)
