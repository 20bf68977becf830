"""What a finished or interrupted training notices as a change, and what it does not."""

import linecache
import shutil
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import checkerboard, interrupted, quick_fit
from tiny import language_model

import hyperrec as hr
from hyperrec.encoders import TokenStates, sentences
from hyperrec.encoders.mpt import backbone
from hyperrec.encoders.mpt import encoder as encoders
from hyperrec.encoders.said.projector import Projector
from hyperrec.errors import Changed
from hyperrec.run import identity, warm

QUICK = {"train.epochs": 1, "model.dim": 8, "model.distil": False}
TINY_BACKBONE = {"dim": 16, "states": 4, "length": 12, "batch_size": 8, "steps": 1, "epochs": 1}
PLUGIN = """
from pathlib import Path
import numpy as np, pandas as pd, pyarrow.parquet as pq
import hyperrec as hr
HERE = Path(__file__).parent
{top}

@hr.loss(task="item.genre")
def pull(nodes, hyperedges, graph):
    return {value} + nodes.sum() * 0
"""
WAYS_TO_READ = {
    "value.py": ("import value", "value.X"),
    "a name from value.py": ("from value import X", "X"),
    "a package that imports value.py": ("import kit", "kit.get()"),
    "value.txt, as the file runs": ("X = float((HERE / 'value.txt').read_text())", "X"),
    "value.txt, as a module loads": ("import table", "table.get()"),
    "value.txt, in training": ("", "float(np.loadtxt(HERE / 'VALUE.TXT'.lower()))"),
    "value.parquet, by Arrow": ("", "pq.read_table(HERE / 'value.parquet')['x'][0].as_py()"),
}


def write_value(folder, value):
    (folder / "kit").mkdir(parents=True, exist_ok=True)
    (folder / "kit" / "__init__.py").write_text("from .inner import get")
    (folder / "kit" / "inner.py").write_text("import value\nget = lambda: value.X")
    (folder / "table.py").write_text(
        "X = float(open(__file__.replace('table.py', 'value.txt')).read())\nget = lambda: X"
    )
    (folder / "value.py").write_text(f"X = {value}")
    (folder / "value.txt").write_text(str(value))
    pd.DataFrame({"x": [value]}).to_parquet(folder / "value.parquet")


def write_plugin(folder, top, value):
    write_value(folder, 100)
    (path := folder / "mine.py").write_text(PLUGIN.format(top=top, value=value))
    return path


def first_loss(folder):
    return hr.load_run(folder).manifest.log[0]["loss"]["item.genre"]


@pytest.mark.parametrize("way", WAYS_TO_READ)
def test_a_study_trains_again_when_a_plugins_outside_file_changes(board, way, tmp_path):
    plugin = write_plugin(tmp_path / "code", *WAYS_TO_READ[way])
    run = tmp_path / "study" / "runs" / "fused" / "seed-0"

    def study(**options):
        options |= {"plugins": plugin, "settings": QUICK, "out": tmp_path / "study"}
        hr.study(board, ["fused"], seeds=1, verbose=False, **options)
        return first_loss(run), (run / "run.json").stat().st_mtime_ns

    loss, saved = study()
    assert study(overwrite=True) == (loss, saved)
    write_value(plugin.parent, 200)
    with pytest.raises(Changed, match=r"value\.\w+ changed"):
        study()
    assert study(overwrite=True)[0] == pytest.approx(2 * loss)


def test_a_checkpoint_knows_the_files_read_in_training(board, tmp_path):
    plugin = write_plugin(tmp_path / "code", *WAYS_TO_READ["value.txt, in training"])
    options = {"plugins": plugin, "out": tmp_path / "run", "resume": True}
    with interrupted(1):
        quick_fit(board, "fused", **options)
    write_value(plugin.parent, 200)
    with pytest.raises(Changed, match=r"value\.txt changed"):
        quick_fit(board, "fused", **options)


