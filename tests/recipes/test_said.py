"""SAID: vectors that a frozen language model can read, and the model that starts from them."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import checkerboard, interrupted, quick_fit
from tiny import language_model

import hyperrec as hr
from hyperrec.console import Reporter
from hyperrec.encoders.said.projector import Projector
from hyperrec.encoders.said.semantics import SaidSettings, learn_semantics
from hyperrec.encoders.said.writer import DEFAULT_WRITER, PADDING, Writer
from hyperrec.training import train

library = pytest.importorskip("transformers")
CPU = torch.device("cpu")
TEXTS = ["pan", "iron skillet", "a long brass trumpet with valves"]


@pytest.fixture
def titled():
    frame, items = checkerboard()
    kinds = np.array(["steel pan", "brass horn", "wool sock", "garden hose"])[items.index % 4]
    items = items.assign(title=[f"{kind} {n}" for n, kind in enumerate(kinds)], maker="Acme")
    items.loc[:3, "maker"], items.loc[4, "title"] = "Zenith", None
    return hr.Dataset(frame, items, columns={"item": {"title": "text"}})


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_the_loss_is_the_librarys_own_for_each_text_alone(kind):
    writer = Writer(language_model(kind), CPU)
    model = library.AutoModelForCausalLM.from_pretrained(language_model(kind))
    ids, vectors = torch.tensor(writer.tokenize(TEXTS, 16)), torch.randn(3, 32)
    assert [writer.end in row for row in ids] == [True, True, False]
    found = writer.loss(vectors, ids).split((ids != PADDING).sum(1).tolist())
    for row, vector, losses in zip(ids, vectors, found, strict=True):
        row, embed = row[row != PADDING], model.get_input_embeddings()
        inputs = torch.cat([embed(torch.tensor([writer.end])), vector[None], embed(row)])
        labels = torch.cat([torch.tensor([-100, -100]), row])
        expected = model(inputs_embeds=inputs[None], labels=labels[None]).loss
        assert losses.mean().item() == pytest.approx(expected.item(), rel=0.02)


def test_a_text_that_spells_the_end_token_stays_text():
    writer = Writer(language_model("gpt2"), CPU)
    assert (writer.tokenize(["a [END] b"], 16) == writer.end).sum() == 1


def test_only_the_projector_learns():
    writer = Writer(language_model("llama"), CPU)
    before = {name: value.clone() for name, value in writer.model.state_dict().items()}
    projector = Projector(writer, writer.tokenize(TEXTS, 8))
    start = projector.judge()
    train(projector, projector.stages(40, 1), seed=0)
    assert projector.judge() < 0.9 * min(start, projector.judge(shuffled=True))
    torch.testing.assert_close(writer.model.state_dict(), before, rtol=0, atol=0)


def test_a_real_model_writes_the_titles_back(tmp_path, cli):
    try:
        library.AutoTokenizer.from_pretrained(DEFAULT_WRITER)
    except OSError:
        pytest.skip("the model cannot be had")
    titles = {"007": "Steel frying pan", "b": "Brass trumpet", "c": "Warm wool socks"}
    items = pd.DataFrame(titles.items(), columns=["item", "title"])
    data = hr.Dataset(items[["item"]].assign(user="u"), items, columns={"item": {"title": "text"}})
    run = hr.fit(data, "said", split="none", verbose=False, out=tmp_path / "run")
    loss = run.manifest.chosen["said"]["text_loss"]
    assert loss["learned"] < 0.2 * loss["shuffled"]
    found = run.decode(list(titles))
    assert list(found["text"]) == list(found["decoded"]) == list(titles.values())
    status, out, _ = cli("decode", "run", "007")
    assert (status, out.count("Steel frying pan")) == (0, 2)


def test_each_worded_attribute_has_a_vector_and_equal_texts_share_one(titled):
    run = quick_fit(titled, "said")
    assert run.manifest.chosen["said"]["attributes"] == ["title", "maker"]  # `genre` is codes
    assert len(run.contents.output_group("encoders/said")["vectors"]) == 39 + 2
    found = run.decode(["i4", "i0"])[["item", "attribute", "text"]].to_numpy().tolist()
    assert found == [
        ["i4", "maker", "acme"],
        ["i0", "title", "steel pan 0"],
        ["i0", "maker", "zenith"],
    ]
    only = quick_fit(titled, "said", {"said.columns": "maker"})
    assert only.manifest.chosen["said"]["attributes"] == ["maker"]


def test_the_second_run_and_serving_load_no_language_model(titled, monkeypatch, tmp_path):
    first = quick_fit(titled, "said")
    monkeypatch.setattr(Writer, "__init__", None)
    quick_fit(titled, "said", out=tmp_path / "run")
    assert hr.load_run(tmp_path / "run").recommend().equals(first.recommend())
    with pytest.raises(TypeError):
        quick_fit(titled, "said", {"said.lr": 3})


def test_runs_side_by_side_learn_once_and_an_unwritable_cache_only_costs_time(
    titled, monkeypatch, tmp_path
):
    loads, load = [], Writer.__init__
    monkeypatch.setattr(Writer, "__init__", lambda *given: loads.append(load(*given)))
    reading = 2, language_model("gpt2"), 8, CPU, Reporter(verbose=False)
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: learn_semantics(titled, SaidSettings(), *reading), "ab")
    assert len(loads) == 1
    (tmp_path / "file").touch()
    monkeypatch.setenv("HYPERREC_CACHE", str(tmp_path / "file" / "cache"))
    for other in (second, learn_semantics(titled, SaidSettings(), *reading)):
        assert torch.equal(first.vectors, other.vectors)


def test_the_first_stage_resumes_from_the_cache(titled, monkeypatch, tmp_path):
    whole = quick_fit(titled, "said")
    monkeypatch.setenv("HYPERREC_CACHE", str(tmp_path))
    with interrupted(("SAID, each text", 2)):
        quick_fit(titled, "said")
    monkeypatch.setattr(Projector, "_start_from_the_map", None)  # which only an earlier epoch needs
    assert quick_fit(titled, "said").embeddings().equals(whole.embeddings())


@pytest.mark.parametrize("recipe", ["said", "fused"])
def test_the_vectors_place_new_items_and_the_controls_do_not(recipe):
    frame, items = checkerboard(users=200, items=120)
    words = np.array(["aaaa bbbb", "cccc dddd", "eeee ffff", "gggg hhhh"])[items.index % 4]
    items = items[["item"]].assign(title=[f"{w} {n}" for n, w in enumerate(words)])
    data = hr.Dataset(frame, items, columns={"item": {"title": "text"}})
    base = {"model.text": "said", "model.text_model": language_model("gpt2"), "said.epochs": 1}

    def own_group(**settings):
        settings = base | {"train.epochs": 12, "said.lr": 0.1} | settings
        run = quick_fit(data, recipe, settings, split="cold-items:0.3", tasks=[], refit=False)
        cold = run.contents.tables["events"].query("part == 'test'")["item"].unique()
        best = (run.embeddings("user") @ run.embeddings().loc[cold].T).idxmax(axis="columns")
        return np.mean([int(u[1:]) % 4 == int(i[1:]) % 4 for u, i in best.items()])

    assert own_group() > 0.9
    assert own_group(said={"vectors": "random"}) < 0.6
    assert own_group(model={"shuffle": "text"}) < 0.6


def test_a_gru_reads_the_vectors_too(titled):
    run = quick_fit(titled, "said", {"model.sequence": "gru", "said.epochs": 1, "train.epochs": 20})
    assert run.evaluate(3)["test"]["recall@3"] > 0.9


def test_what_said_cannot_use_is_refused(titled, board):
    with pytest.raises(hr.HyperrecError, match="needs item text"):
        hr.fit(board, "said")
    with pytest.raises(hr.HyperrecError, match="needs a causal model"):
        quick_fit(titled, "said", {"model.text_model": language_model("bert")})
    with pytest.raises(hr.HyperrecError, match="no 'blurb', only genre, title, maker"):
        quick_fit(titled, "said", {"said.columns": "title, blurb"})
    with pytest.raises(hr.HyperrecError, match=r"needs model\.text=said"):
        quick_fit(titled, "fused", {"said.epochs": 2})
    with pytest.raises(hr.HyperrecError, match=r"only a run with model\.text=said"):
        quick_fit(board, "popular").decode("i0")
