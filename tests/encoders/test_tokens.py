"""Token states, and the experts that pool them."""

import pytest
import torch
from tiny import language_model

import hyperrec as hr
from hyperrec.encoders import AttentionExperts, TokenStates, tokens
from hyperrec.encoders.text_models import DEFAULT_MODEL
from hyperrec.models.features import whitening

library = pytest.importorskip("transformers")
TEXTS = ["a steel frying pan", "", "x", "an iron skillet with a long handle", "a trumpet"]
NODES = torch.arange(len(TEXTS))


def states_of(found, learn=False):
    return {
        int(node): row[kept].float()
        for nodes, rows, mask in found.read(NODES, learn)
        for node, row, kept in zip(nodes, rows, mask, strict=True)
    }


def raw(found, states):
    return states @ found.white.inverse() + found.centre


def assert_about_equal(found, expected):
    assert (found - expected).norm() < 0.04 * expected.norm()  # bfloat16


def assert_the_models_own(found, model, name, most):
    tokenizer, ours = library.AutoTokenizer.from_pretrained(name), states_of(found)
    assert sorted(ours) == [0, 2, 3, 4]
    for node, states in ours.items():
        ids = tokenizer(TEXTS[node], truncation=True, max_length=most, return_tensors="pt")
        expected = model(ids["input_ids"]).last_hidden_state[0]
        assert_about_equal(raw(found, states), expected)


@pytest.mark.parametrize("kind", ["bert", "gpt2", "llama", "gemma3_text", "real"])
def test_states_are_the_whole_models_own(kind):
    name = DEFAULT_MODEL if kind == "real" else language_model(kind)
    try:
        model = library.AutoModel.from_pretrained(name)
    except OSError:
        pytest.skip("the text model cannot be downloaded")
    assert_the_models_own(TokenStates(TEXTS, name, 20), model, name, 20)


def test_a_changed_last_layer_gives_the_states_of_a_model_with_that_layer(monkeypatch):
    name = language_model()
    TokenStates(TEXTS, name)
    monkeypatch.setattr(tokens._LanguageModel, "below", None)  # the lower layers' work is on disk
    found, model = TokenStates(TEXTS, name), library.AutoModel.from_pretrained(name)
    before = found.means.clone()
    for weights in found.layer.parameters():
        weights += 0.2 * torch.randn_like(weights)
    found.refresh()
    model.encoder.layer[-1].load_state_dict(found.layer.state_dict())
    assert_the_models_own(found, model, name, 64)
    assert (found.means - before).norm() > 0.3 * before.norm()


def test_a_frozen_model_is_not_run_again_and_later_parts_change_nothing(monkeypatch):
    name = language_model()
    first = TokenStates([*TEXTS, "one more"], name, ends=[5], frozen=True)
    assert_about_equal(first.means[:5], TokenStates(TEXTS, name).means)
    monkeypatch.setattr(tokens._LanguageModel, "run", None)
    assert torch.equal(TokenStates(TEXTS, name, frozen=True).means, first.means[:5])


def test_only_a_budget_of_tokens_has_a_gradient(monkeypatch):
    monkeypatch.setattr(tokens, "_TOKENS_WITH_GRADIENT", 40)
    found = TokenStates(TEXTS, language_model())
    found.layer.requires_grad_()
    learning, still = states_of(found, learn=True), states_of(found)
    assert 0 < sum(len(x) for x in learning.values() if x.requires_grad) <= 40
    for node, states in still.items():
        assert_about_equal(raw(found, learning[node]), raw(found, states))


def test_a_model_that_is_not_one_stack_of_layers_is_refused():
    with pytest.raises(hr.HyperrecError, match=r"stack of layers.*model\.text=none"):
        TokenStates(TEXTS, language_model("albert"))


@pytest.mark.parametrize(("experts", "top"), [(4, 2), (3, 1), (2, 5), (0, 2)])
def test_the_experts_equal_their_formula(experts, top):
    found = TokenStates(TEXTS, language_model())
    encoder = AttentionExperts(found, 6, experts, top).eval()
    torch.nn.init.normal_(encoder.experts.queries)
    vectors = encoder(NODES.flip(0)).flip(0)
    values = encoder.experts.values.view(12, -1, 32).transpose(0, 1)
    assert not vectors[1].any()
    for node, states in states_of(found).items():
        mean = found.means[node]
        assert_about_equal(raw(found, mean), raw(found, states.mean(0)))
        mixed = values[0] @ states.mean(0)
        if experts:
            best = (encoder.experts.gate @ mean).topk(min(top, experts))
            mixed = sum(
                share
                * values[k]
                @ ((0.1 * states @ encoder.experts.queries[k]).softmax(0) @ states)
                for share, k in zip(best.values.softmax(0), best.indices, strict=True)
            )
        expected = encoder.experts.output(torch.nn.functional.gelu(mixed))
        torch.testing.assert_close(vectors[node], expected, atol=1e-3, rtol=1e-3)


def test_whitening_evens_out_the_variances_at_length_one():
    x = torch.randn(5000, 4) * torch.tensor([3, 2, 1.5, 0]) @ torch.linalg.qr(torch.randn(4, 4)).Q
    white = x @ whitening(x)
    assert torch.linalg.eigvalsh(white.T.cov()).tolist() == pytest.approx(
        [0, *[1 / 3] * 3], abs=0.02
    )
