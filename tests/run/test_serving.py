"""Raw histories, filters and neighbours."""

import numpy as np
import pandas as pd
import pytest
from helpers import (
    EMBEDDING_RECIPES,
    PERSONAL_RECIPES,
    RECIPES,
    learned_board,
    quick_fit,
    two_domains,
    whole_fit,
)

import hyperrec as hr
from hyperrec.data import Part, make_split


@pytest.fixture(scope="module")
def saved(shop, tmp_path_factory):
    quick_fit(shop, "fused", out=(folder := tmp_path_factory.mktemp("run")))
    return folder


def assert_raw_histories_give_the_users_lists(run, data, **options):
    found, expected = run.recommend(history=data.interactions, **options), run.recommend(**options)
    found = found.sort_values(["user", "rank"], ignore_index=True)
    np.testing.assert_allclose(found["score"], expected["score"], atol=1e-3)
    assert (found["item"] == expected["item"]).mean() > 0.99  # rounding may swap two near ties


@pytest.mark.parametrize(
    ("recipe", "settings"), [(recipe, {}) for recipe in RECIPES] + [("mpt", {"model.lora": 2})]
)
def test_a_raw_history_gives_what_a_user_with_it_gets(board, recipe, settings, tmp_path):
    (whole_fit(board, recipe, settings) if settings else learned_board(recipe)).save(tmp_path)
    assert_raw_histories_give_the_users_lists(hr.load_run(tmp_path), board)


@pytest.mark.parametrize("sequence", ["transformer", "pool", "gru", "precise"])
def test_it_does_so_in_the_default_with_its_reranker_and_in_a_scenario(sequence, tmp_path):
    data = hr.Dataset(two_domains(users=60))
    quick_fit(data, "fused", {"model.sequence": sequence, "rerank.enabled": True}, out=tmp_path)
    for rerank, scenario in [(True, None), (False, None), (True, "food"), (False, "tool")]:
        run = hr.load_run(tmp_path)
        assert_raw_histories_give_the_users_lists(run, data, rerank=rerank, scenario=scenario)


@pytest.mark.parametrize(
    ("recipe", "rerank"), [("fused", True), *((recipe, False) for recipe in EMBEDDING_RECIPES)]
)
def test_the_serving_calls_give_the_figure_of_evaluate(shop, recipe, rerank):
    rows = shop.interactions.drop(columns=["scenario"] + ["review"] * (recipe != "ubert"))
    data = hr.Dataset(rows, shop.items, target="all", basket="")
    settings = {"rerank.enabled": True} if rerank else {}
    run = quick_fit(data, recipe, settings, split="last", refit=False)
    split = make_split(data, "last")
    past, test = (data.interactions[x] for x in (split.part < Part.TEST, split.part == Part.TEST))
    lists = run.recommend(history=past[past["user"].isin(test["user"])], k=10)
    hits = lists.merge(test[["user", "item"]].drop_duplicates())
    served = (1 / np.log2(hits["rank"] + 1)).sum() / test["user"].nunique()
    assert served > 0
    assert served == pytest.approx(run.evaluate()["test"]["ndcg@10"], abs=1e-3)


def test_a_live_session_reads_as_an_update_with_it_would(saved, shop):
    run, last = hr.load_run(saved), shop.interactions.query("user == 'u1'").tail(1)
    visit = last.assign(item="i0007", timestamp=last["timestamp"] + pd.Timedelta(days=1))
    live = run.recommend("u1", history=visit)
    assert not live.equals(run.recommend("u1"))
    assert not live["score"].equals(run.recommend(history=visit)["score"])
    updated = hr.update(run, hr.Dataset(visit), verbose=False).recommend("u1")
    pd.testing.assert_frame_equal(live, updated, atol=1e-4)


@pytest.mark.parametrize("recipe", PERSONAL_RECIPES)
def test_a_new_user_with_two_known_items_and_one_unknown(recipe):
    run = learned_board(recipe)
    before = run.recommend()
    with pytest.warns(match="knows no item 'zz'"):
        found = run.recommend(history=["i1", "zz", "i5"], k=4)
    assert found.attrs["unknown"] == ["zz"]
    assert {int(item[1:]) % 4 for item in found["item"]} == {1}
    assert not {"i1", "i5"} & set(found["item"])
    assert not found["fallback"].any()
    assert run.recommend(history=[], k=1)["fallback"].all()
    assert run.recommend().equals(before)


@pytest.mark.parametrize("recipe", ["fused", "precise"])
def test_a_history_is_read_in_its_scenario_and_its_vector_gives_the_scores(recipe):
    settings = {"train.epochs": 12} | ({"targeted.keep": "always"} if recipe == "precise" else {})
    run, history = (
        quick_fit(hr.Dataset(two_domains()), recipe, settings),
        ["food1", "tool7", "food2", "tool8"],
    )
    for scenario in ("food", "tool"):
        found = run.recommend(history=history, k=3, scenario=scenario)
        assert found["item"][0].startswith(scenario)
        scores = run.embeddings("item", scenario) @ run.embed(history, scenario)
        assert list(scores[found["item"]]) == pytest.approx(list(found["score"]), abs=1e-3)


@pytest.mark.parametrize("who", [{"users": "u1"}, {"history": ["i0001", "i0002"]}])
def test_filters_come_before_the_k_best(saved, who):
    run = hr.load_run(saved)
    whole = list(run.recommend(k=100, **who)["item"])
    three = [whole[60], whole[5], whole[30]]
    assert list(run.recommend(allowed=[*three, "gone"], **who)["item"]) == [
        whole[5],
        whole[30],
        whole[60],
    ]
    found = run.recommend(excluded=whole[:2], **who)
    assert (list(found["item"]), list(found["rank"])) == (whole[2:12], list(range(1, 11)))
    assert run.recommend(allowed=three, excluded=three, **who).empty
    assert run.recommend(allowed=[], **who).empty


@pytest.mark.parametrize("node", ["item", "user"])
def test_similar_is_the_cosine(saved, node):
    run = hr.load_run(saved)
    vectors = run.embeddings(node)
    units = vectors.div(np.linalg.norm(vectors, axis=1), axis="index")
    for own, rows in run.similar(k=3, node=node, excluded=vectors.index[:20]).groupby(node):
        best = (units[20:] @ units.loc[own]).drop(own, errors="ignore").nlargest(3)
        assert list(rows["score"]) == pytest.approx(list(best), abs=1e-5)
        assert list(units.loc[rows["similar"]] @ units.loc[own]) == pytest.approx(
            list(best), abs=1e-5
        )


def test_the_commands(saved, cli, tmp_path):
    (tmp_path / "stock.txt").write_bytes(b"\xef\xbb\xbfi0003\r\ni0004 \r\n\r\ni0005\r\n")
    history = "--history", "i0003", "--history", "zz"
    status, _, err = cli("recommend", saved, *history, "--allow", "stock.txt", "--out", "a.csv")
    assert (status, set(pd.read_csv("a.csv")["item"])) == (0, {"i0004", "i0005"})
    assert "unknown items zz" in err
    assert cli("similar", saved, "i0003", "--allow", "stock.txt")[1].count("\ni0003,") == 2
    assert "not both" in cli("recommend", saved, "--histories", "x.csv", *history)[2]
