"""Small data whose right answers are known."""

import os
from contextlib import contextmanager
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from tiny import language_model

import hyperrec as hr
from hyperrec.data import make_split
from hyperrec.tasks import compile_tasks
from hyperrec.tasks.memberships import ROLES
from hyperrec.training import Checkpoint

TRAINED_RECIPES = ["fused", "uprth", "precise", "said", "mpt", "ubert", "sasrec", "lightgcn"]
EMBEDDING_RECIPES = [*TRAINED_RECIPES, "spectral"]
PERSONAL_RECIPES = [*EMBEDDING_RECIPES, "links", "ease", "transitions", "itemknn"]
"""They tell which new items suit a user."""
RECIPES = [*PERSONAL_RECIPES, "buy-again", "trending", "popular"]
TEXT_RECIPES = ["precise", "said", "mpt"]
SEED = 0
"""Added to the seed of every `quick_fit`. pytest's `--seed` sets it."""
AWKWARD_IDS = ["007", "7", "1e3", "NA", "null", "9007199254740993", "Zoë", "New York", "a,b"]


def events(rows, columns="user item"):
    """A frame from text such as `"ann a; ann b"`."""
    return pd.DataFrame([row.split() for row in rows.split(";")], columns=columns.split())


def checkerboard(users=60, items=40, each=8, groups=4, seed=0):
    """User u only ever takes items i with i ≡ u modulo `groups`."""
    rng = np.random.default_rng(seed)
    rows = [
        (f"u{u}", f"i{i}", position)
        for u in range(users)
        for position, i in enumerate(rng.choice(range(u % groups, items, groups), each, False))
    ]
    catalogue = {
        "item": [f"i{i}" for i in range(items)],
        "genre": [f"g{i % groups}" for i in range(items)],
    }
    return pd.DataFrame(rows, columns=["user", "item", "position"]), pd.DataFrame(catalogue)


def two_domains(users=150, seed=0):
    """Each user walks a ring of 20 foods and a ring of 20 tools, and switches at random."""
    rng, rows = np.random.default_rng(seed), []
    for user in range(users):
        at = dict(zip(["food", "tool"], rng.integers(20, size=2), strict=True))
        for position, scenario in enumerate(["food", "tool", *rng.choice(list(at), 8)]):
            at[scenario] = (at[scenario] + 1) % 20
            rows.append((f"u{user}", f"{scenario}{at[scenario]}", position, scenario))
    return pd.DataFrame(rows, columns=["user", "item", "position", "scenario"])


def has_text(data):
    return any(column.kind == "text" for column in data.columns)


def with_titles(data, titles=None):
    """By default a title spells the item's row, and so says nothing of who takes the item."""
    items = data.items.assign(title=titles or [f"item {n}" for n in range(len(data.items))])
    kinds = {"item": {"title": "text"}}
    return hr.Dataset(data.interactions, items, data.users, data.tables, columns=kinds)


def quick_fit(data, recipe="uprth", settings=None, seed=0, **options):
    """With a tiny language model where the recipe and the data have text, and else with none.

    `ubert` gets reviews and ratings if the data has none. `fused` has a reranker only if asked.
    """
    quick = {"train.epochs": 3} | ({"model.backbone": "random"} if recipe == "mpt" else {})
    data = data if isinstance(data, hr.Dataset) else hr.load(data)
    if recipe == "ubert" and "review" not in data.interactions:
        rows = data.interactions
        rows = rows.assign(review="good " + rows["item"], rating=data.item_num % 5)
        data = hr.Dataset(rows, data.items, data.users, data.tables, target="all")
        quick["ubert.mask_rate"] = 1
    if recipe == "ubert" or (recipe in TEXT_RECIPES and has_text(data)):
        model = language_model("gpt2" if recipe == "said" else "bert")
        quick |= {"model.text_model": model, "model.text_tokens": 24}
    elif recipe in ("fused", *TEXT_RECIPES):
        quick["model.text"] = "none"
    if recipe == "fused":
        quick["rerank.enabled"] = False
    settings = quick | (settings or {})
    options = {"baselines": False} | options
    return hr.fit(data, recipe, settings=settings, seed=SEED + seed, verbose=False, **options)


