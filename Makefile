PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# Modules are compiled when first used, which is quicker than pip compiling them all, as long as the result is kept.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: example test test-heavy lint

example: $(VENV)/.installed
	$(BIN)/rulec build examples/loans.csv --target outcome --method points --max-total-conditions 6 \
		--max-flagged 0.25 -o out

# With a worker on each core, the libraries' own threads would only wait for each other.
test: $(VENV)/.installed-test
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 -m "not heavy"

test-heavy: $(VENV)/.installed-ci
	$(BIN)/pytest -n 2 -m heavy

lint: $(VENV)/.installed-ci
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[$*]'
	touch $@ $(VENV)/.installed
