"""The docstrings of the public names: their examples run, and they describe every argument."""

import annotationlib
import ast
import dataclasses
import doctest
import inspect
import pkgutil
import re
from importlib import import_module
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import checkerboard, with_titles

import hyperrec as hr
from hyperrec.data import Train
from hyperrec.experiments.comparison import Comparison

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
ENTRY_POINTS = [name for name in EXPORTED if name.count(".") == 1] + ["hyperrec.nn.TALayer"]
METHODS = {
    f"{kind.__name__}.{name}": method
    for kind in (hr.Dataset, hr.Hypergraph, hr.Hypergraphs, hr.Task, Train, Comparison)
    for name in vars(kind)
    if not name.startswith("_")
    and (inspect.isfunction(method := getattr(kind, name)) or inspect.ismethod(method))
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


@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_an_entry_point_has_an_example(name):
    value = EXPORTED[name]
    # Nobody constructs a run, so its methods show its use.
    owners = vars(value).values() if value is hr.Run else [value]
    shown = any(">>>" in (owner.__doc__ or "") for owner in owners)
    assert shown or value in (hr.HyperrecError, hr.history_encoder)


def arguments(function):
    signature = inspect.signature(function, annotation_format=annotationlib.Format.STRING)
    return [name for name in signature.parameters if name not in ("self", "cls")]


def described(value):
    """The names that head the entries of its `Args` section, as in `items, users: ...`."""
    section = re.search(r"^Args:\n((?: .*\n?)+)", inspect.cleandoc(value.__doc__ or ""), re.M)
    heads = re.findall(r"^ {4}(\w[\w, ]*):", section[1], re.M) if section else []
    return {name for head in heads for name in head.split(", ")}


def documented_fields(kind):
    """Those that have a docstring below them, which serves in place of an entry in `Args`."""
    if not kind.__module__.startswith("hyperrec"):
        return set()
    body = ast.parse(inspect.getsource(kind)).body[0].body
    return {
        field.target.id
        for field, below in pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr)
    }


def undescribed(value):
    """A dataclass need not repeat the fields that a base class describes."""
    if not inspect.isclass(value):
        return [name for name in arguments(value) if name not in described(value)]
    if value is hr.Run or not ("__init__" in vars(value) or issubclass(value, tuple)):
        return []
    owners = value.__mro__ if dataclasses.is_dataclass(value) else [value]
    known = set().union(*map(described, owners), *map(documented_fields, owners))
    return [name for name in arguments(value) if name not in known]


@pytest.mark.parametrize("name", EXPORTED)
def test_an_exported_name_describes_its_arguments(name):
    missing = {name: undescribed(EXPORTED[name])}
    assert EXPORTED[name].__doc__
    assert missing == {name: []}


@pytest.mark.parametrize("name", METHODS)
def test_a_method_describes_its_arguments_and_its_result(name):
    assert not undescribed(METHODS[name])
    assert "Returns:" in METHODS[name].__doc__


def is_public(node):
    return isinstance(node, ast.ClassDef | ast.FunctionDef) and not node.name.startswith("_")


def has_docstring(kind, method):
    """Its own, or that of the method which it overrides in one of our classes."""
    owners = [owner for owner in kind.__mro__ if owner.__module__.startswith("hyperrec")]
    return any(vars(owner)[method].__doc__ for owner in owners if method in vars(owner))


@pytest.mark.parametrize("name", MODULES)
def test_every_public_definition_has_a_docstring_or_inherits_one(name):
    module, missing = import_module(name), []
    for node in filter(is_public, ast.parse(Path(module.__file__).read_text("utf-8")).body):
        if not ast.get_docstring(node):
            missing.append(node.name)
        if isinstance(node, ast.ClassDef):
            missing += [
                f"{node.name}.{method.name}"
                for method in filter(is_public, node.body)
                if isinstance(method, ast.FunctionDef)
                and not has_docstring(getattr(module, node.name), method.name)
            ]
    assert not missing
