"""The public face of a trained run. Each call reads its arguments, and hands the work on."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hyperrec.data import Histories, Vocabulary
from hyperrec.data.pairs import PairSource, read_pairs
from hyperrec.errors import HyperrecError, listing
from hyperrec.plugins import Addition, Plugin, gather
from hyperrec.ranking.outputs import Vectors
from hyperrec.run import held_out, store
from hyperrec.run.contents import Contents
from hyperrec.run.explain import explain, with_parts
from hyperrec.run.export import export_run, narrowed
from hyperrec.run.export_folder import Embeddings, read_items, read_manifest, read_rotation
from hyperrec.run.held_out import DEFAULT_KS
from hyperrec.run.predict import predict
from hyperrec.run.reader import Reader, able_to
from hyperrec.run.requests import Request, blocked_by

if TYPE_CHECKING:
    from hyperrec.hypergraph import Hypergraphs
    from hyperrec.run.serving import Lists

Ids = str | Iterable[str]
type IdList = Ids | pd.DataFrame | PathLike[str]
type Events = IdList | Iterable[Ids] | Mapping[str, Ids]


class Run:
    """A trained run, which `hr.fit`, `hr.update` and `hr.load_run` make. It needs no source file.

    Attributes:
        manifest: all that it says of itself, such as its settings, its tasks and its figures.
    """

    def __init__(
        self, contents: Contents, device: str = "cpu", plugins: Sequence[Plugin] = ()
    ) -> None:
        self.contents, self.manifest = contents, contents.manifest
        self.device, self.plugins, self._reader = device, plugins, Reader(contents, device, plugins)

    def __repr__(self) -> str:
        counts = ", ".join(f"{count:,} {node}s" for node, count in self.manifest.nodes.items())
        return f"<Run of {self.manifest.recipe}: {counts}>"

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

        Example:
            >>> run.evaluate(k=5)["test"]["queries"]
            60
        """
        ks = tuple(map(_cutoff, k if isinstance(k, Sequence) and k else [k]))
        self._reader.scenario(scenario)
        overall = held_out.figures(self.contents, ks, self._reader.reranks(rerank), self.device)
        if scenario is None:
            return overall
        if not (figures := held_out.of_scenario(overall, str(scenario))) and overall:
            raise HyperrecError(f"the scenario {scenario!r} has no held-out rows")
        return figures

    @property
    def has_reranker(self) -> bool:
        """Whether its lists come from a reranker."""
        return self.manifest.reranker is not None

    @property
    def has_held_out_lists(self) -> bool:
        """Whether it can still say what the measured model recommended."""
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

        Example:
            >>> run.recommend("u1", k=2)[["user", "rank"]].values.tolist()
            [['u1', 1], ['u1', 2]]
            >>> visitor = run.recommend(history=["i1", "i5"], k=3)
            >>> len(visitor), visitor["fallback"].any()
            (3, np.False_)
        """
        request = self._reader.requests.read(self._reader.scenario(scenario), users, history, cart)
        request, blocked = self._reader.requests.filters(request, allowed, excluded)
        found = self._reader.serving(request.scenario).recommend(
            request, _cutoff(k), blocked, self._reader.reranks(rerank)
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

        Example:
            >>> list(run.rerank(["i2", "i9", "i1"], history=["i1", "i5"])["item"])
            ['i9', 'i2']
        """
        visits = self._reader.requests.visits.read(candidates, ids_only=True)
        if user is None and history is None and visits.named_by == "user":
            user = [*map(self.vocabulary("user").spelling, visits.names)]
        if user is None and history is None and cart is None:
            raise HyperrecError("say whom to rank the candidates for, with user= or history=")
        request = self._reader.requests.read(self._reader.scenario(scenario), user, history, cart)
        request, blocked = self._reader.requests.filters(request, None, excluded)
        request, pairs = self._reader.requests.with_candidates(request, visits)
        k = len(visits.item) if k is None else _cutoff(k)
        found = self._reader.serving(request.scenario).order(request, pairs, k, blocked)
        return self._frame(request, *found, unknown_users=user is not None)

    def embed(self, history: Events, scenario: str | None = None) -> np.ndarray:
        """The vector of someone with these events: a query for an exported index.

        Args:
            history: one history or several, in any form that `recommend` takes.
            scenario: where the list will be shown.

        Returns:
            [d] for one list of items, and else [histories, d].

        Example:
            >>> run.embed(["i1", "i5"]).shape, run.embed([["i1"], ["i2"]]).shape
            ((64,), (2, 64))
        """
        self._reader.embeddings(self._reader.scenario(scenario))
        request = self._reader.requests.read(self._reader.scenario(scenario), None, history, None)
        _warn_of(request.unknown_items, stacklevel=3)
        vectors = self._reader.serving(request.scenario).read(request).rows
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
        """The nodes whose vectors have the highest cosines with those of some nodes.

        Args:
            ids: one ID or several; by default all.
            k: the most for each. A node is not its own neighbour.
            node: their type.
            scenario: the one whose vectors count.
            allowed, excluded: flat filters, as for `recommend`.

        Returns:
            The columns of the node's ID, `similar`, `rank` and `score`.

        Example:
            >>> list(run.similar("i1", k=2).columns)
            ['item', 'similar', 'rank', 'score']
        """
        (names, vectors, _), nums = (
            self._reader.embeddings_of(node, self._reader.scenario(scenario)),
            self._reader.nums(node, ids),
        )
        blocked = blocked_by(self.contents, node, self.vocabulary(node), allowed, excluded)
        lists = self._reader.serving(self._reader.scenario(scenario)).similar(
            node, vectors, nums, _cutoff(k), blocked
        )
        pairs = {node: names.take(nums[lists.query]), "similar": names.take(lists.node)}
        return pd.DataFrame(pairs | {"rank": lists.rank, "score": lists.score})

    @property
    def predicts_ratings(self) -> bool:
        """Whether `predict` gives ratings, and not scores."""
        return self._reader.rate is not None

    def predict(
        self, pairs: PairSource, scenario: str | None = None, *, rerank: bool = True, **options: Any
    ) -> pd.DataFrame:
        """For some pairs, a rating if the run `predicts_ratings`, and else `recommend`'s score.

        Args:
            pairs: a frame or a file with a user and an item column, or a list of (user, item).
            scenario: for the pairs that have none in a `scenario` column.
            rerank: if false, the score is the dot product of the exported vectors.
            options: as for `hr.load`. Columns may also be named as in the training data.

        Returns:
            A row for each pair, in their order: `user`, `item`, `prediction` and `fallback`. That
            marks a rating whose user or item has no rows, or a score for a fallback user.

        Example:
            >>> own_genre, another = run.predict([("u1", "i5"), ("u1", "i6")])["prediction"]
            >>> own_genre > another
            True
        """
        frame = read_pairs(pairs, options, self.manifest.data_options)
        return predict(self._reader, frame, self._reader.scenario(scenario), rerank)

    def decode(self, items: str | Iterable[str], model: str | None = None) -> pd.DataFrame:
        """What a language model writes from some items' vectors, if the run's encoder can say.

        Args:
            items: one ID or several.
            model: the language model, if it has moved. It is loaded for this call.

        Returns:
            The columns `item`, `attribute`, the `text` that was learned, and what was `decoded`.
        """
        if not (found := self._reader.encoder("decode")):
            raise HyperrecError(f"only a run with {able_to('decode')} has vectors to decode")
        nums = self._reader.nums("item", items)
        return found[0].decode(
            found[1], pd.Series(nums, self.vocabulary("item").ids.take(nums)), model
        )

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

        Example:
            >>> "item.genre" in list(run.explain("u1", "i5")["task"])
            True
        """
        (user_num,), (item_num,) = (
            self._reader.nums("user", [user]),
            self._reader.nums("item", [item]),
        )
        nodes = {node: self.vocabulary(node) for node in ("user", "item")}
        links = explain(self.contents, nodes, self._reader.known, user_num, item_num)
        if not self.has_reranker:
            return links
        request = self._reader.requests.of_users(
            self._reader.scenario(scenario), np.array([user_num])
        )
        return with_parts(links, self._reader.serving(request.scenario).parts(request, item_num))

    def hypergraphs(self) -> Hypergraphs:
        """The hypergraphs that it was trained on, by task, with the nodes' IDs."""
        from hyperrec.hypergraph.named import Hypergraphs, Named

        contents, nodes = self.contents, {t.name: t.node for t in self.manifest.tasks}
        return Hypergraphs(
            {node: list(self.vocabulary(node).ids) for node in self.manifest.nodes},
            {
                t: Named(node, list(contents.hyperedges(t)), contents.memberships(t))
                for t, node in nodes.items()
            },
        )

    def embeddings(self, node: str = "item", scenario: str | None = None) -> pd.DataFrame:
        """The vectors of all nodes of a type. User · item is the score before reranking.

        Args:
            node: `item`, `user`, or any other type that was pretrained.
            scenario: the one whose vectors are wanted.

        Returns:
            A frame of [nodes, d], indexed by ID.

        Example:
            >>> run.embeddings("user").shape
            (60, 64)
        """
        ids, vectors, _ = self._reader.embeddings_of(node, self._reader.scenario(scenario))
        return pd.DataFrame(vectors, index=ids.rename(node))

    def export(
        self,
        out: str | PathLike[str],
        format: str = "parquet",
        scenario: str | None = None,
        *,
        dim: int | None = None,
        hyperedges: Ids = (),
        views: Ids = (),
        align_to: Run | str | PathLike[str] | None = None,
    ) -> list[Path]:
        """Write the vectors, the seen pairs and a manifest.

        Args:
            out: the folder.
            format: `parquet`, `npy`, `word2vec` or `pgvector`.
            scenario: the one whose vectors are wanted.
            dim: keep only so many columns. The first ones matter most, so a query for that index is
                `run.embed(history)[:dim]`.
            hyperedges: tasks whose hyperedges get vectors too.
            views: tasks whose view of their nodes is written too.
            align_to: an earlier export or run, onto whose items all vectors are rotated.

        Returns:
            The file of each set of vectors.

        Example:
            >>> users, items = run.export("vectors", "npy", dim=16)
            >>> np.load(items).shape
            (40, 16)
        """

        def vectors(run: Run) -> dict[str, Embeddings]:
            return narrowed(
                run.contents, run._reader.embeddings(run._reader.scenario(scenario)), dim
            )

        if isinstance(align_to, str | PathLike) and store.is_finished(Path(align_to)):
            align_to = align_to if read_manifest(Path(align_to)) else load_run(align_to)
        items: tuple[Embeddings, np.ndarray | None] | None = None
        if isinstance(align_to, Run):
            items = vectors(align_to)["item"], None
        elif align_to is not None:
            items = read_items(Path(align_to)), read_rotation(Path(align_to))
        tasks = {"hyperedges": hyperedges, "view": views}
        return export_run(self.contents, Path(out), format, scenario, vectors(self), tasks, items)

    def adapts_to(self, scenario: str) -> bool:
        """Whether naming this scenario changes the ranking."""
        key, outputs = str(self._reader.scenario(scenario)), self._reader.outputs()
        if self.manifest.reranker and self.manifest.reranker["signals"]["scenarios"]:
            return True
        return isinstance(outputs, Vectors) and key in outputs.shifts | outputs.scenario_items

    def save(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        """Write the run into the folder `path`. A run that is there needs `overwrite`."""
        with store.claim(Path(path), overwrite) as folder:
            store.write(self.contents, folder)

    def vocabulary(self, node: str) -> Vocabulary:
        """The IDs of a node type, in the order of their rows."""
        return self._reader.vocabulary(node)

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


def load_run(
    path: str | PathLike[str], device: str = "cpu", *, plugins: Addition | Iterable[Addition] = ()
) -> Run:
    """Open a saved run. This executes nothing from it.

    Args:
        path: its folder.
        device: where it is to rank, such as `cuda`.
        plugins: those that it was trained with, or their files. Only a history encoder of your own
            is needed, and only to read histories that the run does not have.

    Example:
        >>> run.save("saved")
        >>> hr.load_run("saved").recommend("u1").equals(run.recommend("u1"))
        True
    """
    if device != "cpu":
        from hyperrec.training.devices import usable_device

        usable_device(device)
    return Run(store.read(Path(path)), device, gather(plugins)[1])


def _warn_of(unknown_items: Sequence[str], stacklevel: int) -> None:
    if unknown_items:
        names = listing(map(repr, unknown_items))
        warnings.warn(f"the run knows no item {names}", stacklevel=stacklevel)


def _cutoff(k: object) -> int:
    if not isinstance(k, int | np.integer) or k < 1:
        raise HyperrecError(f"k must be a whole number of 1 or more, not {k!r}")
    return int(k)
