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


# What `-m "not slow"` leaves out: language models, subprocesses, and all but the briefest training.
# An entry is a part of a test's ID. A test can also be marked where it stands.
SLOW = """
    .ipynb  test_faults.py  test_team.py  test_gpu.py  test_fused_signals.py
    test_said.py  test_ubert.py  test_precise.py  test_mpt.py  test_sentences.py  test_tokens.py
    test_each_of_the_gallery  test_an_encoder_places  test_a_file_works_in_every_command
    test_the_demo_beats  test_light_commands  test_ablate_tells  test_on_planted_data
    test_a_task_built_from_interactions  test_a_steps_work  test_items_with_the_same_attributes
    test_new_items_are_placed  test_a_new_twin  test_a_nightly_warm_start  test_a_warm_start_keeps
    sentence-new  precise-new  mpt-new  said-decode
"""
SLOW_RECIPES = ["precise", "said", "mpt", "ubert", "sasrec", "lightgcn"]
"""Of the cases that every recipe must pass."""


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        recipe = item.callspec.params.get("recipe") if hasattr(item, "callspec") else None
        if recipe in SLOW_RECIPES or any(part in item.nodeid for part in SLOW.split()):
            item.add_marker(pytest.mark.slow)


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
