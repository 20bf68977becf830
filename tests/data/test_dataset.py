import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import events

import hyperrec as hr
from hyperrec.data import make_split
from hyperrec.tasks import compile_tasks


def described(values, name="x", **options):
    ids = [f"i{n}" for n in range(len(values))]
    data = hr.Dataset(events("u i0"), items=pd.DataFrame({"item": ids, name: values}), **options)
    compile_tasks(hr.default_tasks(data), make_split(data))
    return data.items[name].tolist(), data.columns[0]


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["red", "blue", "red", None], "category"),
        (["007", "7", "007"], "category"),
        ([True, False, True], "category"),
        (["a|b", "b", "a|c"], "list"),
        ([["a", "b"], ["b"], None], "list"),
        (pd.array([["a", "b"], ["b"]], pd.ArrowDtype(pa.list_(pa.string()))), "list"),
        (pd.Categorical([1, 2, 1]), "category"),
        (["2020-01-01"] * 9 + ["9999-12-31", "0000-00-00"], "number"),
        (["1.5", "2", "n/a"], "number"),
        (["2020-01-01", "2021-05-01", None], "number"),
        (["15/01/2020", "01/05/2021"], "number"),
        (["1.2.3", "1.2.3", "2.0.1"], "category"),
        (["Red wool hat", "Blue hat | Acme", "Green cotton scarf"], "text"),
    ],
)
def test_kinds_of_column(values, kind):
    assert described(values)[1].kind == kind


@pytest.mark.parametrize(
    ("values", "name", "reason"),
    [
        (["a", "a", "a"], "x", "constant"),
        ([None, None], "x", "empty"),
        (["http://x/1", "http://x/1", "https://x/2"], "x", "URLs"),
        (["a1", "b2", "c3"], "x", "no two nodes"),
        ([{"a": 1}, {"a": 2}], "x", "nested"),
        ([[0.1, 0.2], [0.3, 0.2]], "x", "vectors"),
        (["a", "a", "b"], "split", "never a task"),
        (["a", "a", "b"], "label", "never a task"),
    ],
)
def test_a_column_that_groups_nothing_is_left_out_with_the_reason(values, name, reason):
    column = described(values, name)[1]
    assert column.kind == "ignore"
    assert reason in column.remark


@pytest.mark.parametrize(
    "written", [["$1,234.50", "$25.00"], ["1.234,5", "25"], ["1 234,50 €", "25,00 €"], [1234.5, 25]]
)
def test_spellings_of_numbers(written):
    assert described(written)[0] == [1234.5, 25]


def test_an_ambiguous_comma_is_refused_until_it_is_settled():
    with pytest.raises(hr.HyperrecError, match="decimal"):
        described(["1,234", "12"])
    assert described(["1,234", "12"], decimal=",")[0] == [1.234, 12]


def times(values, **options):
    frame = pd.DataFrame({"user": "u", "item": range(len(values)), "timestamp": values})
    return hr.Dataset(frame, **options).interactions["timestamp"].tolist()


@pytest.mark.parametrize(
    "written",
    [
        ["2024-02-01", "2024-02-13"],
        ["2024-02-01T01:00:00+01:00", "2024-02-13T00:00:00Z"],
        ["01/02/2024", "13/02/2024"],
        ["2/1/2024 12:00 AM", "2/13/2024 12:00 AM"],
        ["1 Feb 2024", "13 Feb 2024"],
        ["2024-02-01 00:00:00 UTC", "2024-02-13 00:00:00 UTC"],
        [20240201, 20240213],
        [1706745600, 1707782400],
        ["1706745600000", "1707782400000"],
    ],
)
def test_spellings_of_times(written):
    assert times(written) == [pd.Timestamp("2024-02-01"), pd.Timestamp("2024-02-13")]


def test_an_ambiguous_date_is_refused_until_it_is_settled():
    with pytest.raises(hr.HyperrecError, match="--date-format"):
        times(["01/02/2024"])
    assert times(["01/02/2024"], date_format="%d/%m/%Y") == [pd.Timestamp("2024-02-01")]


def test_file_order_decides_among_equal_timestamps():
    items = list(np.random.default_rng(0).permutation(100).astype(str))
    frame = pd.DataFrame({"user": ["b", "a"] * 50, "item": items, "timestamp": 1700000000})
    assert list(hr.Dataset(frame).interactions["item"]) == items[1::2] + items[::2]


def test_node_types_and_cold_nodes():
    authors = pd.DataFrame({"author_id": ["x", "y"], "country": ["fr", None]})
    items = pd.DataFrame({"item": [42, 43]})
    data = hr.Dataset(
        pd.DataFrame({"user": [42], "item": [42.0]}), items, tables={"authors": authors}
    )
    ids = {node: list(vocabulary.ids) for node, vocabulary in data.vocabularies.items()}
    assert ids == {"user": ["42"], "item": ["42", "43"], "author": ["x", "y"]}


def test_node_tables_that_cannot_be_right_are_refused():
    with pytest.raises(hr.HyperrecError, match="lists item 'a' twice"):
        hr.Dataset(events("u a"), events("a x; a y", "item brand"))
    with pytest.raises(hr.HyperrecError, match="share no item"):
        hr.Dataset(events("u 007"), events("7 x", "item brand"))
    assert len(hr.Dataset(events("u a"), events("a x; a x", "item brand")).items) == 1
