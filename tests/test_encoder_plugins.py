"""Encoders as classes of a user: of nodes and of histories, with settings, stages and columns."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import checkerboard, quick_fit
from torch import nn

import hyperrec as hr
from hyperrec.mappings import flatten
from hyperrec.models import registry
from hyperrec.recipes import make_recipe
from hyperrec.training import Stage

ROOT = Path(__file__).parents[1]
ROWS, ITEMS = checkerboard()
NEW = pd.DataFrame({"item": [f"i{n}" for n in range(100, 120)]})
NEW["genre"] = [f"g{n % 4}" for n in range(100, 120)]
PLAIN = {"train.epochs": 20, "model.distil": False}


def group(ids):
    return np.array([int(name[1:]) % 4 for name in ids])


def own_group(run):
    """The share of the users whose best new item is of their own group."""
    best = (run.embeddings("user") @ run.embeddings().loc[NEW["item"]].T).idxmax(axis="columns")
    return (group(best) == group(best.index)).mean()


def marks(items):
    return np.eye(4, dtype=np.float32)[group(items["item"])]


class GenreSettings(hr.encoders.Settings):
    gain: float = 5


@hr.encoder(node="item")
class Genre(hr.encoders.NodeEncoder):
    settings = {"genre": GenreSettings}  # noqa: RUF012

    def __init__(self, dim, gain):
        super().__init__()
        self.linear, self.gain = nn.Linear(4, dim), gain
        self.level = nn.Parameter(torch.zeros(1))
        self.frozen = [self.level]

    @classmethod
    def configure(cls, setup):
        return {"dim": setup.dim, "gain": setup.settings.genre.gain}

    def prepare(self, setup):
        return torch.tensor(marks(setup.train().items))

    def inputs_for(self, new):
        return torch.tensor(marks(new.table))

    def forward(self, inputs, nodes, fold):
        return self.linear(self.gain * inputs[nodes])

    def stages(self, inputs, stages, trainer):
        own = Stage(
            "level",
            lambda rng: range(30),
            lambda batch, rng: {"level": (self.level - 3).square().sum()},
            lambda: [torch.optim.SGD([self.level], 0.2)],
            epochs=1,
        )
        return [own, *stages]


@hr.encoder(node="item")
def genre_frame(train, dim):
    return pd.DataFrame(marks(train.items), index=train.items["item"])


@hr.history_encoder
class MostWatched(hr.encoders.HistoryEncoder):
    reads_order, columns = False, ("seconds",)

    def read(self, items, events, after):
        weights = torch.tensor(np.nan_to_num(events.columns["seconds"], nan=1))[:, None]
        sums = items.new_zeros(len(events.lengths), items.shape[1], dtype=torch.float32)
        owner = torch.tensor(events.owner)
        return sums.index_add(0, owner, items[events.item].float() * weights)[owner[after]]


def test_a_node_encoder_brings_its_settings_and_its_stage():
    settings = PLAIN | {"genre.gain": 4}
    run = quick_fit(hr.Dataset(ROWS), "fused", settings, plugins=Genre)
    assert run.manifest.settings["genre"] == {"gain": 4}
    assert [record["stage"] for record in run.manifest.log[:2]] == ["level", "train"]
    assert run.contents.arrays["weights"]["model.encoders.each.0.level"] == pytest.approx(3)
    with pytest.raises(hr.HyperrecError, match=r"no setting 'genre"):
        quick_fit(hr.Dataset(ROWS), "fused", settings)


@pytest.mark.parametrize("plugin", [Genre, genre_frame])
def test_new_items_pass_through_the_encoder_and_the_network(plugin, tmp_path):
    quick_fit(hr.Dataset(ROWS), "fused", PLAIN, tasks=[], plugins=plugin, out=tmp_path)
    later = hr.Dataset(ROWS, pd.concat([ITEMS, NEW])[["item"]])
    assert own_group(hr.update(tmp_path, later, plugins=plugin, verbose=False)) > 0.9
    without = hr.update(tmp_path, later, verbose=False)
    assert own_group(without) < 0.5
    assert "the new nodes go without" in str(without.manifest.updates[0].notes)


def test_a_new_item_passes_through_a_plug_in_convolution():
    conv = hr.convolution(hr.nn.HGNNConv, name="mine")
    later = hr.Dataset(ROWS, pd.concat([ITEMS, NEW]))
    own, built_in = (
        hr.update(quick_fit(hr.Dataset(ROWS, ITEMS), "fused", **options), later, verbose=False)
        for options in ({"plugins": conv}, {"settings": {"model.conv": "hgnn"}})
    )
    assert own.embeddings().equals(built_in.embeddings())


def watched():
    """Each user also has five clicks on anything, which only `seconds` tells from the others."""
    rng = np.random.default_rng(0)
    clicks = [
        (f"u{u}", f"i{i}", -n, 0) for u in range(60) for n, i in enumerate(range(u % 7, 40, 9), 1)
    ]
    noise = pd.DataFrame(clicks, columns=["user", "item", "position", "seconds"])
    return pd.concat([ROWS.assign(seconds=rng.integers(50, 100, len(ROWS))), noise])


def test_a_history_encoder_reads_a_column_of_the_log_in_every_call(tmp_path):
    rows = watched()
    quick_fit(hr.Dataset(rows), "fused", PLAIN, plugins=MostWatched, out=tmp_path)
    run = hr.load_run(tmp_path, plugins=MostWatched)
    assert run.manifest.chosen["sequence"] == "MostWatched"
    known = run.embeddings("user").loc["u1"]
    assert run.embed(rows.query("user == 'u1'"))[0] == pytest.approx(known, abs=1e-4)

    def visit(*seconds):
        return pd.DataFrame(
            {"user": "ann", "item": ["i1", "i2"], "position": [0, 1], "seconds": seconds}
        )

    for seconds, expected in [((90, 0), "i1"), ((0, 90), "i2")]:
        assert run.embed(visit(*seconds))[0] == pytest.approx(run.embed([expected]), abs=1e-4)
        later = hr.update(run, hr.Dataset(visit(*seconds)), verbose=False)
        assert later.embeddings("user").loc["ann"].to_numpy() == pytest.approx(
            run.embed([expected]), abs=1e-4
        )
    with pytest.raises(hr.HyperrecError, match="reads the events' column 'seconds'"):
        quick_fit(hr.Dataset(ROWS), "fused", plugins=MostWatched)


def test_without_its_history_encoder_a_run_serves_known_users_and_names_it_for_others(cli, shop):
    file = ROOT / "plugins" / "faded_history.py"
    run = quick_fit(shop, "fused", {"fading.half_life": 3}, plugins=file, out="run")
    assert hr.load_run("run").recommend(["u1", "nobody"]).equals(run.recommend(["u1", "nobody"]))
    assert cli("export", "run", "--out", "vectors")[0] == cli("evaluate", "run")[0] == 0
    status, _, error = cli("recommend", "run", "--history", "i0001")
    assert status == 1
    assert "needs its encoder faded" in error
    out = cli("recommend", "run", "--history", "i0001", "--plugin", file)[1]
    assert run.recommend(history=["i0001"])["item"][0] in out.splitlines()[1]


def test_a_history_encoder_joins_a_study_beside_the_built_in_ones(board):
    @hr.history_encoder(name="last")
    class Last(hr.encoders.HistoryEncoder):
        def read(self, items, events, after):
            return self.tokens(items, events.item)[after]

    models = {name: hr.Variant(settings={"model.sequence": name}) for name in ("last", "gru")}
    settings = {"train.epochs": 8, "rerank.enabled": False}
    found = hr.study(board, models, plugins=Last, settings=settings, seeds=1, verbose=False)
    assert set(found.results["model"]) == {"last", "gru"}


@pytest.mark.parametrize(
    ("read", "cause"),
    [
        (lambda self, items, events, after: 1 / 0, "encoder Bad failed with ZeroDivisionError"),
        (lambda self, items, events, after: items[:1, :3], "encoder Bad failed"),
    ],
)
def test_a_faulty_history_encoder_is_named(board, read, cause):
    @hr.history_encoder
    class Bad(hr.encoders.HistoryEncoder):
        def read(self, *given):
            return read(self, *given)

    with pytest.raises(hr.HyperrecError, match=cause):
        quick_fit(board, "fused", plugins=Bad)


def test_a_recipe_has_only_the_settings_of_its_own_encoders():
    def keys(recipe, **settings):
        return set(flatten(make_recipe(recipe, settings).model_dump()))

    own = {"said.lr", "ubert.dim", "targeted.epochs", "model.experts", "model.lora"}
    assert not keys("sasrec") & {*own, "model.text_model"}
    assert keys("precise") & own == {"targeted.epochs", "model.experts"}
    assert keys("fused", **{"model.text": "said", "model.sequence": "mpt"}) & own == {
        "said.lr",
        "model.lora",
    }


def test_no_code_outside_its_package_and_its_preset_imports_or_tests_for_a_paper():
    papers = {"precise", "said", "mpt", "ubert"}
    assert papers < {plugin.name for plugin in registry.built_in()}
    may = ("recipes/", "run/migration.py", "encoders/__init__.py", "cli/", "__init__.py")
    for file in (ROOT / "hyperrec").rglob("*.py"):
        name = file.relative_to(ROOT / "hyperrec").as_posix()
        for paper in () if name.startswith(may) else papers:
            named = re.search(rf"""["'.={{]{paper}\b""", file.read_text())
            assert not named or name.startswith(f"encoders/{paper}/"), (name, paper)