def test_a_plugins_own_cache_its_log_and_a_move_are_no_change(board, tmp_path):
    top = """
import value
if not (HERE / "cache.npy").exists():
    np.save(HERE / "cache.npy", np.loadtxt(HERE / "value.txt"))
X = float(np.load(HERE / "cache.npy"))
"""
    logged = "X + (HERE / 'log.txt').open('a').write('step')"
    plugin = write_plugin(tmp_path / "code", top, logged)

    def resume(plugin):
        return quick_fit(board, "fused", QUICK, plugins=plugin, out=tmp_path / "run", resume=True)

    first = resume(plugin).manifest.seconds
    shutil.copytree(plugin.parent, tmp_path / "copy")
    (plugin.parent / "log.txt").write_text("more")
    assert resume(plugin).manifest.seconds == first
    assert resume(tmp_path / "copy" / "mine.py").manifest.seconds == first
    (tmp_path / "copy" / "value.py").write_text("X = 1")
    with pytest.raises(Changed, match=r"value\.py changed"):
        resume(tmp_path / "copy" / "mine.py")


def test_a_plugin_in_a_program_counts_with_its_arrays_and_modules(board, tmp_path, monkeypatch):
    (tmp_path / "my_scale.py").write_text("SCALE = 1")
    monkeypatch.syspath_prepend(tmp_path)
    module = import_module("my_scale")

    def resume(features):
        plugin = hr.encoder("item", name="mine")(lambda train, dim: features * module.SCALE)
        quick_fit(board, "fused", QUICK, plugins=plugin, out=tmp_path / "run", resume=True)

    resume(np.eye(40)), resume(np.eye(40))
    with pytest.raises(Changed, match="the plug-ins changed"):
        resume(np.eye(40)[::-1])
    (tmp_path / "my_scale.py").write_text("SCALE = 2")
    with pytest.raises(Changed, match=r"my_scale\.py changed"):
        resume(np.eye(40))


def test_a_plugin_in_a_notebook_counts_with_the_cells_that_it_calls(monkeypatch):
    def source(scale):
        names = {"__name__": "notebook", "hr": hr}
        cells = f"def scale(): return {scale}", "mine = hr.loss('t')(lambda *_: scale())"
        for name, cell in zip(("<cell 1>", "<cell 2>"), cells, strict=True):
            monkeypatch.setitem(linecache.cache, name, (len(cell), None, [cell], name))
            exec(compile(cell, name, "exec"), names)
        return names["mine"].source

    assert source(1) == source(1) != source(2)


def test_a_change_to_a_recipes_code_is_noticed(board, tmp_path, monkeypatch):
    quick_fit(board, "popular", out=tmp_path / "run")
    source = shutil.copytree(Path(hr.__file__).parent, tmp_path / "hyperrec")

    def resume_after_editing(name):
        (source / name).write_bytes((source / name).read_bytes() + b"EDITED = 1\n")
        monkeypatch.setattr(identity, "_CODE", identity.code_digest(source))
        quick_fit(board, "popular", out=tmp_path / "run", resume=True)

    resume_after_editing("experiments/plots.py")
    with pytest.raises(Changed, match="the code of hyperrec changed"):
        resume_after_editing("baselines/counting.py")


@pytest.mark.parametrize("column", ["weight", "timestamp"])
def test_the_same_pairs_in_the_same_order_may_be_other_data(column, tmp_path):
    rows = checkerboard()[0].rename(columns={"position": "timestamp"}).assign(weight=1)
    quick_fit(hr.Dataset(rows), "popular", out=tmp_path)
    other = hr.Dataset(rows.assign(**{column: rows[column] * 2}))
    with pytest.raises(Changed, match="the data"):
        quick_fit(other, "popular", out=tmp_path, resume=True)


@pytest.mark.parametrize("change", [{"target": "view,buy"}, {"min_rating": 2}, {"ignore": ["qty"]}])
def test_the_same_rows_with_another_meaning_are_other_data(change, tmp_path):
    rows = checkerboard()[0]
    odd = np.arange(len(rows)) % 10
    rows = rows.assign(
        event=np.where(odd == 1, "view", "buy"),
        rating=np.where(odd == 2, 2, 5),
        qty=np.where(odd == 3, -1, 1),
    )
    quick_fit(hr.Dataset(rows), "popular", out=tmp_path, split="none")
    with pytest.raises(Changed, match="the data"):
        quick_fit(hr.Dataset(rows, **change), "popular", out=tmp_path, split="none", resume=True)


