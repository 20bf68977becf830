"""Files and folders as shops, Spark and the publishers of data sets write them."""

import datetime
import gzip
import json

import duckdb
import pandas as pd
import pytest

import hyperrec as hr

LOG = pd.DataFrame(
    {
        "Customer ID": [7, 7, 8, 9],
        "sku": ["007", "tent", "007", "NA"],
        "date": pd.to_datetime(["2024-03-01", "2024-03-02", "2024-03-02", "2024-03-10"]),
    }
)
EXPECTED = [
    ("7", "007", "03-01"),
    ("7", "tent", "03-02"),
    ("8", "007", "03-02"),
    ("9", "NA", "03-10"),
]
MANY = "uid,iid\n" + "\n".join(f"{n},{n % 3}" for n in range(30))


def dated(data):
    events = data.interactions
    days = events["timestamp"].dt.strftime("%m-%d")
    return list(zip(events["user"], events["item"], days, strict=True))


def pairs(data):
    return sorted(zip(data.interactions["user"], data.interactions["item"], strict=True))


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def workbook(path, **sheets):
    with pd.ExcelWriter(path) as writer:
        for name, frame in sheets.items():
            frame.to_excel(writer, sheet_name=name, index=False, startrow=2, startcol=1)
            writer.sheets[name]["A1"] = "Orders, by customer"
    return path


def lines(*records):
    return "\n".join(map(json.dumps, records))


def test_a_workbook_with_a_title_a_cover_and_a_sheet_for_each_month(tmp_path):
    cover = pd.DataFrame({"About": ["All orders"]})
    path = workbook(tmp_path / "a.xlsx", Cover=cover, Feb=LOG[:1], March=LOG[1:])
    data = hr.load(path, date_format="%d/%m/%Y")
    assert dated(data) == EXPECTED
    assert "left out Cover" in data.notes[0]


def test_sheets_of_different_meaning_are_chosen_and_not_joined(tmp_path):
    catalogue = pd.DataFrame({"sku": ["007", "tent", "NA"], "price": [1.25, 30, 2]})
    path = workbook(tmp_path / "a.xlsx", Orders=LOG, Returns=LOG[:1], Stock=catalogue)
    with pytest.raises(hr.HyperrecError, match=r"Orders, Returns could each.*--sheet"):
        hr.load(path)
    data = hr.load(
        path, items=path, sheet={"interactions": "Orders", "items": "Stock"}, decimal=","
    )
    assert dated(data) == EXPECTED
    assert data.items["price"].tolist() == [1.25, 2, 30]


def test_a_workbooks_long_numbers(tmp_path):
    log = LOG.assign(sku=9780141036144, time=datetime.time(13, 5))
    found = hr.load(workbook(tmp_path / "a.xlsx", Orders=log)).interactions
    assert (found["item"][0], found["timestamp"][0]) == (
        "9780141036144",
        pd.Timestamp("2024-03-01 13:05"),
    )
    with pytest.raises(hr.HyperrecError, match=r"'sku'.*rounded"):
        hr.load(workbook(tmp_path / "b.xlsx", Orders=LOG.assign(sku=1234567890123456789)))


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array(tmp_path, indent):
    LOG.to_json(tmp_path / "a.json", orient="records", date_format="iso", indent=indent)
    assert dated(hr.load(tmp_path / "a.json")) == EXPECTED


def test_sparks_folders(tmp_path):
    LOG.astype({"date": "str"}).to_parquet(
        tmp_path / "interactions.parquet", partition_cols=["date"]
    )
    write(tmp_path, {"items.parquet/_SUCCESS": "", "items.parquet/.part-0.parquet.crc": "x"})
    write(tmp_path, {"items.parquet/_temporary/part-9.parquet": "half"})
    for number, ids in enumerate([["007", "tent"], [], ["NA"]]):
        part = pd.DataFrame({"sku": ids, "brand": f"B{number}"})
        part.to_parquet(tmp_path / f"items.parquet/part-{number}.snappy.parquet")
    data = hr.load(tmp_path)
    assert dated(data) == dated(hr.load(tmp_path / "interactions.parquet")) == EXPECTED
    assert data.items["brand"].tolist() == ["B0", "B2", "B0"]
    (tmp_path / "interactions.parquet").rename(tmp_path / "log")
    assert dated(hr.load(tmp_path / "log")) == EXPECTED


