import gzip

import pandas as pd
import pytest
from helpers import AWKWARD_IDS

import hyperrec as hr
from hyperrec.encoders.text import item_texts

CLEAN = "user,item,rating\nann,café,4.5\nann,tea,3\nZoë,café,1\n"


def rows(data):
    return sorted(data.interactions.itertuples(index=False, name=None))


@pytest.mark.parametrize(
    ("name", "raw"),
    [
        ("a.csv", CLEAN.encode()),
        ("a [1]*.csv", CLEAN.encode()),
        ("a.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)),
        ("a.csv", CLEAN.encode("utf-8-sig")),
        ("a.csv", CLEAN.encode("utf-16")),
        ("a.csv", CLEAN.replace("\n", "\r\n").encode("cp1252")),
        ("a.tsv", CLEAN.replace(",", "\t").encode()),
        ("a.txt", CLEAN.replace(",", "\t").encode()),
        ("train.txt", CLEAN.replace(",", " ").encode()),
        ("a.csv", f"Product:,All\n{CLEAN}user,item,rating\n".encode()),
        ("a.dat", CLEAN.replace(",", "::").encode()),
        ("a.csv", CLEAN.replace(",", ";").replace(".", ",").encode()),
        ("a.csv", f"Orders, May\n\n{CLEAN}\n  \n,,\n".encode()),
        ("a.csv", CLEAN.replace(",", ", ").encode()),
        ("a.csv", f"{CLEAN}Total,2,8.5\n".encode()),
        ("a.csv", CLEAN.replace("user,item,rating", "User ID,movieId, Stars").encode()),
        ("a.csv", CLEAN.replace("\n", ",\n").encode()),
    ],
)
def test_a_file_as_users_save_it_reads_like_the_clean_one(tmp_path, name, raw):
    (tmp_path / name).write_bytes(raw)
    expected = [("Zoë", "café", 1), ("ann", "café", 4.5), ("ann", "tea", 3)]
    assert rows(hr.load(tmp_path / name)) == expected


@pytest.mark.parametrize("form", ["csv", "parquet", "jsonl"])
def test_ids_are_text_in_every_format(tmp_path, form):
    frame, path = pd.DataFrame({"user": "u", "item": AWKWARD_IDS}), tmp_path / f"a.{form}"
    if form == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        getattr(frame, f"to_{form}")(path)
    assert list(hr.load(path).interactions["item"]) == AWKWARD_IDS


@pytest.mark.parametrize("encoding", ["PLAIN", "DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
def test_parquet_in_any_encoding(tmp_path, encoding):
    frame = pd.DataFrame({"user": ["a", "b"], "item": pd.Categorical(["x", "y"])})
    options = {"use_dictionary": ["item"], "column_encoding": {"user": encoding}}
    frame.to_parquet(tmp_path / "a.parquet", **options)
    assert rows(hr.load(tmp_path / "a.parquet")) == [("a", "x"), ("b", "y")]


def test_a_last_row_that_sums_nothing_is_no_row_of_totals(tmp_path):
    (tmp_path / "a.csv").write_text("user,item\nann,1\nbob,2\ntotal,7\n")
    assert rows(hr.load(tmp_path / "a.csv"))[-1] == ("total", "7")


def test_a_spreadsheets_dates_can_be_read(tmp_path):
    (tmp_path / "a.csv").write_text("user,item,date\nann,tea,45300.5\n")
    assert rows(hr.load(tmp_path / "a.csv", date_format="serial"))[0][2] == pd.Timestamp(
        "2024-01-09 12:00"
    )


@pytest.mark.parametrize("blank", ["", "NULL", " "])
def test_a_row_with_no_time_is_left_out_and_counted(tmp_path, blank):
    (tmp_path / "a.csv").write_text(f"user,item,Date\nann,tea,{blank}\nann,cup,2024-01-09\n")
    data = hr.load(tmp_path / "a.csv")
    assert rows(data) == [("ann", "cup", pd.Timestamp("2024-01-09"))]
    assert data.notes == ["a.csv, column 'Date': left out 1 rows with no time"]


def test_a_catalogue_with_prices_html_urls_and_related_ids(cli, tmp_path):
    (tmp_path / "interactions.csv").write_text("user,item\nann,B001\n,B002\n")
    records = [
        {
            "asin": f"B00{n}",
            "price": f"${n},025.00",
            "title": f"<b>Tea</b> &amp; cup {n}",
            "image": f"https://example.org/{n}.jpg",
            "also_buy": [f"B00{n % 4 + 1}", "B999"],
        }
        for n in range(1, 5)
    ]
    pd.DataFrame(records).to_json(tmp_path / "items.jsonl", orient="records", lines=True)
    data = hr.load(tmp_path)
    assert list(data.items["price"]) == [1025, 2025, 3025, 4025]
    assert item_texts(data.items[["title"]])[0].split() == ["Tea", "&", "cup", "1"]
    shown = cli("inspect", ".")[1]
    for fact in ("1 rows with no user", "image: it holds URLs", "also_buy: it lists other items"):
        assert fact in shown


def test_long_integer_ids_stay_exact_beside_a_gap(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"user": 1, "item": 9007199254740993}\n{"user": 1}\n')
    pd.DataFrame({"user": 1, "item": pd.array([9007199254740993, None])}).to_parquet(
        tmp_path / "a.parquet"
    )
    for name in ("a.jsonl", "a.parquet"):
        data = hr.load(tmp_path / name)
        assert rows(data) == [("1", "9007199254740993")]
        assert "1 rows with no item" in data.notes[0]


@pytest.mark.parametrize(
    ("name", "raw", "cause"),
    [
        ("a.csv", b"", "empty"),
        ("a.csv", b"user,item\n", "no interactions"),
        ("a.csv", b"who,what\n1,2\n", "--user"),
        ("a.csv", b"user,what\n1,2\n", "no item column"),
        ("a.csv", b"user,item\n1,2\n1,2,3\n", "row 3: it has more cells"),
        ("a.csv", b"user,item\n1\n1,2\n", "row 2: it has fewer cells"),
        ("a.csv", b'user,item\n1,"2\n3,4\n', "quote"),
        ("a.csv", b"user,item,item\n1,2,3\n", "two columns named 'item'"),
        ("a.csv", b"user_id,customer_id,item\n1,2,3\n", "choose with --user"),
        ("a.csv", b"user,item,rating\n1,2,good\n", "'good' is not a number"),
        ("a.csv", b"user,item,weight\n1,2,-1\n", "0 or more"),
        ("a.csv", b"user,item,split\n1,2,holdout\n", "'holdout' is not train"),
        ("a.csv", b"user,item,time\n1,2,2024-01-01\n1,3,\n1,4,\n", "2 of 3 rows have no"),
        ("a.csv.gz", b"user,item\n", "gzip"),
        ("a.parquet", b"user,item\n", "not valid Parquet"),
        ("a.jsonl", b'{"user": 1, "item": 2}\n{"user"', "line 2"),
        ("a.csv", b"user,user_id,item\nJo,1,3\n", "choose with --user"),
        ("a.csv", b"user,item,date,time\n1,2,2024-01-01,300\n", "choose with --time"),
        ("a.csv", b"user,item,Date\n1,2,23-12-28\n", "column 'Date'.*--date-format"),
        ("a.tsv", b'user\titem\treview\n1\t2\t"a\n3\t4\t15"\n', "quotes = false"),
        ("a.jsonl", b'{"user": 1, "item": [2, 3]}', "holds lists"),
        ("ratings.txt", b"1 10 5\n", "no header"),
        ("train.txt", b"1 10 5\n1 11 4\n", "looks like columns"),
        ("a.xlsx", b"PK", "not a whole Excel workbook"),
        ("a.pdf", b"%PDF", "the formats are"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, raw, cause):
    (tmp_path / name).write_bytes(raw)
    with pytest.raises(hr.HyperrecError, match=cause):
        hr.load(tmp_path / name)


def test_an_orders_export_with_its_own_meanings(tmp_path):
    (tmp_path / "interactions.tsv").write_text(
        'user\titem\tDate\tTime\tweight\tref\nu\t"b\t13/01/2024\t10:00\t2 kg\t7\n'
        'u\ta"\t13/01/2024\t09:30\t1 kg\t8\n'
    )
    data = hr.load(tmp_path, weight="", basket="ref", quotes=False)
    assert rows(data)[1] == ("u", 'a"', pd.Timestamp("2024-01-13 09:30"), "1 kg", "8")
    assert list(data.interactions.columns[2:]) == ["timestamp", "weight (original)", "basket"]


def test_files_for_each_part_may_differ_in_format_and_spelling(tmp_path):
    (tmp_path / "train.csv").write_text("userId,item\nu,a\n")
    (tmp_path / "validation.jsonl").write_text(
        '{"user": "u", "asin": "b", "review": "cut \\ud83d"}'
    )
    pd.DataFrame({"user": [b"u"], "item": [b"\xff\x01"], "n": 2}).to_parquet(
        tmp_path / "test.parquet"
    )
    found = hr.load(tmp_path).interactions
    assert found[["item", "split"]].to_numpy().tolist() == [
        ["a", "train"],
        ["b", "valid"],
        ["ff01", "test"],
    ]
    assert found["review"][1] == "cut ?"


def test_recbole_files(tmp_path):
    (tmp_path / "s.inter").write_text(
        "user_id:token\titem_id:token\ttimestamp:float\n1\ta\t881250949\n"
    )
    (tmp_path / "s.item").write_text(
        "item_id:token\tclass:token_seq\tpath:token_seq\tprice:float\n"
        "a\tDrama War\t'Hair Care', 'Gels'\t2\nb\tWar Drama\t'Hair Care'\t3\n"
    )
    data = hr.load(tmp_path)
    assert data.interactions["timestamp"][0] == pd.Timestamp("1997-12-04 15:55:49")
    assert data.items.iloc[0].tolist() == ["a", "Drama|War", "Hair Care|Gels", 2]


def test_adjacency_lists(tmp_path):
    files = {
        "train": "0 a b\n1 c\n2\n",
        "test": "0 c\n",
        "item_genre": "a x y\nc x\n",
        "user_friend": "0 1\n",
        "boughtTogether": "",
        "user_item_all": "0 a b c\n1 c\n",
    }
    for name, text in files.items():
        (tmp_path / f"{name}.txt").write_text(text)
    data = hr.load(tmp_path)
    assert rows(data) == [
        ("0", "a", "train"),
        ("0", "b", "train"),
        ("0", "c", "test"),
        ("1", "c", "train"),
    ]
    assert data.tables["item_genre"].to_numpy().tolist() == [["a", "x"], ["a", "y"], ["c", "x"]]
    assert data.tables["user_friend"].to_numpy().tolist() == [["0", "1"], ["1", "1"]]
    assert "user_item_all" not in data.tables  # it would leak the test row


def test_the_toml_overrides_inference_and_keywords_override_it(tmp_path):
    (tmp_path / "interactions.csv").write_text("user,who,what\nx,ann,1\nx,bo,2\n")
    (tmp_path / "items.csv").write_text("what,size\n1,38\n2,38\n3,40\n")
    (tmp_path / "dataset.toml").write_text(
        'user = "who"\nitem = "what"\n[columns.item]\nsize = "category"'
    )
    (tmp_path / "notes.csv").write_text("a,b\n1,2\n")
    data = hr.load(tmp_path)
    assert list(data.users["user"]) == ["ann", "bo"]
    assert data.columns[0].kind == "category"
    assert "notes.csv" in data.notes[0]
    assert list(hr.load(tmp_path, user="user").users["user"]) == ["x"]
