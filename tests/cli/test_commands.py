import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from helpers import AWKWARD_IDS, quick_fit

import hyperrec as hr

GALLERY = Path(__file__).parents[2] / "tasks"


@pytest.fixture(scope="module")
def two_rows(tmp_path_factory):
    """A folder with `a.csv`, and its runs `popular` and `uprth`."""
    folder = tmp_path_factory.mktemp("two-rows")
    (folder / "a.csv").write_text("user,item\na,1\nb,2\n")
    for recipe in ("popular", "uprth"):
        quick_fit(folder / "a.csv", recipe, out=folder / recipe)
    return folder


def test_the_main_job(cli, shop_folder, shop):
    status, out, _ = cli("inspect", shop_folder, "--json", "--task", GALLERY / "same_day.py")
    facts = json.loads(out)
    assert (status, facts["users"], facts["items"], facts["interactions"]) == (
        0,
        150,
        100,
        len(shop.interactions),
    )
    assert facts["tasks"][-1]["name"] == "same_day"
    assert "item.brand" in cli("inspect", shop_folder)[1]

    Path("small.toml").write_text('recipe = "uprth"\n[model]\ndim = 8\n[train]\nepochs = 9')
    options = [
        "--recipe",
        "small.toml",
        "--set",
        "train.epochs=2",
        "--task",
        GALLERY / "same_day.py",
    ]
    status, out, _ = cli("train", shop_folder, "--out", "run", *options)
    run = hr.load_run("run")
    assert status == 0
    assert "test: popular" in out
    assert max(record["epoch"] for record in run.manifest.log) == 2
    assert "same_day" in run.manifest.log[0]["loss"]
    assert "already finished" in cli("train", shop_folder, "--out", "run", "--resume", *options)[2]

    figures = json.loads(cli("evaluate", "run", "--json")[1])
    assert figures["test"] == run.evaluate()["test"]
    assert set(figures["test"]["scenarios"]) == {"app", "web"}
    assert figures["not_split"] == ["accessories", "clubs", "friends"]
    assert "ndcg@5" in cli("evaluate", "run", "-k", 5)[1]

    assert cli("recommend", "run", "-k", 3, "--out", "out/top.csv")[:2] == (0, "")
    expected = run.recommend(k=3).drop(columns="fallback")
    pd.testing.assert_frame_equal(pd.read_csv("out/top.csv"), expected, check_dtype=False)
    assert cli("export", "run", "--out", "out")[0] == 0
    assert len(pd.read_parquet("out/item.parquet")["vector"][0]) == 8


def test_a_task_may_print_and_import_a_neighbour(cli, shop_folder):
    Path("mine").mkdir()
    Path("mine/neighbour.py").write_text("NAME = 'all'")
    Path("mine/t.py").write_text(
        "import hyperrec as hr, neighbour\nprint('loading')\n@hr.task('item')\ndef t(train):\n"
        "    print('running')\n    return train.items.assign(hyperedge=neighbour.NAME)"
    )
    _, out, said = cli("inspect", shop_folder, "--json", "--task", "mine/t.py")
    assert json.loads(out)["tasks"][-1]["memberships"] == 100
    assert said == "loading\nrunning\n"