@pytest.mark.parametrize(
    "name", ["%Y-%m-%d.csv", "orders_%b_%d.csv.gz", "interactions/%d.csv", "%Y/%m/%d/orders.csv"]
)
def test_daily_files_as_a_folder_or_a_glob(tmp_path, name):
    for day, rows in LOG.groupby("date"):
        file = tmp_path / day.strftime(name)
        file.parent.mkdir(parents=True, exist_ok=True)
        # The export changed its spelling on one day, and wrote floats on another.
        rows = rows.rename(columns={"Customer ID": "customer_id"}) if day.day == 10 else rows
        rows.astype({"Customer ID": float} if day.day == 1 else {}).to_csv(file, index=False)
    assert dated(hr.load(tmp_path / "**" / "*.csv*")) == EXPECTED
    data = hr.load(write(tmp_path, {"products.csv": "sku,brand\n007,A\ntent,A\nNA,B\n"}))
    assert dated(data) == EXPECTED
    assert data.items["brand"].tolist() == ["A", "B", "A"]


def test_days_without_orders_inside_the_folder_that_a_zip_makes(tmp_path):
    files = {"1.csv": LOG.to_csv(), "2.csv": "\n", "3.json": "[]", "4.csv": LOG[:0].to_csv()}
    files["products.csv"] = "sku,brand\n007,A\ntent,A\nNA,B\n"
    write(tmp_path / "shop", files)
    data = hr.load(tmp_path)
    assert (dated(data), data.items["brand"].tolist()) == (EXPECTED, ["A", "B", "A"])


@pytest.mark.parametrize(
    ("files", "path", "cause"),
    [
        ({"sales.csv": "user,item\n1,2", "returns.csv": "user,item\n1,2"}, "", "could each be"),
        ({"1.csv": "user,item\n1,2", "2.csv": "item,size\n1,2"}, "*.csv", "not parts of one"),
        ({"_delta_log/0.json": "{}", "part-0.csv": "user,item\n1,2"}, "", "Delta"),
        ({"a.csv": "Kunde,Ware,Menge\nx,y,1"}, "", "Kunde, Ware, Menge.*--user"),
        ({"a.csv": "User_ID,Ware,Stars\nx,y,1"}, "a.csv", "among User_ID, Ware, Stars"),
        ({"a.csv": "Session ID,sku\nx,y"}, "a.csv", "--user 'Session ID'"),
        ({"train.csv": "uid,iid,Stars\n1,2,3", "test.csv": "uid,iid,Stars\n1,2,x"}, "", "'Stars'"),
        ({"interactions.csv": "uid,iid\n1,2", "items.csv": "Nr,a\n2,x\n2,y"}, "", "column 'Nr'"),
        ({"interactions.csv": "uid,iid\n1,2", "items.xls": "x"}, "", "items.xls is named as"),
        ({"log.csv": "uid,iid\n1,2", "products.csv.zip": "x"}, "", "zip is named as the items"),
        ({"log.csv": "uid,iid\n1,2", "products.csv": "2,5\n3,6"}, "", "--header items="),
        ({"a.json": '[{"uid": 1, "iid": 2, "Stars": Infinity}]'}, "a.json", "'Stars': infinity"),
        ({"a.json": "[]"}, "a.json", "it is empty"),
        ({"interactions.csv": "uid,iid\n1,2", "items.parquet/0_0": "x"}, "", "holds no rows"),
        ({"interactions.csv": "uid,iid\n1,2", "interactions_2.csv": "uid,iid\n1,3"}, "", "both"),
        ({"a.csv": MANY, "a (1).csv": MANY + "\n9,9"}, "", "would count twice"),
        ({"a.csv": "Uid,iid,Visit ID\nNULL,1,a\nNULL,2,a\nNULL,1,b"}, "", "'Uid'.*'Visit ID'"),
        ({"a.csv": "uid,iid,Stars\n1,2,\uff12"}, "a.csv", "'Stars'.*not a number"),
        ({}, "*.csv", "does not exist"),
    ],
)
def test_a_refusal_names_the_files_own_columns(tmp_path, files, path, cause):
    with pytest.raises(hr.HyperrecError, match=cause):
        hr.load(write(tmp_path, files) / path)


@pytest.mark.parametrize("separator", [",", "\t", "::", " "])
def test_columns_named_by_position_lose_no_row(tmp_path, separator):
    path = write(tmp_path, {"a.base": "196,242,x\n186,product,y\n".replace(",", separator)})
    data = hr.load(path / "a.base", header=["user", "item", ""])
    assert pairs(data) == [("186", "product"), ("196", "242")]
    with pytest.raises(hr.HyperrecError, match=r"gives 2 names.*3 cells"):
        hr.load(path / "a.base", header=["user", "item"])


@pytest.mark.parametrize(
    ("text", "user", "item"),
    [("196,242\n186,302", "196", "242"), ("u1,tea\nu2,cup", "u1", "tea"), ("a,b\na,c", "a", "b")],
)
def test_a_row_of_data_is_never_taken_for_the_header(tmp_path, text, user, item):
    for options in ({}, {"user": user, "item": item}):
        with pytest.raises(hr.HyperrecError, match="--header"):
            hr.load(write(tmp_path, {"a.csv": text}) / "a.csv", **options)


