"""The report's page, and `explain`."""

from html.parser import HTMLParser

import pandas as pd
import pytest
from helpers import checkerboard, events, quick_fit

import hyperrec as hr

NASTY = ["<script>alert(1)</script>", "$x^$ & _y_", "_hidden", "商品 </svg>"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.links = [], [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, text):
        self.texts.append(text.strip())


@pytest.mark.parametrize("recipe", ["fused", "uprth"])
def test_the_page_is_whole_and_users_text_stays_text(recipe, cli, tmp_path):
    frame, items = checkerboard()
    items = items[["item"]].assign(**{"<i>$a$": NASTY * 10})
    data = hr.Dataset(
        frame.assign(scenario="<img src=x>"), items, columns={"item": {"<i>$a$": "category"}}
    )
    run = quick_fit(data, recipe, out=tmp_path / "run")
    assert cli("report", "run")[0] == cli("report", "run")[0] == 0
    page = Page(tmp_path / "run" / "report.html")
    assert page.tags.count("svg") == 4
    assert not {"script", "img", "i", "link"} & set(page.tags)
    assert all(link.startswith("#") for link in page.links)
    assert {*NASTY, "item.<i>$a$", "scenario <img src=x>", "head items"} <= set(page.texts)
    assert f"{run.evaluate()['test']['ndcg@10']:.4f}" in page.texts
    for shares in run.manifest.attention.values():
        assert sum(shares.values()) == pytest.approx(1)
    assert "not an earlier report" in cli("report", "run", "--out", "run/run.json")[2]


@pytest.mark.parametrize("recipe", ["fused", "popular"])
def test_a_run_with_next_to_nothing_has_a_report(recipe, tmp_path):
    page = Page(hr.report(quick_fit(hr.Dataset(events("a 1")), recipe), tmp_path / "page.html"))
    assert "Nothing was held out." in page.texts


def test_explain_names_the_links(cli, tmp_path):
    items = pd.DataFrame({"item": list("abcde"), "brand": ["x", "x", "y", "x", "y"]})

    @hr.task(node="item")
    def leads(train):
        roles = {"item": list("abbc"), "hyperedge": list("ppqq"), "role": ["source", "target"] * 2}
        return pd.DataFrame(roles)

    data = hr.Dataset(events("ann a; ann c; bob a; bob b; cy d; cy e"), items)
    run = quick_fit(data, plugins=[leads], split="none", out=tmp_path / "run")
    assert run.explain("ann", "b").to_numpy().tolist() == [
        ["item.interactions", "bob", 1, ["a"], 1.0],
        ["leads", "p", 1, ["a"], 1.0],
        ["item.brand", "x", 2, ["a"], 0.5],
    ]
    assert run.explain("bob", "e").empty
    assert "item.brand" in cli("explain", "run", "ann", "b")[1]
    assert "0 hyperedges" in cli("explain", "run", "bob", "e")[2]
    assert "knows no item 'z'" in cli("explain", "run", "ann", "z")[2]
