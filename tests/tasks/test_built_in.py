import numpy as np
import pandas as pd
import pytest
from helpers import events, hyperedges

import hyperrec as hr
from hyperrec.data import Train, make_split
from hyperrec.tasks import Bins, compile_tasks


def catalogue(**columns):
    frame = pd.DataFrame(columns)
    return hr.Dataset(events("u 0"), items=frame.assign(item=range(len(frame))))


def sequence(items, **columns):
    return hr.Dataset(
        pd.DataFrame({"user": "u", "item": list(items), "position": range(len(items)), **columns})
    )


def test_the_shop_gets_a_task_for_every_signal(shop):
    compiled, _ = compile_tasks(hr.default_tasks(shop), make_split(shop))
    kinds = ("sessions", "windows", "follows", "precedes")
    assert {c.task.name for c in compiled} == {
        *(f"{node}.{name}" for node in ("user", "item") for name in ("interactions", "review")),
        *(
            "item.title",
            "item.brand",
            "item.categories",
            "item.price",
            "user.age",
            "user.newsletter",
        ),
        *("accessories", "friends", "clubs"),
        *(f"item.{kind}{scenario}" for kind in kinds for scenario in ("", ".app", ".web")),
    }


def test_interactions_in_both_directions():
    data = hr.Dataset(events("a 1; a 1; a 2; b 2"))
    assert hyperedges(data, "user.interactions") == {"1": {"a"}, "2": {"a", "b"}}
    assert hyperedges(data, "item.interactions") == {"a": {"1", "2"}, "b": {"2"}}


def test_categories_and_lists():
    data = catalogue(brand=["x", "x", None], tags=["a|b", "b", "a | b"])
    assert hyperedges(data, "item.brand") == {"x": {"0", "1"}}
    assert hyperedges(data, "item.tags") == {"a": {"0", "2"}, "b": {"0", "1", "2"}}


def test_numbers_fall_into_equal_bins_and_a_common_zero_gets_its_own():
    found = hyperedges(catalogue(price=np.arange(100.0) ** 2), "item.price")
    assert (
        sorted(sorted(map(int, nodes)) for nodes in found.values())
        == np.arange(100).reshape(10, 10).tolist()
    )
    found = hyperedges(catalogue(price=[0] * 200 + list(range(1, 13))), "item.price")
    assert sorted(map(len, found.values())) == [12, 200]


def test_a_fitted_task_places_new_nodes_by_the_old_edges():
    task = Bins("price", "item", "price", bins=2)
    old, new = (
        Train(make_split(catalogue(price=p), "none")) for p in ([1, 2, 3, 4], [2.5, 100, 200])
    )
    assert list(task.apply(new, task.fit(old))["hyperedge"]) == [
        "[-inf, 3)",
        "[3, inf)",
        "[3, inf)",
    ]


def test_words_are_neither_rare_nor_everywhere():
    titles = [f"The thing no{n}" for n in range(30)]
    titles[:3] = ["The <b>CAFÉ</b> 茶 thing", "the café's 绿茶 café", "The b Café&amp;b 茶"]
    assert hyperedges(catalogue(title=titles), "item.title") == {
        "café": {"0", "1", "2"},
        "茶": {"0", "1", "2"},
    }


def test_review_words_of_users_and_of_items():
    data = hr.Dataset(events("a 1 crisp; b 2 crisp; c 3 crisp; d 4 dull", "user item review"))
    assert hyperedges(data, "user.review") == {"crisp": {"a", "b", "c"}}
    assert hyperedges(data, "item.review") == {"crisp": {"1", "2", "3"}}


def test_relations_and_membership_tables():
    tables = {
        "with": events("1 2|3; 2 1; 2 gone", "item related"),
        "clubs": events("a chess; b chess", "user hyperedge"),
    }
    data = hr.Dataset(events("a 1; a 2; b 3"), tables=tables)
    assert hyperedges(data, "with") == {"1": {"1", "2", "3"}, "2": {"1", "2"}}
    assert hyperedges(data, "clubs") == {"chess": {"a", "b"}}


def test_sessions_end_at_a_pause_or_follow_their_column():
    minutes = pd.Timestamp("2024") + pd.to_timedelta([0, 20, 40, 100, 200, 210], unit="min")
    found = hyperedges(sequence("abcdef", timestamp=minutes), "item.sessions")
    assert list(found.values()) == [set("abc"), set("ef")]
    found = hyperedges(sequence("abcd", session_id=["x", "x", "y", "y"]), "item.sessions")
    assert list(found.values()) == [set("ab"), set("cd")]


@pytest.mark.parametrize(
    ("items", "windows"), [("ab", ["ab"]), ("abcd", ["abcd"]), ("abcdefg", ["abcd", "cdef", "efg"])]
)
def test_windows_overlap_by_half(items, windows):
    assert list(hyperedges(sequence(items), "item.windows").values()) == list(map(set, windows))


def test_what_follows_is_directed_weighted_and_kept_within_a_scenario():
    data = sequence("abc", scenario=["web", "app", "web"])
    assert hyperedges(data, "item.follows") == {
        "a": {"a:source", "b:target", "c:target"},
        "b": {"b:source", "c:target"},
    }
    assert hyperedges(data, "item.precedes.web") == {"c": {"c:source", "a:target"}}
    (follows,), _ = compile_tasks([hr.tasks.Neighbours("f", "item")], make_split(data, "none"))
    assert follows.whole.weight[:3] == pytest.approx([1, np.log(1 + 2), np.log(1 + 2 / 2)])
