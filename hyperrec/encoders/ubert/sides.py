"""From a split's rows to the two sides of the evidence, by way of regularised biases."""

from collections.abc import Mapping
from functools import cached_property
from itertools import product

import numpy as np

from hyperrec.data import Histories, Part, Split
from hyperrec.data.times import as_numbers
from hyperrec.encoders.ubert.evidence import Pairs, Side

_SHRINKS = (5, 10, 2.5, 20, 1, 50)
"""Without validation rows, the first is taken."""
_SWEEPS = 10


class Sides:
    """Ratings are in standard deviations from the training mean, so no setting has their unit.

    Args:
        used: marks the rows that fine-tuning may read or score.
        text: the number of each row's review, or -1.
        earlier: the shrinkage that another run chose, for when there is no validation.
    """

    def __init__(
        self,
        split: Split,
        used: np.ndarray,
        text: np.ndarray,
        valid: Histories,
        earlier: Mapping[str, float] | None = None,
    ) -> None:
        self.data, self.text = split.data, np.where(used, text, -1)
        ratings = self.data.interactions["rating"].to_numpy(float, na_value=np.nan)
        self.rated, self.train = used & np.isfinite(ratings), split.rows(Part.TRAIN)
        self.taught = np.flatnonzero(self.rated & self.train)
        known = ratings[self.taught]
        self.mean, self.unit = known.mean(), known.std() or 1.0
        self.standard = (ratings - self.mean) / self.unit
        self.scale = np.array([self.mean, self.unit, known.min(), known.max()])

        def error(shrinks: tuple[float, ...]) -> float:
            self._fit(*shrinks)
            users, items = self.of_histories(valid), self.of_items(self.train)
            found = users.bias(pairs.history, pairs.item) + items.bias(pairs.item, pairs.user)
            return np.square(found - self.standard[rows]).sum()

        pairs, rows = self.asked(valid)
        choices = list(product(_SHRINKS, repeat=2))
        usual = (earlier["user"], earlier["item"]) if earlier else choices[0]
        self._fit(*(min(choices, key=error) if len(rows) else usual))

    def asked(self, histories: Histories) -> tuple[Pairs, np.ndarray]:
        """The targets that have a rating, and their rows."""
        assert histories.target_row is not None
        scored = self.rated[histories.target_row]
        rows = histories.target_row[scored]
        return self.pairs(rows)._replace(history=histories.target_query[scored]), rows

    def pairs(self, rows: np.ndarray) -> Pairs:
        """For a side in which each user is an owner."""
        data = self.data
        user, domain = data.user_num[rows], data.scenario_num[rows].clip(0)
        return Pairs(user, user, data.item_num[rows], domain)

    def of_histories(self, histories: Histories) -> Side:
        """The side whose owners are these queries."""
        assert histories.event_row is not None
        return self._side(histories.offsets, histories.event_row, "user")

    def of_users(self, visible: np.ndarray) -> Side:
        """The side whose owners are all users, with the rows that `visible` marks."""
        rows = np.flatnonzero(visible)
        owners = np.arange(len(self.data.users) + 1)
        return self._side(np.searchsorted(self.data.user_num[rows], owners), rows, "user")

    def of_items(self, visible: np.ndarray) -> Side:
        """The side whose owners are all items, with the rows that `visible` marks."""
        rows = self._by_item[visible[self._by_item]]
        owners = np.arange(len(self.data.items) + 1)
        return self._side(np.searchsorted(self.data.item_num[rows], owners), rows, "item")

    @cached_property
    def _by_item(self) -> np.ndarray:
        times = [as_numbers(x) for _, x in self.data.interactions.filter(["timestamp"]).items()]
        # Without times, a fixed draw of users stands in for the latest, and not the last IDs.
        drawn = np.random.default_rng(0).permutation(len(self.data.users))[self.data.user_num]
        return np.lexsort([*(times or [drawn]), self.data.item_num])

    def _side(self, offsets: np.ndarray, rows: np.ndarray, node: str) -> Side:
        opposite = "item" if node == "user" else "user"
        other = getattr(self.data, f"{opposite}_num")[rows]
        surplus = np.where(self.rated[rows], self.standard[rows], np.nan)
        surplus -= self._biases[opposite][other]
        return Side(offsets, other, surplus, self.text[rows], np.array([self.shrinks[node]]))

    def _fit(self, users: float, items: float) -> None:
        """Ridge regression on the training ratings, one side at a time."""
        data, ratings = self.data, self.standard[self.taught]
        user, item = data.user_num[self.taught], data.item_num[self.taught]
        of_user = np.bincount(user, minlength=len(data.users)) + users
        of_item = np.bincount(item, minlength=len(data.items)) + items
        user_bias = np.zeros(len(of_user))
        for _ in range(_SWEEPS):
            item_bias = np.bincount(item, ratings - user_bias[user], len(of_item)) / of_item
            user_bias = np.bincount(user, ratings - item_bias[item], len(of_user)) / of_user
        self.shrinks = {"user": float(users), "item": float(items)}
        self._biases = {"user": user_bias, "item": item_bias}
