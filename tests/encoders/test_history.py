import numpy as np
import pytest
import torch
from torch.nn import functional as F

from hyperrec.data.events import NOTHING
from hyperrec.encoders import (
    BidirectionalTransformer,
    CausalTransformer,
    Events,
    Gru,
    Pooling,
    PretrainedTransformer,
)
from hyperrec.nn import Transformer
from hyperrec.nn.dropout import Dropout

ITEMS = F.normalize(torch.randn(30, 8, generator=torch.Generator().manual_seed(0)))


def llama(dim, layers, rank=0):
    return PretrainedTransformer(Transformer(dim, layers, 2, 50, 0, "llama"), dim, 50, 0, rank)


causal = pytest.mark.parametrize("kind", [CausalTransformer, Gru, llama])


def states(encoder, *histories, weight=None, after=None):
    item = np.array([item for history in histories for item in history], dtype=np.int64)
    weight = np.float32(weight or np.ones(len(item)))
    events = Events(item, weight, np.array([len(history) for history in histories]))
    return encoder.eval()(ITEMS, events, np.arange(len(item)) if after is None else np.array(after))


@causal
def test_a_later_event_changes_no_earlier_state(kind):
    encoder = kind(8, layers=2)
    first, second = (states(encoder, [1, 2, 3, 4, fifth, 6]) for fifth in (5, 9))
    assert torch.equal(first[:4], second[:4])
    assert (first[4:] != second[4:]).any(1).all()


@causal
def test_histories_that_share_a_batch_do_not_see_each_other(kind):
    encoder, rng = kind(8, layers=2), np.random.default_rng(0)
    histories = [rng.integers(30, size=size) for size in (3, 12, 0, 1, 7, 12, 2, 2, 5)]
    alone = torch.cat([states(encoder, history) for history in histories if len(history)])
    torch.testing.assert_close(states(encoder, *histories), alone)


def test_the_transformer_equals_torchs_layer_with_the_same_weights():
    encoder = CausalTransformer(8, layers=1)
    block = encoder.transformer.blocks[0]
    theirs = torch.nn.TransformerEncoderLayer(8, 2, 16, 0, "gelu", norm_first=True)
    theirs.norm1, projection = block.attention
    theirs.self_attn.in_proj_weight, theirs.self_attn.in_proj_bias = projection.parameters()
    theirs.self_attn.out_proj = block.merge[0]
    theirs.norm2, theirs.linear1, _, theirs.linear2, _ = block.feed_forward
    distance = torch.arange(5)[:, None] - torch.arange(5)
    mask = block.distance_bias[:, distance].masked_fill(distance < 0, -torch.inf)
    expected = encoder.transformer.norm(theirs(ITEMS[:5] * 8**0.5, mask))
    torch.testing.assert_close(states(encoder, range(5)), F.normalize(expected))


def test_the_llama_style_equals_qwen2_which_is_llama_with_biases():
    library = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 2, "vocab_size": 1}
    theirs = library.Qwen2Model(
        library.Qwen2Config(num_attention_heads=2, num_key_value_heads=2, **sizes)
    )
    ours = Transformer(8, 2, 2, 50, 0, "llama")
    with torch.no_grad():
        for block, layer in zip(ours.blocks, theirs.layers, strict=True):
            heads, mlp = layer.self_attn, layer.mlp
            for joint, apart in [
                (block.attention[1], [heads.q_proj, heads.k_proj, heads.v_proj]),
                (block.merge, [heads.o_proj]),
                (block.feed_forward[1], [mlp.gate_proj, mlp.up_proj]),
                (block.feed_forward[3], [mlp.down_proj]),
            ]:
                for name, weights in joint.named_parameters():
                    for linear, part in zip(apart, weights.chunk(len(apart)), strict=True):
                        getattr(linear, name).copy_(part)
    expected = theirs(inputs_embeds=ITEMS[None, :9]).last_hidden_state[0]
    torch.testing.assert_close(ours(ITEMS[:9], np.array([9])), expected)


def test_lora_starts_as_the_backbone_and_adapts_every_projection():
    pytest.importorskip("peft")
    plain = llama(8, 2)
    before = states(plain, range(5))
    adapted = PretrainedTransformer(plain.transformer, 8, 50, 0, rank=2)
    torch.testing.assert_close(states(adapted, range(5)), before)
    added = [p for p in adapted.transformer.parameters() if p not in adapted.frozen]
    assert len(added) == 2 * 4 * 2  # layers, projections, factors
    assert all(2 in p.shape for p in added)


def test_the_targeted_encoder_reads_both_ways_and_every_position():
    encoder = BidirectionalTransformer(8, layers=1, length=6)
    first, second = (
        encoder.eval().transformer(ITEMS[[1, 2, last]], np.array([3]))[0] for last in (3, 4)
    )
    assert not torch.allclose(first, second, atol=1e-3)

    torch.nn.init.normal_(encoder.output.weight)
    histories = [[4, 5, 6], [7], [1, 2, 3, 8, 9]]
    found = states(encoder, *histories, after=[2, 3, 8])
    for row, history in zip(found, histories, strict=True):
        hidden = encoder.transformer(ITEMS[history] * 8**0.5, np.array([len(history)]))
        joined = F.pad(hidden.flip(0).flatten(), (0, 8 * (6 - len(history))))
        expected = hidden[-1] + encoder.output(F.gelu(encoder.positions(joined)))
        torch.testing.assert_close(row, F.normalize(expected, dim=0))


def test_pooling_is_the_weighted_mean_and_an_empty_history_gets_the_start():
    encoder = Pooling(8, 0.5)
    found = states(encoder, [1, 2], [], [3], weight=[1, 3, 1], after=[1, NOTHING, 2])
    expected = torch.stack([ITEMS[1] + 3 * ITEMS[2], encoder.start[0], ITEMS[3]])
    torch.testing.assert_close(found, F.normalize(expected))


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    entries, rows = (Dropout(0.25, rows)(torch.ones(20_001, 3)) for rows in (False, True))
    for dropped in (entries, rows):
        assert (dropped == 0).float().mean() == pytest.approx(0.25, abs=0.01)
        assert dropped.mean() == pytest.approx(1, abs=0.02)
    assert (rows == rows[:, :1]).all()
