PYTHON ?= python3
MODEL ?= local:HuggingFaceTB/SmolLM2-1.7B-Instruct
SOURCES ?= docs
GOAL ?= Write a short guide to Jiuwen Team for a new user.
BIN := .venv/bin

# The shell reads these from the environment, so quotes in a goal stay text.
export MODEL SOURCES GOAL

.PHONY: run test lint bench

run: .venv/.run
	$(BIN)/jiuwen-team run "$$GOAL" --team demo --model "$$MODEL" --sources "$$SOURCES" $(ARGS)

test: lint
	$(BIN)/pytest -q -n 3

bench: .venv/.dev
	@.ci/system-packages
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python benchmarks/peers/run.py $(ARGS)

lint: .venv/.dev
	@.ci/system-packages
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv

.venv/.run: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable '.[charts,documents,export,local,web]'
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable '.[dev]'
	@touch $@
