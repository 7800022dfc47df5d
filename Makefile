# `make demo` and `make test` need only Python 3.11+: they fill .venv from the pinned versions in requirements/.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
DEMO ?= reports/demo

.PHONY: demo test test-model test-heavy lint audit bench bench-peers docs lock

demo: .venv/run.installed
	$(BIN)/matrix demo --out $(DEMO)

test: .venv/dev.installed
	$(BIN)/python -m pytest -n auto --maxprocesses 8 -m "not heavy"

test-heavy: .venv/dev.installed
	$(BIN)/python -m pytest -n 2 -m heavy

# A real model's tool calls, recorded and replayed, and a real judge on trial. The first time, this downloads the models.
SHARED ?= ../shared
test-model: .venv/run.installed
	.ci/install-model
	rm -rf reports/recording
	$(BIN)/matrix run -f tests/model/matrix.yaml --record --out reports/model
	$(BIN)/matrix run -f tests/model/matrix.yaml --replay --profile offline --out reports/replayed
	$(BIN)/python tests/model/regressions.py $(SHARED) reports/judge

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

audit: .venv/run.installed
	$(BIN)/matrix audit --out reports/audit

bench: .venv/run.installed
	$(BIN)/python -m benchmarks

# Needs npm and micromamba.
PEERS := $(CURDIR)/.tools/peers
bench-peers: .venv/run.installed
	npm install --prefix $(PEERS) --no-save --no-audit --no-fund --loglevel error promptfoo@0.121 newman@6.2
	$(PYTHON) -m venv $(PEERS)/venv
	$(PEERS)/venv/bin/pip install --quiet 'tavern==3.7.*' 'pytest<9' pytest-xdist
	test -d $(PEERS)/conda || micromamba create -qy -p $(PEERS)/conda -c conda-forge k6
	PATH="$(PEERS)/conda/bin:$(PEERS)/node_modules/.bin:$(PEERS)/venv/bin:$$PATH" $(BIN)/python -m benchmarks.peers

# The generated parts of the manual. Commit first, or they show a `checkout` caveat. The picture needs Chromium.
docs: demo .venv/dev.installed
	! $(BIN)/matrix demo --fault rejects_after_write --out reports/red
	cp $(DEMO)/report.md reports/sample.md
	$(BIN)/python scripts/reference.py > docs/reference.md
	$(BIN)/matrix report reports/red --format html | $(BIN)/python scripts/picture.py docs/report.png

# Needs uv. Keeps the pins that still fit; `make lock UPGRADE=--upgrade` takes the newest.
COMPILE := uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate $(UPGRADE)
LOCK := $(COMPILE) pyproject.toml
lock:
	$(LOCK) --all-extras --group test --group lint -o requirements/dev.txt
	$(LOCK) --constraint requirements/dev.txt -o requirements/run.txt
	$(COMPILE) requirements/agents.in -o requirements/agents.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11+ is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

# infra/ is not compiled: its folders are artifacts, whose digests must be the same in every checkout.
.venv/%.installed: requirements/%.txt pyproject.toml | $(BIN)/python
	$(INSTALL) --requirement $< --editable .
	$(BIN)/python -m compileall -q matrix
	@touch $@
