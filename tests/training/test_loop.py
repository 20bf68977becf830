from dataclasses import replace
from itertools import count

import pytest
import torch
from torch import nn

import hyperrec as hr
from hyperrec.training import Checkpoint, Stage, loop, train


def counting_stage(model, name, step, score, epochs=50):
    """Each epoch adds `step` to the model's one weight."""
    return Stage(
        name,
        lambda rng: [None],
        lambda batch, rng: {"term": -model.weight.sum() * step},
        lambda: [torch.optim.SGD([model.weight], lr=1)],
        epochs,
        lambda: score(model.weight.item()),
        patience=3,
    )


@pytest.fixture
def scalar():
    model = nn.Linear(1, 1)
    nn.init.zeros_(model.weight)
    return model


def test_early_stopping_keeps_the_best_epoch_and_other_parameters_stay_frozen(scalar):
    bias = scalar.bias.item()
    log = train(scalar, [counting_stage(scalar, "a", 1, lambda w: -abs(w - 4))], seed=0)
    assert (len(log), scalar.weight.item(), scalar.bias.item()) == (7, 4, bias)


def test_a_stage_that_only_harms_hands_on_what_it_was_given(scalar):
    stages = [counting_stage(scalar, name, 1, lambda w: -abs(w - 4)) for name in "ab"]
    train(scalar, stages, seed=0)
    assert scalar.weight.item() == 4


@pytest.mark.parametrize(("goal", "kept"), [(4, 4), (-6, -6)])
def test_alternatives_share_a_start_and_the_better_is_kept(scalar, goal, kept):
    up, down = (counting_stage(scalar, "s", step, lambda w: -abs(w - goal)) for step in (1, -2))
    log = train(scalar, [up, replace(down, name="down", alternative=True)], seed=0)
    assert next(r["validation"] for r in log if r["stage"] == "down") == -abs(-2 - goal)
    assert scalar.weight.item() == kept


def test_a_loss_that_is_not_finite_stops_the_run_by_name(scalar):
    stage = counting_stage(scalar, "a", 1, abs)
    stage = replace(
        stage, loss=lambda *_: {"fine": scalar.weight.sum(), "brand": scalar.weight.sum().log()}
    )
    with pytest.raises(hr.HyperrecError, match="loss of brand became -inf"):
        train(scalar, [stage], seed=0)


def train_on_subsets(checkpoint=None, stop_at=None):
    """Node subsets, two optimisers, dropout and three stages; returns the weights."""
    torch.manual_seed(0)
    model = nn.Sequential(hr.nn.IdTable(20, 4, sparse=True), nn.Dropout(0.5), nn.Linear(4, 1))
    steps = count()

    def loss(nodes, rng):
        if next(steps) == stop_at:
            raise KeyboardInterrupt
        return {"fit": (model(torch.as_tensor(nodes)) - rng.random()).square().mean()}

    stage = Stage(
        "s",
        lambda rng: rng.permutation(19)[:18].reshape(2, 9),
        loss,
        lambda: [
            torch.optim.SparseAdam(model[0].parameters(), 0.1),
            torch.optim.Adam(model[2].parameters(), 0.1),
        ],
        epochs=4,
        validate=lambda: -(model(torch.arange(19)) - 0.5).square().mean().item(),
    )
    stages = [replace(stage, validate=None), stage, replace(stage, alternative=True)]
    train(model, stages, 0, checkpoint)
    return model.state_dict()


@pytest.mark.parametrize("stop_at", [1, 4, 8, 11, 16, 21])
def test_a_resumed_training_equals_an_unbroken_one(tmp_path, monkeypatch, stop_at):
    monkeypatch.setattr(loop, "_CHECKPOINT_SHARE", float("inf"))
    checkpoint = Checkpoint(tmp_path / "checkpoint", {})
    with pytest.raises(KeyboardInterrupt):
        train_on_subsets(checkpoint, stop_at)
    # Were it to start again, it would reach this step.
    resumed = train_on_subsets(checkpoint, stop_at=24 - stop_at // 2 * 2)
    torch.testing.assert_close(resumed, train_on_subsets(), rtol=0, atol=0)


def test_only_the_nodes_of_a_batch_move():
    torch.manual_seed(0)
    moved = train_on_subsets()["0.weight"]
    torch.manual_seed(0)
    assert (moved != hr.nn.IdTable(20, 4).weight).any(1).tolist() == [True] * 19 + [False]
