"""The cases that every recipe must pass."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import (
    AWKWARD_IDS,
    EMBEDDING_RECIPES,
    PERSONAL_RECIPES,
    RECIPES,
    TEXT_RECIPES,
    checkerboard,
    events,
    learned_board,
    quick_fit,
    whole_fit,
    with_titles,
)

import hyperrec as hr
from hyperrec.data import Part, make_split
from hyperrec.recipes import make_recipe

every_recipe = pytest.mark.parametrize("recipe", RECIPES)
with_embeddings = pytest.mark.parametrize("recipe", EMBEDDING_RECIPES)


def fit_with_parts(shop, recipe, changed=()):
    """On the shop with its split written out, and the rows of the `changed` parts overwritten."""
    part = make_split(shop).part
    rows = shop.interactions.assign(split=np.array(["train", "valid", "test"])[part])
    other = shop.items["item"][0], "zanzibar", 1.0
    rows.loc[np.isin(part, changed), ["item", "review", "rating"]] = other
    settings = {"train.l2": 0.01, "train.folds": 2} if recipe in ("uprth", "lightgcn") else {}
    data = hr.Dataset(rows, shop.items, shop.users, shop.tables)
    return whole_fit(data, recipe, settings, refit=False)


@pytest.fixture(scope="session")
def shop_run(shop):
    """Each recipe's run on the shop, trained when it is first asked for."""
    return cache(lambda recipe: fit_with_parts(shop, recipe))


@pytest.mark.parametrize("recipe", PERSONAL_RECIPES)
def test_it_learns_a_checkerboard(recipe):
    # Three unseen items are of the user's own group, and one of them is held out.
    assert learned_board(recipe).evaluate(3)["test"]["recall@3"] > 0.8  # chance is 0.09


@pytest.mark.parametrize("recipe", ["precise", "mpt"])
def test_its_sequence_model_learns_it_without_text(board, recipe):
    assert quick_fit(board, recipe, {"train.epochs": 20}).evaluate(3)["test"]["recall@3"] > 0.9


@every_recipe
def test_awkward_ids_stand_verbatim(recipe, tmp_path):
    frame = pd.DataFrame({"user": AWKWARD_IDS, "item": AWKWARD_IDS})
    whole_fit(hr.Dataset(frame), recipe).save(tmp_path / "run")
    run = hr.load_run(tmp_path / "run")
    assert sorted(run.recommend("007", k=20)["item"]) == sorted(AWKWARD_IDS[1:])
    if recipe in EMBEDDING_RECIPES:
        for path in run.export(tmp_path):
            assert sorted(pd.read_parquet(path)["id"]) == sorted(AWKWARD_IDS)


@with_embeddings
def test_the_export_reproduces_recommend(shop, shop_run, recipe, tmp_path):
    run = shop_run(recipe)
    users, items = (
        pd.read_parquet(path).set_index("id")["vector"] for path in run.export(tmp_path)
    )
    assert (len(users), len(items)) == (150, 100)
    scores = pd.DataFrame(np.stack(users) @ np.stack(items).T, users.index, items.index)
    seen = shop.interactions.groupby("user")["item"].agg(list)
    for user, rows in run.recommend(k=5).groupby("user"):
        best = scores.loc[user].drop(seen[user]).nlargest(5)
        assert list(rows["item"]) == list(best.index)
        assert list(rows["score"]) == pytest.approx(list(best), abs=1e-4)


@every_recipe
def test_predict_gives_the_score_of_recommend(recipe):
    run = learned_board(recipe)
    ranked = run.recommend(k=3).sample(frac=1, random_state=0)
    found = run.predict(ranked)
    assert (
        found[["user", "item"]].to_numpy().tolist() == ranked[["user", "item"]].to_numpy().tolist()
    )
    assert run.predicts_ratings == (recipe == "ubert")
    if not run.predicts_ratings:
        assert list(found["prediction"]) == pytest.approx(list(ranked["score"]), abs=1e-4)
        with pytest.raises(hr.HyperrecError, match="knows no item 'nothing'"):
            run.predict([("u1", "nothing")])


@every_recipe
@pytest.mark.parametrize("changed", [[Part.TEST], [Part.VALID, Part.TEST]])
def test_held_out_rows_do_not_reach_training(shop, shop_run, recipe, changed):
    first, second = shop_run(recipe), fit_with_parts(shop, recipe, changed)
    # Later stages start from a checkpoint that validation picked, or from weights that it fitted.
    epochs = 3 if recipe in ("fused", "precise", "ubert") and Part.VALID in changed else None
    losses = [[r["loss"] for r in run.manifest.log[:epochs]] for run in (first, second)]
    assert losses[0] == losses[1]
    assert first.manifest.tasks == second.manifest.tasks
    assert "zanzibar" not in str(second.manifest) + " ".join(
        second.contents.tables["hyperedges"]["name"]
    )
    for group in ["hypergraphs"] + ["weights"] * (Part.VALID not in changed):
        np.testing.assert_equal(first.contents.arrays[group], second.contents.arrays[group])
    if Part.VALID not in changed:
        assert first.evaluate()["valid"] == second.evaluate()["valid"]


