"""What the training rows say of the scenarios."""

import numpy as np

from hyperrec.data import Split


def largest_scenarios(split: Split, most: int) -> np.ndarray:
    """The numbers of those with the most training rows, in order. None without a scenario."""
    scenario = split.data.scenario_num[split.training_rows]
    sizes = np.bincount(scenario[scenario >= 0])
    return np.sort(np.argsort(-sizes, kind="stable")[: min(most, np.count_nonzero(sizes))])


def scenario_shares(split: Split, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest scenarios, if there are two, and P(scenario | item) as [items, scenarios].

    By Bayes' rule its logarithm is what knowing the scenario adds to an item's logit. Counts are
    smoothed as much as best predicts each event from its item's others: hardly at all where
    domains share no item, and to a constant where the scenario says nothing.
    """
    data, rows = split.data, split.training_rows
    if len(largest_scenarios(split, 2)) < 2:
        most = 0
    chosen = largest_scenarios(split, most)
    item, scenario = data.item_num[rows], data.scenario_num[rows]
    events = np.bincount(item, minlength=len(data.items))[:, None]
    counts = np.zeros((len(events), len(chosen)))
    for column, number in enumerate(chosen):
        counts[:, column] = np.bincount(item[scenario == number], minlength=len(events))
    overall = counts.sum(0) / events.sum()

    def shares(strength: float, left_out: int) -> np.ndarray:
        return ((counts - left_out).clip(0) + strength * overall) / (
            (events - left_out).clip(0) + strength
        )

    best = max(np.geomspace(0.01, 1000, 11), key=lambda s: (counts * np.log(shares(s, 1))).sum())
    return chosen, shares(best, 0)
