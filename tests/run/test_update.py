"""New items, users and events without training; and training again."""

import numpy as np
import pandas as pd
import pytest
from helpers import (
    EMBEDDING_RECIPES,
    PERSONAL_RECIPES,
    RECIPES,
    TRAINED_RECIPES,
    checkerboard,
    quick_fit,
    two_domains,
)
from tiny import language_model

import hyperrec as hr

WORDS = np.array(["aaa bab", "cdc ddd", "efe fff", "ghg hhh"])
ROWS = checkerboard()[0]
ROWS = ROWS.assign(rating=4, review="good " + ROWS["item"].map(lambda i: WORDS[int(i[1:]) % 4]))
NEW = [f"i{n}" for n in range(100, 120)]  # they sort among the old ones
# Old and new titles end alike. An untrained language model knows no meanings, so it would take an
# ending that only the new ones share, such as "i1..", for a fifth group.
CODES = np.random.default_rng(0).permutation(np.arange(10, 100))


def group(ids):
    return np.array([int(name[1:]) % 4 for name in ids])


def shop(rows=ROWS, new=(), columns=("genre", "title"), **tables):
    ids = [*(f"i{n}" for n in range(40)), *new]
    titles = [f"{WORDS[g]} {code}" for g, code in zip(group(ids), CODES, strict=False)]
    items = pd.DataFrame({"item": ids, "genre": [f"g{g}" for g in group(ids)], "title": titles})
    return hr.Dataset(rows, items[["item", *columns]], **tables)


def update(run, data, **options):
    return hr.update(run, data, verbose=False, **options)


def own_group(run):
    best = (run.embeddings("user") @ run.embeddings().loc[NEW].T).idxmax(axis="columns")
    return (group(best) == group(best.index)).mean()


@pytest.mark.parametrize("recipe", RECIPES)
def test_old_vectors_stay_and_new_events_are_read(recipe, tmp_path):
    run = quick_fit(shop(), recipe, {"train.epochs": 15})
    first = run.recommend("u1", k=1)["item"][0]
    later = pd.DataFrame(
        {"user": ["u1", "u101", "u101", "u2"], "item": [first, "i1", "i5", NEW[2]]}
    )
    data = shop(pd.concat([ROWS, later.assign(position=[8, 0, 1, 8])]), NEW)
    update(run, data, out=tmp_path)
    new = hr.load_run(tmp_path)
    assert (
        new.manifest.updates[0].model_dump().items()
        >= {"items": 20, "users": 1, "events": 4}.items()
    )
    assert first not in list(new.recommend("u1", k=100)["item"])
    found = new.recommend("u101", k=3, excluded=NEW)
    assert not found["fallback"].any()
    assert recipe not in PERSONAL_RECIPES or set(group(found["item"])) == {1}
    assert new.evaluate() == run.evaluate()
    assert np.isfinite(new.predict([("u101", NEW[0]), ("u0", "i1")])["prediction"]).all()
    if recipe in EMBEDDING_RECIPES:
        assert new.embeddings()[:40].equals(run.embeddings())
        moved = (new.embeddings("user")[:60] != run.embeddings("user")).any(axis="columns")
        assert {"u1"} <= set(moved.index[moved]) <= {"u1", "u2"}
        np.testing.assert_equal(update(new, data).contents.arrays, new.contents.arrays)
    if recipe in TRAINED_RECIPES:
        assert (
            quick_fit(data, recipe, {"train.epochs": 1}, warm_start=new).manifest.nodes["item"]
            == 60
        )