def test_a_catalogue_without_a_header(cli, tmp_path):
    write(tmp_path, {"a.csv": "ann,p1\nbob,p2\n", "b.csv": "p1,Nike\np2,Nike\np3,Puma\n"})
    command = ("inspect", "a.csv", "--items", "b.csv", "--header", "user,item", "--json")
    assert "--header items=" in cli(*command)[2]
    facts = json.loads(cli(*command, "--header", "items=item,brand")[1])
    assert (facts["interactions"], facts["items"]) == (2, 3)


FLAGS = "|0|0|0|1|1" + "|0" * 14
MOVIELENS = {
    "100k": {
        "u.data": "196\t1\t3\t881250949\n186\t2\t4\t891717742\n",
        "u.item": f"1|Léon (1995)|01-Jan-1995||http://a.example{FLAGS}\n".encode("latin-1")
        + f'2|"Two" Films (1995)|01-Feb-1995||http://b.example{FLAGS}\n'.encode(),
        "u.user": "186|39|F|executive|00000\n196|49|M|writer|55105\n",
        "u1.base": "196\t1\t3\t881250949\n",
        "u1.test": "186\t2\t4\t891717742\n",
        "u.genre": "unknown|0\n",
        "README": "",
    },
    "1m": {
        "ratings.dat": "196::1::3::881250949 \n186::2::4::891717742\n",
        "movies.dat": "1::Léon (1995)::Animation|Children's\n2::Two, Or: 3 (1995)::Drama\n".encode(
            "latin-1"
        ),
        "users.dat": "186::F::1::10::48067\n196::M::56::16::70072\n",
        "tags.dat": "196::1::excellent!::1215184630\n",
    },
    "latest": {
        "ratings.csv": "userId,movieId,rating,timestamp\n196,1,3,881250949\n186,2,4,891717742\n",
        "movies.csv": "movieId,title,genres\n1,Léon (1995),Animation|Children's\n2,Two,Drama\n",
        "tags.csv": "userId,movieId,tag,timestamp\n196,2,funny,1445714994\n",
        "links.csv": "movieId,imdbId,tmdbId\n1,0114709,862\n",
    },
}


@pytest.mark.parametrize("name", MOVIELENS)
def test_movielens_as_downloaded(tmp_path, name):
    data = hr.load(write(tmp_path, MOVIELENS[name]))
    assert dated(data) == [("186", "2", "04-04"), ("196", "1", "12-04")]
    assert data.interactions["rating"].tolist() == [4, 3]
    assert data.items.loc[0, ["title", "genres"]].tolist() == [
        "Léon (1995)",
        "Animation|Children's",
    ]
    assert not data.tables
    assert name == "latest" or data.users["gender"].tolist() == ["F", "M"]


def test_amazons_reviews_of_2023(tmp_path):
    review = {"rating": 5, "title": "Wow", "text": "Fine tea", "timestamp": 1588687728923}
    reviews = [review | {"asin": f"B{n}", "parent_asin": "P1", "user_id": f"U{n}"} for n in (1, 2)]
    write(tmp_path, {"Tea.jsonl.gz": gzip.compress(lines(*reviews).encode())})
    data = hr.load(tmp_path)
    assert pairs(data) == [("U1", "P1"), ("U2", "P1")]
    assert data.interactions["review"].tolist() == ["Fine tea"] * 2
    assert list(data.items) == ["item"]
    write(tmp_path, {"meta_Tea.jsonl": lines({"title": "Green tea", "parent_asin": "P1"})})
    assert hr.load(tmp_path).items["title"].tolist() == ["Green tea"]


def test_yelps_folder(tmp_path):
    ids = {"user_id": "u-1", "business_id": "b_1", "date": "2018-07-07 22:09:11"}
    tables = {
        "review": [{"review_id": "r", **ids, "stars": 3.0, "text": "Good soup"}],
        "tip": [ids | {"text": "Go early"}],
        "business": [{"business_id": "b_1", "name": "Soups"}],
        "user": [{"user_id": f"u-{n}", "friends": f"u-{3 - n}, u-9"} for n in (1, 2)],
        "checkin": [{"business_id": "b_1", "date": "2020-03-13 21:10:56, 2020-06-02 22:18:06"}],
    }
    files = {f"yelp_academic_dataset_{name}.json": lines(*x) for name, x in tables.items()}
    data = hr.load(write(tmp_path, files))
    found = data.interactions.loc[0, ["user", "item", "rating", "review"]]
    assert found.tolist() == ["u-1", "b_1", 3, "Good soup"]
    assert (data.items["name"][0], data.columns[-1].kind) == ("Soups", "ignore")


