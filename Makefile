PYTHON ?= python3
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: install demo quick test lint peers check-install check-docs

install: .venv/installed

# torch goes first, so that no other package pulls in a different build of it.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt torch==2.13.0
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable ".[text,tune,pyg,dgl,datasets,dev]"
	touch $@

# What benchmarks/ratios.py compares with. No test needs it.
peers:
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet torch==2.13.0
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
