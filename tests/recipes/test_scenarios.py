"""`scenario=` and `--scenario`, on every recipe."""

import json
from io import StringIO

import numpy as np
import pandas as pd
import pytest
from helpers import EMBEDDING_RECIPES, RECIPES, quick_fit, two_domains, whole_fit

import hyperrec as hr

ROWS = two_domains()
FORMS = [(recipe, {}) for recipe in RECIPES] + [("fused", {"model.sequence": "precise"})]


@pytest.mark.parametrize(("recipe", "settings"), FORMS)
def test_the_commands_agree_in_a_scenario(recipe, settings, cli, tmp_path):
    if recipe == "precise" or settings:
        settings = settings | {"targeted.keep": "always"}
    whole_fit(hr.Dataset(ROWS), recipe, settings).save("run")
    overall = json.loads(cli("evaluate", "run", "--json")[1])
    for scenario in ("food", "tool"):
        figures = json.loads(cli("evaluate", "run", "--json", "--scenario", scenario)[1])
        assert figures["test"] == overall["test"]["scenarios"][scenario]
        assert figures["test"]["queries"] == (ROWS["scenario"][9::10] == scenario).sum()
        assert figures["popularity"]["test"]["queries"] == figures["test"]["queries"]
        assert hr.load_run("run").evaluate([20, 10], scenario)["test"] == figures["test"]

        _, out, remarks = cli("recommend", "run", "-k", 3, "--scenario", scenario)
        adapts = recipe in ("fused", "precise", "links")
        assert ("as it does with no scenario" in remarks) != adapts
        found = pd.read_csv(StringIO(out))
        assert len(found) == 450
        if recipe in EMBEDDING_RECIPES:
            cli("export", "run", "--out", scenario, "--scenario", scenario)
            users, items = (
                pd.read_parquet(tmp_path / scenario / f"{node}.parquet").set_index("id")["vector"]
                for node in ("user", "item")
            )
            scores = pd.DataFrame(np.stack(users) @ np.stack(items).T, users.index, items.index)
            best = scores.mask(pd.crosstab(ROWS["user"], ROWS["item"]) > 0).loc["u7"].nlargest(3)
            assert list(found.query("user == 'u7'")["item"]) == list(best.index)
            assert list(found.query("user == 'u7'")["score"]) == pytest.approx(list(best), abs=1e-3)


@pytest.mark.parametrize("command", [["evaluate"], ["recommend"], ["export", "--out", "x"]])
def test_an_unknown_scenario_is_refused(command, board, cli):
    quick_fit(hr.Dataset(ROWS), "sasrec").save("two")
    quick_fit(board, "sasrec").save("none")
    for run, cause in [("two", "only 'food', 'tool'"), ("none", "no `scenario` column")]:
        status, _, error = cli(*command, run, "--scenario", "toys")
        assert status == 1
        assert f"no scenario 'toys': the data has {cause}" in error


@pytest.mark.parametrize("split", [None, "none"])
def test_the_default_recommends_a_domains_own_items_from_one_item_table(split):
    run = quick_fit(hr.Dataset(ROWS), "fused", {"train.epochs": 10}, split=split)
    assert 0.2 < run.recommend(k=1)["item"].str.startswith("food").mean() < 0.8
    for scenario in ("food", "tool"):
        assert run.recommend(k=1, scenario=scenario)["item"].str.startswith(scenario).mean() > 0.95
        assert run.embeddings("item", scenario).equals(run.embeddings("item"))


def test_the_test_is_answered_as_recommend_would_have_before_it():
    settings = {
        "model.sequence": "precise",
        "targeted.keep": "always",
        "targeted.scenarios": "food",
    }
    part = np.select([ROWS["position"] == 9, ROWS["position"] == 8], ["test", "valid"], "train")
    rows, test = ROWS.assign(split=part), ROWS[part == "test"]
    tested, earlier = (
        quick_fit(hr.Dataset(r), "fused", settings, refit=False)
        for r in (rows, rows[part != "test"])
    )
    for scenario, asked in test.groupby("scenario"):
        hits = earlier.recommend(asked["user"], 2, scenario).merge(asked, on=["user", "item"])
        assert tested.evaluate(2, scenario)["test"]["hr@2"] == pytest.approx(len(hits) / len(asked))
