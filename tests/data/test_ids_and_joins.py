import numpy as np
import pandas as pd
import pytest

import hyperrec as hr
from hyperrec.data import Vocabulary


def log(users=None, items=None, **columns):
    size = len(users if items is None else items)
    users = [f"u{n % 7}" for n in range(size)] if users is None else users
    return pd.DataFrame({"uid": users, "product_id": "x" if items is None else items, **columns})


def test_whole_numbers_written_as_floats_are_those_numbers():
    events = log(["17850.0", "17850", "9.00"], ["5.0", "6.0", "5.0"], order_id=["1.0", "1", None])
    related = pd.DataFrame({"item": ["5.0"], "related": ["6.0"]})
    users = pd.DataFrame({"user": ["9.0", "17850.0"], "age": [30, 40]})
    data = hr.Dataset(events, users=users, tables={"pairs": related})
    assert data.users.to_numpy().tolist() == [["17850", 40], ["9", 30]]
    assert data.interactions["basket"].dropna().tolist() == ["1", "1"]
    assert data.tables["pairs"].to_numpy().tolist() == [["5", "6"]]


@pytest.mark.parametrize(
    "ids", [["007", "7"], ["1", "1.0", "1.5"], ["007.0", "7"], ["1E5", "2e10"]]
)
def test_other_ids_stay_as_they_are(ids):
    assert hr.Dataset(log(items=ids)).items["item"].tolist() == ids


def test_a_caller_may_write_a_whole_number_either_way():
    for saved in (["7", "17850"], ["7.0", "17850.0"]):
        asked = [17850, 17850.0, "17850", "17850.0", np.float32(17850), "007"]
        rows, unknown = Vocabulary(saved).look_up(asked)
        assert (rows.tolist(), unknown) == ([1] * 5, ["007"])
    assert Vocabulary(["1", "1.0"]).look_up(["1.0", "1"])[0].tolist() == [1, 0]


@pytest.mark.parametrize(
    "ids",
    [
        ["9.78014E+12", "B001"],
        ["9,78014E+12", "12"],
        ["1.2345678901234568e+17", "12"],
        ["12345678901234568000.0", "12.0"],
        [2.0**53, 12],
        np.array([2**24, 12], np.float32),
        np.array([1e17, "B001"], object),
    ],
)
def test_a_rounded_id_is_refused(ids):
    with pytest.raises(hr.HyperrecError, match=r"'product_id'.*rounded"):
        hr.Dataset(log(items=ids))


CUSTOMERS = [str(n % 40 + 1) for n in range(200)]


MARKS = ["NA", "NULL", "\\N", "nan", "0", "0.0", "-1", "99999", "#REF!", "Guest", "anonymous"]


@pytest.mark.parametrize("mark", [*MARKS, "guest@shop.example", "Walk-in Customer"])
@pytest.mark.parametrize("count", [30, 400])
def test_guests_are_left_out_and_counted(mark, count):
    data = hr.Dataset(log(CUSTOMERS + [mark] * count))
    assert data.users["user"].tolist() == sorted(set(CUSTOMERS))
    assert f"'uid': left out {count} rows" in data.notes[0]


@pytest.mark.parametrize("mark", ["NA", "null", "0", "guest"])
def test_such_an_id_is_someone_if_it_has_an_ordinary_share_or_is_declared(mark):
    assert len(hr.Dataset(log(CUSTOMERS + [mark] * 8)).users) == 41
    assert len(hr.Dataset(log(CUSTOMERS + [mark] * 400), real_ids=[mark]).users) == 41


@pytest.mark.parametrize("item", ["0", "Cash", "No Surprises"])
def test_a_bestseller_is_no_mark(item):
    assert len(hr.Dataset(log(items=CUSTOMERS + [item] * 400)).items) == 41


def test_marks_for_no_item_and_no_basket():
    orders = [*map(str, range(20)), *["NULL"] * 20]
    found = hr.Dataset(log(items=["(not set)", *"abc" * 13], order_id=orders)).interactions
    assert (len(found), found["basket"].count()) == (39, 19)


def test_a_mostly_empty_user_column_beside_a_full_one_is_asked_about():
    events = log([None, None, "u"], user_pseudo_id=["a", "b", "c"])
    with pytest.raises(hr.HyperrecError, match=r"'uid'.*'user_pseudo_id'.*--user"):
        hr.Dataset(events)
    assert len(hr.Dataset(events, user="user_pseudo_id").users) == 3