@pytest.mark.parametrize("node", ["item", "user"])
def test_cold_nodes_are_in_no_hyperedge_that_interactions_define(shop, node):
    run = quick_fit(shop, split=f"cold-{node}s:0.1", refit=False)
    cold = run.vocabulary(node).nums(run.contents.tables["events"].query("part == 'test'")[node])
    tasks = [task for task in run.manifest.tasks if task.node == node]
    for task in tasks:
        members = run.contents.arrays["hypergraphs"][f"{task.name}/node"]
        assert np.isin(cold, members).any() != task.reads_interactions
    assert {task.reads_interactions for task in tasks} == {True, False}


SMALL = {
    "one event a user": pd.DataFrame({"user": range(12), "item": [0, 1, 2] * 4}),
    "no order": checkerboard()[0][["user", "item"]],
    "twenty rows": checkerboard(users=4, each=5)[0],
    "one row": events("a 1"),
    "a user with every item": events("a 1; a 2; a 3; b 1").assign(split="train"),
    "weights": checkerboard()[0].assign(weight=lambda rows: rows["position"]),
}


@every_recipe
@pytest.mark.parametrize("shape", SMALL)
def test_degenerate_data_trains_and_exports(recipe, shape, tmp_path):
    frame = SMALL[shape]
    everywhere = pd.DataFrame({"item": frame["item"].unique(), "hyperedge": "all"})
    # To a recipe that reads no tasks, the data is the same with and without that table.
    for tables in [{"everywhere": everywhere}, *[{}] * make_recipe(recipe).reads_tasks]:
        run = whole_fit(hr.Dataset(frame, tables=tables), recipe)
        found = run.recommend(k=100)
        unseen = frame["user"].nunique() * frame["item"].nunique() - len(frame)
        assert len(found) == unseen
        assert np.isfinite(found["score"]).all()
        if recipe in EMBEDDING_RECIPES:
            assert all(
                np.isfinite(np.stack(pd.read_parquet(p)["vector"])).all()
                for p in run.export(tmp_path)
            )


@every_recipe
def test_with_no_test_rows_the_last_event_is_in_the_history(recipe):
    run = whole_fit(
        hr.Dataset(events("a 1 0; a 2 1; b 3 0; b 4 1", "user item position")), recipe, split="none"
    )
    assert run.evaluate() == {}
    assert sorted(run.recommend("a", k=10)["item"]) == ["3", "4"]


@every_recipe
def test_seen_items_stay_when_repeats_are_common(recipe):
    frame = pd.DataFrame(
        [(u, f"i{u % 3}", n) for u in range(9) for n in range(5)],
        columns=["user", "item", "position"],
    )
    run = whole_fit(hr.Dataset(frame), recipe)
    assert not run.manifest.mask_seen
    assert len(run.recommend("0")) == 3


@every_recipe
def test_a_user_with_no_history_gets_a_labelled_fallback(recipe):
    frame = pd.concat(
        [
            checkerboard()[0],
            pd.DataFrame({"user": [f"u{n}" for n in range(50)], "item": "hit", "position": -1}),
        ]
    )
    data = hr.Dataset(frame, users=pd.DataFrame({"user": ["u0", "new"]}))
    found = whole_fit(data, recipe, {"train.epochs": 20}).recommend(["new", "u0"], k=1)
    assert list(found["fallback"]) == [True, False]
    assert found["item"][0] == "hit"


@with_embeddings
@pytest.mark.slow
def test_items_with_the_same_attributes_get_distinct_vectors(recipe):
    frame, items = checkerboard(users=600, items=2000, each=6)
    data = hr.Dataset(frame, items)
    if recipe in TEXT_RECIPES:
        data = with_titles(data, list("one of " + data.items["genre"].astype(str)))
    run = whole_fit(data, recipe, split="none")
    users = frame.groupby("item")["user"].agg(frozenset)
    # With no vector of an item's own, two items with exactly the same users are alike.
    distinct = (users.drop_duplicates() if recipe in ("uprth", "spectral") else users).index
    assert len(distinct) > 1000
    assert not run.embeddings("item").loc[distinct].duplicated().any()


@with_embeddings
def test_the_seed_decides_the_result_and_the_callers_random_state_is_kept(board, recipe):
    state = torch.get_rng_state()
    first, again, other = (whole_fit(board, recipe, seed=seed).embeddings() for seed in (0, 0, 1))
    assert first.equals(again)
    assert not first.equals(other)
    assert torch.equal(state, torch.get_rng_state())
