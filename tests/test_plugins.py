"""A user's own convolutions, encoders and losses."""

import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import checkerboard, quick_fit
from torch import nn

import hyperrec as hr

GALLERY = Path(__file__).parents[1] / "plugins"
both_recipes = pytest.mark.parametrize("recipe", ["fused", "uprth"])
PLAIN = {"fused": {"model.distil": False}, "uprth": {"train.l2": 0.01}}


@both_recipes
@pytest.mark.parametrize("file", sorted(GALLERY.glob("*.py")), ids=lambda file: file.stem)
def test_each_of_the_gallery_takes_part(shop, recipe, file):
    if (recipe, file.stem) == ("uprth", "faded_history"):
        notes = quick_fit(shop, recipe, PLAIN[recipe], plugins=[file]).manifest.notes
        assert "the history encoder faded is not used with these settings" in notes
        return
    quick = PLAIN[recipe] | {"train.epochs": 1}
    brands = [task for task in hr.default_tasks(shop) if task.name == "item.brand"]
    plain, plugged = (
        quick_fit(shop, recipe, quick, tasks=brands, plugins=files) for files in ([], [file])
    )
    assert plugged.manifest.log[0]["loss"] != plain.manifest.log[0]["loss"]
    assert np.isfinite(plugged.embeddings()).all(axis=None)


@both_recipes
def test_a_convolution_is_trained_and_its_messages_are_used(board, recipe):
    made = []

    @hr.convolution
    def mine(in_dim, out_dim):
        made.append((conv := hr.nn.HGNNConv(in_dim, out_dim), conv.linear.weight.clone()))
        return conv

    run = quick_fit(board, recipe, PLAIN[recipe], plugins=[mine])
    assert len(made) >= 4
    assert all(not torch.equal(conv.linear.weight, start) for conv, start in made)
    built_in = quick_fit(board, recipe, PLAIN[recipe] | {"model.conv": "hgnn"})
    assert run.embeddings().equals(built_in.embeddings())


@pytest.mark.parametrize("node", ["item", "user"])
@pytest.mark.parametrize("kind", ["frame", "array", "module"])
def test_an_encoder_places_new_nodes(node, kind):
    @hr.encoder(node=node)
    def group(train, dim):
        ids = train.nodes(node)[node]
        marks = np.eye(4, dtype=np.float32)[ids.str[1:].astype(int) % 4]
        if kind == "module":
            return nn.Sequential(
                nn.Embedding.from_pretrained(5 * torch.tensor(marks)), nn.Linear(4, dim)
            )
        return pd.DataFrame(marks, index=ids)[::-1] if kind == "frame" else marks

    data, settings = (
        hr.Dataset(checkerboard(200, 80)[0]),
        {"train.epochs": 15, "model.distil": False},
    )
    run = quick_fit(data, "fused", settings, tasks=[], plugins=group, split=f"cold-{node}s:0.3")
    cold = run.contents.tables["events"].query("part == 'test'")[node].unique()
    other = run.embeddings("user" if node == "item" else "item")
    best = (run.embeddings(node).loc[cold] @ other.T).idxmax(axis="columns")
    assert np.mean([int(a[1:]) % 4 == int(b[1:]) % 4 for a, b in best.items()]) > 0.9


def test_an_encoder_that_reads_interactions_follows_the_folds(board):
    seen = []

    @hr.encoder(node="item")
    def counts(train, dim):
        seen.append(len(train.interactions))
        return train.interactions["item"].value_counts()

    quick_fit(board, "fused", plugins=counts)
    assert seen == [360, 270, 270, 270, 270, 480, 360, 360, 360, 360]  # and then the refit


@both_recipes
def test_a_loss_is_minimised_over_the_tasks_own_memberships(board, recipe):
    @hr.loss(task="item.genre")
    def pull(nodes, hyperedges, graph):
        assert graph.node.tolist() == sorted(set(graph.node.tolist())) or recipe == "uprth"
        assert (graph.num_nodes, graph.num_hyperedges) == (len(nodes), len(hyperedges))
        return 100 + (nodes[graph.node] - 1).square().mean()

    log = quick_fit(board, recipe, {"train.epochs": 10}, plugins=pull).manifest.log
    losses = [record["loss"]["item.genre"] for record in log[:10]]
    assert 20 < losses[-1] < losses[0]