NUMBERS = np.arange(1, 201)
BRANDS = [f"brand{n % 7}" for n in NUMBERS]


def brands(ids, catalogue, **options):
    data = hr.Dataset(log(items=ids), pd.DataFrame(catalogue | {"brand": BRANDS}), **options)
    return data.items.set_index("item")["brand"][[*map(str, ids)]].tolist(), data.notes


@pytest.mark.parametrize(
    "catalogue",
    [
        {"id": NUMBERS, "sku": NUMBERS + 100},
        {"id": NUMBERS + 100, "sku": NUMBERS},
        {"id": NUMBERS + 100, "sku": [f"S{n}" for n in NUMBERS]},
        {"item": [f"Thing {n}" for n in NUMBERS], "Artikel": NUMBERS + 100},
        {"product_id": NUMBERS + 100, "id": NUMBERS[::-1] + 100},
        {"id": NUMBERS + 100, "rank": NUMBERS[::-1] + 100},
    ],
)
def test_the_column_that_matches_is_joined(catalogue):
    assert brands(NUMBERS + 100, catalogue) == (BRANDS, [])


@pytest.mark.parametrize(
    ("catalogue", "cause"),
    [
        ({"sku": [f"{n:03}" for n in NUMBERS]}, "'sku' has '001' where.*'product_id' has '1'"),
        ({"sku": NUMBERS + 180}, "'sku' has only 20 of the 200"),
        ({"sku": NUMBERS + 900}, "share no item"),
        ({"id": NUMBERS[::-1], "sku": NUMBERS}, "'id' and 'sku' both"),
        ({"name": [f"Thing {n}" for n in NUMBERS]}, "no item column among name, brand"),
    ],
)
def test_a_poor_or_doubtful_match_is_refused(catalogue, cause):
    with pytest.raises(hr.HyperrecError, match=cause):
        brands(NUMBERS, catalogue)


def test_a_chosen_column_is_joined_and_gaps_are_counted():
    assert brands(NUMBERS, {"id": NUMBERS[::-1], "sku": NUMBERS}, keys={"item": "sku"})[0] == BRANDS
    assert "lacks 180 of" in brands(NUMBERS, {"sku": NUMBERS + 180}, keys={"item": "sku"})[1][0]
    assert "lacks 3 of the log's 200 items" in brands(NUMBERS, {"sku": NUMBERS + 3})[1][0]


@pytest.mark.parametrize("column", ["item", "Related Item ID"])
def test_a_relation_that_spells_ids_in_another_way_is_refused(column):
    ids = [f"{n:04}" for n in NUMBERS]
    pairs = pd.DataFrame({"item": ids, "Related Item ID": ids[::-1]})
    assert list(hr.Dataset(log(items=ids), tables={"t": pairs}).tables["t"]) == ["item", "related"]
    with pytest.raises(hr.HyperrecError, match=f"'{column}' has '1' where.*'0001'"):
        hr.Dataset(log(items=ids), tables={"t": pairs.assign(**{column: NUMBERS})})


def kind(name, cells, ids, **options):
    catalogue = pd.DataFrame({"item": ids, name: cells})
    return hr.Dataset(log(items=ids), catalogue, **options).columns[0].kind


@pytest.mark.parametrize("join", [*(s.join for s in ("|", ",", "; ", " ", "/", "-")), str, list])
@pytest.mark.parametrize("form", ["{}", "B00{}", "AB-{}"])
@pytest.mark.parametrize("name", ["also_bought", "x"])
def test_a_column_that_lists_items_is_left_out_unless_declared(join, form, name):
    if (form, join) == ("AB-{}", "-".join):
        form = "AB_{}"
    ids, rng = [form.format(n) for n in range(60)], np.random.default_rng(0)
    cells = [join(rng.choice(ids, 3).tolist()) for _ in ids]
    assert kind(name, cells, ids) == "ignore"
    assert kind(name, cells, ids, columns={"item": {name: "list"}}) == "list"


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("friend_count", str),
        ("followers", str),
        ("recommended_age", str),
        ("bought_last_month", str),
        ("fits", "{}|42".format),
        ("shelf_id", "{}".format),
        ("title", "Pack of {} cups".format),
    ],
)
def test_small_numbers_that_equal_ids_by_chance_are_attributes(name, cell):
    cells = [cell(n % (200 if name == "title" else 9)) for n in NUMBERS]
    assert kind(name, cells, NUMBERS) != "ignore"


