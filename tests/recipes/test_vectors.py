"""The default's vectors: distillation, the order of the columns, and the model that a run keeps."""

import json

import faiss
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import EMBEDDING_RECIPES, learned_board, quick_fit
from scipy import sparse

import hyperrec as hr
from hyperrec.data import Histories
from hyperrec.data.events import NOTHING, Events
from hyperrec.models.base import GraphData
from hyperrec.models.fused.correction import Correction
from hyperrec.models.fused.teacher import Asked, Teacher
from hyperrec.run.saved_models import rebuilt_model

ITEMS = 300


def walks(users=500):
    """Each item has one successor, and nothing else relates two items."""
    rng = np.random.default_rng(0)
    successor, at = rng.permutation(ITEMS), [rng.integers(ITEMS, size=users)]
    for _ in range(4):
        at.append(successor[at[-1]])
    rows = pd.DataFrame({"user": np.arange(users).repeat(5), "item": np.stack(at, 1).ravel()})
    return hr.Dataset(rows.assign(position=rows.index))


def test_distillation_teaches_the_links_that_a_barely_trained_network_lacks():
    def first_hit(distil):
        settings = {"train.epochs": 1, "train.lr": 1e-5, "model.fusion": "none"}
        run = quick_fit(walks(), "fused", settings | {"model.distil": distil}, refit=False)
        return run.evaluate(1)["test"]["hr@1"]

    assert first_hit(True) > 0.4
    assert first_hit(False) < 0.05


def test_a_teacher_that_does_harm_is_dropped_and_so_is_not_taught_in_the_refit(board, monkeypatch):
    monkeypatch.setattr(Teacher, "fitted", lambda self, *_: self.with_weights({"network": -1}))
    run = quick_fit(board, "fused", {"train.epochs": 12})
    assert run.manifest.log[-1]["validation"] < 0.1
    assert run.evaluate(3)["test"]["recall@3"] > 0.8
    assert run.manifest.chosen["teacher"]["network"] == 1


def test_the_teacher_equals_its_formula_and_finds_the_term_that_predicts():
    rng, count = np.random.default_rng(0), 60
    items, users = torch.randn(count, 4), torch.randn(2000, 4)
    right, wrong = (
        sparse.csr_array(np.eye(count, dtype="f4")[rng.permutation(count)]) for _ in "ab"
    )
    brands = sparse.csr_array(np.eye(3, dtype="f4")[np.arange(count) % 3])
    audiences = rng.integers(1, 50, count).astype("f4")
    events, links = rng.integers(5, size=(count, 2)), {"right": right, "wrong": wrong}
    teacher = Teacher.of(items, links, {"brand": brands}, audiences, events)
    last = rng.integers(count, size=len(users))
    history = sparse.csr_array(np.eye(count, dtype="f4")[last])
    asked = Asked(users, history, rng.integers(-1, 2, len(users)))

    some = teacher.with_weights(
        {"network": 0.5, "similar items": 2, "popularity": 3, "brand": 4, "right": 5, "scenario": 6}
    )
    left, columns = some.factors(asked, torch.arange(count))
    expected = (0.5 * users + 2 * items[last]) @ items.T + 3 * np.log1p(audiences)
    expected += 4 * (last[:, None] % 3 == np.arange(count) % 3)
    expected += 5 * np.log1p(1 / 0.02) * right.toarray()[last]
    shares = (events + events.sum(0) / events.sum()) / (events.sum(1, keepdims=True) + 1)
    expected += 6 * np.log(shares).T[asked.scenario] * (asked.scenario >= 0)[:, None]
    found = (left @ columns.T).numpy() + (history @ some.links).toarray()
    np.testing.assert_allclose(found, expected, atol=1e-4)

    queries = np.arange(len(users))
    target = np.where(queries % 2, right.indices[last], rng.integers(count, size=len(users)))
    valid = Histories(
        queries,
        0 * queries - 1,
        np.arange(len(users) + 1),
        last,
        0 * last + 1,
        queries,
        target,
        count,
    )
    weights = teacher.fitted(asked, valid, None).weights
    assert weights["right"] == pytest.approx(np.log(count) / np.log1p(1 / 0.02), rel=0.1)
    assert max(abs(weights[name]) for name in ("wrong", "network", "brand", "scenario")) < 0.25


