"""A small generated shop with every kind of signal, as files that a user can imitate."""

from pathlib import Path

import numpy as np
import pandas as pd

_GOODS = {
    "camping": ["tent", "sleeping bag", "lantern", "stove", "rucksack"],
    "baking": ["loaf tin", "whisk", "rolling pin", "sieve", "cake stand"],
    "cycling": ["helmet", "saddle", "pump", "pannier", "bike light"],
    "painting": ["easel", "brush set", "canvas", "palette", "sketchbook"],
    "gardening": ["trowel", "planter", "hose", "pruner", "seed tray"],
    "coffee": ["grinder", "kettle", "dripper", "milk jug", "espresso cup"],
    "running": ["trail shoe", "stopwatch", "water flask", "visor", "windbreaker"],
    "guitar": ["capo", "tuner", "string set", "amplifier", "pedal"],
}
_TIERS = ["Basic", "Everyday", "Deluxe"]
_BRANDS = [["Thrift", "Plainly"], ["Midway", "Sturdy"], ["Summit", "Aurum"]]
_COLOURS = ["red", "blue", "green", "black", "white", "grey", "amber", "teal"]
_PRAISE = ["a real bargain", "solid and dependable", "beautifully finished"]


def write_shop(folder: Path, users: int = 1200, items: int = 600, seed: int = 0) -> list[Path]:
    """Each user has a hobby or two and a price tier, and tends to buy a hobby's goods in order."""
    rng = np.random.default_rng(seed)
    hobbies = np.array(list(_GOODS))
    hobby, step, tier = (rng.integers(n, size=items) for n in (len(hobbies), 5, len(_TIERS)))
    item_ids = np.array([f"i{n:04}" for n in range(1, items + 1)])
    goods = np.array(list(_GOODS.values()))[hobby, step]
    brand = np.array(_BRANDS)[tier, rng.integers(2, size=items)]
    colour = rng.choice(_COLOURS, items)
    catalogue = {
        "item": item_ids,
        "title": [f"{b} {c} {g}" for b, c, g in zip(brand, colour, goods, strict=True)],
        "brand": brand,
        "categories": [
            f"{hobbies[h]}|{_TIERS[t].lower()}" for h, t in zip(hobby, tier, strict=True)
        ],
        "price": np.round(8 * 2.5**tier * rng.lognormal(0, 0.25, items), 2),
    }

    user_ids = np.array([f"u{n}" for n in range(1, users + 1)])
    first, second, budget = (
        rng.integers(n, size=users) for n in (len(hobbies), len(hobbies), len(_TIERS))
    )
    people = {
        "user": user_ids,
        "age": 22 + 14 * budget + rng.integers(16, size=users),
        "newsletter": hobbies[np.where(rng.random(users) < 0.7, first, second)],
    }

    appeal, events = rng.lognormal(0, 0.5, items), []
    for user in range(users):
        taste = appeal * (0.02 + 4 * (hobby == first[user]) + (hobby == second[user]))
        taste *= np.where(tier == budget[user], 6, 1)
        time = pd.Timestamp("2025-01-01") + pd.Timedelta(minutes=int(rng.integers(200_000)))
        item, scenario = int(rng.integers(items)), "web"
        for _ in range(rng.integers(4, 12)):
            chance = taste * np.where(step == (step[item] + 1) % 5, 3, 1)
            item = int(rng.choice(items, p=chance / chance.sum()))
            taste[item] = 0
            new_visit = rng.random() < 0.4
            time += pd.Timedelta(
                minutes=int(rng.integers(2000, 30_000) if new_visit else rng.integers(1, 9))
            )
            scenario = str(rng.choice(["web", "app"])) if new_visit else scenario
            review = f"This {goods[item]} is {_PRAISE[tier[item]]}." if rng.random() < 0.3 else None
            rating = int(rng.integers(3, 6))
            events.append((user_ids[user], item_ids[item], time, scenario, rating, review))

    def pairs(ids: np.ndarray, group: np.ndarray, node: str) -> pd.DataFrame:
        partner = np.array([rng.choice(np.flatnonzero(group == own)) for own in group])
        table = pd.DataFrame({node: ids, "related": ids[partner]})
        return table[table[node] != table["related"]]

    columns = ["user", "item", "timestamp", "scenario", "rating", "review"]
    tables = {
        "interactions": pd.DataFrame(events, columns=columns).sort_values(
            "timestamp", kind="stable"
        ),
        "items": pd.DataFrame(catalogue),
        "users": pd.DataFrame(people),
        "accessories": pairs(item_ids, hobby * len(_TIERS) + tier, "item"),
        "friends": pairs(user_ids, first, "user"),
        "clubs": pd.DataFrame(
            {"user": user_ids, "hyperedge": np.char.add(hobbies[first], " club")}
        )[::3],
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    return [folder / f"{name}.csv" for name in tables]
