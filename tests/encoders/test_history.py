import numpy as np
import pytest
import torch
from torch.nn import functional as F

from hyperrec.encoders import CausalTransformer, Events, Gru, Pooling
from hyperrec.encoders.history import NOTHING
from hyperrec.nn.dropout import Dropout

ITEMS = F.normalize(torch.randn(30, 8, generator=torch.Generator().manual_seed(0)))
causal = pytest.mark.parametrize("kind", [CausalTransformer, Gru])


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
