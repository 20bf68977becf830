import shutil
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import quick_fit
from torch.nn import functional as F

import hyperrec as hr
from hyperrec.encoders import embed_sentences
from hyperrec.encoders.text_models import DEFAULT_MODEL

TEXTS = ["a steel frying pan", "", "a trumpet", "an iron skillet", "a trumpet"]


@pytest.fixture(scope="module")
def model():
    library = pytest.importorskip("sentence_transformers")
    try:
        return library.SentenceTransformer(DEFAULT_MODEL, device="cpu")
    except OSError:
        pytest.skip("the text model cannot be downloaded")


def test_vectors_are_the_models_own_and_are_cached(model, monkeypatch):
    found = embed_sentences(TEXTS)
    expected = model.encode(TEXTS, convert_to_tensor=True)
    assert F.cosine_similarity(found, expected)[[0, 2, 3, 4]].min() > 0.995
    assert not found[1].any()
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    assert torch.equal(embed_sentences(TEXTS), found)
    with pytest.raises(hr.HyperrecError, match=r"sentence_transformers.*model.text=none"):
        embed_sentences([*TEXTS, "a new one"])


def test_a_folder_serves_and_a_changed_one_is_read_again(model, tmp_path):
    folder = tmp_path / "model"
    model.save(str(folder))
    assert torch.equal(embed_sentences(TEXTS, str(folder)), embed_sentences(TEXTS))
    shutil.rmtree(folder)
    folder.mkdir()
    with pytest.raises(hr.HyperrecError, match="cannot load"):
        embed_sentences(TEXTS, str(folder))


def test_a_missing_model_stops_the_run_before_any_task(shop, tmp_path):
    @hr.task(node="item")
    def never(train):
        pytest.fail("a task ran")

    settings = {"model.text_model": str(tmp_path)}
    with pytest.raises(hr.HyperrecError, match=r"model\.text=none"):
        hr.fit(shop, tasks=[never], settings=settings, verbose=False)


def test_meaning_places_a_new_item_that_shares_no_word(model):
    topics = [
        ["dog leash", "puppy collar", "kennel blanket", "canine shampoo", "chew toy for dogs"],
        ["violin bow", "cello strings", "piano stool", "flute case", "electric guitar"],
        ["frying pan", "soup ladle", "baking tray", "kitchen knife", "cooking pot"],
    ]
    items = pd.DataFrame({"item": range(15), "title": np.ravel(topics)})
    rng = np.random.default_rng(0)
    rows = [(u, u % 3 * 5 + i) for u in range(150) for i in rng.permutation(4)[:3]]
    data = hr.Dataset(
        pd.DataFrame(rows, columns=["user", "item"]), items, columns={"item": {"title": "text"}}
    )
    run = quick_fit(data, "fused", {"model.text": "sentence", "train.epochs": 20}, tasks=[])
    new = run.embeddings("item").loc[["4", "9", "14"]]
    best = (run.embeddings("user") @ new.T).idxmax(axis=1)
    assert (best.astype(int) // 5 == best.index.astype(int) % 3).mean() > 0.95
