import itertools
import unicodedata

import numpy as np
import pandas as pd
import pytest
from helpers import quick_fit

import hyperrec as hr
from hyperrec.data import Train, make_split
from hyperrec.data.categories import as_saved, fold
from hyperrec.tasks import Bins, Category, Words

CAFE, DECOMPOSED = "Café", unicodedata.normalize("NFD", "Café")


def dataset(values, name="x", **options):
    ids = [f"i{n:03}" for n in range(len(values))]
    events = pd.DataFrame({"user": ["a", "a", "b", "b"], "item": ids[:2] * 2})
    return hr.Dataset(events, items=pd.DataFrame({"item": ids, name: values}), **options)


def typed(values, name="x", **options):
    data = dataset(values, name, **options)
    return data.columns[0].kind, data.items[name].tolist()


def hyperedges(values, name="x", task=None):
    """For each hyperedge of the column's task, the rows of its items."""
    data = dataset(values, name)
    task = task or next(t for t in hr.default_tasks(data) if t.name == f"item.{name}")
    train = Train(make_split(data, "none"))
    frame = task.apply(train, task.fit(train))
    return {
        edge: sorted(int(item[1:]) for item in items)
        for edge, items in frame.groupby("hyperedge")["item"]
    }


@pytest.mark.parametrize(
    "name",
    [
        *("colour_no", "ColourNo", "Store #", "dept_nbr", "model_number", "isbn", "ISBN-13", "ean"),
        *("id_category", "categoryid", "brand", "occupation", "code_postal", "size_code"),
    ],
)
def test_a_code_is_a_category_by_its_name(name):
    assert hyperedges([7, 12, 7, 300, None], name) == {"7": [0, 2], "12": [1], "300": [3]}


@pytest.mark.parametrize("values", [[9780141036144, 9780141187761], [48067, 70072, 48067, 70072]])
def test_a_code_is_a_category_by_its_look(values):
    assert typed(values * 2) == ("category", [str(x) for x in values * 2])


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *((name, [7, 12, 7, 300]) for name in ("age", "pages", "no_of_pages", "pages_number", "x")),
        *((name, [7, 12, 7, 300]) for name in ("like_num", "paid", "in_store", "num_authors")),
        *((name, [19999, 24999] * 2) for name in ("price", "annual_income")),
        ("x", [1994, 2001] * 2),
        ("x", [150000, 250000] * 2),
        ("x", [48067, 70072, 51234, 66111]),
        ("x", [20240113, 20230521] * 2),
        ("x", [1706745601, 1707782411]),
        ("class", [1.5, 2.5, 1.5]),
    ],
)
def test_a_quantity_stays_a_number(name, values):
    assert typed(values, name) == ("number", values)


def test_bins_can_still_be_asked_of_a_code():
    found = hyperedges([7, 12, 7], "colour_no", Bins("b", "item", "colour_no"))
    assert found == {"[-inf, 12)": [0, 2], "[12, inf)": [1]}


@pytest.mark.parametrize(
    ("spellings", "name"),
    [
        (["NIKE", "nike ", "Nike", "\u00a0nike"], "Nike"),
        ([DECOMPOSED, CAFE, "CAFÉ"], CAFE),
        (["North  Face", "NORTH FACE", "North Face"], "North Face"),
        (["L\u2019Oreal", "L'Oreal\u200b", "L'Oreal"], "L'Oreal"),
        (["STRASSE", "Straße"], "Straße"),
        (["\uff33ony", "Sony"], "Sony"),
    ],
)
def test_the_spellings_of_a_category_are_one_whatever_their_order_and_number(spellings, name):
    for order in itertools.permutations(spellings):
        values = [*order, *order[:1] * 5, "Puma"]
        assert typed(values) == ("category", [name] * (len(values) - 1) + ["Puma"])


def test_a_category_follows_the_case_of_its_column():
    assert typed(["Red", "red", "blue"])[1] == ["red", "red", "blue"]
    clean = ["IKEA", "eBay", "IKEA", "de  Buyer", DECOMPOSED]
    assert typed(clean)[1] == clean


