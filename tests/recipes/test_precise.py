import numpy as np
import pandas as pd
import pytest
from helpers import checkerboard, quick_fit, two_domains
from tiny import language_model

import hyperrec as hr
from hyperrec.data import Folds, make_split
from hyperrec.encoders.precise.scenario import TargetedSampler

ROWS = two_domains()
STILL = {"train.lr": 1e-12, "train.epochs": 1}


def stages(run):
    return list(dict.fromkeys(record["stage"] for record in run.manifest.log))


def weights(run, prefix):
    found = run.contents.arrays["weights"].items()
    return {name.removeprefix(prefix): x for name, x in found if name.startswith(prefix)}


def titled(frame, groups=4):
    """Items whose titles give away their group of the checkerboard, and 40 new ones."""
    words = ["aaa bab", "cdc ddd", "efe fff", "ghg hhh"]
    titles = [f"{words[i % groups]} {i}" for i in range(80)]
    items = pd.DataFrame({"item": [f"i{i}" for i in range(80)], "title": titles})
    return hr.Dataset(frame, items, columns={"item": {"title": "text"}})


@pytest.mark.parametrize("recipe", ["precise", "fused"])
def test_both_forms_run_the_papers_stages(shop, recipe):
    settings = {"model.sequence": "precise", "model.text": "precise"}
    run = quick_fit(shop, recipe, settings | {"model.text_model": language_model()})
    distil = ["distil"] * (recipe == "fused")
    targeted = [f"{s}, against {loss}" for s in ("app", "web") for loss in ("users", "items")]
    expected = ["universal", "thaw", *distil, *targeted]
    assert stages(run) == expected
    assert (len(run.manifest.tasks) > 2) == (recipe == "fused")
    for verdict in run.manifest.chosen["scenarios"].values():
        assert verdict["serves"] == (verdict["targeted"] > verdict["universal"])


@pytest.mark.parametrize(
    ("thaw", "expected"),
    [("never", ["universal"]), ("always", ["universal"]), ("after", ["universal", "thaw"])],
)
def test_the_language_models_last_layer_trains_when_it_should(shop, thaw, expected):
    run = quick_fit(shop, "precise", {"model.thaw": thaw, "targeted.epochs": 0}, split="none")
    assert stages(run) == expected
    pretrained = [*hr.encoders.TokenStates(["a"], language_model()).layer.parameters()]
    layer = weights(run, "model.encoders.each.0.layer.")
    same = [np.array_equal(x, pretrained[int(n)]) for n, x in layer.items()]
    assert len(same) == len(pretrained)
    assert all(same) == (thaw == "never")


def test_the_first_stage_of_alternate_training_is_that_of_a_frozen_model(shop):
    after, never = (
        quick_fit(shop, "precise", {"model.thaw": thaw, "targeted.epochs": 0})
        for thaw in ("after", "never")
    )
    assert [r["loss"] for r in after.manifest.log[:3]] == [
        r["loss"] for r in never.manifest.log[:3]
    ]


@pytest.mark.parametrize("recipe", ["precise", "mpt"])
def test_text_places_new_items_and_shuffled_text_does_not(recipe):
    def accuracy(settings):
        run = quick_fit(titled(checkerboard()[0]), recipe, {"train.epochs": 20} | settings)
        new = run.embeddings("item").loc[[f"i{i}" for i in range(40, 80)]]
        scores = run.embeddings("user") @ new.T
        # A group has ten new items. Its users agree on the best, so that alone would be four draws.
        best = np.argsort(-scores.to_numpy())[:, :10]
        return (best % 4 == scores.index.str[1:].astype(int).to_numpy()[:, None] % 4).mean()

    assert accuracy({}) > 0.9
    assert accuracy({"model.shuffle": "text"}) < 0.6  # chance is 0.25


@pytest.mark.parametrize("negatives", ["users", "items"])
@pytest.mark.parametrize("start", ["universal", "scratch"])
def test_a_targeted_model_finds_the_next_item_of_its_scenario(negatives, start):
    settings = {"targeted.negatives": negatives, "targeted.start": start, "targeted.keep": "always"}
    settings |= {"train.epochs": 25, "targeted.epochs": 25, "targeted.scenarios": ["food"]}
    run = quick_fit(hr.Dataset(ROWS), "precise", settings)
    # A model that is not told the scenario cannot pass a half at k = 1.
    k = 1 if negatives == "items" else 3
    assert run.evaluate(k, "food")["test"][f"hr@{k}"] > (0.9 if negatives == "items" else 0.6)
    assert run.evaluate(1, "tool")["test"]["hr@1"] < 0.7
    assert [run.adapts_to(scenario) for scenario in ("food", "tool")] == [True, False]


def test_a_shuffled_sequence_encoder_is_at_chance(board):
    run = quick_fit(board, "precise", {"train.epochs": 20, "model.shuffle": "sequence"})
    assert run.evaluate(3)["test"]["recall@3"] < 0.4


def test_targeted_training_starts_from_all_of_the_universal_weights(shop):
    first = quick_fit(shop, "precise", {"targeted.epochs": 0})
    settings = STILL | {"targeted.only": True, "targeted.keep": "always", "model.thaw": "never"}
    run = quick_fit(shop, "precise", settings, warm_start=first)
    assert "universal" not in stages(run)
    assert run.embeddings("user").equals(first.embeddings("user"))
    universal, targeted = weights(first, "model."), weights(run, "copies.1.")
    shared = {name for name in universal if ".layer." in name}  # and so saved once
    assert shared
    assert not shared & targeted.keys()
    for name in universal.keys() - shared:
        np.testing.assert_allclose(targeted[name], universal[name], atol=1e-7)
    assert {name.split(".")[1] for name in targeted.keys() - universal} == {"positions", "output"}


