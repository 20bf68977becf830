"""What an event means, and what follows for targets, masks and popularity."""

import numpy as np
import pandas as pd
import pytest
from helpers import checkerboard, events, quick_fit

import hyperrec as hr
from hyperrec.data import Feedback, Histories, Part, make_split

NEGATIVE, NEUTRAL, INTEREST, TARGET = Feedback

SPELLINGS = {
    "label": (1, 0),
    "rating": (4, 1),
    "event": ("purchase", "dislike"),
    "event_type": ("buy", "Refund"),
    "action": ("order", "remove_from_cart"),
    "Quantity": (2, -6),
    "qty": ("2", "(1)"),
    "order_status": ("shipped", "Cancelled"),
    "is_returned": (False, True),
}


def with_junk(column):
    """160 of 200 users turn `junk` down, as their last event."""
    good, bad = SPELLINGS[column]
    rows = checkerboard(200, 40, 5)[0].assign(**{column: good})
    junk = pd.DataFrame({"user": [f"u{u}" for u in range(160)], "item": "junk", "position": 9})
    rows = pd.concat([rows, junk.assign(**{column: bad})], ignore_index=True)
    if column == "rating":
        rows.loc[::2, "rating"] = rows["rating"].replace(4, 5)
    return rows


@pytest.mark.parametrize("column", SPELLINGS)
def test_what_users_turn_down_is_no_target_and_not_popular_but_is_masked(column):
    run = quick_fit(hr.Dataset(with_junk(column)), "popular")
    junk = run.vocabulary("item").row_of("junk")
    assert junk not in run.contents.histories("test").target_item
    assert run.evaluate()["test"]["queries"] == 200
    assert list(run.recommend("u199", 50)["item"])[-1] == "junk"
    assert "junk" not in set(run.recommend("u0", 50)["item"])


@pytest.mark.parametrize("recipe", ["fused", "lightgcn", "itemknn", "transitions", "ease"])
def test_no_model_learns_to_offer_it(recipe):
    others = [f"u{u}" for u in range(160, 200)]
    run = quick_fit(hr.Dataset(with_junk("label")), recipe, {"train.epochs": 8})
    assert "junk" not in set(run.recommend(others, 3)["item"])


def test_one_option_counts_every_row():
    run = quick_fit(hr.Dataset(with_junk("rating"), target="all"), "popular")
    assert list(run.recommend("u199", 1)["item"]) == ["junk"]


def test_a_view_before_its_purchase_is_no_repeat_even_then():
    bought = checkerboard()[0].assign(event="buy")
    rows = pd.concat([bought.assign(event="view", position=bought["position"] - 0.5), bought])
    assert not make_split(hr.Dataset(rows, target="all")).repeats


@pytest.mark.parametrize("ratings", [[0] * 70 + [8] * 30, [1] * 80 + [2] * 18 + [9] * 2])
def test_ratings_that_may_be_blanks_or_counts_are_refused(ratings):
    rows = checkerboard()[0][:100].assign(rating=ratings)
    with pytest.raises(hr.HyperrecError, match="--min-rating"):
        make_split(hr.Dataset(rows))
    assert (hr.Dataset(rows, min_rating=0).feedback == TARGET).all()


def test_recboles_label_is_read(tmp_path):
    (tmp_path / "x.inter").write_text(
        "user_id:token\titem_id:token\tlabel:float\na\tx\t1\na\ty\t0\n"
    )
    assert list(hr.load(tmp_path / "x.inter").feedback) == [TARGET, NEGATIVE]


@pytest.mark.parametrize(
    ("kinds", "options", "expected"),
    [
        ("view cart buy", {}, [INTEREST, INTEREST, TARGET]),
        ("impression click addToCart", {}, [NEUTRAL, INTEREST, TARGET]),
        ("pv fav remove_from_cart", {}, [INTEREST, TARGET, NEGATIVE]),
        ("view cart buy", {"target": "cart"}, [INTEREST, TARGET, INTEREST]),
        ("view cart buy", {"target": "cart,buy"}, [INTEREST, TARGET, TARGET]),
        ("1 2 3", {}, [INTEREST, INTEREST, TARGET]),
    ],
)
def test_the_target_is_the_deepest_event_or_the_named_one(kinds, options, expected):
    rows = pd.DataFrame({"user": "a", "item": "x", "event": kinds.split(), "position": range(3)})
    assert list(hr.Dataset(rows, **options).feedback) == expected


@pytest.mark.parametrize(
    ("rows", "columns", "options", "cause"),
    [
        ("a x foo; a y bar", "user item event", {}, "--target"),
        ("a x view; a y buy", "user item event", {"target": "order"}, "only buy, view"),
        ("a x dislike; a y refund", "user item event", {}, "--target all"),
    ],
)
def test_a_log_whose_target_is_unclear_is_refused(rows, columns, options, cause):
    with pytest.raises(hr.HyperrecError, match=cause):
        make_split(hr.Dataset(events(rows, columns), **options))


def test_only_what_was_bought_is_masked_and_what_was_viewed_still_trains():
    rows = events(
        "a x view 1; a y buy 2; a z cart 3; b x view 1; b w view 2; b v buy 3",
        "user item event position",
    )
    run = quick_fit(hr.Dataset(rows), "itemknn", split="none")
    assert set(run.recommend("a")["item"]) == {"x", "z", "w", "v"}
    assert len(run.hypergraphs()["user.interactions"]) == 6


