"""What large data switches on, tried on small data with the limits lowered."""

import numpy as np
import pytest
import torch
from helpers import checkerboard, interrupted, quick_fit
from torch.utils._python_dispatch import TorchDispatchMode

import hyperrec as hr
from hyperrec.data import Histories, Part, make_split
from hyperrec.hypergraph import TypedHypergraph
from hyperrec.models.problem import Problem
from hyperrec.recipes import make_recipe
from hyperrec.tasks import compile_tasks


@pytest.fixture
def sparse_tables(monkeypatch):
    monkeypatch.setattr("hyperrec.models.fused.plan.Plan.large_table", 0)


def test_saving_memory_changes_no_result(shop, monkeypatch):
    usual = quick_fit(shop, "fused", {"train.epochs": 1})
    for limit, value in {
        "tasks.fold_store._MOST_IN_MEMORY": 0,
        "tasks.transitions._AT_ONCE": 50,
        "hypergraph.typed._MOST_KEPT": 0,
        "hypergraph.sparse._WHOLE_NUMBERS": 0,
        "hypergraph.sparse._SLAB_BYTES": 64,
        "models.inference._USERS_AT_ONCE": 40,
    }.items():
        monkeypatch.setattr(f"hyperrec.{limit}", value)
    lean = quick_fit(shop, "fused", {"train.epochs": 1})
    scores = [run.embeddings("user") @ run.embeddings("item").T for run in (lean, usual)]
    np.testing.assert_allclose(*scores, atol=0.05)  # logits


def test_sparse_tables_learn_and_resume(board, sparse_tables, tmp_path):
    settings = {"train.epochs": 12, "model.distil": False}
    with interrupted(5):
        quick_fit(board, "fused", settings, out=tmp_path)
    resumed = quick_fit(board, "fused", settings, out=tmp_path, resume=True)
    assert resumed.embeddings().equals(quick_fit(board, "fused", settings).embeddings())
    assert resumed.evaluate(3)["test"]["recall@3"] > 0.9  # chance is 0.09


class NumbersWritten(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **(options or {}))
        # An operation in place returns the whole table, even if it writes a few rows.
        by_rows = function.__name__.startswith(("index_put_", "index_copy_"))
        if torch.is_tensor(result) and not (result.is_sparse or function.is_view or by_rows):
            self.count += result.numel()
        return result


@pytest.mark.parametrize("conv", ["none", "hgnn"])
def test_a_steps_work_does_not_follow_the_catalogue(sparse_tables, monkeypatch, conv):
    monkeypatch.setattr("hyperrec.nn.task_reader._WHOLE_GRAPH", 0)
    monkeypatch.setattr("hyperrec.nn.task_reader._FAN_OUT", 2)

    def work(size):
        data = hr.Dataset(*checkerboard(users=size, items=size, groups=size // 20))
        split, cpu = make_split(data), torch.device("cpu")
        settings = {"model.dim": 16, "model.conv": conv, "train.batch_size": 30}
        recipe = make_recipe("fused", settings | {"train.negatives": 16})
        folds = recipe.folds(split, 0)
        graphs = TypedHypergraph(compile_tasks(hr.default_tasks(data), split, folds)[0], cpu)
        model = recipe.build(
            Problem(split, graphs, folds, Histories.held_out(split, Part.VALID), cpu)
        )
        (stage,), rng = model.stages(), np.random.default_rng(0)
        optimizers = stage.optimizers()
        for step in stage.batches(rng)[:2]:  # the first passes the messages for many steps
            model.zero_grad()
            with NumbersWritten() as written:
                sum(stage.loss(step, rng).values()).backward()
                for optimizer in optimizers:
                    optimizer.step()
        return written.count

    assert work(6000) < 1.3 * work(600)


def test_a_convolution_learns_from_sampled_blocks(board, monkeypatch):
    monkeypatch.setattr("hyperrec.nn.task_reader._WHOLE_GRAPH", 0)
    settings = {"train.epochs": 12, "model.distil": False, "model.conv": "hgnn"}
    run = quick_fit(board, "fused", settings)
    assert run.evaluate(3)["test"]["recall@3"] > 0.9
    weights = run.contents.arrays["weights"]
    assert weights["model.item_layers.reader.conv_gates.0"].std() > 0.01  # they start equal


def test_with_very_many_users_every_recipe_is_scored_on_one_sample(board, monkeypatch):
    monkeypatch.setattr("hyperrec.data.scored._SCORES_IN_ALL", 1000)
    monkeypatch.setattr("hyperrec.data.scored._FEWEST_SCORED", 1)
    runs = [quick_fit(board, recipe, seed=n) for n, recipe in enumerate(["popular", "lightgcn"])]
    users = [list(run.contents.histories(p).user) for run in runs for p in ("valid", "test")]
    assert users == [users[0]] * 4
    assert runs[0].evaluate()["test"]["queries"] == 25
    assert "25 of its 60 users" in str(runs[0].manifest.notes)
    assert runs[0].recommend()["user"].nunique() == 60
    few = quick_fit(board, "popular", {"train.scored_users": 5}, split="cold-users:0.1")
    assert [part["queries"] for part in few.evaluate().values()] == [5, 5]
    everyone = quick_fit(board, "popular", {"train.scored_users": 100})
    assert everyone.evaluate()["test"]["queries"] == 60