@pytest.mark.parametrize(
    ("recipe", "column", "settings"),
    [
        ("fused", "genre", {"model.text": "none"}),
        ("fused", "genre", {"model.text": "none", "model.sequence": "pool", "model.conv": "hgnn"}),
        (
            "fused",
            "title",
            {"model.text": "sentence", "model.distil": False, "model.fusion": "none"},
        ),
        ("precise", "title", {"model.thaw": "always"}),
        ("mpt", "title", {}),
        ("said", "title", {}),
        ("uprth", "genre", {}),
    ],
)
def test_new_items_are_placed_as_cold_ones_are(recipe, column, settings):
    if column == "title" and recipe != "said":
        settings = settings | {"model.text_model": language_model()}
    settings |= {"train.epochs": 20}
    run = quick_fit(shop(columns=[column]), recipe, settings)
    halfway = update(run, shop(new=NEW[:7], columns=[column]))
    updated = update(halfway, shop(new=NEW, columns=[column]))
    assert own_group(updated) > 0.9
    assert updated.embeddings()[:47].equals(halfway.embeddings())
    assert set(group(updated.recommend(history=NEW[:1], k=3)["item"])) == {0}


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [
        ("fused", {"model.text": "sentence", "model.distil": False}),
        ("precise", {"model.thaw": "always"}),
        ("mpt", {}),
    ],
)
def test_a_new_twin_of_a_cold_item_gets_its_vector(recipe, settings):
    items, settings = shop(new=NEW).items, settings | {"model.text_model": language_model()}
    run = quick_fit(hr.Dataset(ROWS, items[["item", "title"]]), recipe, settings, tasks=[])
    twin = items.query("item == 'i100'").assign(item="twin")
    vectors = update(run, hr.Dataset(ROWS, pd.concat([items, twin]))).embeddings()
    assert vectors.loc["twin"] @ vectors.loc["i100"] > 0.99


def test_with_reviews_as_features_a_new_item_still_passes_through_the_network():
    """It is then the twin of a cold item with the same attributes, and no mean of co-members."""
    settings = {"model.text": "ubert", "model.text_model": language_model(), "ubert.mask_rate": 1}
    run = quick_fit(shop(new=NEW[:1], columns=["genre"]), "fused", settings | {"train.epochs": 10})
    vectors = update(run, shop(new=NEW, columns=["genre"])).embeddings()
    assert vectors.loc["i104"] @ vectors.loc["i100"] > 0.98


def test_unknown_values_are_reported_and_known_ones_place():
    items = checkerboard()[1].assign(colour=["red", "blue"] * 20)
    run = quick_fit(hr.Dataset(ROWS, items), "fused", {"train.epochs": 15})
    more = pd.DataFrame(
        {"item": ["n1", "n2"], "genre": ["g1", "jazz"], "colour": ["mauve", "teal"]}
    )
    new = update(run, hr.Dataset(ROWS, pd.concat([items, more])))
    (facts,) = new.manifest.updates
    assert facts.unknown == {"item.genre": 1, "item.colour": 2}
    assert "mauve, teal" in str(facts.notes)
    assert "1 items have no interaction or task" in str(facts.notes)
    assert set(group(new.similar("n1", k=3, excluded="n2")["similar"])) == {1}


def test_a_relation_places_a_new_item_and_a_task_a_new_user():
    def tables(items, users):
        pairs = pd.DataFrame({"item": items, "related": [f"i{g + 4}" for g in group(items)]})
        return {
            "users": pd.DataFrame({"user": users, "club": [f"c{g}" for g in group(users)]}),
            "tables": {"like": pairs},
        }

    items, users = [f"i{n}" for n in range(40)], [f"u{n}" for n in range(60)]
    run = quick_fit(shop(columns=[], **tables(items, users)), "fused", {"train.epochs": 15})
    new = update(run, shop(new=NEW, columns=[], **tables(items + NEW, [*users, "u103"])))
    assert own_group(new) > 0.9
    found = new.recommend("u103", k=3)
    assert (set(group(found["item"])), found["fallback"].any()) == ({3}, False)


def test_a_custom_task_is_named_if_it_is_needed():
    @hr.task(node="item")
    def by_number(train):
        return train.items.assign(hyperedge=group(train.items["item"]))

    run = quick_fit(shop(columns=[]), "uprth", {"train.epochs": 15}, plugins=by_number)
    assert update(run, shop(columns=[])).recommend().equals(run.recommend())
    with pytest.raises(hr.HyperrecError, match="custom task by_number"):
        update(run, shop(new=NEW, columns=[]))
    assert own_group(update(run, shop(new=NEW, columns=[]), plugins=by_number)) > 0.9


