PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: run test sweeps lint tables

run: $(VENV)/installed
	$(BIN)/sassbench run reg_bankconflict

test: $(VENV)/installed-dev
	$(BIN)/pytest -q -n auto -m "not slow and not gpu"
	$(BIN)/pytest -q -m gpu

sweeps: $(VENV)/installed-dev
	$(BIN)/pytest -q -n auto -m slow

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# docs/encoding.md says what CORPUS holds and where the tools come from.
CORPUS ?= build/corpus
PTXAS_13 ?= $(shell command -v ptxas)
tables: $(VENV)/installed-dev
	$(BIN)/python -m tools.derive $(CORPUS) --ptxas $(VENV)/lib/python*/site-packages/nvidia/cuda_nvcc/bin/ptxas $(PTXAS_13)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev,opencl]'
	@touch $@ $(VENV)/installed