def test_ids_stay_as_they_are():
    assert typed(["aB", "Ab", "aB"], "seller_id")[1] == ["aB", "Ab", "aB"]
    events = pd.DataFrame({"user": ["u1", "U1"], "item": [CAFE, DECOMPOSED]})
    assert [len(ids) for ids in hr.Dataset(events).vocabularies.values()] == [2, 2]


def test_a_column_that_holds_the_logs_ids_keeps_their_spellings():
    events = pd.DataFrame({"user": ["aB", "Ab", "c"], "item": ["x", "y", "z"]})
    items = pd.DataFrame({"item": ["x", "y", "z"], "seller": ["Ab", "aB", "aB"]})
    assert hr.Dataset(events, items).items["seller"].tolist() == ["Ab", "aB", "aB"]


def test_keys_are_equal_for_spellings_only():
    keys = fold(pd.Series(["U1", " u1", CAFE, DECOMPOSED, "7.0", "7", "007", "Cafe", None]))
    assert pd.factorize(keys)[0].tolist() == [0, 0, 1, 1, 2, 2, 3, 4, -1]


def test_the_spellings_of_an_element_or_a_word_are_one():
    found = hyperedges(["Red|Camp", f"RED | {CAFE}", f"camp|{DECOMPOSED}"])
    assert found == {"Red": [0, 1], "Camp": [0, 2], CAFE: [1, 2]}
    assert hyperedges([f"{CAFE} one", f"{DECOMPOSED} two", "CAFÉ three"]) == {"café": [0, 1, 2]}


def test_a_fitted_word_is_found_in_another_spelling():
    train = Train(make_split(dataset([f"{DECOMPOSED} one", "no such word"]), "none"))
    assert Words("w", "item", "x").apply(train, ["café"]).to_numpy().tolist() == [["i000", "café"]]


def test_names_take_a_saved_runs_spelling_unless_both_are_in_use():
    names = pd.Series(["Nike", "u1", "U1", "a|b", "Puma"], dtype="str")
    saved = pd.Index(["NIKE", "u1", "['a', 'b']"], dtype="str")
    assert as_saved(names, saved).tolist() == ["NIKE", "u1", "U1", "['a', 'b']", "Puma"]


def test_an_update_places_a_new_item_under_the_runs_spelling():
    brands = ["NIKE", "Puma", "NIKE", "Puma"]
    tasks = [*hr.tasks.Interactions.both(), Category("brand", "item", "x")]
    run = quick_fit(dataset(brands), "uprth", {"train.epochs": 1}, tasks=tasks, split="none")
    run = hr.update(run, dataset([*brands, "Nike"]), verbose=False)
    members, names = run.contents.memberships("brand"), list(run.contents.hyperedges("brand"))
    assert members.node[members.hyperedge == names.index("NIKE")].tolist() == [0, 2, 4]


GENRES = [
    ["Drama", "Slice of Life"],
    ["Comedy", "Drama", "Romance"],
    ["Comedy"],
    ["Romance", "Slice of Life"],
    ["Drama", "Romance"],
    ["Slice of Life", "Comedy"],
]


