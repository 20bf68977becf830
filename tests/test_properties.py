"""Whatever is written comes back: through each reader, and through a saved run."""

import csv
import gzip
import io
import json
import tempfile
from datetime import datetime
from pathlib import Path

import pandas as pd
from helpers import AWKWARD_IDS
from hypothesis import given, settings
from hypothesis import strategies as st

import hyperrec as hr

texts = st.text(st.sampled_from("aZ09 é€,;|\"'\t#\\-"), min_size=1, max_size=8)
ids = st.sampled_from(AWKWARD_IDS) | texts.filter(lambda text: text == text.strip())
times = st.datetimes(datetime(1980, 1, 1), datetime(2037, 1, 1)).map(
    lambda time: time.replace(microsecond=0)
)
events = st.lists(st.tuples(ids, ids, st.integers(0, 50), times), min_size=1, max_size=12)
SPELLINGS = {
    "ISO": datetime.isoformat,
    "seconds": lambda time: pd.Timestamp(time).value // 10**9,
    "milliseconds": lambda time: pd.Timestamp(time).value // 10**6,
    "by name": lambda time: time.strftime("%d %b %Y %H:%M:%S"),
}
HEADER = ["user", "item", "rating", "timestamp"]
MARKS = ["NA", "null", "0", "-", "--", "00", "000", "-9", "-99", "99", "999", "9999"]
"""In most of a log's rows, these would stand for nobody."""


def read_back(name, raw):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_bytes(raw)
        data = hr.load(Path(folder, name), real_ids=MARKS)
    return sorted(data.interactions.itertuples(index=False, name=None))


def meant(rows):
    return sorted((user, item, tenths / 10, time) for user, item, tenths, time in rows)


@given(
    events,
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(".,"),
    st.sampled_from(list(SPELLINGS)),
    st.sampled_from(["", "Orders of May\n\n"]),
)
def test_delimited_text(rows, separator, encoding, end, quoting, mark, spelling, title):
    file = io.StringIO()
    writer = csv.writer(file, delimiter=separator, lineterminator=end, quoting=quoting)
    writer.writerow(name.title() for name in HEADER)
    for user, item, tenths, time in rows:
        writer.writerow(
            [user, item, f"{tenths // 10}{mark}{tenths % 10}", SPELLINGS[spelling](time)]
        )
    assert read_back("a.csv", (title + file.getvalue()).encode(encoding)) == meant(rows)


@given(events, st.sampled_from(list(SPELLINGS)), st.booleans())
def test_json_lines_and_parquet(rows, spelling, escaped):
    cells = [
        (user, item, rating, SPELLINGS[spelling](time)) for user, item, rating, time in meant(rows)
    ]
    lines = (json.dumps(dict(zip(HEADER, row, strict=True)), ensure_ascii=escaped) for row in cells)
    assert read_back("a.jsonl.gz", gzip.compress("\n".join(lines).encode())) == meant(rows)
    assert read_back("a.parquet", pd.DataFrame(cells, columns=HEADER).to_parquet()) == meant(rows)


@settings(max_examples=20)
@given(events, st.sampled_from(["fused", "lightgcn", "spectral", "itemknn"]))
def test_a_saved_run_answers_as_it_did(rows, recipe):
    data = hr.Dataset(pd.DataFrame(rows, columns=HEADER), real_ids=MARKS)
    run = hr.fit(data, recipe, settings={"train.epochs": 1}, verbose=False)
    with tempfile.TemporaryDirectory() as folder:
        run.save(folder)
        opened = hr.load_run(folder)
    history = [rows[0][1]]
    assert opened.recommend().equals(run.recommend())
    assert opened.recommend(history=history).equals(run.recommend(history=history))
    assert opened.evaluate(3) == run.evaluate(3)
    assert set(opened.vocabulary("item").ids) == {row[1] for row in rows}
