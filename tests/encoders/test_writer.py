"""SAID's language model, beside that model's own forward pass."""

import pandas as pd
import pytest
import torch
import transformers
from tiny import CAUSAL, language_model
from torch.nn import functional as F

import hyperrec as hr
from hyperrec.encoders.said import writer as writing
from hyperrec.encoders.said.projector import Projector
from hyperrec.encoders.said.semantics import SaidSettings, attributes
from hyperrec.encoders.said.writer import PADDING, Writer
from hyperrec.training import train

CPU = torch.device("cpu")
TEXTS = ["pan", "iron skillet", "a long brass trumpet"]


@pytest.fixture(params=CAUSAL)
def writer(request, monkeypatch):
    monkeypatch.setattr(writing, "has_bfloat16", lambda device: False)
    return Writer(language_model(request.param), CPU)


@torch.no_grad()
def test_a_tokens_embedding_is_read_as_that_token(writer):
    model = transformers.AutoModelForCausalLM.from_pretrained(
        writer.model.name_or_path, attn_implementation="eager"
    )
    ids, prompts, some = torch.tensor(writer.tokenize(TEXTS, 16)), [7, 9, 20], torch.arange(3, 30)
    rows = [row[row != PADDING].tolist() for row in ids]
    expected = torch.cat(
        [
            model(input_ids=torch.tensor([[writer.end, prompt, *row]])).logits[0, 1:-1]
            for prompt, row in zip(prompts, rows, strict=True)
        ]
    )
    vectors, close = writer.embeddings[prompts], {"rtol": 1e-3, "atol": 1e-3}
    found = writer.logits(vectors, ids, writer.head(some))
    torch.testing.assert_close(found, expected[:, some], **close)
    losses = F.cross_entropy(expected, ids[ids != PADDING], reduction="none")
    torch.testing.assert_close(writer.loss(vectors, ids), losses, **close)


def test_vectors_are_learned_in_units_of_what_the_model_reads(writer):
    projector = Projector(writer, writer.tokenize(TEXTS, 8))
    read = writer.model.get_input_embeddings()(torch.arange(writer.model.config.vocab_size))
    assert projector.unit.item() == pytest.approx(read.square().mean().sqrt().item())
    start = projector.judge()
    train(projector, projector.stages(10, 1), seed=0)
    assert projector.judge() < start
    assert len(writer.write(projector.vectors * projector.unit, 3)) == 3


@pytest.mark.parametrize("bfloat16", [False, True])
def test_only_a_model_that_reads_ahead_is_refused(bfloat16, monkeypatch):
    monkeypatch.setattr(writing, "has_bfloat16", lambda device: bfloat16)
    assert Writer(language_model("qwen3_moe"), CPU).embeddings.shape == (41, 32)
    with pytest.raises(hr.HyperrecError, match="needs a causal model"):
        Writer(language_model("bert"), CPU)


def test_words_of_any_script_are_attributes_and_codes_are_not():
    words = {"en": "red", "ru": "синий", "zh": "红", "ja": "あか", "ko": "빨강", "hi": "किताब"}
    cells = words | {"code": "g3", "size": "XL-12", "cyrillic_code": "ж_3"}
    items = pd.DataFrame({name: [cell, "1", "1", cell] for name, cell in cells.items()})
    items["item"] = list("abcd")
    kinds = {"item": dict.fromkeys(cells, "category")}
    data = hr.Dataset(items[["item"]].assign(user="u"), items, columns=kinds)
    assert set(attributes(data, SaidSettings())) == set(words)
