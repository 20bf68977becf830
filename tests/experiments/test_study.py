"""Studies, ablations and searches."""

import shutil
import subprocess
import tomllib

import numpy as np
import pandas as pd
import pytest
from helpers import checkerboard, interrupted, quick_fit

import hyperrec as hr

QUICK = {"settings": {"train.epochs": 3}, "verbose": False}


def overall(comparison, metric="ndcg@10"):
    return comparison.results.query("slice == 'all' and metric == @metric").set_index("model")


def test_the_better_model_is_named_in_either_order(board):
    ahead, behind = (
        overall(hr.study(board, m, verbose=False))
        for m in (["popular", "itemknn"], ["itemknn", "popular"])
    )
    assert ahead["difference_low"]["itemknn"] > 0 > behind["difference_high"]["popular"]
    assert ahead["p_holm"]["itemknn"] == behind["p_holm"]["popular"] < 1e-6
    assert list(ahead["seeds"]) == [1, 1]  # they draw nothing


def test_means_and_slices_agree_with_evaluate_and_with_counting(shop, tmp_path):
    found = hr.study(
        shop, ["sasrec"], seeds=2, out=tmp_path, split="cold-items:0.05", part="valid", **QUICK
    )
    runs = [hr.load_run(tmp_path / "runs" / "sasrec" / f"seed-{seed}") for seed in (0, 1)]
    figures = [run.evaluate()["valid"]["ndcg@10"] for run in runs]
    assert list(overall(found).iloc[0][["mean", "seed_sd"]]) == pytest.approx(
        [np.mean(figures), np.std(figures, ddof=1)]
    )
    rows = found.results.query("metric == 'ndcg@10'").set_index("slice")
    for kinds in ("items", "histor", "scenario"):
        parts = rows[rows.index.str.contains(kinds)]
        assert parts["queries"].sum() == 150
        assert parts["mean"] @ parts["queries"] / 150 == pytest.approx(np.mean(figures))
    events = runs[0].contents.tables["events"]
    counts = events.query("part == 'train'")["item"].value_counts()
    head = events.query("part == 'valid'")["item"].isin(counts.index[counts > counts.quantile(0.8)])
    assert rows["queries"]["head items"] == head.sum()
    tested = hr.compare({"sasrec": runs}).results.groupby("slice")["queries"].first()
    assert tested["cold items"] == tested["all"]


def test_a_study_resumes_and_retrains_only_what_changed(board, tmp_path):
    models = {"A/b": "sasrec", "a b": "sasrec model.dim=8"}
    whole = hr.study(board, models, seeds=2, **QUICK)
    with interrupted(2):
        hr.study(board, models, seeds=2, out=tmp_path, **QUICK)
    assert hr.study(board, models, seeds=2, out=tmp_path, **QUICK).results.equals(whole.results)
    written = {path: path.stat().st_mtime_ns for path in tmp_path.glob("runs/*/*/run.json")}
    models["a b"] = "sasrec model.dim=16"
    with pytest.raises(hr.HyperrecError, match=r"model\.dim changed.*--overwrite"):
        hr.study(board, models, seeds=2, out=tmp_path, **QUICK)
    hr.study(board, models, seeds=2, out=tmp_path, overwrite=True, **QUICK)
    assert sorted(path.stat().st_mtime_ns == time for path, time in written.items()) == [0, 0, 1, 1]


def test_runs_of_other_protocols_are_refused(board):
    first = quick_fit(board, "popular", split="random")
    frame = first.contents.tables["events"].rename(columns={"part": "split"})
    assert hr.compare({"a": first, "b": quick_fit(hr.Dataset(frame), "itemknn")})
    for other, cause in [
        (quick_fit(board, "popular", split="random", split_seed=1), "splits differ"),
        (quick_fit(hr.Dataset(frame, repeats=True), "popular"), "masking"),
        (
            quick_fit(hr.Dataset(frame, pd.DataFrame({"item": ["i0", "new"]})), "popular"),
            "catalogues",
        ),
        ([first, first], "one run twice"),
        ([first, quick_fit(board, "itemknn", split="random", seed=1)], "more than their seed"),
    ]:
        with pytest.raises(hr.HyperrecError, match=cause):
            hr.compare({"a": first, "b": other})


@pytest.mark.parametrize(
    ("models", "options", "cause"),
    [
        (["popular", "fusd"], {}, "not a recipe"),
        (["popular", "uprth model.dmi=3"], {}, "no setting 'model.dmi'"),
        (["popular", "uprth model.conv=gcn"], {}, "model.conv is one of"),
        (["popular", "uprth without=genre"], {}, "no task or plug-in 'genre', only item.genre"),
        (["popular", "uprth dim"], {}, "is written as"),
        (["popular", "ubert"], {}, "needs a `review` column"),
        (["popular", "popular"], {}, "one name"),
        (["popular"], {"settings": {"model.dim": 8}}, "no recipe here takes"),
        (["popular", "said"], {"settings": {"model.text": "none"}}, "needs item text"),
        (["popular"], {"metrics": ["auc"]}, "a metric is"),
        (["popular"], {"split": "none"}, "no test rows"),
    ],
)
def test_a_mistake_is_refused_before_any_training(board, tmp_path, models, options, cause):
    with pytest.raises(hr.HyperrecError, match=cause):
        hr.study(board, models, out=tmp_path / "study", **options)
    assert not (tmp_path / "study").exists()