def test_csv_holds_ids_verbatim_unless_a_spreadsheet_would_run_them(cli):
    plain, formulas = (
        [*AWKWARD_IDS, "-a9x", "@ann", 'say "hi"', "a\nb"],
        ["=1+1", "@SUM(A1)", "-2|cmd"],
    )
    frame = pd.DataFrame({"user": "a", "item": plain + formulas})
    quick_fit(hr.Dataset(frame, users=pd.DataFrame({"user": ["a", "[red]new"]})), "popular").save(
        "run"
    )
    _, _, said = cli("recommend", "run", "-k", 50, "--out", "top.csv")
    with Path("top.csv").open(newline="", encoding="utf-8") as file:
        assert {row["item"] for row in csv.DictReader(file)} == {
            *plain,
            *(f"'{f}" for f in formulas),
        }
    assert "3 cells" in said
    assert "Parquet" in said
    assert "fallback" in said
    assert "[red]new" in said
    cli("recommend", "run", "-k", 50, "--out", "top.parquet", "--mark-fallback")
    assert set(pd.read_parquet("top.parquet").query("fallback")["item"]) == {*plain, *formulas}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train missing --out new", "missing does not exist"),
        ("train a.csv", "--out"),
        ("train a.csv --out new --sed 1", "--sed"),
        ("train a.csv --out new --seed x", "--seed"),
        ("train a.csv --out new --seed -1", "seed"),
        ("train a.csv --out new --user who", "no column 'who'"),
        ("train a.csv --out new --recipe bert", "'bert' is not a recipe"),
        ("train a.csv --out new --recipe a.csv", "not valid TOML"),
        ("train a.csv --out new --set train.epoch=3", "no setting 'train.epoch'"),
        ("train a.csv --out new --set train.epochs=-1", "train.epochs"),
        ("train a.csv --out new --set train=1", "train"),
        ("train a.csv --out new --set model.fusion=max", "'attention'"),
        ("train a.csv --out new --set epochs", "KEY=VALUE"),
        ("train a.csv --out new --split last", "timestamp"),
        ("train a.csv --out new --device abacus", "abacus"),
        ("train a.csv --out new --encoding morse", "morse"),
        ("train a.csv --out new --task missing.py", "missing.py"),
        ("train a.csv --out new --task broken.py", "SyntaxError"),
        ("train a.csv --out new --task empty.py", "defines no task"),
        ("train a.csv --out run", "already holds a run"),
        ("train a.csv --out a.csv", "is a file"),
        ("inspect run", "no interactions file"),
        ("evaluate missing", "not a run"),
        ("recommend run -k 0", "k must be"),
        ("explain run nobody x", "no user 'nobody'"),
        ("recommend run --out run", "is a folder"),
        ("recommend run --out a.csv/top.csv", "a.csv"),
        ("recommend run --out run/nodes.parquet", "part of a saved run"),
        ("recommend run --out top.csv.gz", ".csv or a .parquet"),
        ("train a.csv --out new --set model.dim=100000000000000", "out of memory"),
        ("export run --out new", "no embeddings"),
        ("frobnicate", "frobnicate"),
    ],
)
def test_a_fault_gets_one_line_and_leaves_nothing(cli, two_rows, arguments, cause):
    shutil.copy(two_rows / "a.csv", ".")
    shutil.copytree(two_rows / "popular", "run")
    Path("broken.py").write_text("def f(:\n")
    Path("empty.py").write_text("")
    status, out, said = cli(*arguments.split())
    assert (status > 0, out, said.count("\n")) == (True, "", 1)
    assert cause in said
    assert not Path("new").exists()


@pytest.mark.slow
def test_the_demo_beats_popularity_and_keeps_an_earlier_demo(cli):
    Path("hyperrec-demo").mkdir()
    status, out, _ = cli("demo")
    manifest = hr.load_run("hyperrec-demo-2/run").manifest
    assert status == 0
    assert manifest.metrics["test"]["ndcg@10"] > 3 * manifest.popularity["test"]["ndcg@10"]
    for shown in ("item.follows.web", "test: popular", "is offered", "item.parquet"):
        assert shown in out
    assert len(pd.read_parquet("hyperrec-demo-2/embeddings/item.parquet")) == 600


@pytest.mark.parametrize(
    "arguments", ["--help", "inspect a.csv", "evaluate run", "export run --out out"]
)
@pytest.mark.slow
def test_light_commands_do_not_import_torch(tmp_path, two_rows, arguments):
    shutil.copy(two_rows / "a.csv", tmp_path)
    shutil.copytree(two_rows / "uprth", tmp_path / "run")
    line = [sys.executable, "-X", "importtime", "-m", "hyperrec", *arguments.split()]
    imported = subprocess.run(line, cwd=tmp_path, check=True, capture_output=True, text=True).stderr
    assert " typer\n" in imported
    assert " torch\n" not in imported