def test_instacarts_orders_are_joined_to_their_lines(tmp_path):
    files = {
        "orders.csv": "order_id,user_id,order_number,days_since_prior_order\n5,1,2,7\n6,1,1,\n",
        "order_products__prior.csv": "order_id,product_id,reordered\n6,30,0\n6,31,0\n",
        "order_products__train.csv": "order_id,product_id,reordered\n5,30,1\n",
        "products.csv": "product_id,product_name,aisle_id\n30,Tea,1\n31,Cup,1\n",
        "aisles.csv": "aisle_id,aisle\n1,drinks\n",
    }
    data = hr.load(write(tmp_path, files))
    found = data.interactions[["user", "item", "basket", "position"]].to_numpy().tolist()
    assert found == [["1", "30", "6", 1], ["1", "31", "6", 1], ["1", "30", "5", 2]]
    assert data.items["product_name"].tolist() == ["Tea", "Cup"]


@pytest.mark.parametrize(
    ("header", "meanings"),
    [
        ("Invoice,StockCode,Description,Customer ID", "basket item - user"),
        ("Name,Email,Lineitem name,Lineitem sku,Id", "basket user - item -"),
        ("Order Number,Email (Billing),SKU,Item #,Item Name", "basket user item - -"),
        ("customer_id,billing_email,order_id,order_number,sku", "user - basket - item"),
        ("user_pseudo_id,ga_session_id,item_id,item_name", "user session item -"),
        ("visitorid,itemid,transactionid", "user item basket"),
        ("user_id,product_id,user_session,name", "user item session -"),
    ],
)
def test_the_column_names_of_shops_exports(header, meanings):
    names = header.split(",")
    found = hr.Dataset(pd.DataFrame([names], columns=names)).interactions
    expected = {m: name for name, m in zip(names, meanings.split(), strict=True) if m != "-"}
    assert found.filter(["user", "item", "basket", "session"]).iloc[0].to_dict() == expected


def test_what_an_order_says_on_its_first_line_holds_for_all(tmp_path):
    text = "Name,Email,Financial Status,Lineitem sku\n#1,a,paid,x\n#1,,,y\n#2,,paid,x\n#3,b,,z\n"
    found = hr.load(write(tmp_path, {"a.csv": text}) / "a.csv").interactions
    assert found[["user", "item", "Financial Status"]].fillna("").to_numpy().tolist() == [
        ["a", "x", "paid"],
        ["a", "y", "paid"],
        ["b", "z", ""],
    ]


def test_the_toml_beside_a_single_file(tmp_path):
    toml = 'user = "who"\nitem = "what"\nignore = ["cost", "margin"]\n[columns.item]\nsize = "list"'
    write(tmp_path, {"a.csv": "who,what,cost\nann,tea,3\n", "dataset.toml": toml})
    data = hr.load(tmp_path / "a.csv")
    assert data.interactions.to_numpy().tolist() == [["ann", "tea"]]
    assert pairs(hr.load(tmp_path / "a.csv", user="what", item="who")) == [("tea", "ann")]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda rows: {"orders": rows},
        lambda rows: {"count": 4, "links": [{"rel": "next"}], "data": {"items": rows}},
    ],
)
def test_an_array_in_a_wrapper_is_read(tmp_path, wrap, indent):
    tables = {
        "orders.json": LOG.astype("str").to_dict("records"),
        "products.json": [{"sku": "007", "brand": "Acme"}, {"sku": "tent", "brand": "Acme"}],
    }
    write(tmp_path, {name: json.dumps(wrap(x), indent=indent) for name, x in tables.items()})
    write(tmp_path, {"orders_2.json": '{"orders": []}'})
    data = hr.load(tmp_path)
    assert dated(data) == EXPECTED
    assert data.items["brand"].count() == 2


def test_one_record_is_no_wrapper_and_two_tables_in_one_are_refused(tmp_path):
    rows = [{"user": "b", "item": "y"}]
    write(tmp_path, {"one.json": json.dumps({"user": "a", "item": "x", "earlier": rows})})
    assert pairs(hr.load(tmp_path / "one.json")) == [("a", "x")]
    write(tmp_path, {"two.json": json.dumps({"sales": rows, "returns": rows})})
    with pytest.raises(hr.HyperrecError, match="sales, returns could each be"):
        hr.load(tmp_path / "two.json")


def test_daily_files_share_one_connection_which_is_then_closed(tmp_path, monkeypatch):
    opened, connect = [], duckdb.connect
    monkeypatch.setattr(duckdb, "connect", lambda **k: opened.append(connect(**k)) or opened[-1])
    write(tmp_path, {f"orders_{day}.csv": f"user,item\nu{day},tent\n" for day in range(5)})
    assert len(hr.load(tmp_path).users) == 5
    (connection,) = opened
    with pytest.raises(duckdb.ConnectionException):
        connection.sql("select 1")
