"""A text model that changes, on the hub or in its folder, after a run was trained with it."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from helpers import checkerboard, quick_fit
from huggingface_hub import constants, utils
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer
from tiny import language_model

import hyperrec as hr
from hyperrec.encoders import TokenStates, embed_sentences
from hyperrec.encoders.sentences import Sentences
from hyperrec.encoders.text_models import pinned

NAME, FIRST, SECOND = "shop/encoder", "1" * 40, "2" * 40
TEXTS = ["steel pan", "brass horn", "wool sock"]


def retrain(folder):
    weights = load_file(file := Path(folder, "model.safetensors"))
    save_file({name: x.flip(0).clone() for name, x in weights.items()}, file, {"format": "pt"})


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Make a commit the newest of a model, in the cache of a hub client that is offline."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    # Earlier versions of the libraries keep copies of the two.
    for name, value in {"TRANSFORMERS_CACHE": tmp_path / "hub", "_is_offline_mode": True}.items():
        monkeypatch.setattr(f"transformers.utils.hub.{name}", value, raising=False)
    reconnect = getattr(utils, "reset_sessions", lambda: None)

    def commit(revision, kind="bert", name=NAME):
        repo = tmp_path / "hub" / f"models--{name.replace('/', '--')}"
        folder = shutil.copytree(language_model(kind), repo / "snapshots" / revision)
        if revision == SECOND:
            retrain(folder)
        (repo / "refs").mkdir(exist_ok=True)
        (repo / "refs" / "main").write_text(revision)
        return str(folder)

    reconnect()
    yield commit
    reconnect()


def catalogue(new=False):
    rows, items = checkerboard(users=20, items=12, each=3)
    items = items[["item"]].assign(title=[f"{TEXTS[n % 3]} {n}" for n in items.index])
    if new:
        items = pd.concat([items, pd.DataFrame({"item": ["new"], "title": ["iron skillet"]})])
    return hr.Dataset(rows, items, columns={"item": {"title": "text"}})


def fit(model, text="sentence", **options):
    settings = {"model.text": text, "model.text_model": model, "train.epochs": 1}
    return quick_fit(catalogue(), "fused", settings, tasks=[], **options)


def new_item(run):
    return hr.update(run, catalogue(new=True), verbose=False).embeddings().loc["new"]


@pytest.mark.parametrize(
    "encode", [embed_sentences, lambda *given: TokenStates(*given).means], ids=["mean", "tokens"]
)
def test_the_cache_keeps_revisions_apart(publish, encode):
    first = publish(FIRST)
    before = encode(TEXTS, NAME)
    second = publish(SECOND)
    assert not torch.allclose(encode(TEXTS, NAME), before, atol=0.1)
    assert torch.equal(encode(TEXTS, NAME), encode(TEXTS, second))
    assert torch.equal(encode(TEXTS[:2], f"{NAME}@{FIRST}"), encode(TEXTS[:2], first))


@pytest.mark.parametrize("text", ["sentence", "precise"])
def test_a_run_keeps_to_its_revision(publish, text, tmp_path, monkeypatch):
    publish(FIRST)
    expected = new_item(fit(NAME, text, out=tmp_path / "run"))
    publish(SECOND)
    monkeypatch.setenv("HYPERREC_CACHE", str(tmp_path / "empty"))
    run = hr.load_run(tmp_path / "run")
    assert new_item(run).equals(expected)
    assert run.manifest.chosen["text_model"] == f"{NAME}@{FIRST}"


def test_a_warm_start_keeps_to_its_revision_unless_another_is_named(publish):
    publish(FIRST)
    run = fit(NAME)
    publish(SECOND)
    warm = fit(NAME, warm_start=run)
    assert warm.manifest.chosen["text_model"] == f"{NAME}@{FIRST}"
    assert not any("nothing fits" in note for note in warm.manifest.notes)
    newest = fit(f"{NAME}@main", warm_start=run)
    assert newest.manifest.chosen["text_model"] == f"{NAME}@{SECOND}"


def test_said_decodes_with_its_revision(publish):
    publish(FIRST, "gpt2")
    run = fit(NAME, "said")
    expected, second = run.decode("i0"), publish(SECOND, "gpt2")
    assert run.decode("i0").equals(expected)
    assert not run.decode("i0", second).equals(expected)


def test_a_short_name_is_one_of_sentence_transformers(publish):
    folder = publish(FIRST, name="sentence-transformers/short")
    assert pinned("short") == f"short@{FIRST}"
    assert torch.equal(embed_sentences(TEXTS, "short"), embed_sentences(TEXTS, folder))


def test_a_folder_counts_by_its_contents(tmp_path):
    folder = shutil.copytree(language_model(), tmp_path / "model@2")
    run = fit(str(folder))
    expected = new_item(run)
    retrain(folder)
    with pytest.raises(hr.HyperrecError, match=r"model@2' has changed.*model\.text_model="):
        new_item(run)
    shutil.rmtree(folder)
    with pytest.raises(hr.HyperrecError, match="no such folder"):
        new_item(run)
    shutil.copytree(language_model(), folder, copy_function=shutil.copyfile)
    (folder / ".DS_Store").touch()
    assert new_item(run).equals(expected)


@pytest.mark.parametrize(("revision", "prompt"), [(True, "an item is "), (False, "")])
def test_new_items_get_the_prompt_only_if_the_old_ones_did(revision, prompt, tmp_path, monkeypatch):
    model = SentenceTransformer(language_model(), prompts={"document": "an item is "}, device="cpu")
    model.save(folder := str(tmp_path / "model"), create_model_card=False)
    run, read, standard = fit(folder), [], Sentences.standard
    if not revision:  # as a migrated run has it
        run.manifest.models["all"].config["encoders"][0]["arguments"]["as_documents"] = False
    monkeypatch.setattr(Sentences, "standard", lambda self, x: read.append(x) or standard(self, x))
    new_item(run)
    expected = model.encode([f"{prompt}iron skillet"], convert_to_tensor=True)
    torch.testing.assert_close(read[0], expected, rtol=0.05, atol=0.05)
