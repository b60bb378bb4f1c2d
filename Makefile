PYTHON ?= python3
BIN := .venv/bin
FOLDERS := api actors client examples/demo node project query storage supervision transport tuples
# Python files are linked into the install, so only a new file or a change to compiled code needs another.
FILE_LIST := .venv/files-$(firstword $(shell find $(FOLDERS) -type f ! -name '*.so' ! -path '*/__pycache__/*' | sort | cksum))
BUILD_INPUTS := setup.cfg setup.py $(FILE_LIST) $(shell find $(FOLDERS) -name '*.pyx' -o -name '*.pxd')
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile --config-settings editable_mode=strict

# Tests start hundreds of interpreters, each of which would otherwise compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all cluster-test lint bench fuzz chaos soak limits clean

demo: .venv/has-base
	$(BIN)/tickplant demo $(ARGS)

test: .venv/has-test
	$(BIN)/pytest -n 3 -m 'not slow' $(ARGS)

test-all: .venv/has-test
	$(BIN)/pytest -n 3 $(ARGS)

# Needs root, and Nomad on PATH or as NOMAD=. See docs/nomad.md.
cluster-test: .venv/has-test
	TICKPLANT_CLUSTER_TEST=1 $(BIN)/pytest -s tests/hosts/test_nomad.py $(ARGS)

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p tickplant
	$(BIN)/lint-imports

bench: .venv/has-bench $(if $(filter --brief --report,$(ARGS)),,.venv/deephaven/ready)
	$(BIN)/python -m benchmarks $(ARGS)

fuzz: .venv/has-fuzz
	$(BIN)/python -m tests.fuzz $(ARGS)

chaos: .venv/has-test
	$(BIN)/python -m tests.chaos $(ARGS)

soak: .venv/has-test
	$(BIN)/python -m tests.chaos.soak $(ARGS)

limits: .venv/has-test
	TICKPLANT_ALL_LIMITS=1 $(BIN)/pytest tests/limits $(ARGS)

clean:
	rm -rf .venv build dist *.egg-info
	find $(FOLDERS) -name '*.so' -delete

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("tickplant needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

$(FILE_LIST): | $(BIN)/python
	@rm -f .venv/files-*
	@touch $@

.venv/has-base: $(BUILD_INPUTS) | $(BIN)/python
	@echo "Installing into .venv. Compiling the kernel takes a minute or two the first time."
	$(INSTALL) -e .
	@touch $@

# Apart from ours, since it is 650 MB that a brief run does without.
.venv/deephaven/ready: | $(BIN)/python
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check deephaven-server==42.7
	@touch $@

# The extras' names are read from setup.cfg, so that the package is not built again for each.
.venv/has-%: setup.cfg | .venv/has-base
	$(BIN)/python -c 'import configparser; c = configparser.ConfigParser(); c.read("setup.cfg"); print(c["options.extras_require"]["$*"])' > $@.txt
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile -r $@.txt
	@touch $@