@pytest.mark.parametrize("ordered", [False, True])
def test_the_correction_weighs_a_history_up_to_each_event(ordered):
    events = Events(np.array([0, 1, 9, 2, 2]), np.array([1, 2, 1, 1, 1.0]), np.array([3, 0, 2]))
    weights = Correction(4, 2, ordered, False).weights(events, np.array([1, 2, NOTHING, 4]))
    decay = 0.6 if ordered else 1
    expected = np.array([[decay, 2, 0, 0], [decay**2, 2 * decay, 0, 0], [0] * 4, [0, 0, 1, 0]])
    totals = [decay + 2, decay**2 + 2 * decay + 1, 1, 1]  # the item 9 is new, and has no row
    np.testing.assert_allclose(weights.toarray(), expected / np.array(totals)[:, None], atol=1e-6)


@pytest.mark.parametrize("recipe", EMBEDDING_RECIPES)
def test_each_column_varies_more_than_the_next(recipe):
    variances = learned_board(recipe).embeddings().var().to_numpy()
    assert (np.diff(variances) < 1e-5 * variances[0]).all()


def test_a_narrow_export_is_the_first_columns_and_still_ranks(cli, tmp_path):
    (run := learned_board("fused")).save("run")
    assert cli("export", "run", "--out", "out", "--format", "npy", "--dim", 4)[0] == 0
    users, items = (np.load(f"out/{node}.npy") for node in ("user", "item"))
    assert json.loads((tmp_path / "out" / "manifest.json").read_text())["dimension"] == 4
    np.testing.assert_array_equal(items, run.embeddings().to_numpy()[:, :4])
    index = faiss.IndexHNSWFlat(4, 32, faiss.METRIC_INNER_PRODUCT)
    index.add(items)
    groups = [
        run.embeddings(node).index.str[1:].astype(int).to_numpy() % 4 for node in ("user", "item")
    ]
    assert (groups[1][index.search(users, 5)[1]] == groups[0][:, None]).mean() > 0.95
    for dim in (0, 65):
        assert "from 1 to the run's 64" in cli("export", "run", "--out", "x", "--dim", dim)[2]


def test_spectral_features_are_an_encoder_that_relates_items_by_their_users():
    rng, user = np.random.default_rng(0), np.arange(600)
    picks = rng.random((600, 10)).argsort(1)[:, :5] * 20 + user[:, None] % 20
    data = hr.Dataset(pd.DataFrame({"user": user.repeat(5), "item": picks.ravel()}))

    def recall(width):
        settings = {"train.epochs": 1, "train.lr": 1e-5, "model.fusion": "none"}
        settings |= {"model.distil": False, "model.spectral": width}
        return quick_fit(data, "fused", settings).evaluate()["test"]["recall@10"]

    assert recall(20) > 0.8
    assert recall(0) < 0.2


@pytest.mark.parametrize("recipe", ["fused", "precise", "said", "mpt", "ubert"])
def test_a_run_rebuilds_its_model_from_its_config_and_each_weight_is_saved_once(recipe):
    run = learned_board(recipe)
    model, arrays = rebuilt_model(run.contents, "all"), run.contents.arrays
    prefix = run.manifest.models["all"].prefix
    for name, weights in model.state_dict().items():
        saved = run.manifest.layout.tied.get(prefix + name, prefix + name)
        np.testing.assert_array_equal(weights, arrays["weights"][saved])
    held = [value for module in model.modules() for value in vars(module).values()]
    assert not any(
        isinstance(x, GraphData | hr.Hypergraph | np.ndarray | torch.Tensor) for x in held
    )
    trained = {x.tobytes() for x in arrays["weights"].values() if x.size > 50 and x.std() > 0}
    assert not trained & {x.tobytes() for x in arrays["outputs"].values()}
