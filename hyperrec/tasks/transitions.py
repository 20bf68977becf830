"""Counting what follows what in the users' events."""

from itertools import pairwise

import numpy as np

from hyperrec.data.groups import opens_run

_AT_ONCE = 2**16
"""Arithmetic on so few numbers stays in the cache, and asks the system for no fresh memory."""


def transitions(
    user: np.ndarray, item: np.ndarray, reach: int, to_itself: bool = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each item, an item that a user took up to `reach` steps later, and the pair's weight.

    An occurrence counts 1 / distance, and a pair weighs log(1 + 2·count). The pairs are sorted.
    """
    bits, near = int(item.max(initial=0)).bit_length(), reach.bit_length()
    # One integer holds source, target and distance, so that a sort brings each pair's together.
    keys, count = np.empty(len(item) * reach, np.int64), 0
    for start in range(0, len(item), _AT_ONCE):
        for distance in range(1, reach + 1):
            users, items = (x[start : start + _AT_ONCE + distance] for x in (user, item))
            source, target = items[:-distance].astype(np.int64), items[distance:]
            linked = (users[:-distance] == users[distance:]) & (to_itself | (source != target))
            found = ((source << bits | target) << near | distance)[linked]
            keys[count : (count := count + len(found))] = found
    keys = keys[:count]
    keys.sort()

    sources, targets, weights = (np.empty(count, kind) for kind in (np.int32, np.int32, np.float32))
    cuts, count = np.searchsorted(keys, keys[::_AT_ONCE] >> near << near), 0
    for start, stop in pairwise(np.unique([*cuts, len(keys)])):
        opens = opens_run(pairs := keys[start:stop] >> near)
        often = np.bincount(np.cumsum(opens) - 1, 1 / (keys[start:stop] & (1 << near) - 1))
        pairs, rows = pairs[opens], slice(count, count := count + len(often))
        sources[rows], targets[rows] = pairs >> bits, pairs & (1 << bits) - 1
        weights[rows] = np.log1p(2 * often)
    return sources[:count], targets[:count], weights[:count]