def test_a_file_works_in_every_command_and_is_not_run_by_loading(shop, cli, tmp_path):
    shop.interactions[["user", "item", "rating"]].to_csv("orders.csv", index=False)
    shop.items[["item", "brand", "price"]].to_csv("items.csv", index=False)
    sources = [*GALLERY.glob("[grs]*.py"), GALLERY.parent / "tasks" / "brand_tier.py"]
    text = (
        "\n".join(file.read_text() for file in sources)
        + "\nopen('ran', 'w').close()\nprint('hello')\n"
    )
    (tmp_path / "mine.py").write_text(text)
    shared = (
        *("orders.csv", "--items", "items.csv"),
        "--plugin",
        "mine.py",
        "--set",
        "train.epochs=1",
        "--set",
        "model.text=none",
    )
    models = (
        "--recipe",
        "popular",
        "--recipe",
        "fused",
        "--recipe",
        "bare: fused using=ratings,brand_softmax",
    )
    for command, *options in [
        ("train",),
        ("study", "--seeds", 1, *models),
        ("ablate", "--seeds", 1, "--only", "item.brand", "--only", "ratings"),
        ("tune", "--trials", 1, "--space", "model.conv=Gated,attention"),
    ]:
        status, out, err = cli(command, *shared, "--out", command, *options)
        assert (status, "hello" in out) == (0, False), err

    def used(folder):
        manifest = hr.load_run(next(tmp_path.glob(folder))).manifest
        return {
            *(its["name"] for its in manifest.plugins),
            *(t.name for t in manifest.tasks),
        } & everything

    everything = {"Gated", "ratings", "brand_softmax", "brand_tier"}
    assert used("train") == used("study/runs/fused/*") == used("tune/runs/start/*") == everything
    assert used("study/runs/bare/*") == {"ratings", "brand_softmax"}
    assert used("ablate/runs/without-item*/*") == everything - {"brand_softmax"}
    assert not used("study/runs/popular/*")

    (tmp_path / "mine.py").write_text(text.replace(".sigmoid()", ".tanh()"))
    assert "the plug-ins changed" in cli("train", *shared, "--out", "train", "--resume")[2]
    (tmp_path / "ran").unlink()
    shutil.copy("mine.py", "train")
    assert [cli(*c)[0] for c in (["recommend", "train", "u1"], ["report", "train"])] == [0, 0]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("plugin", "cause"),
    [
        (
            hr.convolution(lambda a, b: hr.nn.MeanConv(a, 3), name="thin"),
            r"thin .* shape \[40, 64\], not \[40, 3\]",
        ),
        (
            hr.convolution(lambda a, b: 1 / 0, name="broken"),
            "broken failed with ZeroDivisionError at line",
        ),
        (hr.convolution(lambda a, b: None), "must build a torch module"),
        (hr.encoder("item")(lambda train, dim: train.items[["genre"]]), "index must hold item IDs"),
        (hr.encoder("item")(lambda train, dim: np.ones((3, 2))), "failed with ValueError"),
        (
            hr.encoder("item")(lambda train, dim: nn.Embedding(len(train.interactions), dim)),
            "reads interactions",
        ),
        (hr.loss("genre")(lambda *_: 0), "the tasks are item.genre"),
        (hr.loss("item.genre")(lambda nodes, *_: nodes.sum(1)), r"shape \[\]"),
        (nn.Linear, "is no plug-in"),
    ],
)
def test_a_faulty_plugin_is_named(board, plugin, cause):
    with pytest.raises(hr.HyperrecError, match=cause):
        quick_fit(board, "fused", plugins=[plugin])


def test_a_marked_class_stays_a_class(board):
    @hr.convolution(name="old style")
    class Mine(nn.Module):
        def __init__(self, in_dim, out_dim):
            super(Mine, self).__init__()  # noqa: UP008

        def propagate(self, x, graph):
            return graph.to_nodes(graph.to_edges(x))

        forward = propagate

    assert (
        "the convolution old style is plugged in" in quick_fit(board, plugins=Mine).manifest.notes
    )
    assert "is not used" in str(
        quick_fit(board, settings={"model.conv": "mean"}, plugins=Mine).manifest.notes
    )


def test_resuming_notices_what_a_plugin_holds_or_reads(tmp_path):
    def run(rating=1, heads=1):
        conv = hr.convolution(partial(hr.nn.AttentionConv, heads=heads))
        data = hr.Dataset(checkerboard()[0].assign(rating=rating))
        quick_fit(
            data, "fused", plugins=[conv, GALLERY / "rating_features.py"], out=tmp_path, resume=True
        )

    run(), run()
    for change in ({"rating": 2}, {"heads": 2}):
        with pytest.raises(hr.HyperrecError, match="changed since"):
            run(**change)


def test_a_baseline_refuses_plugins(board):
    with pytest.raises(hr.HyperrecError, match="sasrec takes no plug-ins"):
        quick_fit(board, "sasrec", plugins=hr.convolution(hr.nn.MeanConv))
