PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c requirements.lock

# Tests start hundreds of Python processes. Each would start a BLAS thread for every core and,
# where PYTHONDONTWRITEBYTECODE is set, compile the package again.
PYTEST := $(BIN)/python -m compileall -q app && OPENBLAS_NUM_THREADS=1 \
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

# The doctests, the pure layers without their long simulations, and a few routes on SQLite.
QUICK := app tests/stats tests/domain tests/files tests/test_docs.py \
	tests/storage/test_migrate.py tests/api/test_threshold_routes.py tests/client/test_guard.py \
	--ignore-glob '*simulations*' -k 'not postgres'

.PHONY: demo test quick lint dev lock

demo: $(VENV)/.installed
	$(BIN)/guardcal serve --demo $(ARGS)

test: dev
	$(PYTEST) $(ARGS)

quick: dev
	$(PYTEST) $(QUICK) $(ARGS)

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

dev: $(VENV)/.installed-dev

# Needs uv. ARGS=--upgrade takes newer versions.
lock:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-annotate --custom-compile-command 'make lock' --quiet -o requirements.lock $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) -e .
	touch $@

$(VENV)/.installed-dev: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) -e '.[dev]'
	touch $@ $(VENV)/.installed
