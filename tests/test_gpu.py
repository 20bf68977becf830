"""These skip without a GPU. With `HYPERREC_STAND_IN_GPU=1`, run alone, they use a stand-in."""

import os
from pathlib import Path

import pytest
import torch
from helpers import PERSONAL_RECIPES, RECIPES, quick_fit, two_domains

import hyperrec as hr

GALLERY = Path(__file__).parent.parent / "plugins"


@pytest.fixture(scope="module")
def gpu():
    if torch.cuda.is_available():
        return "cuda"
    if not os.environ.get("HYPERREC_STAND_IN_GPU"):
        pytest.skip("needs a GPU")
    import stand_in_gpu

    return stand_in_gpu.install()


@pytest.mark.parametrize("recipe", PERSONAL_RECIPES)
def test_it_learns_a_checkerboard(board, gpu, recipe):
    run = quick_fit(board, recipe, {"train.epochs": 10}, device=gpu)
    assert run.evaluate(3)["test"]["recall@3"] > 0.7  # chance is 0.09


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [
        *((recipe, {}) for recipe in RECIPES),
        ("said", {"said.epochs": 0}),
        ("mpt", {"model.lora": 2}),
        ("fused", {"model.sequence": "gru"}),
        ("fused", {"model.sequence": "pool", "model.conv": "attention", "model.fusion": "concat"}),
    ],
)
def test_a_run_from_the_gpu_serves_alike_on_both(shop, gpu, recipe, settings, tmp_path):
    if gpu != "cuda" and ("gru" in settings.values() or (recipe, settings) == ("said", {})):
        pytest.skip("the stand-in has no GRU kernel and no sparse gradients")
    quick_fit(shop, recipe, {"train.epochs": 1} | settings, device=gpu, out=tmp_path)
    here, there = hr.load_run(tmp_path), hr.load_run(tmp_path, gpu)
    for question in ({}, {"history": ["i0001", "i0002"]}):
        scores = [run.recommend(**question)["score"].to_numpy() for run in (here, there)]
        assert scores[1] == pytest.approx(scores[0], rel=0.01, abs=0.01)  # CUDA may use TF32
    assert there.evaluate(5)["test"]["hr@5"] == pytest.approx(
        here.evaluate(5)["test"]["hr@5"], abs=0.02
    )


def test_large_tables_plug_ins_cold_items_and_warm_starts(shop, gpu, monkeypatch):
    if gpu == "cuda":
        monkeypatch.setattr("hyperrec.models.fused.plan.Plan.large_table", 0)
    monkeypatch.setattr("hyperrec.nn.task_reader._WHOLE_GRAPH", 0)
    plugins = [GALLERY / f"{n}.py" for n in ("gated_conv", "rating_features", "softmax_loss")]
    options = {"plugins": plugins, "split": "cold-items:0.1", "device": gpu}
    first = quick_fit(shop, "fused", {"train.epochs": 1}, **options)
    second = quick_fit(shop, "fused", {"train.epochs": 1}, warm_start=first, **options)
    losses = [run.manifest.log[0]["loss"]["user.interactions"] for run in (first, second)]
    assert losses[1] < losses[0]


@pytest.mark.parametrize("recipe", ["fused", "uprth", "spectral", "itemknn"])
@pytest.mark.parametrize("columns", [["weight"], ["weight", "position", "scenario"]], ids=" ".join)
def test_weights_and_scenarios_in_double_precision(gpu, recipe, columns):
    rows = two_domains().assign(weight=lambda rows: 1.5 + rows["position"] % 3)
    data = hr.Dataset(rows[["user", "item", *columns]])
    runs = [quick_fit(data, recipe, {"train.epochs": 4}, device=its) for its in ("cpu", gpu)]
    here, there = (run.evaluate(10)["test"]["hr@10"] for run in runs)
    assert there == pytest.approx(here, abs=0.15)


def test_a_backbone_pretrains(gpu, tmp_path):
    settings = {"dim": 16, "states": 4, "length": 12, "batch_size": 16, "steps": 10, "epochs": 3}
    log = hr.pretrain_mpt(tmp_path, settings=settings, device=gpu, verbose=False).log
    assert log[-1]["unseen chains"] < log[-1]["uniform"]
