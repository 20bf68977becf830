"""Serving through the reranker: sessions, carts, exclusions, candidates, updates and reasons."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import checkerboard, quick_fit

import hyperrec as hr
from hyperrec.errors import HyperrecError
from hyperrec.run import held_out

START = pd.Timestamp("2024-01-01")
RERANKED = {"rerank.enabled": True, "train.epochs": 6}


def visits(users=240, seed=0):
    """In each visit a user views two items of one of six aisles, and buys three of it."""
    rng, rows = np.random.default_rng(seed), []
    for user in range(users):
        for day in rng.choice(120, 4, replace=False):
            aisle = user % 6 if rng.random() < 0.7 else rng.integers(6)
            for n, item in enumerate(rng.choice(range(aisle, 120, 6), 5, replace=False)):
                time = START + pd.Timedelta(days=int(day), minutes=n)
                rows.append((f"u{user}", f"i{item}", "view" if n < 2 else "purchase", time))
    return pd.DataFrame(rows, columns=["user", "item", "event", "timestamp"])


def aisles(lists):
    return lists["item"].str[1:].astype(int) % 6


def same(ours, theirs):
    assert list(ours["item"]) == list(theirs["item"])
    assert np.allclose(ours["score"], theirs["score"], atol=1e-4)


@pytest.fixture(scope="module")
def log():
    return visits()


@pytest.fixture(scope="module")
def folder(log, tmp_path_factory):
    items = pd.DataFrame({"item": [f"i{n}" for n in range(120)], "aisle": list("abcdef") * 20})
    folder = tmp_path_factory.mktemp("reranked") / "run"
    quick_fit(hr.Dataset(log, items, repeats=True), "fused", RERANKED, out=folder)
    return folder


@pytest.fixture(scope="module")
def run(folder):
    return hr.load_run(folder)


@pytest.fixture(scope="module")
def masked():
    return quick_fit(hr.Dataset(*checkerboard(120, 200)), "fused", RERANKED, refit=False)


def test_without_reranking_the_score_is_the_exported_dot_product(run):
    found = run.recommend(["u1", "u2"], rerank=False)
    scores = run.embeddings("user").loc[["u1", "u2"]] @ run.embeddings("item").T
    assert list(found["item"]) == [
        item for _, row in scores.iterrows() for item in row.nlargest(10).index
    ]
    assert np.allclose(run.predict(found, rerank=False)["prediction"], found["score"], atol=1e-4)
    assert not np.allclose(run.recommend(["u1", "u2"])["score"], found["score"])


def test_a_list_is_the_same_alone_in_a_batch_and_at_another_length(run):
    everyone = run.recommend(k=20)
    same(run.recommend("u7", k=5), everyone[everyone["user"] == "u7"][:5])
    assert np.allclose(run.predict(everyone[::7])["prediction"], everyone["score"][::7], atol=1e-4)
    assert len(run.recommend("u7", k=500)) == 120


def test_the_test_scored_through_raw_histories_gives_evaluates_figure():
    masked = quick_fit(hr.Dataset(*checkerboard(120, 200)), "links", refit=False)
    rows = masked.contents.tables["events"]
    lists = masked.recommend(history=rows[rows["part"] != "test"].drop(columns="part"), k=10)
    hits = lists.merge(rows[rows["part"] == "test"], on=["user", "item"])
    ndcg = (1 / np.log2(hits["rank"] + 1)).sum() / lists["user"].nunique()
    assert ndcg == pytest.approx(masked.evaluate()["test"]["ndcg@10"], abs=1e-3)
    assert ndcg > 0.08


def test_long_lists_go_on_in_the_vectors_order(masked):
    figures = masked.evaluate([10, 200])["test"]
    assert figures["ndcg@10"] == masked.evaluate()["test"]["ndcg@10"]
    assert figures["recall@200"] == 1


def test_a_raw_history_with_times_and_kinds_is_read_as_its_users(log, tmp_path):
    run = quick_fit(hr.Dataset(log), "links")
    own = log[log["user"].isin(["u3", "u4"])].sample(frac=1, random_state=0)
    expected = run.recommend(list(own["user"].unique()))
    same(run.recommend(history=own), expected)
    own.rename(columns={"user": "Session ID", "item": "SKU"}).to_csv(
        tmp_path / "h.csv", index=False
    )
    same(run.recommend(history=tmp_path / "h.csv"), expected)
    as_views = run.recommend(history=own.assign(event="view"))
    assert not np.allclose(as_views["score"], expected["score"])


def test_many_histories_in_one_call_get_their_own_lists(run):
    histories = {"u1": ["i2", "i8"], "b": ["i3"], "c": []}
    found = run.recommend(history=histories, k=4)
    for name, items in histories.items():
        same(found[found["user"] == name], run.recommend(history=items, k=4))
    assert list(found["fallback"][::4]) == [False, False, True]
    by_place = run.recommend(history=list(histories.values()), k=4)
    same(by_place, found)
    assert list(by_place["user"].unique()) == ["0", "1", "2"]
    assert run.embed(histories).shape == (3, len(run.embed(["i3"])))


def test_a_live_session_turns_a_known_users_list(run):
    usual = run.recommend(k=5)
    assert (aisles(usual) == usual["user"].str[1:].astype(int) % 6).mean() > 0.6
    assert not (aisles(usual)[usual["user"] == "u0"] == 3).any()
    found = run.recommend("u0", history=["i3", "i9", "i15"], k=5)
    assert (aisles(found) == 3).sum() >= 4
    assert not np.allclose(found["score"], run.recommend(history=["i3", "i9", "i15"], k=5)["score"])
    both = run.recommend(["u0", "u1"], history={"u0": ["i3", "i9", "i15"]}, k=5)
    same(both[:5], found)
    same(both[5:], run.recommend("u1", k=5))


@pytest.mark.parametrize("rerank", [True, False])
def test_a_cart_is_read_and_is_not_offered_back(run, rerank):
    cart = [f"i{n}" for n in range(2, 60, 6)]
    assert {*cart} & {*run.recommend(history=cart, k=20, rerank=rerank)["item"]}
    found = run.recommend(cart=cart, k=120, rerank=rerank)
    assert len(found) == 110
    assert not {*cart} & {*found["item"]}
    assert (aisles(found)[:5] == 2).all()


@pytest.mark.parametrize("rerank", [True, False])
def test_each_user_has_their_own_exclusions(run, rerank, tmp_path):
    before = run.recommend(["u0", "u6"], k=6, rerank=rerank)
    first = before[:2][["user", "item"]]
    first.to_csv(tmp_path / "not.csv", index=False)
    mapping = {"u0": list(first["item"]), "someone else": ["i0"]}
    for excluded in (mapping, first, tmp_path / "not.csv"):
        found = run.recommend(["u0", "u6"], k=4, excluded=excluded, rerank=rerank)
        same(found, before[2:10])


def test_exclusions_with_a_list_for_each_user_are_not_pooled(run):
    users, before = ["u0", "u6"], run.recommend(["u0", "u6"], k=120)
    lists = [["i0"], ["i6"]]
    undated = pd.DataFrame({"user": users, "item": ["i0", "i6"], "timestamp": [START, None]})
    for excluded in (lists, np.array(lists), pd.Series(lists, users), undated):
        left = before.merge(run.recommend(users, 120, excluded=excluded), "left", ["user", "item"])
        gone = left[left["rank_y"].isna()]
        assert gone[["user", "item"]].to_numpy().tolist() == [["u0", "i0"], ["u6", "i6"]]


@pytest.mark.parametrize("rerank", [True, False])
def test_a_call_about_nobody_gives_no_rows(run, log, rerank, tmp_path):
    log[:0].to_csv(header := tmp_path / "header.csv", index=False)
    for nobody in ({"users": []}, {"history": {}}, {"history": log[:0]}, {"history": header}):
        found = run.recommend(**nobody, rerank=rerank)
        assert found.empty
        assert list(found) == list(run.recommend("u0"))


def test_a_batch_of_one_is_still_a_batch(run):
    assert list(run.recommend(history=[["i1"]], k=1)["user"]) == ["0"]
    assert run.embed([["i1"]]).shape == (1, len(run.embed(["i1"])))


def test_tables_of_sessions_as_shops_keep_them(run):
    rows = pd.DataFrame({"user": ["u1", None], "session": ["a", "b"], "item": ["i2", "i3"]})
    found = run.recommend(history=rows)
    same(found, run.recommend(history=[["i2"], ["i3"]]))
    assert list(found["user"].unique()) == ["u1", "b"]
    same(run.recommend("u1", history=rows[1:]), run.recommend("u1", history=["i3"]))
    raw = run.recommend(history=["i3"])
    same(run.rerank(raw[::-1], history=["i3"]), raw)


def test_a_history_is_read_whatever_the_spelling_of_its_kinds_and_dates(run, log):
    end = log["timestamp"].max()
    day = end.normalize() + pd.DateOffset(months=1, day=2)
    assert pd.Timedelta(0) < day - end < pd.Timedelta(days=13)
    plain = pd.DataFrame({"item": ["i2", "i8"], "event": ["view", "purchase"], "timestamp": day})
    saved = plain.assign(event=["View", "PURCHASE"], timestamp=f"{day:%d/%m/%Y}")
    same(run.recommend(history=saved), run.recommend(history=plain))
    with pytest.raises(HyperrecError, match="in doubt; write the dates as"):
        run.recommend(history=saved.assign(timestamp="01/02/2020"))


def test_a_cart_does_not_erase_the_customer(run):
    candidates = {"u0": ["i0", "i1"], "u1": ["i0", "i1"]}
    found = run.rerank(candidates, cart={"u0": ["i6"]})
    same(found, run.rerank(candidates, user=["u0", "u1"], cart={"u0": ["i6"]}))


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize("recipe", ["fused", "buy-again"])
def test_no_model_is_scored_on_the_views_that_the_split_rules_out(log, recipe, repeats):
    settings = {"rerank.enabled": True, "train.epochs": 1} if recipe == "fused" else {}
    data = hr.Dataset(log[:1_600], repeats=repeats)
    run = quick_fit(data, recipe, settings, split="last", refit=False)
    for rerank in (True, False):
        lists, queries = held_out.lists(run.contents, "test", 20, rerank, "cpu")
        only_viewed = (queries.liked > queries.seen).toarray()
        assert not only_viewed[queries.target_query, queries.target_item].any()
        assert not np.take_along_axis(only_viewed, lists, 1).any()
    kinds = log[log["user"] == "u0"].groupby("item")["event"].agg(set)
    viewed = kinds.index[kinds == {"view"}]
    assert {*viewed} <= {*run.recommend("u0", k=120)["item"]}
    if recipe == "fused":  # validation could not show what its vector is worth
        assert run.explain("u0", viewed[0]).attrs["parts"]["the vectors"] == 0


def test_filters_come_before_the_candidates_are_drawn(masked):
    rare = list(masked.recommend("u0", k=200)["item"][-3:])
    assert list(masked.recommend("u0", allowed=rare)["item"]) == rare


def test_rerank_orders_candidates_as_recommend_does(masked):
    full = masked.recommend(["u0", "u1"], k=200)
    some, seen = full[::9], masked.contents.tables["events"]["item"][0]
    shuffled = some.sample(frac=1, random_state=0)
    with pytest.warns(UserWarning, match="no item 'gone'"):
        found = masked.rerank(
            [*shuffled["item"][shuffled["user"] == "u0"], seen, "gone"], user="u0"
        )
    same(found, some[some["user"] == "u0"])
    assert list(found["rank"]) == list(range(1, len(found) + 1))
    same(masked.rerank(shuffled[["user", "item"]], user=["u0", "u1"]), some)
    raw = masked.recommend(history=["i0", "i4"], k=5)
    same(masked.rerank(raw["item"][::-1], history=["i0", "i4"], k=3), raw[:3])
    assert masked.rerank([], user="u0").empty


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda run: run.rerank(["i1"]), "whom to rank"),
        (lambda run: run.recommend(history=__file__), "is a file"),
        (lambda run: run.recommend(["u0", "u1"], history=["i1"]), "give one for each"),
        (lambda run: run.recommend("u0", history={"u1": ["i1"]}), "names u1"),
        (lambda run: run.recommend("u0", allowed={"u0": ["i1"]}), "not a mapping"),
        (lambda run: run.recommend(history=pd.DataFrame({"x": ["i1"]})), "no item column"),
        (lambda run: run.recommend(history=[{"item": "i1"}]), "pass a frame"),
        (
            lambda run: run.recommend(history=pd.DataFrame({"item": ["i1"], "ts": 3})),
            "kind of time",
        ),
    ],
)
def test_a_doubtful_call_is_refused(run, call, message):
    with pytest.raises(HyperrecError, match=message):
        call(run)


def test_an_update_changes_the_links_the_trends_and_other_users_lists(run, log, tmp_path):
    # Forty strangers buy i0, and then something that the shop never had.
    last = log["timestamp"].max()
    rows = [
        (f"n{n}", item, "purchase", last + pd.Timedelta(hours=1 + step))
        for n in range(40)
        for step, item in enumerate(["i0", "ink"])
    ]
    new = hr.Dataset(
        pd.DataFrame(rows, columns=log.columns), pd.DataFrame({"item": ["ink"], "aisle": "z"})
    )
    hr.update(run, new, out=tmp_path / "later", verbose=False)
    later = hr.load_run(tmp_path / "later")
    assert np.array_equal(later.embeddings("item")[:120], run.embeddings("item"))
    assert "ink" in list(later.recommend("nobody", k=2)["item"])
    owner = log["user"][log["item"] == "i0"].iloc[0]
    assert "ink" in list(later.recommend(history=["i0"], k=3)["item"])
    scores = [later.rerank(["ink"], history=[item])["score"][0] for item in ("i0", "i1")]
    assert scores[0] > scores[1] + 0.2
    assert not np.allclose(later.recommend(owner)["score"], run.recommend(owner)["score"])
    assert "i0" in list(later.explain(owner, "ink").query("task == 'item.follows'")["hyperedge"])
    assert later.evaluate(5) == run.evaluate(5)


def test_an_update_with_nothing_new_changes_no_list(run, log):
    same(hr.update(run, hr.Dataset(log), verbose=False).recommend(), run.recommend())


def test_the_parts_sum_to_the_score_and_name_the_task_that_links():
    pairs = np.random.default_rng(0).permutation(600)[:300]
    rows = [(f"u{u}", 2 * p + n, n) for u, p in enumerate(pairs) for n in (0, 1)]
    rows += [(f"x{i}", i, 0) for i in range(1_200)]
    items = pd.DataFrame({"item": range(1_200), "set": [f"s{n // 2}" for n in range(1_200)]})
    items["colour"] = ["red", "blue"] * 600
    data = hr.Dataset(pd.DataFrame(rows, columns=["user", "item", "position"]), items)
    run, lone = quick_fit(data, "links"), 2 * min({*range(600)} - {*pairs})
    found = run.explain(f"x{lone}", str(lone + 1))
    parts, score = found.attrs["parts"], run.predict([(f"x{lone}", lone + 1)])["prediction"][0]
    assert sum(parts.values()) == pytest.approx(score, abs=1e-3)
    assert parts["item.set"] > 1
    assert parts["item.colour"] == parts["item.interactions"] == 0
    assert found.to_numpy().tolist() == [
        ["item.set", f"s{lone // 2}", 1, [str(lone)], 1, parts["item.set"]]
    ]


def test_links_has_no_vectors_to_fall_back_on(board):
    run = quick_fit(board, "links")
    for call in (lambda: run.recommend(rerank=False), lambda: run.evaluate(rerank=False)):
        with pytest.raises(HyperrecError, match="no vectors to rank by"):
            call()


def test_the_commands_show_both_figures_and_serve_sessions(cli, folder, run, log):
    report = json.loads(cli("evaluate", folder, "--json")[1])
    assert report["vectors"] == run.evaluate(rerank=False) != run.evaluate()
    assert "test: vectors alone" in cli("evaluate", folder, "-k", 5)[1]

    def items(*arguments):
        return [line.split(",")[1] for line in cli("recommend", folder, *arguments)[1].split()[1:]]

    assert items("u1", "--no-rerank") == list(run.recommend("u1", rerank=False)["item"])
    expected = run.recommend("u1", history=["i3"], cart=["i9"])
    assert items("u1", "--history", "i3", "--cart", "i9") == list(expected["item"])
    log[:30].to_csv("live.csv", index=False)
    assert items("--histories", "live.csv") == list(run.recommend(history=log[:30])["item"])
    assert "the score" in cli("explain", folder, "u1", "i7")[1]
