import gzip
import io
import json
import subprocess
import sys
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import hyperrec as hr

UNDER_A_CAP = """
import resource, sys
import duckdb, hyperrec.data as data

used = int(open("/proc/self/statm").read().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (used + 1_500_000_000,) * 2)
for path in sys.argv[1:]:
    try:
        print(data.load(path))
    except ValueError as refusal:
        print(refusal)
"""


def nested(depth):
    return json.loads("[" * depth + "1" + "]" * depth)


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_a_file_past_a_limit_is_refused_within_little_memory(tmp_path):
    def parquet(**columns):
        rows, file = len(next(iter(columns.values()))), pa.BufferOutputStream()
        ids = {"user": pa.repeat(1, rows), "item": pa.repeat(2, rows)}
        pq.write_table(pa.table(ids | columns), file, compression="zstd", store_schema=False)
        return file.getvalue().to_pybytes()

    def workbook(cells, padding=0):
        book, file = openpyxl.Workbook(), io.BytesIO()
        for place, value in {"A1": "user", "B1": "item", **cells}.items():
            book.active[place] = value
        book.save(file)
        with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("xl/padding.xml", b" " * padding)
        return file.getvalue()

    long, record = "x" * 9_000_000, '{{"user": 1, "item": 2, "{}": {}}}\n'.format
    repeated = pa.DictionaryArray.from_arrays(pa.repeat(0, 50_000), [long[:1_000_000]])
    files = {
        "50 GB.csv.gz": (gzip.compress(b"0" * 10**7) * 5000, "unpack"),
        "50 GB.parquet": (parquet(review=repeated), "unpack"),
        "lists.parquet": (
            parquet(tags=pa.ListArray.from_arrays(range(50_001), repeated)),
            "unpack",
        ),
        "gaps.jsonl": ("".join(record(n % 4000, 1) for n in range(10**5)), "unpack"),
        "padded.xlsx": (workbook({}, padding=260_000_000), "unpack"),
        "corner.xlsx": (workbook({"ZZ1000000": 1}), "unpack"),
        "wide.xlsx": (workbook({"XFD1": 1}), "5,000 columns"),
        "long.json": ("[" + record("a", f'"{long}"') + "]", "8,000,000 bytes"),
        "deep.json": ("[" * 10**5 + "]" * 10**5, "32 deep"),
        "long.csv": (f"user,item\n1,{long}\n", "8,000,000 bytes"),
        "long.jsonl": (record("a", f'"{long}"'), "8,000,000 bytes"),
        "long.parquet": (parquet(review=[long]), "8,000,000 bytes"),
        "wide.csv": ("user,item," + ",".join(map(str, range(10**6))), "5,000 columns"),
        "wide.jsonl": ("".join(record(n, 1) for n in range(10**5)), "5,000 columns"),
        "wide.parquet": (parquet(**{str(n): [1] for n in range(5000)}), "5,000 columns"),
        "deep.jsonl": (record("a", "[" * 10**5 + "]" * 10**5), "32 deep"),
        "deep.parquet": (parquet(a=[nested(35)]), "32 deep"),
    }
    for name, (content, _) in files.items():
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    line = [sys.executable, "-c", UNDER_A_CAP, *files]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert not done.stderr
    for (name, (_, cause)), message in zip(files.items(), done.stdout.splitlines(), strict=True):
        assert name in message
        assert cause in message


@pytest.mark.parametrize("form", ["csv.gz", "jsonl", "parquet"])
def test_what_users_really_bring_is_within_the_limits(tmp_path, form):
    columns = {"user": "u", "item": "i", "review": '[{"' * 1_000_000, "tags": [nested(5)]}
    frame = pd.DataFrame(columns | {f"word {n}": 0 for n in range(300)})
    if form == "jsonl":
        frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    else:
        getattr(frame, f"to_{form.removesuffix('.gz')}")(tmp_path / f"a.{form}")
    assert hr.load(tmp_path / f"a.{form}").interactions["review"][0] == columns["review"]
