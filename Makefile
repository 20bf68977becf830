PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist worksteal

# Packages are compiled as they are first imported. Without the cache, each process takes 7 s longer.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo quick test lint peers check-install check-docs

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable ".[text,tune,pyg,datasets,dev]"
	touch $@

# What benchmarks/ratios.py compares with. No test needs it. RecTools and DGL need an older Python.
peers:
	python3.11 -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --requirement benchmarks/peers/requirements.txt

demo: install
	$(BIN)/hyperrec demo

check-install:
	PYTHON=$(PYTHON) .ci/check-install

check-docs: install
	$(BIN)/python .ci/check_docs.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

quick: lint
	$(PYTEST) -m "not slow"

test: lint
	$(PYTEST)
