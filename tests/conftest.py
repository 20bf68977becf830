import gc
import sys
from contextlib import nullcontext

import helpers
import pytest
from helpers import checkerboard
from hypothesis import settings

import hyperrec as hr
from hyperrec.cli import main
from hyperrec.data.shop import write_shop

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


# `make quick` leaves out these files, the cases of these recipes, and tests marked `slow` in place.
# They load language models, start processes, or train for more than a moment.
SLOW_FILES = """
    *.ipynb  test_dataset_scripts.py  test_gpu.py  test_plugins.py  test_properties.py
    test_encoder_plugins.py  recipes/test_vectors.py
    data/test_limits.py  training/test_team.py
    experiments/test_report.py  experiments/test_study.py  run/test_identity.py
    encoders/test_revisions.py  encoders/test_sentences.py  encoders/test_tokens.py
    recipes/test_fused_signals.py  recipes/test_models.py  recipes/test_scale.py
    recipes/test_scenarios.py  recipes/test_mpt.py  recipes/test_precise.py  recipes/test_said.py
    recipes/test_ubert.py  run/test_faults.py  run/test_store.py  run/test_update.py
    recipes/test_every_recipe.py  recipes/test_fused.py
    run/test_daily_files.py  run/test_refit.py  run/test_warm.py  run/test_reranked.py
"""
SLOW_RECIPES = set(helpers.TRAINED_RECIPES) - {"fused"}


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        case = item.callspec.params if hasattr(item, "callspec") else {}
        if case.get("recipe") in SLOW_RECIPES or any(map(item.path.match, SLOW_FILES.split())):
            item.add_marker(pytest.mark.slow)


def pytest_sessionfinish():
    gc.unfreeze()


def pytest_addoption(parser):
    """A test of learning must also pass with other values of these."""
    parser.addoption("--seed", type=int, default=0, help="added to the seed of each quick fit")
    parser.addoption(
        "--precision", choices=["float32", "bfloat16"], help="in place of the processor's own"
    )


@pytest.fixture(scope="session", autouse=True)
def seed_and_precision(pytestconfig):
    helpers.SEED, name = pytestconfig.getoption("seed"), pytestconfig.getoption("precision")
    with helpers.precision(name) if name else nullcontext():
        yield


@pytest.fixture(scope="module", autouse=True)
def libraries_out_of_the_collectors_sight():
    """Each refit collects garbage, which takes half a second if it has to walk through them."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("HYPERREC_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def board():
    return hr.Dataset(*checkerboard())


@pytest.fixture(scope="session")
def shop_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    write_shop(folder, users=150, items=100)
    return folder


@pytest.fixture(scope="session")
def shop(shop_folder):
    return hr.load(shop_folder)


@pytest.fixture
def cli(monkeypatch, capfd, tmp_path):
    """Run the command in this process; returns its status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["hyperrec", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or 0, *capfd.readouterr()

    return run