def test_a_warm_start_counts_by_its_saved_weights(board, tmp_path, monkeypatch):
    first, second = (quick_fit(board, "fused", QUICK, seed=seed) for seed in (0, 1))

    def resume(source):
        return quick_fit(board, "fused", QUICK, warm_start=source, out=tmp_path, resume=True)

    seconds, fill = resume(first).manifest.seconds, warm.fill

    def fill_on_another_processor(model, *arguments):
        notes = fill(model, *arguments)
        with torch.no_grad():
            next(model.parameters()).add_(1e-6)
        return notes

    monkeypatch.setattr(warm, "fill", fill_on_another_processor)
    assert resume(first).manifest.seconds == seconds
    with pytest.raises(Changed, match="the warm start changed"):
        resume(second)


def as_another_processor(monkeypatch, cache):
    """With an empty cache, and with pretrained results that differ in their last digits."""
    monkeypatch.setenv("HYPERREC_CACHE", str(cache))
    for owner, name in ((sentences, "_encode"), (TokenStates, "_encode")):
        encode = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, encode=encode: encode(*a) * 1.01)
    mapped, find = Projector._mapped, encoders.find_backbone
    monkeypatch.setattr(Projector, "_mapped", lambda *a: mapped(*a) * 1.01)

    def find_another(*arguments):
        found = find(*arguments)
        return replace(found, weights={name: x * 1.01 for name, x in found.weights.items()})

    monkeypatch.setattr(encoders, "find_backbone", find_another)


@pytest.mark.parametrize("recipe", ["fused", "precise", "said", "ubert"])
def test_another_processor_resumes_and_other_text_does_not(shop, recipe, tmp_path, monkeypatch):
    model = language_model("gpt2" if recipe == "said" else "bert")
    settings = {"train.epochs": 2, "model.text_model": model, "model.dim": 16}
    settings |= {"model.text": "sentence"} if recipe == "fused" else {}

    def resume(rows=shop.interactions, items=shop.items):
        data = hr.Dataset(rows, items)
        return quick_fit(data, recipe, settings, tasks=[], out=tmp_path / "run", resume=True)

    if recipe == "said":  # so that it is not its first stage that is interrupted
        quick_fit(shop, recipe, settings, tasks=[])
    with interrupted(1):
        resume()
    as_another_processor(monkeypatch, tmp_path / "empty")
    rows, items = shop.interactions.copy(), shop.items.copy()
    rows.loc[0, "review"], items.loc[0, "title"] = "a good one", "quite another title"
    with pytest.raises(Changed, match="the reviews" if recipe == "ubert" else "the items' text"):
        resume(rows, items)
    assert len(resume().manifest.log) > 1


def test_a_backbone_in_the_cache_counts_by_its_settings(board, tmp_path, monkeypatch):
    def resume(**changes):
        size = backbone.SIZES["small"].model_copy(update=TINY_BACKBONE | changes)
        monkeypatch.setitem(backbone.SIZES, "small", size)
        settings = {"train.epochs": 1, "model.backbone": "small"}
        return quick_fit(board, "mpt", settings, out=tmp_path / "run", resume=True)

    seconds = resume().manifest.seconds
    as_another_processor(monkeypatch, tmp_path / "empty")
    assert resume().manifest.seconds == seconds
    with pytest.raises(Changed, match="the backbone changed"):
        resume(steps=2)


def test_a_backbone_in_a_folder_counts_by_its_weights(board, tmp_path, monkeypatch):
    hr.pretrain_mpt(tmp_path / "backbone", settings=TINY_BACKBONE, verbose=False)
    settings = {"train.epochs": 1, "model.backbone": str(tmp_path / "backbone")}
    quick_fit(board, "mpt", settings, out=tmp_path / "run")
    as_another_processor(monkeypatch, tmp_path / "empty")
    with pytest.raises(Changed, match="the backbone changed"):
        quick_fit(board, "mpt", settings, out=tmp_path / "run", resume=True)
