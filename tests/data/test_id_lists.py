import numpy as np
import pandas as pd
import pytest
import torch

from hyperrec import HyperrecError
from hyperrec.data import Vocabulary
from hyperrec.data.id_lists import read_ids
from hyperrec.data.options import DataOptions

KNOWN = Vocabulary(["1", "2", "17", "tent", "stove", "pegs, 6", '12" pan', "product"])


def read(source, known=KNOWN, **options):
    return read_ids(source, "item", DataOptions(**options), known)


@pytest.mark.parametrize(
    "source",
    [
        [17, 2],
        ("17.0", "2"),
        iter(["17", None, 2.0]),
        {"17": 0, "2": 0}.keys(),
        np.array([17.0, 2, np.nan]),
        np.array([[17], [2]]),
        torch.tensor([17, 2]),
        list(torch.tensor([17, 2])),
        [["17", "2"]],
        pd.Index([17, 2]),
        pd.Series([17, 2], index=[1, 1]),
        pd.DataFrame({"blocked": [17, 2]}),
        pd.DataFrame({"stock": [1, 1], "Product ID": [17, 2]}),
        pd.DataFrame({"why": ["gone", "gone"], "ref": [17, 2]}),
        pd.DataFrame({"item": [17, 2], "stock": [1, 1]}).set_index("item"),
    ],
    ids=lambda source: type(source).__name__,
)
def test_any_collection_gives_its_ids(source):
    assert read(source) == ["17", "2"]


def test_one_id_no_id_and_an_unknown_one():
    assert [read(source) for source in ("tent", 17, [], ["new"])] == [["tent"], ["17"], [], ["new"]]
    assert read(pd.DataFrame({"ref": [17], "n": [1]}), item="ref") == ["17"]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ({"ann": ["tent"]}, "mapping"),
        ([{"item": "tent"}], "mapping"),
        ([["tent", "stove"], ["17"]], "nested"),
        (torch.tensor([[1, 2], [2, 17]]), "nested"),
        (np.array([True, False]), "mask"),
        (torch.tensor([2.0**25]), "rounded"),
        ([2.0**60], "rounded"),
        (pd.DataFrame({"user": ["ann"], "item": ["tent"]}), "user, item"),
        (pd.DataFrame({"a": [1], "b": [2]}), "a, b"),
        (pd.DataFrame({"id": [900], "ref": ["tent"]}), "'ref'"),
        (pd.Series(["tent"], name="item").value_counts(), "index"),
        (pd.Series(["tent"], index=pd.Index(["ann"], name="user")), "whole call"),
        (__file__, "pathlib.Path"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_could_mean_something_else_is_refused(source, cause):
    with pytest.raises(HyperrecError, match=cause):
        read(source)


def test_row_numbers_are_no_ids():
    with pytest.raises(HyperrecError, match="look like 'tent'"):
        read(torch.tensor([0, 1]), Vocabulary(["tent", "stove"]))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "tent\n\n stove \n"),
        ("a", "\ufefftent\r\nstove"),
        ("a.csv", "item\ntent\nstove\n"),
        ("a.csv", '"tent"\n"stove"\n'),
        ("a.txt", "'tent',\n'stove',\n"),
        ("a.csv", "tent,sold out\nstove,recalled\n"),
        ("a.tsv", "tent\tsold out, sadly\nstove\t\n"),
        ("a.csv", "Blocked\n\nstock;SKU\n1;tent\n2;stove\n"),
        ("a.txt", "tent, stove"),
        ("a.json", '["tent", "stove"]'),
        ("a.jsonl", '{"sku": "tent"}\n{"sku": "stove"}'),
    ],
)
def test_a_file_gives_its_ids(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert read(tmp_path / name) == ["tent", "stove"]


def test_a_known_id_is_never_split_or_taken_for_a_header(tmp_path):
    ids = ["pegs, 6", "product", '12" pan']
    (tmp_path / "a.txt").write_text("\n".join(ids))
    pd.DataFrame({"item": ids}).to_parquet(tmp_path / "a.parquet")
    assert read(tmp_path / "a.txt") == read(tmp_path / "a.parquet") == ids


@pytest.mark.parametrize("text", ["user,item\nann,tent", "ann,tent", "17,1\n2,1", "tent stove"])
def test_a_file_that_could_mean_something_else_is_refused(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(HyperrecError, match=r"a\.csv"):
        read(tmp_path / "a.csv")