def test_no_single_user_decides_whether_items_are_masked():
    rows = checkerboard(200, 40, 5)[0]
    crawler = pd.DataFrame({"user": "bot", "item": "i0", "position": range(150)})
    data = hr.Dataset(pd.concat([rows, crawler]))
    assert not make_split(data).repeats
    scores = quick_fit(data, "popular").predict([("u1", "i0")])["prediction"]
    assert list(scores) == [(rows["item"] == "i0").sum() + 1]


def test_a_saved_history_has_each_events_kind_time_and_rating(tmp_path):
    rows = events(
        "a x view 2024-01-02; a y buy 2024-01-03; a z buy 2024-01-04", "user item event date"
    )
    data = hr.Dataset(rows.assign(rating=[None, 5, 1]))
    quick_fit(data, "popular", split="none").save(tmp_path / "run")
    run = hr.load_run(tmp_path / "run")
    columns = run.contents.histories("known").columns
    assert [run.manifest.event_kinds[n] for n in columns["kind"]] == ["view", "buy", "buy"]
    assert list(pd.to_datetime(columns["time"], unit="s").day) == [2, 3, 4]
    np.testing.assert_equal(columns["rating"], [np.nan, 5, 1])
    assert list(columns["feedback"]) == [INTEREST, TARGET, NEGATIVE]


def test_a_view_is_not_scored():
    rows = events("a x buy 1; a y view 2; a z buy 3; a w view 4", "user item event position")
    split = make_split(hr.Dataset(rows.assign(split=["train", "test", "test", "test"])))
    assert list(split.data.items["item"][Histories.held_out(split, Part.TEST).target_item]) == ["z"]


def meanings(name, cells, **others):
    """The feedback of each of the cells, in a log that repeats them."""
    rows = checkerboard(60, 20, 5)[0].assign(**others)
    rows[name] = np.random.default_rng(0).choice(cells, len(rows))
    data = hr.Dataset(rows)
    found = pd.Series(data.feedback).groupby(data.interactions[name]).unique()
    return [found[cell].item() for cell in cells]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("qty_refunded", [0, 1]),
        ("returned_quantity", [0, 1]),
        ("stock_quantity", [-2, 0, 5]),
        ("coupon_amount", [-5, 0]),
        ("total_profit", [-3.5, 8]),
        ("sales_office", ["EU-1", "US-2"]),
        ("price_band", ["0-10", "50-"]),
        ("return_status", ["Not Returned", "no_refund", "non-returnable"]),
        ("Financial Status", ["paid", "partially_refunded"]),
        ("account_status", ["active", "deleted"]),
        ("product_type", ["cartridge", "basket", "playset"]),
        ("traffic_type", ["paid", "search"]),
        ("score", [1, 5]),
        ("product_rating", [1.7, 4.3]),
    ],
)
def test_a_column_that_says_nothing_against_a_sale_leaves_it_a_target(name, cells):
    assert set(meanings(name, cells)) == {TARGET}


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("return_status", "Not Returned", "Returned"),
        ("amount", "$1,200.00", "-$1,200.00"),
        ("amount_paid", "EUR 5,00", "EUR -5,00"),
        ("total", "5,00 €", "(5,00 €)"),
        ("total", "1\u00a0234,50 €", "-1\u00a0234,50 €"),
        ("total", "CHF 5.50", "CHF-5.50"),
        ("Anzahl", "6", "6-"),
        ("feedback", "like", "dislike"),
        ("Document Type", "Sale", "Credit Note"),
        ("star_rating", 5, 1),
        ("Book-Rating", 8, 2),
        ("review_score", 4, 1),
    ],
)
def test_other_spellings_of_a_return_or_a_low_rating(name, good, bad):
    assert meanings(name, [good, good, bad]) == [TARGET, TARGET, NEGATIVE]


def test_a_score_is_a_rating_beside_a_review_and_an_items_average_never_is():
    assert meanings("Score", [5, 5, 1], Text="Good tea") == [TARGET, TARGET, NEGATIVE]
    rows = checkerboard(60, 20, 5)[0]
    rows["product_rating"] = pd.factorize(rows["item"])[0] % 5 + 1
    assert "rating" not in hr.Dataset(rows).interactions


@pytest.mark.parametrize("kind", ["view_order", "buy_button_click", "paid_search", "return_visit"])
def test_a_view_or_a_click_with_the_word_for_a_sale_is_only_interest(kind):
    assert meanings("event", ["one_click_purchase", kind]) == [TARGET, INTEREST]


def test_an_update_reads_the_columns_that_its_run_found(tmp_path):
    rows = checkerboard(60, 40, 6)[0]
    rows["paid_at"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rows.pop("position"), "D")
    run = quick_fit(hr.Dataset(rows.assign(action=["view", "buy"] * 180)), "popular")
    # Alone, these rows name too few known events, and their dates could describe the users.
    today = pd.DataFrame({"user": np.repeat(["u1", "u2", "u3"], 3), "item": [*"abcdefghi"]})
    today["paid_at"] = np.repeat(["2024-02-01", "2024-02-02", "2024-02-03"], 3)
    today.assign(action=["view", "zoom", "buy"] * 3).to_csv(tmp_path / "today.csv", index=False)
    known = hr.update(run, tmp_path / "today.csv", verbose=False).contents.tables["events"]
    assert known["feedback"][known["part"] == "new"].tolist() == [INTEREST, INTEREST, TARGET] * 3
