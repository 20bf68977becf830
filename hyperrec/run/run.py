"""A trained run: it evaluates, recommends and exports with no source files and no model code."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hyperrec.data import Histories, Vocabulary
from hyperrec.data.dataset import ANY_SCENARIO, scenario_number
from hyperrec.data.histories import indicator
from hyperrec.data.pairs import PairSource, read_pairs
from hyperrec.errors import HyperrecError, listing
from hyperrec.ranking.outputs import Outputs, Vectors
from hyperrec.run import held_out, store
from hyperrec.run.contents import RERANKER, Contents
from hyperrec.run.explain import explain, with_parts
from hyperrec.run.export_folder import Embeddings, read_items, read_manifest, read_rotation
from hyperrec.run.held_out import DEFAULT_KS
from hyperrec.run.predict import Rate, rating_function, scores, users_of
from hyperrec.run.requests import Request, Requests, blocked_by

if TYPE_CHECKING:
    from hyperrec.hypergraph import Hypergraphs
    from hyperrec.run.serving import Lists, Serving

Ids = str | Iterable[str]
type IdList = Ids | pd.DataFrame | PathLike[str]
type Events = IdList | Iterable[Ids] | Mapping[str, Ids]


class Run:
    """Made by `hr.fit` or `hr.load_run`."""

    def __init__(self, contents: Contents, device: str = "cpu") -> None:
        self.contents, self.manifest, self.device = contents, contents.manifest, device
        self._vocabularies: dict[str, Vocabulary] = {}
        self._scenarios: dict[int, Outputs] = {}
        self._servings: dict[int, Serving] = {}

    def __repr__(self) -> str:
        counts = ", ".join(f"{count:,} {node}s" for node, count in self.manifest["nodes"].items())
        return f"<Run of {self.manifest['recipe']}: {counts}>"

    def evaluate(
        self,
        k: int | Sequence[int] = DEFAULT_KS,
        scenario: str | None = None,
        *,
        rerank: bool = True,
    ) -> dict[str, Any]:
        """The measured model's figures on the held-out rows.

        Args:
            k: one cut-off, or several.
            scenario: count only the held-out rows of this one.
            rerank: if false, the figures are those of the vectors alone.

        Returns:
            Figures such as `ndcg@10`, under `valid` and `test` where the split has those parts.
            A run that predicts ratings also has `mse` and `mae`.
        """
        ks = tuple(map(_cutoff, k if isinstance(k, Sequence) and k else [k]))
        self._scenario_number(scenario)
        overall = held_out.figures(self.contents, ks, self._reranks(rerank), self.device)
        if scenario is None:
            return overall
        if not (figures := held_out.of_scenario(overall, str(scenario))) and overall:
            raise HyperrecError(f"the scenario {scenario!r} has no held-out rows")
        return figures

    @property
    def has_reranker(self) -> bool:
        return RERANKER in self.manifest

    @property
    def has_held_out_lists(self) -> bool:
        return held_out.has_lists(self.contents)

    def held_out_lists(self, part: str, k: int) -> tuple[np.ndarray, Histories]:
        """The measured model's [queries, k] item numbers for `valid` or `test`, and the queries."""
        return held_out.lists(self.contents, part, k, True, self.device)

    def recommend(
        self,
        users: Ids | None = None,
        k: int = 10,
        scenario: str | None = None,
        *,
        history: Events | None = None,
        cart: Events | None = None,
        allowed: IdList | None = None,
        excluded: IdList | Mapping[str, Ids] | None = None,
        rerank: bool = True,
    ) -> pd.DataFrame:
        """The best items for some users, for some raw histories, or for all users.

        Args:
            users: one ID or several. One whom the run does not know gets what is selling now.
            k: the most items for each.
            scenario: where the list will be shown.
            history: events that the run does not have. With `users` they follow those users' own,
                as a live session; without, each history is all that is known of someone. It is a
                list of items, oldest first; a list of such lists; a mapping from names to them;
                or a frame or the `Path` of a table with the log's columns, times and kinds too.
            cart: items in a basket that is still being filled, in any of those forms. They are
                read as the latest events, and are not offered back.
            allowed: the only items that any list may hold: a flat collection, a frame with an
                item column, or the `Path` of a file.
            excluded: items that no list may hold, likewise. A mapping by user, a list for each
                user, or a table with a user column gives each user their own.
            rerank: if false, the score is the dot product of the exported vectors.

        Returns:
            The columns `user`, `item`, `rank`, `score` and `fallback`, which marks the lists of
            those of whom nothing is known. `attrs["unknown"]` lists the IDs that the run does not
            know: the users, and the items of a history, which are skipped with a warning.
        """
        request = self._requests.read(self._scenario_number(scenario), users, history, cart)
        request, blocked = self._requests.filters(request, allowed, excluded)
        found = self._serving(scenario).recommend(
            request, _cutoff(k), blocked, self._reranks(rerank)
        )
        return self._frame(request, *found, unknown_users=users is not None)

    def rerank(
        self,
        candidates: Events,
        user: Ids | None = None,
        k: int | None = None,
        scenario: str | None = None,
        *,
        history: Events | None = None,
        cart: Events | None = None,
        excluded: IdList | Mapping[str, Ids] | None = None,
    ) -> pd.DataFrame:
        """Order candidates from your own index, by the scores that `recommend` would give them.

        Args:
            candidates: a list of items. For several users or histories, a list for each, a mapping
                by user, or a frame with a user and an item column.
            user: one ID or several. By default those that `candidates` names. With a `history`
                there is no default, and each history is all that is known of someone.
            k: the most items for each; by default all.
            scenario, history, cart, excluded: as for `recommend`.

        Returns:
            The columns of `recommend`. A candidate that it would never offer is left out: one that
            is masked, retired, in the cart or unknown.
        """
        visits = self._requests.visits.read(candidates, ids_only=True)
        if user is None and history is None and visits.named_by == "user":
            user = [*map(self.vocabulary("user").spelling, visits.names)]
        if user is None and history is None and cart is None:
            raise HyperrecError("say whom to rank the candidates for, with user= or history=")
        request = self._requests.read(self._scenario_number(scenario), user, history, cart)
        request, blocked = self._requests.filters(request, None, excluded)
        request, pairs = self._requests.with_candidates(request, visits)
        k = len(visits.item) if k is None else _cutoff(k)
        found = self._serving(scenario).order(request, pairs, k, blocked)
        return self._frame(request, *found, unknown_users=user is not None)

    def embed(self, history: Events, scenario: str | None = None) -> np.ndarray:
        """The vector of someone with these items, oldest first: a query for an exported index.

        For several histories, in any form that `recommend` takes, there is a row for each.
        """
        self._vectors(scenario)
        request = self._requests.read(self._scenario_number(scenario), None, history, None)
        _warn_of(request.unknown_items, stacklevel=3)
        vectors = self._serving(scenario).read(request).rows
        return vectors[0] if list(request.names) == [""] else vectors

    def similar(
        self,
        ids: Ids | None = None,
        k: int = 10,
        node: str = "item",
        scenario: str | None = None,
        *,
        allowed: IdList | None = None,
        excluded: IdList | None = None,
    ) -> pd.DataFrame:
        """Up to k others for each, or for all, by cosine: the node, `similar`, `rank`, `score`."""
        (names, vectors, _), nums = self._embeddings(node, scenario), self._nums(node, ids)
        blocked = blocked_by(self.contents, node, self.vocabulary(node), allowed, excluded)
        lists = self._serving(scenario).similar(node, vectors, nums, _cutoff(k), blocked)
        pairs = {node: names.take(nums[lists.query]), "similar": names.take(lists.node)}
        return pd.DataFrame(pairs | {"rank": lists.rank, "score": lists.score})

    @property
    def predicts_ratings(self) -> bool:
        return "ratings/scale" in self.contents.arrays["outputs"]

    def predict(
        self, pairs: PairSource, scenario: str | None = None, *, rerank: bool = True, **options: Any
    ) -> pd.DataFrame:
        """A row for each pair, in their order: `user`, `item`, `prediction`, `fallback`.

        The prediction is a rating if the run `predicts_ratings`, and else `recommend`'s score.
        `fallback` marks a rating whose user or item has no rows, or a score for a fallback user.

        Args:
            pairs: a frame or a file with a user and an item column, or a list of (user, item).
            scenario: for the pairs that have none in a `scenario` column.
            rerank: if false, the score is the dot product of the exported vectors.
            options: as for `hr.load`. Columns may also be named as in the training data.
        """
        frame = read_pairs(pairs, options, self.manifest["data_options"])
        user, item = (self.vocabulary(node).nums(frame[node]) for node in ("user", "item"))
        asked = np.full(len(frame), self._scenario_number(scenario))
        if "scenario" in frame:
            for name, rows in frame.groupby("scenario").indices.items():
                asked[rows] = self._scenario_number(name)
        if self.predicts_ratings:
            found, fallback = self._rate(user, item, asked)
        else:
            self._nums("item", frame["item"].unique())  # which refuses unknown ones
            found, fallback = np.empty(len(frame)), np.empty(len(frame), bool)
            for number in np.unique(asked):
                name = None if number == ANY_SCENARIO else self.manifest["scenarios"][number]
                rows = asked == number
                found[rows], fallback[rows] = self._scores(user[rows], item[rows], name, rerank)
        return frame[["user", "item"]].assign(
            prediction=found.astype(np.float32), fallback=fallback
        )

    def decode(self, items: str | Iterable[str], model: str | None = None) -> pd.DataFrame:
        """What the language model writes from each of SAID's vectors, beside the text it learned.

        The columns are `item`, `attribute`, `text` and `decoded`. This loads the language model;
        `model` names it if it has moved.
        """
        if not (said := self.manifest.get("chosen", {}).get("said")):
            raise HyperrecError("only a run with model.text=said has vectors to decode")
        from hyperrec.run.decode import decode

        nums = self._nums("item", items)
        asked = pd.Series(nums, self.vocabulary("item").ids.take(nums))
        arrays = self.contents.output_group("said")
        return decode(arrays, asked, said["attributes"], model or said["model"])

    def explain(self, user: str, item: str, scenario: str | None = None) -> pd.DataFrame:
        """Why an item has its score for a user.

        Args:
            user, item: their IDs.
            scenario: where the score is asked for.

        Returns:
            A row for each hyperedge in which the item hears from the user's history, closest first.
            Beside `task` and `hyperedge`, `members` counts the others that send to it, `through`
            lists those of the history, and `share` is their part of the hyperedge's mean. For a
            task over users, `through` lists the other members who took the item.

            With a reranker, `part` is the task's part in the score, and the rows are in its order.
            `attrs["parts"]` has every task's part, the vectors' and the item's own, which sum to
            `attrs["score"]`.
        """
        (user_num,), (item_num,) = self._nums("user", [user]), self._nums("item", [item])
        nodes = {node: self.vocabulary(node) for node in ("user", "item")}
        links = explain(self.contents, nodes, self._known, user_num, item_num)
        if not self.has_reranker:
            return links
        request = self._requests.of_users(self._scenario_number(scenario), np.array([user_num]))
        return with_parts(links, self._serving(scenario).parts(request, item_num))

    def hypergraphs(self) -> Hypergraphs:
        """Those that it was trained on."""
        from hyperrec.hypergraph.named import Hypergraphs, Named

        contents, nodes = self.contents, {t["name"]: t["node"] for t in self.manifest["tasks"]}
        return Hypergraphs(
            {node: list(self.vocabulary(node).ids) for node in self.manifest["nodes"]},
            {
                t: Named(node, list(contents.hyperedges(t)), contents.memberships(t))
                for t, node in nodes.items()
            },
        )

    def embeddings(self, node: str = "item", scenario: str | None = None) -> pd.DataFrame:
        """A row for each ID, a column for each dimension. User · item is the unreranked score."""
        ids, vectors, _ = self._embeddings(node, scenario)
        return pd.DataFrame(vectors, index=ids.rename(node))

    def export(
        self,
        out: str | PathLike[str],
        format: str = "parquet",
        scenario: str | None = None,
        *,
        hyperedges: Ids = (),
        views: Ids = (),
        align_to: Run | str | PathLike[str] | None = None,
    ) -> list[Path]:
        """Write the vectors, the seen pairs and a manifest. Returns the vectors' files.

        Args:
            format: `parquet`, `npy`, `word2vec` or `pgvector`.
            hyperedges: tasks whose hyperedges get vectors too.
            views: tasks whose view of their nodes is written too.
            align_to: an earlier export or run, onto whose items all vectors are rotated.
        """
        from hyperrec.run.export import export_run

        if isinstance(align_to, str | PathLike) and store.is_finished(Path(align_to)):
            align_to = align_to if read_manifest(Path(align_to)) else load_run(align_to)
        items: tuple[Embeddings, np.ndarray | None] | None = None
        if isinstance(align_to, Run):
            items = align_to._embeddings("item", scenario), None
        elif align_to is not None:
            items = read_items(Path(align_to)), read_rotation(Path(align_to))
        sets = {node: self._embeddings(node, scenario) for node in self._vectors(scenario)}
        tasks = {"hyperedges": hyperedges, "view": views}
        return export_run(self.contents, Path(out), format, scenario, sets, tasks, items)

    def adapts_to(self, scenario: str) -> bool:
        """Whether naming this scenario changes the ranking."""
        key, outputs = str(self._scenario_number(scenario)), self._outputs
        if self.has_reranker and self.manifest[RERANKER]["signals"]["scenarios"]:
            return True
        return isinstance(outputs, Vectors) and key in outputs.shifts | outputs.scenario_items

    def save(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        with store.claim(Path(path), overwrite) as folder:
            store.write(self.contents, folder)

    def vocabulary(self, node: str) -> Vocabulary:
        if node not in self._vocabularies:
            nodes = self.contents.tables["nodes"]
            self._vocabularies[node] = Vocabulary(nodes["id"][nodes["type"] == node])
        return self._vocabularies[node]

    @cached_property
    def _outputs(self) -> Outputs:
        return self.contents.outputs()

    @cached_property
    def _known(self) -> Histories:
        return self.contents.histories("known")

    @cached_property
    def _fallback(self) -> np.ndarray:
        return (
            self._outputs.fallback["known"]
            if isinstance(self._outputs, Vectors)
            else np.diff(self._known.liked.indptr) == 0
        )

    @cached_property
    def _rate(self) -> Rate:
        arrays = self.contents.output_group("ratings")
        return rating_function(arrays, self.manifest["settings"]["ubert"])

    @cached_property
    def _requests(self) -> Requests:
        return Requests(
            self.contents, self.vocabulary("user"), self.vocabulary("item"), self._known
        )

    def _reranks(self, asked: bool) -> bool:
        if self.has_reranker and not asked and not isinstance(self._outputs, Vectors):
            raise HyperrecError(f"the recipe {self.manifest['recipe']} has no vectors to rank by")
        return asked

    def _frame(
        self, request: Request, lists: Lists, fallback: np.ndarray, unknown_users: bool
    ) -> pd.DataFrame:
        columns = {
            "user": request.names.take(lists.query),
            "item": self.vocabulary("item").ids.take(lists.node),
            "rank": lists.rank,
            "score": lists.score,
            "fallback": fallback[lists.query],
        }
        frame = pd.DataFrame(columns, copy=False)
        strangers = request.names[request.user < 0] if unknown_users else []
        frame.attrs["unknown"] = [*strangers, *request.unknown_items]
        _warn_of(request.unknown_items, stacklevel=4)
        return frame

    def _scores(
        self, user: np.ndarray, item: np.ndarray, scenario: str | None, rerank: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Of some pairs, and a mask of those whose user is a fallback."""
        if user.min() >= 0 and not (self._reranks(rerank) and self.has_reranker):
            outputs = self._within(scenario)  # this needs no torch, which is slow to import
            return scores(outputs, users_of(outputs, self._known), user, item), self._fallback[user]
        users, query = np.unique(user, return_inverse=True)
        request = self._requests.of_users(self._scenario_number(scenario), users)
        shape = len(users), self.manifest["nodes"]["item"]
        found, fallback = self._serving(scenario).score(
            request, indicator(query, item, shape), self._reranks(rerank)
        )
        return found[np.unique(query * shape[1] + item, return_inverse=True)[1]], fallback[query]

    def _scenario_number(self, scenario: str | None) -> int:
        if scenario is None:
            return ANY_SCENARIO
        return scenario_number(str(scenario), self.manifest["scenarios"])

    def _within(self, scenario: str | None) -> Outputs:
        if scenario is None:
            return self._outputs
        number = self._scenario_number(scenario)
        if number not in self._scenarios:
            outputs = self._outputs
            self._scenarios[number] = (
                outputs.within(number) if isinstance(outputs, Vectors) else outputs
            )
        return self._scenarios[number]

    def _serving(self, scenario: str | None) -> Serving:
        from hyperrec.run.serving import Serving

        number = self._scenario_number(scenario)
        if number not in self._servings:
            self._servings[number] = Serving(
                self.contents, self._within(scenario), number, self.device
            )
        return self._servings[number]

    def _embeddings(self, node: str, scenario: str | None) -> Embeddings:
        if node not in (vectors := self._vectors(scenario)):
            raise HyperrecError(f"the run has no vectors for {node!r}, only for {listing(vectors)}")
        assert isinstance(self._outputs, Vectors)
        unplaced = self._fallback if node == "user" else self._outputs.unplaced[node]
        return Embeddings(self.vocabulary(node).ids, vectors[node], int(unplaced.sum()))

    def _vectors(self, scenario: str | None) -> dict[str, np.ndarray]:
        if not isinstance(outputs := self._within(scenario), Vectors):
            raise HyperrecError(
                f"the recipe {self.manifest['recipe']} only counts: it has no embeddings"
            )
        return {"user": outputs.users["known"], **outputs.nodes}

    def _nums(self, node: str, named: str | Iterable[str] | None) -> np.ndarray:
        if named is None:
            return np.arange(self.manifest["nodes"][node])
        nums, unknown = self.vocabulary(node).look_up(named)
        if unknown:
            raise HyperrecError(f"the run knows no {node} {listing(map(repr, unknown))}")
        return pd.unique(nums)


def load_run(path: str | PathLike[str], device: str = "cpu") -> Run:
    """Open a saved run, to rank on that device. This executes nothing from it."""
    if device != "cpu":
        from hyperrec.training.devices import usable_device

        usable_device(device)
    return Run(store.read(Path(path)), device)


def _warn_of(unknown_items: Sequence[str], stacklevel: int) -> None:
    if unknown_items:
        names = listing(map(repr, unknown_items))
        warnings.warn(f"the run knows no item {names}", stacklevel=stacklevel)


def _cutoff(k: object) -> int:
    if not isinstance(k, int | np.integer) or k < 1:
        raise HyperrecError(f"k must be a whole number of 1 or more, not {k!r}")
    return int(k)