def test_a_targeted_window_is_its_scenarios_events_just_before_one_target():
    split = make_split(hr.Dataset(ROWS), "none")
    data, rng, count = split.data, np.random.default_rng(0), 0
    steps = TargetedSampler(split, Folds(split, 2, ordered=True), False, 3, data.scenario_num == 0)
    foods = data.interactions.query("scenario == 'food'").groupby("user")["item"].agg(list)
    for step in steps.epoch(50, rng):
        batch = steps.batch(step, rng)
        assert list(batch.queries.after) == list(batch.queries.events.last)
        windows = np.split(batch.queries.events.item, batch.queries.after[:-1] + 1)
        for user, window, target in zip(
            batch.queries.user, windows, batch.target_item, strict=True
        ):
            own = foods[data.users["user"][user]]
            at, count = own.index(data.items["item"][target]), count + 1
            assert list(data.items["item"][window]) == own[max(at - 3, 0) : at]
    assert count == (foods.str.len() - 1).sum()


def test_a_periodic_warm_start_carries_the_universal_model_to_new_data():
    settings = {"model.sequence": "precise", "model.distil": False, "train.epochs": 15}

    def fit(rows, changes, **options):
        items = rows[["item"]].drop_duplicates()
        data = hr.Dataset(rows, items.assign(shelf=items["item"].str[-1]))
        tasks = [task for task in hr.default_tasks(data) if task.name == "item.shelf"]
        return quick_fit(data, "fused", settings | changes, tasks=tasks, **options)

    old = fit(ROWS, {}, seed=1)
    rows = two_domains(seed=1).replace({"item": {"food0": "a new one"}})
    rows = rows.assign(user="new " + rows["user"])
    warm, cold = (fit(rows, STILL, warm_start=source) for source in (old, None))
    assert "warm start: 39 items matched, 1 new" in warm.manifest.notes
    assert "warm start: 10 of the 10 hyperedges of item.shelf matched" in warm.manifest.notes
    assert not any("nothing fits" in note for note in warm.manifest.notes)
    assert stages(warm) == stages(old)

    def agreement(run):
        """Between the two runs' cosines of the items that they share."""
        shared = old.embeddings().index.intersection(run.embeddings().index)
        x, y = (its.embeddings().loc[shared].to_numpy() for its in (old, run))
        apart = ~np.eye(len(shared), dtype=bool)
        return np.corrcoef((x @ x.T)[apart], (y @ y.T)[apart])[0, 1]

    assert agreement(warm) > 0.9 > 0.75 > agreement(cold)


@pytest.mark.parametrize(
    ("recipe", "settings", "cause"),
    [
        ("precise", {}, "needs item text"),
        ("mpt", {}, "needs item text"),
        ("fused", {"model.text": "precise"}, "needs item text"),
        ("precise", {"model.text": "none", "targeted.scenarios": "web"}, "no `scenario` column"),
        ("precise", {"model.text": "none", "targeted.only": True}, "--warm-start"),
        ("fused", {"model.lora": 2}, "model.sequence=mpt"),
        ("fused", {"targeted.epochs": 2}, "model.sequence=precise"),
    ],
)
def test_what_is_missing_is_named_before_any_work(board, recipe, settings, cause, monkeypatch):
    monkeypatch.setattr("hyperrec.models.recipe.Recipe.load", None)
    with pytest.raises(hr.HyperrecError, match=cause):
        hr.fit(board, recipe, settings=settings, verbose=False)


def test_a_warm_start_keeps_its_sizes_and_must_fit_if_nothing_trains_it(board):
    source = quick_fit(board, "precise", {"model.dim": 16, "model.layers": 3})
    run = quick_fit(board, "precise", {"targeted.only": True}, warm_start=source)
    assert [run.manifest.chosen[size] for size in ("dim", "layers")] == [16, 3]
    with pytest.raises(hr.HyperrecError, match="nothing in the warm start fits the history"):
        quick_fit(board, "precise", {"targeted.only": True, "model.layers": 1}, warm_start=source)


def test_a_scenario_without_sequences_gets_no_model():
    data = hr.Dataset(ROWS.assign(scenario=ROWS["scenario"].mask(ROWS["position"] == 3, "promo")))
    run = quick_fit(data, "precise", split="none")
    assert [run.adapts_to(name) for name in data.scenarios] == [True, False, True]
    with pytest.raises(hr.HyperrecError, match="two events in promo"):
        quick_fit(data, "precise", {"targeted.scenarios": "promo"})
    with pytest.raises(hr.HyperrecError, match="'promo' has no held-out rows"):
        quick_fit(data, "popular").evaluate(scenario="promo")


def test_a_scenario_that_training_lacks_is_refused():
    rows = ROWS.assign(scenario=ROWS["scenario"].mask(ROWS["position"] == 9, "late"))
    for names, cause in [("food, toys", "no scenario 'toys'"), ("late", "no training rows")]:
        with pytest.raises(hr.HyperrecError, match=cause):
            quick_fit(hr.Dataset(rows), "precise", {"targeted.scenarios": names})
