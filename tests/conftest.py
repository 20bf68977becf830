import sys

import pytest
from helpers import checkerboard
from hypothesis import settings

import hyperrec as hr
from hyperrec.cli import main
from hyperrec.data.shop import write_shop

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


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