def test_lists_of_other_things_are_attributes_and_one_related_number_is_not():
    assert kind("author_ids", [f"{n % 90 + 1}|{n % 70 + 91}" for n in NUMBERS], NUMBERS) == "list"
    assert kind("similar_item", NUMBERS % 50 + 7, NUMBERS) == "ignore"


def test_columns_of_order_lines_that_describe_the_item_are_its_attributes():
    rng = np.random.default_rng(0)
    item, user = rng.integers(30, size=900), rng.integers(100, size=900)
    titles = [f"Tea cup number {n}" for n in range(30)]
    lines = pd.DataFrame({"user": user, "item": item + 100, "position": range(900)}).assign(
        Description=np.take(titles, item),
        Marke=[f"Make {n % 4}" for n in item],
        Quantity=1,
        Country=np.where(user < 5, "France", "Spain"),
        colour=rng.choice(["red", "blue"], 900, p=[0.9, 0.1]),
        channel=rng.choice(["web", "app", "shop"], 900, p=[0.96, 0.02, 0.02]),
        n=np.bincount(item)[item],
        sales_tier=[f"Tier {n % 4}" for n in np.bincount(item)[item]],
    )
    lines.loc[::17, "Description"], lines.loc[1::41, "Description"] = None, "damaged"
    data = hr.Dataset(lines)
    assert data.items.to_numpy().tolist() == [
        [str(100 + n), titles[n], f"Make {n % 4}"] for n in range(30)
    ]
    assert {*lines} == {*data.interactions}
    assert not data.listed
    assert list(hr.Dataset(lines, pd.DataFrame({"item": range(100, 130)})).items) == ["item"]


@pytest.mark.parametrize("order", ["position", "split"])
def test_lines_that_may_be_held_out_change_no_attribute(order):
    items = ["cup"] * 3 + ["new"] + ["tea"] * 15 + ["cup"]
    when = {"position": range(20, 0, -1), "split": ["test"] * 4 + ["train"] * 16}[order]
    lines = log(items=items, brand=["Sale"] * 3 + ["Nova"] + ["Acme"] * 16, **{order: when})
    data = hr.Dataset(lines.assign(category=["Gold"] * 4 + [None] * 16))
    assert data.items.to_numpy().tolist() == [["cup", "Acme"], ["new", "Nova"], ["tea", "Acme"]]


@pytest.mark.parametrize("name", ["weight", "rating"])
def test_an_items_figure_on_its_lines_is_not_taken_for_the_events(name):
    lines = log(items=NUMBERS % 10, **{name.title(): 1 + NUMBERS % 10 / 4})
    with pytest.raises(
        hr.HyperrecError, match=f"one value for each item.*--ignore '{name.title()}'"
    ):
        hr.Dataset(lines)
    assert name in hr.Dataset(lines, **{name: name}).interactions
    assert name in hr.Dataset(lines.assign(**{name.title(): NUMBERS % 7})).interactions


def test_an_update_has_the_guests_of_its_run_whatever_the_day_holds(tmp_path):
    users = [*CUSTOMERS, *["0"] * 5, *["guest"] * 400]
    rows = log(users, [f"i{n % 23}" for n in range(len(users))])
    run = hr.fit(hr.Dataset(rows), "popular", baselines=False, verbose=False)
    today = log(["guest", "7.0", *["0"] * 12], ["i1", *(f"new{n}" for n in range(13))])
    today.to_csv(tmp_path / "today.csv", index=False)
    added = hr.update(run, tmp_path / "today.csv", verbose=False).manifest.updates[-1]
    assert (added.users, added.events) == (0, 13)
    with pytest.raises(hr.HyperrecError, match=r"missing_ids=\{'user': \['guest'\]\}"):
        hr.update(run, hr.Dataset(today), verbose=False)


def test_list_prices_of_five_digits_are_no_codes():
    assert kind("msrp", np.resize([12999, 14999, 19999], 200), NUMBERS) == "number"
