from pathlib import Path

import pandas as pd
import pytest
from helpers import checkerboard, events, hyperedges, members_of, quick_fit

import hyperrec as hr
from hyperrec.data import Folds, Part, make_split
from hyperrec.plugins import gather
from hyperrec.tasks import compile_tasks

GALLERY = Path(__file__).parents[2] / "tasks"
GALLERY_ANSWERS = {
    "brand_tier": {"x cheap": {"1", "2"}, "x dear": {"3"}},
    "same_day": {"a on 2024-01-01": {"1", "2"}, "a on 2024-01-02": {"3"}, "b on 2024-01-01": {"3"}},
    "brand_fans": {"x": {"a"}},
    "upgrades": {"1": {"1:source", "2:target"}, "2": {"2:source", "3:target"}},
    "activity_level": {"0": {"b"}, "3": {"a"}},
}


@pytest.mark.parametrize("file", sorted(GALLERY.glob("*.py")), ids=lambda file: file.stem)
def test_the_gallery(file, shop):
    (task,) = gather(file)[0]
    rows = "a 1 2024-01-01 5; a 2 2024-01-01 4; a 3 2024-01-02 1; b 3 2024-01-01 2"
    data = hr.Dataset(
        events(rows, "user item timestamp rating"),
        events("1 x 1; 2 x 2; 3 x 9", "item brand price"),
    )
    assert hyperedges(data, task=task) == GALLERY_ANSWERS[task.name]
    run = quick_fit(shop, tasks=[task], settings={"train.folds": 2, "train.epochs": 1})
    assert run.manifest.log[0]["loss"][task.name] > 0


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda train: train.items["colour"], r"KeyError at line \d+: 'colour'"),
        (lambda train: None, "must return a DataFrame"),
        (lambda train: train.items, "it returned item, genre"),
        (lambda train: pd.DataFrame({"item": [0], "hyperedge": "h"}), "no known item"),
        (lambda train: pd.DataFrame({"item": "i0", "hyperedge": [["a"]]}), "explode"),
        (lambda train: train.items.assign(hyperedge="h", weight=-1), "the weight -1"),
        (lambda train: train.items.assign(hyperedge="h", role="head"), "the role 'head'"),
    ],
)
def test_a_bad_task_is_refused_by_name(board, function, cause):
    with pytest.raises(hr.HyperrecError, match=f"task mine.*{cause}"):
        hyperedges(board, task=hr.task("item", name="mine")(function))


def test_a_task_with_no_hyperedges_is_left_out_with_a_line():
    data = hr.Dataset(events("a 1"), tables={"compared": pd.DataFrame(columns=["item", "related"])})
    assert "left out the task compared: it has no hyperedges" in quick_fit(data).manifest.notes


def test_a_task_sees_no_label_and_cannot_change_the_data():
    data = hr.Dataset(events("a 1 y", "user item label"), events("1 x y", "item brand label"))
    seen = []

    @hr.task(node="item")
    def meddler(train):
        items = train.items
        seen.extend([*items, *train.interactions])
        items.loc[0, "brand"] = "changed"
        return items.assign(hyperedge="h")

    hyperedges(data, task=meddler)
    assert seen == ["item", "brand", "user", "item"]
    assert data.items["brand"][0] == "x"


@pytest.mark.parametrize("ordered", [True, False])
def test_a_steps_target_is_not_in_the_hyperedges_that_predict_it(shop, ordered):
    split = make_split(shop)
    folds = Folds(split, 4, ordered=ordered)
    tasks = [*gather(GALLERY / "same_day.py")[0], *gather(GALLERY / "brand_tier.py")[0]]
    (same_day, brand_tier), _ = compile_tasks(tasks, split, folds)
    assert not brand_tier.folds

    rows = shop.interactions
    days = rows["user"] + " on " + rows["timestamp"].dt.strftime("%Y-%m-%d")
    for fold, members in enumerate(same_day.folds):
        visible = split.rows(Part.TRAIN) & ~folds.targets(fold)
        wanted = rows["item"][visible].groupby(days).agg(set)
        found = members_of(same_day, shop, members).values()
        assert sorted(map(sorted, found)) == sorted(map(sorted, wanted))
    assert fold == 3


def test_an_items_weight_in_grams_is_not_taken_for_that_of_its_memberships():
    rows, items = checkerboard()
    data = hr.Dataset(rows, items.assign(weight=range(100, 140)))

    @hr.task(node="item")
    def whole(train):
        return train.items.assign(hyperedge="all")

    @hr.task(node="item")
    def meant(train):
        return train.items.assign(hyperedge="all")[["item", "hyperedge", "weight"]]

    with pytest.raises(hr.HyperrecError, match="whose 'weight' would be read"):
        hr.hypergraphs(data, [whole])
    assert hr.hypergraphs(data, [meant])["meant"].weight.max() == 139
