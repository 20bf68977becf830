import numpy as np
import pandas as pd
import pytest
from helpers import checkerboard, events, parts
from hypothesis import given
from hypothesis import strategies as st

import hyperrec as hr
from hyperrec.data import Folds, Histories, Part, Train, make_split
from hyperrec.data.train import tables_not_split


def split_of(rows, columns="user item", method=None, **options):
    frame = events(rows, columns)
    frame = frame if "timestamp" in frame else frame.assign(position=range(len(frame)))
    return make_split(hr.Dataset(frame, **options), method)


def history(split, histories, query=0):
    items = histories.item[histories.offsets[query] : histories.offsets[query + 1]]
    return list(split.data.vocabularies["item"].ids[items])


def test_leave_last_out_keeps_a_training_event_for_everyone():
    assert parts(split_of("a 1; a 2; a 3; a 4; b 1; b 2; c 1")) == {
        "train": ["a 1", "a 2", "b 1", "c 1"],
        "valid": ["a 3"],
        "test": ["a 4", "b 2"],
    }


def test_random_is_the_default_without_order_and_has_its_own_seed():
    data = hr.Dataset(checkerboard(each=10)[0].drop(columns="position"))
    split = make_split(data)
    assert split.record()["split"]["rows"] == {"train": 480, "valid": 60, "test": 60}
    assert (split.part == make_split(data, "random", seed=0).part).all()
    assert (split.part != make_split(data, seed=1).part).any()


def test_a_split_column_is_obeyed_and_only_validation_is_carved():
    assert parts(split_of("a 1 train; a 2 train; b 1 train", "user item split")) == {
        "train": ["a 1", "b 1"],
        "valid": ["a 2"],
        "test": [],
    }
    assert parts(split_of("a 1 valid; a 2 train; a 3 train", "user item split"))["valid"] == ["a 1"]


def test_a_buy_is_held_out_with_its_view_and_cart():
    split = split_of("a 1 buy; a 3 view; a 2 buy; a 3 view; a 3 cart; a 3 buy", "user item event")
    assert not split.repeats
    assert parts(split) == {"train": ["a 1"], "valid": ["a 2"], "test": ["a 3"] * 4}


def test_a_basket_is_held_out_whole():
    split = split_of("a 1 x; a 2 y; a 3 z; a 4 z; a 5 z; a 6 z; a 7 z", "user item basket")
    assert parts(split)["test"] == ["a 3", "a 4", "a 5", "a 6", "a 7"]


def test_an_item_bought_again_does_not_drag_its_old_basket_along():
    rows = "u a 1 1; u b 1 1; u c 2 2; u d 3 3; u e 4 4; u a 4 4"
    split = split_of(rows, "user item basket timestamp", "last", repeats=False)
    assert parts(split) == {
        "train": ["u b", "u c"],
        "valid": ["u d"],
        "test": ["u a", "u e", "u a"],
    }


def test_a_purchase_before_the_date_stays_there_though_it_is_repeated_after():
    rows = "u a 1 1; u b 1 1; u c 2 2; u d 3 3; u e 4 4; u a 4 4"
    split = split_of(rows, "user item basket timestamp", "time:4", repeats=False)
    assert parts(split) == {
        "train": ["u a", "u b", "u c"],
        "valid": ["u d"],
        "test": ["u e", "u a"],
    }


@pytest.mark.parametrize("buy", ["Purchase", "kauf", "nákup"])
def test_a_buy_keeps_its_cart_though_most_carts_are_abandoned(buy):
    abandoned = [f"{user} tea view; {user} tea cart" for user in "bcdef"]
    split = split_of(
        ";".join([f"a tea view; a tea cart; a tea {buy}"] * 5 + abandoned), "user item event"
    )
    assert split.repeats
    assert list(split.part[:15]) == [0] * 9 + [1] * 3 + [2] * 3


def test_common_repeats_are_split_apart_but_a_buy_keeps_its_cart():
    split = split_of(";".join(["a milk cart; a milk buy"] * 6), "user item event")
    assert split.repeats
    assert list(split.part) == [0] * 8 + [1, 1, 2, 2]


