"""The measured model's lists for the held-out queries, and their figures."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hyperrec.data import Histories
from hyperrec.errors import HyperrecError
from hyperrec.mappings import merged
from hyperrec.ranking.metrics import figures_of
from hyperrec.run.contents import Contents

DEFAULT_KS = (10, 20)
LISTS = ("lists", "reranked")
"""The groups of outputs that hold them: of the model alone, and after its reranker."""


def figures(contents: Contents, ks: Sequence[int], rerank: bool, device: str) -> dict[str, Any]:
    """By part, the metrics at each of `ks`. Those that the manifest lacks are computed."""
    manifest = contents.manifest
    ranking = manifest.metrics if rerank else manifest.vectors or manifest.metrics
    if tuple(ks) != DEFAULT_KS:
        ranking = {
            part: figures_of(
                *lists(contents, part, max(ks), rerank, device), ks, manifest.scenarios
            )
            for part in ranking
        }
    return merged(ranking, manifest.ratings)


def has_lists(contents: Contents) -> bool:
    """Whether the run can still give the lists from which its figures were taken."""
    return _is_measured(contents) or any(map(contents.output_group, LISTS))


def lists(
    contents: Contents, part: str, k: int, rerank: bool, device: str
) -> tuple[np.ndarray, Histories]:
    """[queries, k] item numbers for `valid` or `test`, and the queries."""
    manifest = contents.manifest
    group = "reranked" if rerank and manifest.reranker else "lists"
    kept = contents.output_group(group).get(part)
    if kept is None and not _is_measured(contents):
        when = manifest.figures_from
        raise HyperrecError(f"the run keeps only its figures at k = 10 and 20, from {when}")
    histories = contents.histories(part)
    if kept is not None and min(k, histories.num_items) <= kept.shape[1]:
        return kept[:, :k], histories
    if kept is not None and not (_is_measured(contents) and manifest.vectors):
        has_more = not manifest.reranker or bool(manifest.vectors)
        advice = "; for longer ones, train with --no-refit" * has_more
        raise HyperrecError(
            f"the run keeps the measured model's lists up to k = {kept.shape[1]}{advice}"
        )
    from hyperrec.ranking.evaluation import ranked

    rules: dict[str, Any] = {"mask_seen": manifest.mask_seen, "device": device}
    found = ranked(contents.outputs(), part, histories, k, **rules)
    return found if kept is None else _continued(kept, found), histories


def _is_measured(contents: Contents) -> bool:
    return contents.manifest.figures_from is None


def _continued(first: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """Each row of `first`, and after it those of `rest` that it lacks, up to their width."""
    rows = np.arange(len(first))[:, None] * (max(first.max(), rest.max()) + 2)
    skipped = np.hstack([first < 0, np.isin(rest + rows, first + rows) | (rest < 0)])
    order = np.argsort(skipped, axis=1, kind="stable")[:, : rest.shape[1]]
    return np.take_along_axis(np.where(skipped, -1, np.hstack([first, rest])), order, 1)


def of_scenario(figures: dict[str, Any], scenario: str) -> dict[str, Any]:
    """One scenario's figures, for the parts of the split in which it has rows."""
    found = {part: overall.get("scenarios", {}).get(scenario) for part, overall in figures.items()}
    return {part: its for part, its in found.items() if its}
