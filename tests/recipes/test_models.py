"""Each model against an independent answer."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import checkerboard, events, quick_fit
from torch_geometric.nn.models import LightGCN

import hyperrec as hr
from hyperrec.hypergraph import TypedHypergraph
from hyperrec.models.bpr import BprTrainer
from hyperrec.plugins import gather

ROOT = Path(__file__).parents[2]


def tables(run):
    return (
        run.contents.arrays["weights"][run.manifest.layout.id_tables[n]] for n in ("user", "item")
    )


def assert_equal_but_for_a_rotation(run, users, items):
    """A run turns its vectors, to order their columns."""
    ours = np.concatenate([run.embeddings("user"), run.embeddings("item")])
    theirs = np.concatenate([users, items])
    np.testing.assert_allclose(ours @ ours.T, theirs @ theirs.T, atol=1e-5, rtol=1e-4)


def incidence(data):
    matrix = np.zeros((len(data.users), len(data.items)), dtype="f4")
    matrix[data.user_num, data.item_num] = 1
    return matrix


def mean(matrix):
    return matrix / matrix.sum(1, keepdims=True)


@pytest.mark.parametrize("layers", [1, 2])
def test_uprth_equals_the_papers_equations(layers):
    frame, items = checkerboard()
    items["shelf"] = [f"s{n % 3}" for n in range(40)]
    data = hr.Dataset(frame[["user", "item"]], items)
    run = quick_fit(data, settings={"model.layers": layers, "model.gamma": 0.7}, split="none")

    (user, item), seen = tables(run), incidence(data)
    tasks = [pd.get_dummies(data.items[column]).to_numpy("f4") for column in ("genre", "shelf")]
    for _ in range(layers):
        edge = mean(seen.T) @ user
        views = np.stack([mean(task) @ mean(task.T) @ item for task in tasks])
        alpha = mean(np.exp((views * edge).sum(2) / 8).T).T
        q = edge + 0.7 * np.tanh((alpha[..., None] * views).sum(0))
        user, item = mean(seen) @ q, mean(seen.T) @ mean(seen) @ item
    assert_equal_but_for_a_rotation(
        run, user + run.contents.arrays["weights"]["model.offset"], item
    )


def test_lightgcn_equals_pygs(board):
    run = quick_fit(board, "lightgcn", split="none")
    theirs = LightGCN(100, 64, num_layers=3)
    theirs.embedding.weight.data = torch.tensor(np.concatenate(list(tables(run))))
    edges = torch.tensor(np.stack([board.user_num, board.item_num + 60]))
    expected = theirs.get_embedding(torch.cat([edges, edges.flip(0)], dim=1)).detach()
    own_rows = theirs.embedding.weight.data[:60] / 4  # which a raw history would lack
    assert_equal_but_for_a_rotation(run, expected[:60] - own_rows, expected[60:])


@pytest.mark.parametrize("neighbours", [3, 100])
def test_itemknn_equals_the_dense_cosine(neighbours):
    data = hr.Dataset(checkerboard(users=200, each=12, groups=1)[0])
    run = quick_fit(
        data, "itemknn", {"model.shrink": 2, "model.neighbours": neighbours}, split="none"
    )
    seen = incidence(data)
    cosine = seen.T @ seen / (np.outer(*[np.sqrt(seen.sum(0))] * 2) + 2) * (1 - np.eye(40))
    kept = run.contents.outputs().similarity.toarray()
    np.testing.assert_allclose(
        np.sort(kept)[:, -neighbours:], np.sort(cosine)[:, -neighbours:], atol=1e-6
    )
    np.testing.assert_allclose(kept, cosine * (kept > 0), atol=1e-6)
    assert (kept > 0).sum(1).max() <= neighbours
    best = np.where(seen > 0, 0, seen @ kept).max(1)
    np.testing.assert_allclose(run.recommend(k=1)["score"], best, atol=1e-3)


def test_popular_counts_training_events():
    data = hr.Dataset(
        events("a x train; b x train; c y train; d z train; d y test; a y test", "user item split")
    )
    assert quick_fit(data, "popular").recommend("d")[["item", "score"]].to_numpy().tolist() == [
        ["x", 2]
    ]


def test_on_planted_data_pretraining_and_the_ta_layer_each_pay():
    recall = runpy.run_path(str(ROOT / "benchmarks" / "planted.py"))["recall"]
    assert recall("popular", seed=7) < 0.02  # chance is 10 in 1,200
    ablated = max(recall("no pretraining", seed=7), recall("no TA layer", seed=7))
    assert recall("uprth", seed=7) > 1.05 * ablated


def test_cold_items_and_users_are_placed_by_their_tasks():
    frame, items = checkerboard()
    items.loc[40] = "new", "g1"
    users = pd.DataFrame(
        {"user": [f"u{n}" for n in range(61)], "club": [f"c{n % 4}" for n in range(61)]}
    )
    run = quick_fit(hr.Dataset(frame, items, users), settings={"train.epochs": 20})
    assert "new" in list(run.recommend("u1", k=3)["item"])
    assert "new" not in list(run.recommend("u2", k=2)["item"])
    newcomer = run.recommend("u60", k=10)
    assert set(newcomer["item"]) == {f"i{n}" for n in range(0, 40, 4)}
    assert not newcomer["fallback"].any()


def test_another_node_type_is_pretrained_on_its_own_tasks():
    authors = pd.DataFrame({"author": range(20), "school": ["x", "y"] * 10})
    data = hr.Dataset(events("a 1; b 2"), tables={"authors": authors})
    vectors = quick_fit(data, settings={"train.epochs": 20}).embeddings("author")
    unit = vectors.div(np.linalg.norm(vectors, axis=1), axis=0).loc[authors["author"].astype(str)]
    cosine = unit.to_numpy() @ unit.to_numpy().T
    assert cosine[::2, ::2].min() > 0.3 > cosine[::2, 1::2].max()
    with pytest.raises(hr.HyperrecError, match="no vectors for 'author'"):
        quick_fit(data, settings={"pretrain.epochs": 0}).embeddings("author")


@pytest.mark.parametrize("folds", [1, 4])
def test_a_task_built_from_interactions_does_no_harm(folds):
    frame, items = checkerboard(users=500, items=400, each=5, groups=20)
    data = hr.Dataset(frame.assign(timestamp=1.7e9 + frame["position"] * 20_000), items)
    settings = {"train.epochs": 40, "train.folds": folds, "train.l2": 0.01}
    without, with_task = (
        quick_fit(data, settings=settings, tasks=tasks).evaluate()["valid"]["recall@10"]
        for tasks in ([], gather(ROOT / "tasks" / "same_day.py")[0])
    )
    # Chance is 0.025, the best possible is 10 / 17, and the standard error is 0.02.
    assert with_task > without - 0.04 > 0.3


@pytest.mark.parametrize("recipe", ["uprth", "lightgcn"])
@pytest.mark.parametrize("folds", [1, 4])
def test_with_folds_no_step_sees_its_targets(board, recipe, folds, monkeypatch):
    loss, graph, steps, by_fold = BprTrainer.bpr_loss, TypedHypergraph.graph, [], {}

    def watched_loss(model, batch, rng):
        read = by_fold.setdefault(batch.fold, {})  # a model may look a fold's graph up only once
        with monkeypatch.context() as patch:
            patch.setattr(
                TypedHypergraph,
                "graph",
                lambda s, n, fold=None, keep=True: read.setdefault(n, graph(s, n, fold)),
            )
            terms = loss(model, batch, rng)
        users = read["user.interactions"]
        edges = set(zip(users.node.tolist(), users.hyperedge.tolist(), strict=True))
        steps.append(bool(edges & set(zip(batch.user, batch.item, strict=True))))
        return terms

    monkeypatch.setattr(BprTrainer, "bpr_loss", watched_loss)
    quick_fit(board, recipe, {"train.folds": folds}, refit=False)
    assert set(steps) == {folds == 1}


def test_the_winning_penalty_alone_gives_the_same_run(board):
    together, alone = (
        quick_fit(board, settings={"train.l2": l2}, refit=False) for l2 in ([1e6, 0.01], 0.01)
    )
    assert together.embeddings().equals(alone.embeddings())


def test_a_history_of_untrained_items_gets_the_fallback_and_no_zero_vector():
    rows = pd.concat(
        [
            checkerboard()[0].assign(split="train"),
            events("new fresh 0 test", "user item position split"),
        ]
    )
    run = quick_fit(hr.Dataset(rows), "lightgcn")
    assert run.recommend("new")["fallback"].all()
    assert run.embeddings("user").loc["new"].any()
    assert (
        "1 items have no interaction or task to place them, and share one vector"
        in run.manifest.notes
    )


def test_diverged_vectors_are_refused(board):
    with pytest.raises(hr.HyperrecError, match="lower the learning rate"):
        quick_fit(
            board,
            "lightgcn",
            {"train.lr": 1e30, "train.epochs": 1, "train.batch_size": 999},
            split="none",
        )


def test_a_task_can_be_read_without_being_an_objective(board):
    task = hr.task("item", name="genre", pretrain=False)(
        lambda train: train.items.rename(columns={"genre": "hyperedge"})
    )
    run = quick_fit(board, tasks=[task])
    assert "pretrain" not in {record["stage"] for record in run.manifest.log}
    assert not run.embeddings().equals(quick_fit(board, tasks=[]).embeddings())
    with pytest.raises(hr.HyperrecError, match="lightgcn reads no tasks"):
        quick_fit(board, "lightgcn", tasks=[task])