def test_a_time_cut():
    rows = ";".join(f"u{day % 2} i{day} 2024-01-{day:02}" for day in range(1, 13))
    found = parts(split_of(rows, "user item timestamp", "time:2024-01-11"))
    assert (found["valid"], sorted(found["test"])) == (["u0 i10"], ["u0 i12", "u1 i11"])


@pytest.mark.parametrize("node", ["item", "user"])
def test_cold_nodes_have_test_rows_only(board, node):
    split = make_split(board, f"cold-{node}s:0.2")
    ids, test = board.interactions[node], split.rows(Part.TEST)
    assert ids[test].nunique() == 0.2 * ids.nunique()
    assert not set(ids[test]) & set(ids[~test])


@pytest.mark.parametrize(
    "method", ["latest", "cold-items:2", "cold-users:x", "time:2024-01-01", "given"]
)
def test_a_bad_split_is_refused(board, method):
    with pytest.raises(hr.HyperrecError, match=method.partition(":")[0]):
        make_split(board, method)


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 9), st.integers(0, 9)), min_size=1),
    st.sampled_from(["last", "random"]),
)
def test_no_pair_or_basket_straddles_two_parts(rows, method):
    rows = [(9, 0, 0), (9, 1, 1), *rows]  # one user has an order
    frame = pd.DataFrame(rows, columns=["user", "item", "basket"]).assign(position=range(len(rows)))
    split = make_split(hr.Dataset(frame, repeats=False), method)
    found = split.data.interactions.assign(part=split.part)
    assert found.groupby(["user", "item"])["part"].nunique().max() == 1
    bought_last = found.drop_duplicates(["user", "item"], keep="last")
    assert bought_last.groupby(["user", "basket"])["part"].nunique().max() == 1
    assert found.groupby("user")["part"].min().max() == Part.TRAIN


def test_each_part_reads_the_parts_before_it():
    split = split_of("a 1; a 2; a 3")
    assert history(split, Histories.held_out(split, Part.VALID)) == ["1"]
    assert history(split, Histories.held_out(split, Part.TEST)) == ["1", "2"]
    assert history(split, Histories.known(split)) == ["1", "2", "3"]


def test_later_events_of_another_scenario_are_not_in_a_test_history():
    rows = "a 1 food train; a 2 pans train; a 3 food test; a 4 pans valid; a 5 pans test"
    split = split_of(rows, "user item scenario split")
    test = Histories.held_out(split, Part.TEST)
    assert list(test.scenario) == [0, 1]
    assert [history(split, test, query) for query in (0, 1)] == [["1", "2"], ["1", "2", "4"]]


def test_dated_side_tables_are_cut_and_undated_ones_are_listed():
    tables = {
        "clubs": events("a early 1; a late 3; b unaffected 9", "user hyperedge timestamp"),
        "pairs": events("1 2 1; 1 3 2", "item related timestamp"),
        "undated": events("1 2", "item related"),
    }
    split = split_of("a 1 1; a 2 2; a 3 3; b 1 5", "user item timestamp", tables=tables)
    assert list(Train(split).table("clubs")["hyperedge"]) == ["early", "unaffected"]
    assert list(Train(split).table("pairs")["related"]) == ["2"]
    assert tables_not_split(split) == ["undated"]


@pytest.mark.parametrize("ordered", [True, False])
def test_folds_share_out_the_training_rows_and_hide_their_own(board, ordered):
    split = make_split(board)
    folds, train = Folds(split, 4, ordered=ordered), split.rows(Part.TRAIN)
    assert (sum(folds.targets(fold) for fold in range(4)) == train).all()
    for fold in range(4):
        targets = folds.targets(fold)
        assert (folds.visible(fold, "item") == train & ~targets).all()
        hidden = train & ~folds.visible(fold, "user")
        last = (board.interactions["position"] == 5).to_numpy()
        assert (hidden == (targets & last if ordered else targets)).all()
        shared = np.intersect1d(board.user_num[targets], board.user_num[train & ~targets])
        assert (len(shared) == 0) == ordered


def test_random_validation_rows_come_from_a_limited_number_of_users():
    rows = pd.DataFrame({"user": [*range(6000)] * 3, "item": [0] * 6000 + [1] * 6000 + [2] * 6000})
    sizes = make_split(hr.Dataset(rows)).record()["split"]["rows"]
    assert sizes == {"train": 7000, "valid": 5000, "test": 6000}
