"""Ranking from a saved run in one scenario. What it lays out is kept for the next call."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse

from hyperrec.data import Histories, Vocabulary
from hyperrec.data.histories import indicator
from hyperrec.data.id_lists import read_ids
from hyperrec.errors import HyperrecError
from hyperrec.ranking.outputs import Counts, Outputs
from hyperrec.ranking.top_k import NO_ITEM, Ranker
from hyperrec.recipes import RECIPES, Recipe
from hyperrec.recipes.snapshot import EVERYWHERE, Snapshot
from hyperrec.run.contents import Contents
from hyperrec.run.predict import users_of


class Lists(NamedTuple):
    """An entry for each place that is filled."""

    query: np.ndarray
    rank: np.ndarray
    node: np.ndarray
    score: np.ndarray

    @classmethod
    def of(cls, nodes: np.ndarray, scores: np.ndarray) -> "Lists":
        query, place = np.nonzero(nodes != NO_ITEM)
        return cls(query, place + 1, nodes[query, place], scores[query, place])


class Serving:
    def __init__(self, contents: Contents, outputs: Outputs, scenario: int, device: str) -> None:
        self.contents, self.outputs, self.scenario, self.device = (
            contents,
            outputs,
            scenario,
            device,
        )
        self._cosines: dict[str, tuple[np.ndarray, Ranker]] = {}

    def for_users(
        self, known: Histories, users: np.ndarray, k: int, blocked: np.ndarray | None
    ) -> Lists:
        """A user numbered -1 is a stranger, and gets the list of an empty history."""
        strangers = users < 0
        seen = known.seen[users] if self.contents.manifest["mask_seen"] else None
        items, scores = self._ranker(self._users[users], k, seen, blocked)
        if strangers.any():
            items[strangers], scores[strangers] = self._ranker(self.stranger, k, None, blocked)
        return Lists.of(items, scores)

    @cached_property
    def stranger(self) -> np.ndarray:
        return self.read(np.empty(0, np.int64))[0]

    @cached_property
    def _users(self) -> np.ndarray | sparse.csr_array:
        return users_of(self.outputs, self.contents.histories("known"))

    def for_history(
        self, items: np.ndarray, k: int, blocked: np.ndarray | None
    ) -> tuple[Lists, bool]:
        """The list, and whether it is the fallback."""
        asked, fallback = self.read(items)
        if self.contents.manifest["mask_seen"]:
            blocked = (
                np.zeros(self._ranker.count, dtype=bool) if blocked is None else blocked.copy()
            )
            blocked[items] = True
        return Lists.of(*self._ranker(asked, k, None, blocked)), fallback

    def read(self, items: np.ndarray) -> tuple[np.ndarray, bool]:
        """A history's vector, or its votes, as one row."""
        shape = 1, self.contents.manifest["nodes"]["item"]
        history = Histories.of_events(
            np.zeros_like(items), items, np.ones(len(items), np.float32), shape
        )
        if isinstance(self.outputs, Counts):
            return self.outputs.voters(history), not len(items)
        own = (
            self._in_scenario[items] if str(self.scenario) in self.outputs.scenario_items else None
        )
        vectors, blank = self._snapshot.users(
            history, torch.from_numpy(self.outputs.nodes["item"]), own
        )
        return (vectors + self._shift).numpy(), bool(blank)

    def similar(
        self, node: str, vectors: np.ndarray, nums: np.ndarray, k: int, blocked: np.ndarray | None
    ) -> Lists:
        if node not in self._cosines:
            units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
            self._cosines[node] = units, Ranker(units, self.device)
        units, ranker = self._cosines[node]
        itself = indicator(np.arange(len(nums)), nums, (len(nums), len(units)))
        return Lists.of(*ranker(units[nums], k, itself, blocked))

    @cached_property
    def _ranker(self) -> Ranker:
        return Ranker(
            self.outputs if isinstance(self.outputs, Counts) else self.outputs.nodes["item"],
            self.device,
        )

    @cached_property
    def _snapshot(self) -> Snapshot:
        snapshots = restore(self.contents)
        return snapshots.get(str(self.scenario), snapshots[EVERYWHERE])

    @cached_property
    def _in_scenario(self) -> np.ndarray:
        """Marks the items that occur in it. A raw history does not say where its events were."""
        known, name = (
            self.contents.histories("known"),
            self.contents.manifest["scenarios"][self.scenario],
        )
        there = (self.contents.tables["events"]["scenario"] == name).to_numpy()
        return np.bincount(known.item[there], minlength=known.num_items) > 0

    @cached_property
    def _shift(self) -> torch.Tensor | float:
        return self._snapshot.shift(self.scenario)


def recipe_of(contents: Contents) -> Recipe:
    return RECIPES[contents.manifest["recipe"]].parse(contents.manifest["settings"], "the run")


def restore(contents: Contents) -> dict[str, Snapshot]:
    manifest = contents.manifest
    if not (
        keys := dict.fromkeys(name.partition("/")[0] for name in contents.output_group("snapshots"))
    ):
        raise HyperrecError(
            f"this run, of hyperrec {manifest['hyperrec']}, kept too little to read new histories "
            "or to place new items; train it again, with --warm-start"
        )
    recipe = recipe_of(contents)
    return {
        key: recipe.restore(contents.output_group(f"snapshots/{key}"), manifest["chosen"])
        for key in keys
    }


def blocked_by(
    contents: Contents, node: str, ids: Vocabulary, allowed: object, excluded: object
) -> np.ndarray | None:
    """The nodes that no list may hold. An ID that the run does not know is in no list anyway."""
    retired = contents.standing.get("retired") if node == "item" else None
    if allowed is None and excluded is None:
        return retired
    blocked = np.full(len(ids), allowed is not None)
    for source, value in ((allowed, False), (excluded, True)):
        if source is not None:
            blocked[ids.look_up(read_ids(source, node, contents.options, ids))[0]] = value
    return blocked if retired is None else blocked | retired
