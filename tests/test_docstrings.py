"""The docstrings of the public names: their examples run, and they describe every argument."""

import ast
import doctest
import inspect
import pkgutil
import re
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import checkerboard, with_titles

import hyperrec as hr

QUICK = {"model.text": "none", "train.epochs": 2, "rerank.enabled": False}
MODULES = [
    module.name
    for module in pkgutil.walk_packages(hr.__path__, "hyperrec.")
    if not module.name.endswith("__main__")
]
EXPORTED = {
    f"{package.__name__}.{name}": value
    for package in (hr, hr.nn, hr.encoders, hr.tasks, hr.interop)
    for name in getattr(package, "__all__", dir(package))
    if inspect.isclass(value := getattr(package, name)) or inspect.isfunction(value)
}
EXAMPLES = [
    test
    for name in MODULES
    for test in doctest.DocTestFinder().find(import_module(name))
    if test.examples
]


@pytest.fixture(scope="module")
def names():
    """What the examples take for granted."""
    data = with_titles(hr.Dataset(*checkerboard()))
    settings = QUICK | {"train.epochs": 20, "rerank.enabled": True}
    run = hr.fit(data, settings=settings, baselines=False, verbose=False)
    return {"hr": hr, "np": np, "pd": pd, "torch": torch, "data": data, "run": run, "quick": QUICK}


@pytest.mark.slow
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_an_example_runs_as_it_is_written(example, names, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example.globs = names | {"__name__": "example"}
    result = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(example)
    assert (result.failed, result.attempted) == (0, len(example.examples))


@pytest.mark.parametrize("name", [name for name in EXPORTED if name.count(".") == 1])
def test_an_entry_point_has_an_example(name):
    value = EXPORTED[name]
    texts = [value.__doc__, *(getattr(x, "__doc__", "") for x in vars(value).values())]
    assert ">>>" in str(texts) or name in ("hyperrec.HyperrecError", "hyperrec.history_encoder")


def undescribed(function, text):
    names = inspect.signature(function, annotation_format=4).parameters
    return [n for n in names if n not in ("self", "cls") and not re.search(rf"\b{n}\b", text or "")]


@pytest.mark.parametrize("name", EXPORTED)
def test_an_exported_name_describes_its_arguments(name):
    value, missing = EXPORTED[name], {}
    if inspect.isfunction(value):
        missing[name] = undescribed(value, value.__doc__)
    elif "__init__" in vars(value) and name != "hyperrec.Run":
        missing[name] = undescribed(value.__init__, inspect.getsource(value).split("def ")[0])
        missing[name] = [x for x in missing[name] if x not in str([*map(inspect.getsource, value.__mro__[1:2])])] if hasattr(value, "__dataclass_fields__") and value.__mro__[1] is not object else missing[name]
    assert value.__doc__
    assert not any(missing.values())


@pytest.mark.parametrize("name", MODULES)
def test_every_public_definition_has_a_docstring_or_inherits_one(name):
    module, missing = import_module(name), []
    for node in ast.parse(Path(module.__file__).read_text()).body:
        if isinstance(node, ast.ClassDef | ast.FunctionDef) and not node.name.startswith("_"):
            missing += [node.name] * (not ast.get_docstring(node))
            kind = getattr(module, node.name)
            for part in node.body if isinstance(node, ast.ClassDef) else ():
                if isinstance(part, ast.FunctionDef) and not part.name.startswith("_"):
                    owners = [its for its in kind.__mro__ if its.__module__.startswith("hyperrec")]
                    if not any(getattr(vars(its).get(part.name), "__doc__", None) for its in owners):
                        missing.append(f"{node.name}.{part.name}")
    assert not missing
