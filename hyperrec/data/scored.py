"""Which held-out rows are ranked."""

import numpy as np

from hyperrec.data.split import Part, Split

_SCORES_IN_ALL = 10**10
_FEWEST_SCORED = 20_000


def scored_rows(split: Split, most: int | None) -> tuple[np.ndarray, list[str]]:
    """Marks the held-out rows of a fixed sample of each part's users, if they are many."""
    data, notes = split.data, []
    most = most or max(_SCORES_IN_ALL // len(data.items), _FEWEST_SCORED)
    queue = np.random.default_rng(split.seed).permutation(len(data.users))
    scored = np.zeros(len(split.part), dtype=bool)
    for part in (Part.VALID, Part.TEST):
        users = queue[np.isin(queue, data.user_num[split.rows(part) & split.targets])]
        scored |= split.rows(part) & ~np.isin(data.user_num, users[most:])
        if len(users) > most:
            notes.append(
                f"the {part.name.lower()} figures are of {most:,} of its {len(users):,} users; "
                "train.scored_users changes that"
            )
    return scored, notes
