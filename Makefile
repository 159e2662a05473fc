# Each target first sets up .venv with what it needs. PYTHON=/path/to/python picks the interpreter.
BIN = .venv/bin
INSTALL = $(BIN)/python -m pip install --quiet --constraint constraints.txt
PYTEST = $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: demo test test-cuda test-cuda-emulated test-slow lint benchmark benchmark-networks

# Writes to figures/, and leaves the committed figures/full/ as it is.
demo: .venv/demo
	$(BIN)/evolbrian figures

test: .venv/development
	$(PYTEST)

test-cuda: .venv/development
	$(BIN)/python -m pytest -m cuda

test-cuda-emulated: .venv/development
	$(PYTEST) -m "cuda and not slow" --emulate-cuda

test-slow: .venv/development
	$(PYTEST) -m slow

lint: .venv/development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy

benchmark: .venv/development
	$(BIN)/python -m benchmarks.width

benchmark-networks: .venv/development
	$(INSTALL) spikingjelly torch
	$(BIN)/python -m benchmarks.networks

$(BIN)/python:
	@for python in $(or $(PYTHON),python3.12 python3 python3.13 python3.14 python); do \
	    if $$python -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null; then \
	        exec $$python -m venv .venv; \
	    fi; \
	done; \
	echo "evolbrian needs Python 3.12 or later. Install it, or name it: make PYTHON=/path/to/python" >&2; \
	exit 1

# The delayed XOR figure trains its networks.
.venv/demo: setup.cfg constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[train]'
	@touch $@

.venv/development: setup.cfg constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[cluster,convert,cuda,dev,ephys,neo,train]'
	@touch $@ .venv/demo
