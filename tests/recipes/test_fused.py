import numpy as np
import pandas as pd
import pytest
import torch
from helpers import checkerboard, events, precision, quick_fit

import hyperrec as hr
from hyperrec.data import Folds, Histories, Part, make_split
from hyperrec.data.events import NOTHING
from hyperrec.hypergraph import TypedHypergraph
from hyperrec.models.fused.batches import HeldOutSampler, NextItemSampler
from hyperrec.models.problem import Problem
from hyperrec.recipes import make_recipe
from hyperrec.tasks import compile_tasks

ROWS = checkerboard()[0]


@pytest.mark.parametrize(
    ("rows", "options", "sequence", "reason"),
    [
        (ROWS, {}, "transformer", "have an order"),
        (ROWS[["user", "item"]], {}, "pool", "no order"),
        (ROWS, {"split": "random"}, "pool", "no order"),
        (ROWS[ROWS["position"] < 3], {}, "pool", "one event"),
    ],
)
def test_the_run_says_what_it_chose(rows, options, sequence, reason):
    run = quick_fit(hr.Dataset(rows), "fused", refit=False, **options)
    chosen, notes = run.manifest.chosen, " ".join(run.manifest.notes)
    assert chosen["sequence"] == sequence
    assert reason in notes
    assert "the teacher's weights, from validation" in notes
    assert run.embeddings().shape[1] == chosen["dim"]


def queries(steps, size=5):
    """Each target of an epoch, as (fold, user, the items read, the target)."""
    rng = np.random.default_rng(0)
    for step in steps.epoch(size, rng):
        batch = steps.batch(step, rng)
        events, user, *_, after = batch.queries
        starts = np.repeat(np.cumsum(events.lengths) - events.lengths, events.lengths)
        for query, item in zip(batch.target_query, batch.target_item, strict=True):
            last = after[query]
            read = [] if last == NOTHING else list(events.item[starts[last] : last + 1])
            yield step.fold, user[query], read, item


@pytest.mark.parametrize("newcomers", [False, True])
def test_each_event_is_predicted_once_from_the_events_just_before_it(newcomers):
    sizes = [1, 2, 5, 6, 7, 23]
    rows = [(u, f"{n:02}", n) for u, size in enumerate(sizes) for n in range(size)]
    split = make_split(hr.Dataset(pd.DataFrame(rows, columns=["user", "item", "position"])), "none")
    found = list(
        queries(NextItemSampler(split, Folds(split, 2, ordered=True), newcomers, length=5))
    )
    expected = [(u, n) for u, size in enumerate(sizes) for n in range(1 - newcomers, size)]
    assert sorted((user, item) for _, user, _, item in found) == expected
    for _, _, read, item in found:
        assert read == list(range(item - len(read), item))
        assert min(item, 1) <= len(read) <= 5


def test_no_target_is_given_away_by_its_basket_or_its_own_view():
    rows = events(
        "u a 0 x buy; u b 1 y view; u b 2 y buy; u c 3 y buy; u d 4 z buy",
        "user item position basket event",
    )
    split = make_split(hr.Dataset(rows), "none")
    steps = NextItemSampler(split, Folds(split, 2, ordered=True), False, length=50)
    found = [(read, item) for _, _, read, item in queries(steps)]
    assert found == [([0], 1), ([0], 2), ([0, 1, 1, 2], 3)]


def test_without_order_a_fold_is_predicted_from_the_other_folds(board):
    split = make_split(board, "random")
    folds = Folds(split, 4, ordered=False)
    found = list(queries(HeldOutSampler(split, folds, False), size=30))
    assert len(found) == split.rows(Part.TRAIN).sum()
    for fold, user, read, item in found:
        own = board.user_num == user
        assert read == list(board.item_num[own & folds.visible(fold, "item")])
        assert item in board.item_num[own & folds.targets(fold)]


def test_one_users_history_changes_a_co_members_vector_through_the_ta_layer():
    def user_vectors(bobs_item):
        rows = events(f"ann a; ann b; bob {bobs_item}; cy c; cy d; di e; di f; ed g; ed h")
        club = pd.DataFrame({"user": ["ann", "bob"], "hyperedge": "club"})
        split = make_split(hr.Dataset(rows, tables={"club": club}), "none")
        recipe, cpu = make_recipe(settings={"model.distil": False}), torch.device("cpu")
        tasks = hr.default_tasks(split.data)
        graphs = TypedHypergraph(compile_tasks(tasks, split)[0], cpu)
        valid = Histories.held_out(split, Part.VALID)
        torch.manual_seed(0)
        trainer = recipe.build(Problem(split, graphs, recipe.folds(split, 0), valid, cpu)).eval()
        (layer,) = trainer.model.user_layers.layers
        assert type(layer) is hr.nn.TALayer
        return trainer.infer().users(Histories.known(split))[0]

    first, second = user_vectors("c"), user_vectors("e")
    assert not np.allclose(first[0], second[0], atol=1e-3)  # ann, who shares only the club
    np.testing.assert_allclose(first[4], second[4], atol=1e-6)  # ed, who shares nothing


