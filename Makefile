# Each target sets up what it needs in .venv, at the versions in constraints.txt.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test lint format docs
demo: .venv/with-core
	rm -rf runs/demo
	$(BIN)/stden demo --out runs/demo

test: .venv/with-test
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: .venv/with-lint
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

docs: .venv/with-docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs/api site

$(BIN)/python:
	$(PYTHON) -m venv .venv

# An empty file marks an extra as installed.
.venv/with-%: setup.cfg constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.$(subst [core],,[$*])'
	touch $@
