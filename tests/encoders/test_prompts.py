"""Sentence models of other kinds than the default: static ones, and those that expect a prompt."""

import shutil

import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules as models
from tiny import language_model
from tokenizers import Tokenizer

from hyperrec.encoders import embed_sentences, sentences

TEXTS = ["pan", "a long brass trumpet"]


@pytest.fixture(autouse=True)
def in_float32(monkeypatch):
    monkeypatch.setattr(sentences, "has_bfloat16", lambda device: False)


def static():
    tokenizer = Tokenizer.from_file(f"{language_model()}/tokenizer.json")
    weights = torch.randn(tokenizer.get_vocab_size(), 8, generator=torch.Generator().manual_seed(0))
    return models.StaticEmbedding(tokenizer, weights)


def transformer():
    return [models.Transformer(language_model()), models.Pooling(32)]


KINDS = {
    "transformer": transformer,
    "static": lambda: [static()],
    "router": lambda: [models.Router.for_query_document([static()], transformer())],
}


def assert_reads(folder, model, texts, **options):
    """A token is a letter, so `texts` spells out all that the model must have been given."""
    expected = model.encode(texts, prompt="", convert_to_tensor=True)
    found = embed_sentences(TEXTS, str(folder), tokens=6, **options)
    torch.testing.assert_close(found, expected, rtol=0.01, atol=1e-3)  # the cache is in bfloat16


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("prompt", ["", "an item is "])
def test_each_kind_reads_its_prompt_and_then_the_first_tokens(kind, prompt, tmp_path):
    model = SentenceTransformer(modules=KINDS[kind](), prompts={"document": prompt}, device="cpu")
    model.save(str(tmp_path), create_model_card=False)
    assert_reads(tmp_path, model, [f"{prompt}pan", f"{prompt}a long"])


@pytest.mark.parametrize(
    "declared",
    [
        {"prompts": {"query": "ask ", "passage": "item "}},
        {"prompts": {"corpus": "item "}},
        {"prompts": {"any": "item "}, "default_prompt_name": "any"},
    ],
)
def test_a_prompt_is_found_under_its_other_names(declared, tmp_path):
    model = SentenceTransformer(modules=transformer(), device="cpu", **declared)
    model.save(str(tmp_path), create_model_card=False)
    assert_reads(tmp_path, model, ["item pan", "item a long"])


@pytest.mark.parametrize(
    ("name", "card", "prefix"),
    [
        ("e5-small-v2", "", "query: "),
        ("multilingual-e5-base", "", "query: "),
        ("encoder", '# Each input text should start with "query: " or "passage: ".', "query: "),
        ("multilingual-e5-large-instruct", "", ""),
        ("phase5-small", "", ""),
    ],
)
def test_e5_gets_its_prefix(name, card, prefix, tmp_path):
    folder = shutil.copytree(language_model(), tmp_path / name)
    (folder / "README.md").write_text(card)
    model = SentenceTransformer(modules=transformer(), device="cpu")
    assert_reads(folder, model, [f"{prefix}pan", f"{prefix}a long"])
    assert_reads(folder, model, ["pan", "a long"], as_documents=False)
