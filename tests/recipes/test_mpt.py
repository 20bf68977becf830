import helpers
import numpy as np
import pytest
import torch
from helpers import interrupted, quick_fit

import hyperrec as hr
from hyperrec.encoders.mpt import backbone, pretraining
from hyperrec.encoders.mpt.pretraining import BackboneSettings, MarkovPretraining

TINY = {"dim": 16, "states": 4, "length": 12, "batch_size": 8, "steps": 3, "epochs": 3}
FLAGS = [word for key, value in TINY.items() for word in ("--set", f"{key}={value}")]


@pytest.fixture(autouse=True)
def few_unseen_chains(monkeypatch):
    monkeypatch.setattr(pretraining, "_UNSEEN_TOKENS", 8000)


def pretrain(out, settings=None, **options):
    settings = TINY | (settings or {})
    return hr.pretrain_mpt(out, settings=settings, seed=helpers.SEED, verbose=False, **options)


def test_it_learns_transitions_in_context(tmp_path):
    sizes = {"dim": 48, "states": 6, "length": 24, "batch_size": 48, "steps": 200, "epochs": 4}
    made = pretrain(tmp_path, sizes)
    last = made.log[-1]
    assert last["Bayes limit"] < last["unseen chains"] < last["state counts"] - 0.1
    assert made.gap_closed > 0.7


def test_a_step_in_parts_has_the_gradient_of_its_loss(monkeypatch):
    monkeypatch.setattr(pretraining, "_TOKENS_AT_ONCE", 36)
    model = MarkovPretraining(BackboneSettings(**TINY), torch.device("cpu"))

    def gradient():
        torch.manual_seed(0)
        return torch.autograd.grad(model.loss(model.unseen[:8]), list(model.parameters()))

    in_parts = gradient()
    monkeypatch.setattr(pretraining, "checkpoint", lambda f, x, use_reentrant: f(x))
    torch.testing.assert_close(in_parts, gradient())


@pytest.mark.parametrize("optimizer", ["muon", "adamw"])
def test_a_resumed_pretraining_equals_an_unbroken_one(tmp_path, optimizer, board):
    settings = {"optimizer": optimizer}
    with interrupted(2):
        pretrain(tmp_path / "a", settings)
    with pytest.raises(hr.HyperrecError, match="unfinished"):
        quick_fit(board, "mpt", {"model.backbone": str(tmp_path / "a")})
    with pytest.raises(hr.HyperrecError, match="lr changed"):
        pretrain(tmp_path / "a", settings | {"lr": 1}, resume=True)
    resumed = pretrain(tmp_path / "a", settings, resume=True)
    torch.testing.assert_close(
        resumed.weights, pretrain(tmp_path / "b", settings).weights, atol=0, rtol=0
    )
    assert len(resumed.log) == 3


def test_the_command_makes_a_backbone_and_keeps_what_exists(cli, tmp_path):
    status, out, _ = cli("pretrain-mpt", "--out", "made", *FLAGS)
    assert status == 0
    assert "Bayes limit" in out
    assert "--resume or --overwrite" in cli("pretrain-mpt", "--out", "made", *FLAGS)[2]
    assert cli("pretrain-mpt", "--out", "made", "--resume", *FLAGS)[1] == out
    assert cli("pretrain-mpt", "--out", "made", "--overwrite", "--seed", 1, *FLAGS)[1] != out
    assert "other files" in cli("pretrain-mpt", "--out", tmp_path, *FLAGS)[2]
    assert "states <= dim" in cli("pretrain-mpt", "--set", "dim=8")[2]
    assert "small, paper" in cli("pretrain-mpt", "--size", "huge")[2]


def test_the_papers_size_takes_a_step(tmp_path):
    one = {"batch_size": 1, "steps": 1, "epochs": 1}
    made = hr.pretrain_mpt(tmp_path, "paper", settings=one, verbose=False)
    assert sum(x.numel() for x in made.weights.values() if x.dim() == 2) == 4 * 7 * 256**2
    assert np.isfinite(made.log[0]["unseen chains"])


def test_the_recipe_makes_the_small_backbone_once(board, shop, monkeypatch, tmp_path):
    monkeypatch.setitem(backbone.SIZES, "small", BackboneSettings(**TINY))
    first = quick_fit(board, "mpt", {"model.backbone": "small"}, out=tmp_path)
    monkeypatch.setattr(backbone, "train", None)
    resumed = quick_fit(board, "mpt", {"model.backbone": "small"}, out=tmp_path, resume=True)
    assert resumed.embeddings().equals(first.embeddings())
    other = quick_fit(shop, "fused", {"model.sequence": "mpt", "model.distil": False})
    assert first.embeddings().shape[1] == other.embeddings().shape[1] == 16


@pytest.mark.parametrize("recipe", ["mpt", "fused"])
@pytest.mark.parametrize("rank", [0, 2])
def test_fine_tuning_leaves_the_backbone_as_it_was(shop, tmp_path, recipe, rank):
    made = pretrain(tmp_path)
    settings = {"model.sequence": "mpt", "model.backbone": str(tmp_path), "model.lora": rank}
    weights = quick_fit(shop, recipe, settings).contents.arrays["weights"]
    found = {name.replace(".base_layer", ""): x for name, x in weights.items()}
    for name, expected in made.weights.items():
        np.testing.assert_array_equal(found[f"model.history.transformer.{name}"], expected)
    assert [x.any() for name, x in found.items() if "lora_B" in name] == [True] * 8 * bool(rank)


def test_only_items_without_a_text_of_their_own_have_id_vectors(shop):
    titles = [None, "the same", "the same", *(f"number {n} of its kind" for n in range(97))]
    data = hr.Dataset(shop.interactions, shop.items[["item"]].assign(title=titles))
    runs = [
        quick_fit(data, "mpt", {"train.lr": lr, "train.weight_decay": 0}) for lr in (1e-12, 0.01)
    ]
    before, after = (run.contents.arrays["weights"]["model.tables.0.weight"] for run in runs)
    assert list(np.flatnonzero(np.abs(after - before).max(1) > 1e-6)) == [0, 1, 2]
    assert not runs[1].embeddings().duplicated().any()


def test_a_backbone_that_cannot_serve_is_refused(board, tmp_path):
    pretrain(tmp_path / "made")
    for folder, settings, cause in [
        ("made", {"model.dim": 8}, "backbone has 16"),
        ("x", {}, "pretrain-mpt"),
    ]:
        with pytest.raises(hr.HyperrecError, match=cause):
            quick_fit(board, "mpt", settings | {"model.backbone": str(tmp_path / folder)})
    file = tmp_path / "made" / "backbone.safetensors"
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(hr.HyperrecError, match="damaged"):
        quick_fit(board, "mpt", {"model.backbone": str(file.parent)})
