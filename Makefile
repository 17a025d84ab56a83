PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: help test lint format demo manifests test-versions bench bench-packing clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "%-16s %s\n", $$1, $$2}' Makefile

$(READY): setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@

test: lint ## Lint, types and every test, on a real control plane
	$(BIN)/pytest --numprocesses 3 --dist loadfile

lint: $(READY) ## ruff, strict mypy and the import layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY) ## Reformat the code
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

clean: ## Remove the virtual environment and the fetched binaries
	rm -rf .venv .cache build dist
