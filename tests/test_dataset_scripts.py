"""The scripts of `datasets/`, on invented files in each publisher's form."""

import gzip
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import hyperrec as hr

SCRIPTS = Path(__file__).parents[1] / "datasets"


def convert(folder, script, *arguments, files, source="."):
    for name, text in files.items():
        raw = text.encode("latin-1")
        (folder / name).write_bytes(gzip.compress(raw) if name.endswith(".gz") else raw)
    line = [sys.executable, SCRIPTS / script, *arguments, "--source", source, "--out", "out"]
    subprocess.run(line, cwd=folder, check=True, capture_output=True)
    return hr.load(folder / "out")


def test_uprth_takes_validation_from_the_test_users(tmp_path):
    files = {"train.txt": "7 0\n8 1\n", "test.txt": "7 1\n8 0\n", "user_groups.txt": "7 3\n8 3\n"}
    data = convert(tmp_path, "uprth.py", "steam", files=files)
    assert list(data.interactions["split"]) == ["train", "valid", "train", "test"]
    assert list(data.tables["user_groups"]["hyperedge"]) == ["3", "3"]


def test_gowalla(tmp_path):
    data = convert(tmp_path, "gowalla.py", files={"train.txt": "0 1 2\n", "test.txt": "0 3\n"})
    assert list(data.interactions["split"]) == ["train", "train", "test"]


MOVIELENS = {
    "ml-100k": {
        "u.data": "1\t2\t5\t881250949\n",
        "u.item": "2|Café (1995)|01-Jan-1995||http://x|1|0|1\n",
        "u.genre": "Drama|0\nWar|1\nNoir|2\n\n",
        "u.user": "1|24|M|writer|05201\n",
    },
    "ml-1m": {"ratings.dat": "1::2::5::881250949\n", "movies.dat": "2::Café (1995)::Drama|Noir\n"},
    "ml-latest-small": {
        "ratings.csv": "userId,movieId,rating,timestamp\n1,2,5.0,881250949\n",
        "movies.csv": "movieId,title,genres\n2,Café (1995),Drama|Noir\n",
    },
}


@pytest.mark.parametrize("name", MOVIELENS)
def test_movielens(tmp_path, name):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for file, text in MOVIELENS[name].items():
            archive.writestr(
                f"{name}/{file}", text.encode("utf-8" if "latest" in name else "latin-1")
            )
    data = convert(tmp_path, "movielens.py", name, files={}, source="a.zip")
    assert data.interactions.iloc[0].tolist() == ["1", "2", 5, pd.Timestamp("1997-12-04 15:55:49")]
    assert data.items.iloc[0].tolist() == ["2", "Café", 1995, "Drama|Noir"]


@pytest.mark.parametrize("year", [2014, 2018])
def test_amazon_keeps_crawled_fields_apart(tmp_path, year):
    review = {
        "reviewerID": "u",
        "asin": "01",
        "unixReviewTime": 1393545600,
        "overall": 5.0,
        "reviewText": "ok",
    }
    shared = {"asin": "01", "title": "Pen &amp; <b>ink</b>", "brand": "Acme"}
    old = {"categories": [["Office", "Pens"]], "price": 1200.5, "salesRank": {"Office": 1234}}
    new = {"category": ["Office", "Pens"], "price": "$1,200.50", "rank": "1,234 in Office ("}
    files = {
        "reviews_Pens_5.json.gz" if year == 2014 else "Pens_5.json.gz": json.dumps(review),
        "meta_Pens.json.gz": repr(shared | old | {"related": {"also_bought": ["02"]}})
        if year == 2014
        else json.dumps(shared | new | {"also_buy": ["02"]}),
    }
    data = convert(tmp_path, "amazon.py", "Pens", "--year", str(year), files=files)
    assert data.items.iloc[0].tolist()[:5] == ["01", "Pen & ink", "Acme", "Office|Pens", 1200.5]
    assert data.tables == {}
    assert (tmp_path / "out_crawled/also_bought.csv").read_text() == "item,related\n01,02\n"
    assert (tmp_path / "out_crawled/sales_rank.csv").read_text().endswith("01,Office,1234\n")
