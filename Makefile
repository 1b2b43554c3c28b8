PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: run test install lint lock schema

run: $(INSTALLED)
	$(BIN)/fedsc run

test: $(INSTALLED)
	$(BIN)/pytest -n 2 --dist worksteal

install: $(INSTALLED)

# uv is several times faster; pip takes over where only pip knows the site's package mirror.
$(INSTALLED): requirements.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "fedsc needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements.lock uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -r requirements.lock -e . \
		|| $(BIN)/python -m pip install --quiet -r requirements.lock -e .
	$(BIN)/python -m compileall -q src
	$(BIN)/python -m fedsc.numerics.warm_up
	$(BIN)/python -m fedsc.tracking.store
	touch $@

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/snakefmt --check Snakefile workflow
	$(BIN)/snakemake --lint

lock: $(INSTALLED)
	$(BIN)/uv pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --output-file requirements.lock

schema: $(INSTALLED)
	$(BIN)/python -m fedsc.sweep.config.reference