@pytest.mark.parametrize("name", ["tags", "x"])
@pytest.mark.parametrize(
    "write",
    [
        *(mark.join for mark in (",", ", ", ";", "; ", "、")),
        str,
        lambda cell: str(cell)[1:-1],
        lambda cell: str(tuple(cell)),
        lambda cell: str(np.array(cell)),
        lambda cell: str(cell).replace("'", '"'),
        lambda cell: "{" + ",".join(cell) + "}",
    ],
)
def test_spellings_of_a_list(write, name):
    assert typed([*map(write, GENRES)], name) == ("list", ["|".join(cell) for cell in GENRES])


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("x", ["red,camp", "blue,hike", "red,hike"], ["red|camp", "blue|hike", "red|hike"]),
        ("genre", ["Drama, Slice of Life", "Horror"], ["Drama|Slice of Life", "Horror"]),
        ("tags", ["1,2", "2,30", "4"], ["1|2", "2|30", "4"]),
        ("authors", ["Poe, Ed; Eco, U", "Eco, U"], ["Poe, Ed|Eco, U", "Eco, U"]),
        ("tags", ["bar (milk, nut), a &amp; b", "c"], ["bar (milk, nut)|a &amp; b", "c"]),
        ("tags", ["Gels, Creams|Hair", "Hair"], ["Gels, Creams|Hair", "Hair"]),
        ("x", ["""["Children's", 'a, b']""", r'["caf\u00e9"]'], ["Children's|a, b", "café"]),
    ],
)
def test_only_a_lists_own_separator_splits_it(name, values, expected):
    assert typed(values, name) == ("list", expected)


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["Smith, John", "Smith, Jane", "Doe, John", "Doe, Jane"] * 2, "category"),
        (["Austin, TX", "Dallas, TX", "Reno, NV", "Paris", "Reno, NV, USA"] * 2, "category"),
        (["Creams, Gels & Lotions", "Shampoo", "Soap"] * 2, "category"),
        (["1,5 kg", "0,75 kg", "2,5 kg"] * 2, "category"),
        (["AT&amp;T", "P&amp;G"] * 2, "category"),
        (["Matrix, The", "Crow, The", "Eat, Pray, Love", "Paris, Texas"], "text"),
        (["[REC] 2", "Red wool hat, large", "Blue cotton hat, large"], "text"),
    ],
)
def test_a_name_a_place_or_a_title_is_no_list(values, kind):
    assert typed(values) == (kind, values)


def test_a_declared_list_is_split_at_its_commas():
    found = typed(["Austin, TX", "Reno, NV"], columns={"item": {"x": "list"}})
    assert found == ("list", ["Austin|TX", "Reno|NV"])


@pytest.mark.parametrize(
    "titles",
    [
        ["无线蓝牙耳机", "运动耳机黑色", "儿童耳机", "不锈钢保温杯", "陶瓷保温杯", "大号保温杯"],
        [
            "ワイヤレスイヤホン",
            "イヤホンケース",
            "Sonyイヤホン",
            "ステンレスボトル",
            "ボトルカバー",
            "ミニボトル",
        ],
        ["หูฟังไร้สาย", "หูฟังเด็กสีแดง", "กล่องหูฟัง", "กระติกน้ำร้อน", "กระติกสแตนเลส", "ถุงใส่กระติก"],
    ],
)
def test_titles_without_spaces_are_text_and_share_words(titles):
    assert typed(titles)[0] == "text"
    assert {tuple(rows) for rows in hyperedges(titles).values()} == {(0, 1, 2), (3, 4, 5)}


def test_short_chinese_titles_are_text():
    assert hyperedges(["红楼", "红岩", "红日", "围城", "三体"]) == {"红": [0, 1, 2]}


def test_a_recurring_name_without_spaces_is_a_category():
    assert typed(["家用电器", "户外运动"] * 3)[0] == "category"


def test_commas_that_group_digits_make_no_list():
    assert typed(["1,20,000", "1,234,500", "950"]) == ("number", [120_000, 1_234_500, 950])


@pytest.mark.parametrize("values", [["1.200", "950"], ["1.299 €", "89 €"], ["12.000", "5"]])
def test_a_point_that_could_mark_thousands_is_refused_until_it_is_settled(values):
    with pytest.raises(hr.HyperrecError, match=r"point in .*decimal"):
        typed(values)
    first, second = typed(values, decimal=",")[1]
    assert first > second
    assert typed(values, decimal=".")[1][0] == first / 1000


@pytest.mark.parametrize(
    "values", [["1.200", "950.5"], ["1.200", "0.950"], ["1.200", "3.125"], ["4.125", "4", "5"]]
)
def test_a_point_that_the_column_settles_is_a_decimal_point(values):
    assert typed(values)[1] == [float(x) for x in values]
