"""Raw histories, filters and neighbours."""

import numpy as np
import pandas as pd
import pytest
from helpers import PERSONAL_RECIPES, RECIPES, learned_board, quick_fit, two_domains, whole_fit
from torch.nn import functional as F

import hyperrec as hr
from hyperrec.recipes.fused.network import Network


@pytest.fixture(scope="module")
def saved(shop, tmp_path_factory):
    quick_fit(shop, "fused", out=(folder := tmp_path_factory.mktemp("run")))
    return folder


def assert_raw_histories_give_the_users_lists(run, data):
    for user in data.users["user"][[0, 7]]:
        found = run.recommend(history=data.interactions.query("user == @user")["item"])
        expected = run.recommend(user)
        assert list(found["item"]) == list(expected["item"])
        assert list(found["score"]) == pytest.approx(list(expected["score"]), abs=1e-3)


# The other three also have a vector, reviews or tasks of the user, and a raw history has no user.
@pytest.mark.parametrize(
    ("recipe", "settings"),
    [(recipe, {}) for recipe in RECIPES if recipe not in ("lightgcn", "ubert", "fused")]
    + [("mpt", {"model.lora": 2})],
)
def test_a_raw_history_gives_what_a_user_with_it_gets(board, recipe, settings, tmp_path):
    (whole_fit(board, recipe, settings) if settings else learned_board(recipe)).save(tmp_path)
    assert_raw_histories_give_the_users_lists(hr.load_run(tmp_path), board)


@pytest.mark.parametrize("sequence", ["transformer", "pool", "gru"])
@pytest.mark.parametrize("fusion", ["attention", "none"])
def test_it_does_so_in_the_default_but_for_the_users_ta_layer(
    board, sequence, fusion, tmp_path, monkeypatch
):
    if fusion != "none":  # the items' TA layers stay
        monkeypatch.setattr(Network, "users", lambda self, states, *_: F.normalize(states))
    quick_fit(board, "fused", {"model.sequence": sequence, "model.fusion": fusion}, out=tmp_path)
    run = hr.load_run(tmp_path)
    assert ("item.genre" in str(run.manifest["attention"])) == (fusion != "none")
    assert_raw_histories_give_the_users_lists(run, board)


def test_the_default_reads_a_raw_history_as_its_user_less_the_user_tasks(saved, shop):
    run = hr.load_run(saved)
    chosen, known = run.manifest["chosen"], run.embeddings("user")
    histories = shop.interactions.groupby("user")["item"].agg(list)[:20]
    gaps = known.loc[histories.index].to_numpy() - np.stack(histories.map(run.embed))
    trained, counted = np.split(gaps, [chosen["dim"]], axis=1)
    assert counted == pytest.approx(0, abs=1e-4)
    # The layer takes one unit vector to another, and the step between them has this weight.
    most = 2 * abs(chosen["weights"]["user tasks"])
    assert np.linalg.norm(trained, axis=1).max() <= most + 1e-3


def test_where_a_history_tells_all_the_default_gives_it_nearly_the_users_vector(board):
    run = learned_board("fused")
    for user, history in board.interactions.groupby("user")["item"]:
        raw, known = np.asarray(run.embed(history)), run.embeddings("user").loc[user]
        assert raw @ known > 0.9 * np.linalg.norm(raw) * np.linalg.norm(known)
        # Two items of the user's own group are left.
        assert set(run.recommend(history=history, k=2)["item"]) == set(
            run.recommend(user, k=2)["item"]
        )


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