def test_where_users_repeat_themselves_their_own_items_come_first():
    rng = np.random.default_rng(0)
    rows = [(u, i) for u in range(200) for i in rng.choice(rng.choice(300, 3, False), 10)]
    frame = pd.DataFrame(rows, columns=["user", "item"])
    run = quick_fit(hr.Dataset(frame.assign(position=frame.index)), "fused")
    assert not run.manifest.mask_seen
    assert run.evaluate(3)["test"]["recall@3"] > 0.85


def test_another_node_type_gets_vectors_from_its_tasks():
    authors = pd.DataFrame({"author": range(40), "school_id": np.arange(40) % 4})
    run = quick_fit(
        hr.Dataset(ROWS, tables={"authors": authors}), "fused", {"train.epochs": 20}, split="none"
    )
    vectors = run.embeddings("author")
    likeness = (vectors @ vectors.T).to_numpy() - 2 * np.eye(40)
    school = vectors.index.astype(int).to_numpy() % 4
    assert (school[likeness.argmax(1)] == school).mean() > 0.9


@pytest.mark.parametrize("fusion", ["sum", "concat", "none"])
def test_each_fusion_learns_in_full_precision_too(board, fusion):
    settings = {"model.fusion": fusion, "model.distil": False, "train.epochs": 20}
    with precision("float32"):
        assert quick_fit(board, "fused", settings).evaluate(3)["test"]["recall@3"] > 0.9


def test_transitions_equal_the_formula():
    rows = events(
        "u a 0; u b 1; u c 2; v a 0; v b 1; w a 0; w d 1; x d 0; x a 1", "user item position"
    )
    run = quick_fit(hr.Dataset(rows), "transitions", {"model.decay": 0.5}, split="none")
    assert list(run.recommend("x")["score"]) == pytest.approx(np.log1p([4, 1]), abs=2e-3)
    assert list(run.recommend("w")["score"]) == pytest.approx(np.log1p([4, 1]) / 2, abs=2e-3)


@pytest.mark.parametrize("seed", range(3))
def test_weights_fitted_on_warm_users_cannot_reverse_a_new_users_list(seed):
    rows, items = checkerboard()
    users = pd.DataFrame({"user": [f"u{u}" for u in range(60)], "country_id": np.arange(60) % 4})
    data = hr.Dataset(rows[["user", "item"]], items, users)
    run = quick_fit(data, "fused", {"train.epochs": 25}, split="cold-users:0.2", seed=seed)
    assert run.evaluate()["test"]["ndcg@10"] > 0.5  # reversed, it is 0


def test_with_one_event_a_user_and_no_validation_a_user_task_still_counts():
    user = np.arange(400)
    users = pd.DataFrame({"user": user, "country_id": user % 8})
    data = hr.Dataset(pd.DataFrame({"user": user, "item": user % 80}), users=users)
    run = quick_fit(data, "fused", {"train.epochs": 30}, split="cold-users:0.2")
    assert list(run.evaluate()) == ["test"]
    assert run.evaluate()["test"]["recall@10"] > 0.5  # chance is 0.125


def test_one_basket_a_user_still_relates_its_items():
    rows = checkerboard(users=200, each=3)[0][["user", "item"]].assign(basket="only")
    found = quick_fit(hr.Dataset(rows), "fused").recommend(k=3)
    user, item = (found[name].str[1:].astype(int) for name in ("user", "item"))
    assert (user % 4 == item % 4).mean() > 0.95


def test_popularity_counts_users_whatever_their_weights():
    items = ["a"] * 100 + ["b"] * 5 + ["c"] * 5
    rows = pd.DataFrame({"user": range(110), "item": items, "weight": [1000] + [1] * 109})
    assert quick_fit(hr.Dataset(rows), "fused").recommend("109")["item"][0] == "a"


def test_events_of_weight_zero_are_no_history():
    rows = ROWS.assign(weight=(ROWS["position"] == 0).astype(float))
    run = quick_fit(hr.Dataset(rows), "fused", split="none")
    assert not run.manifest.chosen["has_histories"]
    assert run.manifest.log[0]["loss"]