def whole_fit(data, recipe, settings=None, **options):
    """A `quick_fit` in which a recipe that is about text reads some, whatever the data holds."""
    if recipe in TEXT_RECIPES and not has_text(data):
        data = with_titles(data)
    run = quick_fit(data, recipe, settings, **options)
    if recipe in TEXT_RECIPES and len(data.items) > 1:  # a column with one value is left out
        assert run.manifest.settings["model"]["text"] != "none"
        assert run.manifest.chosen["text_columns"]
        assert ("said" in run.manifest.chosen) == (recipe == "said")
    return run


@cache
def learned_board(recipe):
    """A run that has learned the checkerboard. Tests share it, so they must not change it."""
    (rows, items), words = checkerboard(), ["aaa bab", "cdc ddd", "efe fff", "ghg hhh"]
    if recipe == "ubert":
        reviews = [f"good {words[int(item[1:]) % 4]}" for item in rows["item"]]
        rows = rows.assign(review=reviews, rating=3 + rows["position"] % 3)
    data = hr.Dataset(rows, items)
    if recipe in TEXT_RECIPES:
        numbers = data.items["item"].str[1:].astype(int)
        data = with_titles(data, [f"{words[n % 4]} {n}" for n in numbers])
    return whole_fit(data, recipe, {"train.epochs": 20})


def parts(split):
    """The split as `{"test": ["ann b"], ...}`."""
    rows = split.data.interactions
    pairs = (rows["user"] + " " + rows["item"]).to_numpy()
    return {name: list(pairs[split.part == n]) for n, name in enumerate(["train", "valid", "test"])}


def members_of(compiled, data, members=None):
    """A compiled task as `{hyperedge: {node, ...}}`, with roles as `node:source`."""
    members = compiled.whole if members is None else members
    ids, found = data.vocabularies[compiled.task.node].ids, {}
    for n, (node, edge) in enumerate(zip(members.node, members.hyperedge, strict=True)):
        role = "" if members.role is None else f":{ROLES[members.role[n]]}"
        found.setdefault(compiled.hyperedges.ids[edge], set()).add(ids[node] + role)
    return found


def hyperedges(data, name=None, task=None, split="none"):
    task = task or next(task for task in hr.default_tasks(data) if task.name == name)
    (compiled,), _ = compile_tasks([task], make_split(data, split))
    return members_of(compiled, data)


@contextmanager
def precision(name):
    """As on a processor that computes in `float32`, or in `bfloat16`, which others emulate."""
    features = dict(torch.cpu.get_capabilities())
    features |= dict.fromkeys(["avx512_bf16", "amx_bf16", "bf16"], name == "bfloat16")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.cpu, "get_capabilities", lambda: features)
        yield


@contextmanager
def interrupted(when):
    """The block's training must stop, as at Ctrl-C, after the checkpoint of which `when` holds.

    That is a number of epochs in all, or a stage's name and its epoch.
    """
    save = Checkpoint.save

    def save_then_stop(self, position, groups):
        save(self, position, groups)
        if when in (len(position.log), (position.log[-1]["stage"], position.epoch)):
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("hyperrec.training.loop._CHECKPOINT_SHARE", float("inf"))
        patch.setattr(Checkpoint, "save", save_then_stop)
        yield


def fit_until_killed(data, recipe, settings, options, folder, started):
    """For a process of its own, which sets `started` once only the training is left."""
    os.environ["HYPERREC_CACHE"] = f"{folder} cache"
    torch.set_num_threads(1)
    data, options = hr.load(data), options | {"out": folder, "resume": True, "verbose": False}
    started.set()
    if recipe == "backbone":
        hr.pretrain_mpt(settings=settings, **options)
    else:
        hr.fit(data, recipe, settings=settings, **options)


def random_hypergraph(nodes=12, hyperedges=7, seed=0, weighted=True, directed=False):
    """The last node and the last hyperedge have no membership."""
    rng = np.random.default_rng(seed)
    node, edge = np.nonzero(rng.random((nodes - 1, hyperedges - 1)) < 0.35)
    weight = rng.uniform(0.5, 3, len(node)) if weighted else None
    role = rng.integers(3, size=len(node)) if directed else None
    return hr.Hypergraph(node, edge, nodes, hyperedges, weight, role)


def incidence(graph, without=None):
    """As a dense matrix, less the memberships of one role."""
    dense, kept = (
        torch.zeros(graph.num_nodes, graph.num_hyperedges),
        graph.role != [*ROLES, None].index(without),
    )
    return dense.index_put_((graph.node[kept], graph.hyperedge[kept]), graph.weight[kept], True)
