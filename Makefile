PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
UV := $(BIN)/uv pip install --quiet --compile-bytecode

.PHONY: sweep study test lint benchmark peers programs lock api

sweep: .venv/train
	$(BIN)/emulith sweep main

study: .venv/train
	$(BIN)/emulith sweep study/validation
	$(BIN)/emulith sweep study/comparisons

# Tests of exports find Julia and IPOPT on the PATH, or where `make programs` puts them.
test: .venv/dev
	PATH="$$PATH:$(CURDIR)/.programs/bin" $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/dev peers
	$(BIN)/python -m benchmarks $(ARGS)

api: .venv/dev
	$(BIN)/python scripts/build_api_reference.py

peers: .peers/installed

lock: | $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --quiet --universal --all-extras --upgrade \
		--no-header --no-annotate --output-file requirements.lock

programs:
	test -x .programs/bin/julia || micromamba create -y -q -p $(CURDIR)/.programs -c conda-forge julia ipopt

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

# The lock file pins the version of each package that the requested extra needs.
.venv/train .venv/dev: pyproject.toml requirements.lock | $(BIN)/uv
	$(UV) --python $(BIN)/python --constraint requirements.lock --editable ".[$(@F)]"
	touch $@

# AutoEmulate requires `harmonic`, which its emulators do not use and which pins other packages.
.peers/installed: benchmarks/peers/requirements.txt | $(BIN)/uv
	$(PYTHON) -m venv .peers
	$(UV) --python .peers/bin/python --requirement $<
	$(UV) --python .peers/bin/python --no-deps autoemulate==2.1.2
	touch $@