@pytest.mark.parametrize("recipe", ["sasrec", "precise"])
def test_folding_in_events_equals_reading_them_at_the_end_of_training(recipe):
    rows = two_domains().assign(
        split=lambda f: f["position"].map({8: "valid", 9: "test"}).fillna("train")
    )
    settings = {"targeted.keep": "always"} if recipe == "precise" else {}
    whole = quick_fit(hr.Dataset(rows), recipe, settings)
    earlier = quick_fit(hr.Dataset(rows[rows["position"] < 9]), recipe, settings)
    updated = update(earlier, hr.Dataset(rows[rows["position"] == 9]))  # old events are kept
    for scenario in (None, "food"):
        np.testing.assert_allclose(
            updated.embeddings("user", scenario), whole.embeddings("user", scenario), atol=1e-4
        )


def test_the_daily_job_from_two_files(cli, tmp_path):
    def write(data):
        orders = data.interactions.rename(columns={"user": "buyer", "position": "at"})
        orders.assign(weight="n/a").to_csv("orders.csv", index=False)
        data.items.assign(margin=np.arange(len(data.items)) % 2).to_csv(
            "catalogue.csv", index=False
        )

    write(shop())
    files = "orders.csv", "--items", "catalogue.csv"
    reading = "--user", "buyer", "--time", "at", "--ignore", "margin", "--ignore", "Weight"
    quick = "--set", "model.text=none", "--set", "train.epochs=3"
    assert cli("train", *files, *reading, *quick, "--out", "a")[0] == 0
    assert "item.margin" not in hr.load_run("a").hypergraphs()
    write(shop(new=NEW))
    assert "added 20 items, 0 users, 0 events" in cli("update", "a", *files, "--out", "b")[2]
    assert "before the refit" in cli("evaluate", "b")[1]
    assert hr.load_run("b").evaluate(5) == hr.load_run("a").evaluate(5)
    assert cli("report", "b")[0] == cli("export", "b", "--out", "out", "--align-to", "a")[0] == 0
    assert (
        "no table has the column 'margn'"
        in cli("inspect", "orders.csv", *reading[:4], "--ignore", "margn")[2]
    )
    assert "already holds a run" in cli("update", "a", *files, "--out", "a")[2]


def test_a_nightly_warm_start_after_a_refit_has_a_fixed_budget():
    source = quick_fit(hr.Dataset(ROWS, repeats=True), "fused", {"train.epochs": None})
    later = pd.DataFrame({"user": "u1", "item": ["i1", "i5"], "position": [8, 9]})
    run = quick_fit(
        hr.Dataset(pd.concat([ROWS, later])), "fused", {"train.epochs": None}, warm_start=source
    )
    assert not run.manifest.mask_seen
    assert "too few to validate on" in str(run.manifest.notes)
    assert [record["validation"] for record in run.manifest.log] == [None] * 6
    assert run.manifest.chosen["teacher"] == source.manifest.chosen["teacher"]
    assert run.evaluate()["test"]["queries"] == 1


def test_only_events_that_are_new_are_added():
    def added(run, rows, **options):
        return update(run, hr.Dataset(rows, **options)).manifest.updates[0].events

    window = ROWS[ROWS["position"] > 0].assign(position=lambda rows: rows["position"] - 1)
    assert added(quick_fit(hr.Dataset(ROWS), "popular"), window) == 0
    again = pd.concat([ROWS, ROWS[:1]])
    assert added(quick_fit(hr.Dataset(ROWS, repeats=True), "popular"), again) == 1


def test_a_warm_start_keeps_bins_and_choices_and_trains_new_parts_in_full():
    prices = pd.DataFrame({"item": [f"i{n}" for n in range(44)], "price": np.arange(44.0)})
    source = quick_fit(hr.Dataset(ROWS, prices[:40]), "uprth")
    run = quick_fit(hr.Dataset(ROWS, prices), "uprth", warm_start=source)
    assert run.contents.hyperedges("item.price").equals(source.contents.hyperedges("item.price"))
    judged = [record for record in source.manifest.log if record["validation"]]
    best, settings = max(judged, key=lambda r: r["validation"]), run.manifest.settings["train"]
    assert f"l2={settings['l2'][0]:g})" in best["stage"]
    assert settings["blind_epochs"] == best["epoch"]
    bare = quick_fit(hr.Dataset(ROWS), "fused", split="none")
    richer = quick_fit(hr.Dataset(ROWS, prices), "fused", {"train.epochs": None}, warm_start=bare)
    assert richer.manifest.chosen["epochs"] == 32
