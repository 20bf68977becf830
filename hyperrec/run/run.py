"""A trained run: it evaluates, recommends and exports with no source files and no model code."""

import warnings
from collections.abc import Iterable, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from hyperrec.data import Histories, Vocabulary
from hyperrec.data.dataset import ANY_SCENARIO, scenario_number
from hyperrec.data.id_lists import read_ids
from hyperrec.data.pairs import PairSource, read_pairs
from hyperrec.errors import HyperrecError, listing
from hyperrec.mappings import merged
from hyperrec.ranking.metrics import figures_of
from hyperrec.ranking.outputs import Outputs, Vectors
from hyperrec.run import store
from hyperrec.run.contents import Contents
from hyperrec.run.explain import explain
from hyperrec.run.export_folder import Embeddings, read_items, read_manifest, read_rotation
from hyperrec.run.predict import Rate, rating_function, scores, users_of

if TYPE_CHECKING:
    from hyperrec.hypergraph import Hypergraphs
    from hyperrec.run.serving import Serving

DEFAULT_KS = (10, 20)
Ids = str | Iterable[str]
IdList: TypeAlias = Ids | pd.DataFrame | PathLike[str]
_NO_USER = pd.Index([""], dtype="str")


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
        self, k: int | Sequence[int] = DEFAULT_KS, scenario: str | None = None
    ) -> dict[str, Any]:
        """Figures such as `ndcg@10`, under `valid` and `test` where the split has those parts.

        A run that predicts ratings also has `mse` and `mae`. With a `scenario`, they are
        those of its held-out rows alone.
        """
        ks = tuple(map(_cutoff, k if isinstance(k, Sequence) and k else [k]))
        if scenario is not None:
            self._scenario_number(scenario)
            overall = self.evaluate(ks)
            if not (figures := of_scenario(overall, str(scenario))) and overall:
                raise HyperrecError(f"the scenario {scenario!r} has no held-out rows")
            return figures
        ranking = self.manifest["metrics"]
        if ks != DEFAULT_KS:
            ranking = {part: self._figures(part, ks) for part in ranking}
        return merged(ranking, self.manifest.get("ratings", {}))

    def _figures(self, part: str, ks: Sequence[int]) -> dict[str, Any]:
        items, histories = self.held_out_lists(part, max(ks))
        return figures_of(items, histories, ks, self.manifest["scenarios"])

    @property
    def has_held_out_lists(self) -> bool:
        return "figures_from" not in self.manifest or bool(self.contents.output_group("lists"))

    def held_out_lists(self, part: str, k: int) -> tuple[np.ndarray, Histories]:
        """The measured model's [queries, k] item numbers for `valid` or `test`, and the queries."""
        if not self.has_held_out_lists:
            when = self.manifest["figures_from"]
            raise HyperrecError(f"the run keeps only its figures at k = 10 and 20, from {when}")
        histories = self.contents.histories(part)
        if (kept := self.contents.output_group("lists").get(part)) is None:
            from hyperrec.ranking.evaluation import ranked

            rules = {"mask_seen": self.manifest["mask_seen"], "device": self.device}
            return ranked(self._outputs, part, histories, k, **rules), histories
        if min(k, histories.num_items) > kept.shape[1]:
            raise HyperrecError(
                f"the run keeps the measured model's lists up to k = {kept.shape[1]}; "
                "for longer ones, train with --no-refit"
            )
        return kept[:, :k], histories

    def recommend(
        self,
        users: Ids | None = None,
        k: int = 10,
        scenario: str | None = None,
        *,
        history: Ids | None = None,
        allowed: IdList | None = None,
        excluded: IdList | None = None,
    ) -> pd.DataFrame:
        """Up to k items for each user, or for all: `user`, `item`, `rank`, `score`, `fallback`.

        `fallback` marks a user who gets popular items: one with no history whom no task placed,
        or one whom the run does not know. The latter are listed in `attrs["unknown"]` too.

        Args:
            history: in place of users, someone's items, oldest first. Unknown ones are skipped,
                with a warning, and listed in the result's `attrs["unknown"]`.
            allowed, excluded: items, for all users of the call: a flat collection, a frame with
                an item column, or the `Path` of a file. They apply before the k best are taken.
        """
        from hyperrec.run.serving import blocked_by

        serving, items, k = self._serving(scenario), self.vocabulary("item"), _cutoff(k)
        blocked = blocked_by(self.contents, "item", items, allowed, excluded)
        if history is None:
            asked, queries = self._users(users)
            lists, unknown = serving.for_users(self._known, queries, k, blocked), asked[queries < 0]
            names = asked.take(lists.query)
            fallback = (self._fallback[queries] | (queries < 0))[lists.query]
        elif users is None:
            known, unknown = self._history(history)
            lists, blank = serving.for_history(known, k, blocked)
            names, fallback = _NO_USER.take(lists.query), np.full(len(lists.query), blank)
        else:
            raise HyperrecError("name users or give a history, not both")
        columns = {
            "user": names,
            "item": items.ids.take(lists.node),
            "rank": lists.rank,
            "score": lists.score,
        }
        frame = pd.DataFrame(columns | {"fallback": fallback}, copy=False)
        frame.attrs["unknown"] = list(unknown)
        return frame

    def embed(self, history: Ids, scenario: str | None = None) -> np.ndarray:
        """The vector of someone with these items, oldest first: a query for an exported index."""
        self._vectors(scenario)
        return self._serving(scenario).read(self._history(history)[0])[0][0]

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
        from hyperrec.run.serving import blocked_by

        (names, vectors, _), nums = self._embeddings(node, scenario), self._nums(node, ids)
        blocked = blocked_by(self.contents, node, self.vocabulary(node), allowed, excluded)
        lists = self._serving(scenario).similar(node, vectors, nums, _cutoff(k), blocked)
        pairs = {node: names.take(nums[lists.query]), "similar": names.take(lists.node)}
        return pd.DataFrame(pairs | {"rank": lists.rank, "score": lists.score})

    @property
    def predicts_ratings(self) -> bool:
        return "ratings/scale" in self.contents.arrays["outputs"]

    def predict(
        self, pairs: PairSource, scenario: str | None = None, **options: Any
    ) -> pd.DataFrame:
        """A row for each pair, in their order: `user`, `item`, `prediction`, `fallback`.

        The prediction is a rating if the run `predicts_ratings`, and else `recommend`'s score.
        `fallback` marks a rating whose user or item has no rows, or a score for a fallback user.

        Args:
            pairs: a frame or a file with a user and an item column, or a list of (user, item).
            scenario: for the pairs that have none in a `scenario` column.
            options: as for `hr.load`. Columns may also be named as in the training data.
        """
        frame = read_pairs(pairs, options, self.manifest["data_options"])
        user, item = (self.vocabulary(node).nums(frame[node]) for node in ("user", "item"))
        asked = np.full(
            len(frame), ANY_SCENARIO if scenario is None else self._scenario_number(scenario)
        )
        if "scenario" in frame:
            for name, rows in frame.groupby("scenario").indices.items():
                asked[rows] = self._scenario_number(name)
        if self.predicts_ratings:
            found, fallback = self._rate(user, item, asked)
        else:
            found, fallback = np.empty(len(frame)), self._fallback[user] | (user < 0)
            self._nums("item", frame["item"].unique())  # which refuses unknown ones
            for number in np.unique(asked):
                name = None if number == ANY_SCENARIO else self.manifest["scenarios"][number]
                outputs, rows = self._within(name), asked == number
                found[rows] = scores(
                    outputs, users_of(outputs, self._known), user[rows], item[rows]
                )
                if (rows := rows & (user < 0)).any():
                    found[rows] = scores(
                        outputs, self._serving(name).stranger, user[rows], item[rows]
                    )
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

    def explain(self, user: str, item: str) -> pd.DataFrame:
        """The hyperedges in which the item hears from the user's history, closest first.

        Beside `task` and `hyperedge`, `members` counts the others that send to it, `through` lists
        those of the history, and `share` is their part of the hyperedge's mean.
        """
        (user_num,), (item_num,) = self._nums("user", [user]), self._nums("item", [item])
        history = self._known.liked[[user_num]].indices
        return explain(self.contents, self.vocabulary("item").ids, user_num, history, item_num)

    def hypergraphs(self) -> "Hypergraphs":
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
        """A row for each ID, a column for each dimension. User · item is `recommend`'s score."""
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
        align_to: "Run | str | PathLike[str] | None" = None,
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

    def _scenario_number(self, scenario: str) -> int:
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

    def _serving(self, scenario: str | None) -> "Serving":
        from hyperrec.run.serving import Serving

        number = ANY_SCENARIO if scenario is None else self._scenario_number(scenario)
        if number not in self._servings:
            self._servings[number] = Serving(
                self.contents, self._within(scenario), number, self.device
            )
        return self._servings[number]

    def _users(self, named: Ids | None) -> tuple[pd.Index, np.ndarray]:
        """The distinct ones among them, and their numbers, with -1 for an unknown one."""
        users = self.vocabulary("user")
        if named is None:
            return users.ids, np.arange(len(users))
        names = dict.fromkeys(read_ids(named, "user", self.contents.options, users))
        nums = [users.row_of(name) for name in names]
        return pd.Index(list(names), dtype="str"), np.array(nums, np.int64)

    def _history(self, ids: Ids) -> tuple[np.ndarray, list[str]]:
        known, unknown = self.vocabulary("item").look_up(ids)
        if unknown:
            warnings.warn(f"the run knows no item {listing(map(repr, unknown))}", stacklevel=3)
        return known, unknown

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


def of_scenario(figures: dict[str, Any], scenario: str) -> dict[str, Any]:
    """One scenario's figures, for the parts of the split in which it has rows."""
    found = {part: overall.get("scenarios", {}).get(scenario) for part, overall in figures.items()}
    return {part: its for part, its in found.items() if its}


def _cutoff(k: object) -> int:
    if not isinstance(k, int | np.integer) or k < 1:
        raise HyperrecError(f"k must be a whole number of 1 or more, not {k!r}")
    return int(k)