def test_the_commands_write_tables_in_which_names_stay_text(shop_folder, cli, tmp_path):
    name = r"[50% & _x_ | <b> \input{a} #1 ^~$ α"
    status, out, _ = cli(
        "study", shop_folder, "--out", "s", "--recipe", "popular", "--recipe", f"{name}: itemknn"
    )
    assert (status, name in out) == (0, True)
    assert list(pd.read_csv("s/results.csv")["model"].unique()) == ["popular", name]
    assert (
        r"| \[50% \& \_x\_ \| \<b\> \\input{a} #1 ^\~\$ α | 1 | **0."
        in (tmp_path / "s/results.md").read_text()
    )
    table = (tmp_path / "s/results.tex").read_text()
    assert (
        r"{[}50\% \& \_x\_ \textbar{} \textless{}b\textgreater{} \textbackslash{}input\{a\}"
        in table
    )
    if shutil.which("pdflatex"):
        page = r"\documentclass{article}\usepackage{booktabs}"
        page += r"\begin{document}\input{s/results}\end{document}"
        subprocess.run(["pdflatex", "-halt-on-error", page], check=True, capture_output=True)
    (other,) = tmp_path.glob("s/runs/50*")
    (tmp_path / "results.tex").write_text("my paper")
    assert "not a table of hyperrec's" in cli("compare", other, "--out", ".")[2]
    assert cli("compare", "popular=s/runs/popular/seed-0", f"{name}={other}")[1] == out
    assert (
        "holds other files"
        in cli("study", shop_folder, "--out", "s/runs", "--recipe", "popular")[2]
    )


def test_ablate_tells_the_signal_from_noise(tmp_path, cli):
    frame, items = checkerboard(users=600, items=400, each=3, groups=40)
    (tmp_path / "data").mkdir()
    frame.drop(columns="position").to_csv("data/interactions.csv", index=False)
    items.assign(noise=np.random.default_rng(0).permutation(items["genre"])).to_csv(
        "data/items.csv", index=False
    )
    assert (
        cli("ablate", "data", "--out", "a", "--shuffle", "--seeds", 2, "--set", "train.epochs=3")[0]
        == 0
    )
    table = pd.read_csv("a/ablation.csv", index_col="task")
    assert list(table.index) == ["item.genre", "item.noise"]
    for prefix in ("", "shuffled_"):
        assert table[f"{prefix}low"]["item.genre"] > 0.1
        assert (
            table[f"{prefix}p_holm"]["item.genre"] < 0.05 < table[f"{prefix}p_holm"]["item.noise"]
        )
    whole, shuffled = (
        hr.load_run(next(tmp_path.glob(f"a/runs/{name}*/seed-0"))).contents.memberships(
            "item.genre"
        )
        for name in ("all", "shuffled-item-genre")
    )
    assert np.array_equal(whole.hyperedge, shuffled.hyperedge)
    assert (whole.node != shuffled.node).mean() > 0.8


def test_tune_finds_a_better_setting_without_the_test_rows_and_resumes(tmp_path, cli):
    frame = checkerboard()[0]
    frame["split"] = frame["position"].map({6: "valid", 7: "test"}).fillna("train")
    frame.to_csv("rows.csv", index=False)
    command = "tune", "rows.csv", "--out", "t", "--recipe", "itemknn", "--set", "model.neighbours=1"
    space = {"model.neighbours": "1..30", "model.shrink": "0,10"}
    spaces = [part for key, text in space.items() for part in ("--space", f"{key}={text}")]
    assert cli(*command, *spaces, "--trials", 3)[0] == cli(*command, *spaces, "--trials", 8)[0] == 0
    trials = pd.read_csv("t/trials.csv")
    other = hr.Dataset(
        frame.assign(item=frame["item"].mask(frame["split"] == "test", "i0")), repeats=False
    )
    unbroken = hr.tune(
        other, "itemknn", space, trials=8, settings={"model.neighbours": 1}, verbose=False
    )
    assert list(trials["ndcg@10"]) == pytest.approx(list(unbroken.trials["ndcg@10"]))
    best = hr.fit("rows.csv", "t/best.toml", verbose=False).evaluate()["valid"]["ndcg@10"]
    assert best == pytest.approx(trials["ndcg@10"].max())
    assert best > trials["ndcg@10"][0] + 0.05
    assert (
        tomllib.loads((tmp_path / "t/best.toml").read_text())["model"]["neighbours"]
        == unbroken.best["model.neighbours"]
    )
    assert "another search" in cli(*command, "--space", "model.shrink=1..2")[2]
    assert "no setting 'model.k'" in cli(*command, "--space", "model.k=1..2")[2]


@pytest.mark.parametrize("recipe", ["fused", "uprth", "lightgcn", "itemknn", "transitions"])
def test_each_default_space_can_be_searched(board, recipe):
    assert hr.tune(board, recipe, trials=1, **QUICK).trials["ndcg@10"].notna().sum() == 2
