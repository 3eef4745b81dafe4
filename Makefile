PYTHON ?= python3
VENV ?= .venv
KUBERNETES ?= 1.34
NODE_PACKAGES := chromium chromium-driver debian-archive-keyring git iproute2 mmdebstrap prometheus
BIN := $(VENV)/bin
KIND_SUITE := $(BIN)/pytest e2e/install/test_release.py e2e/install/test_jobs.py --kubernetes $(KUBERNETES)
POD_SUITES := e2e/placement e2e/rebalancing e2e/sandbox
INSTALL := $(BIN)/pip install --disable-pip-version-check --constraint constraints.txt --editable

.PHONY: demo test lint unit e2e e2e-long e2e-way-back e2e-demo e2e-quota e2e-pods e2e-rest e2e-node e2e-kind node-packages

demo: $(VENV)/.installed
	@$(BIN)/plimsoll demo

# The cluster suites mostly wait, so they run beside each other and all the rest.
test: $(VENV)/.installed-dev
	@echo "Running lint, unit and e2e, which takes about 20 minutes. Each prints when it ends ..."
	@$(MAKE) --no-print-directory --jobs=5 --output-sync=target --keep-going unit e2e lint

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

unit: $(VENV)/.installed-dev
	$(BIN)/pytest tests

e2e: e2e-quota e2e-pods e2e-rest

# These follow autoscalers for minutes on end, and are too slow beside the other suites.
e2e-long: $(VENV)/.installed-dev
	@$(MAKE) --no-print-directory --jobs=2 --output-sync=target --keep-going e2e-way-back e2e-demo

e2e-way-back: $(VENV)/.installed-dev
	$(BIN)/pytest e2e/sizing/way_back

e2e-demo: $(VENV)/.installed-dev
	$(BIN)/pytest e2e/demo

e2e-quota: $(VENV)/.installed-dev
	$(BIN)/pytest e2e/quota

e2e-pods: $(VENV)/.installed-dev
	$(BIN)/pytest $(POD_SUITES)

e2e-rest: $(VENV)/.installed-dev
	$(BIN)/pytest e2e $(addprefix --ignore=,e2e/quota e2e/demo e2e/sizing/way_back $(POD_SUITES))

# These two need root, on Debian 12.
node-packages:
	@dpkg --status $(NODE_PACKAGES) >/dev/null 2>&1 || { apt-get update -qq && \
		DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $(NODE_PACKAGES); }

e2e-node: node-packages $(VENV)/.installed-tests
	$(BIN)/python -m e2e.clusters.packaged --kubernetes $(KUBERNETES) $(KIND_SUITE) --cluster node

# Needs Docker.
e2e-kind: $(VENV)/.installed-tests
	@$(KIND_SUITE) --cluster kind

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Plimsoll needs Python 3.11 or later. Name one with: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing Plimsoll into $(VENV), which takes about a minute ..."
	@$(INSTALL) . --quiet
	@touch $@

$(VENV)/.installed-tests: pyproject.toml constraints.txt | $(BIN)/pip
	@$(INSTALL) '.[dev]' --quiet
	@touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing Plimsoll, PyTorch and the test tools into $(VENV), which takes a few minutes ..."
	@$(INSTALL) '.[train,dev]' --quiet
	@touch $@ $(VENV)/.installed $(VENV)/.installed-tests
