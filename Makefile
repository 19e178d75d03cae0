PYTHON ?= python3
BIN := .venv/bin
# Libraries are installed uncompiled, so Python must keep the few modules that it compiles.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow docs wheel oldest newest bench system

demo: .venv/installed
	$(BIN)/methbridge demo -o demo --force

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest --numprocesses=2 --dist=loadfile -m "not slow"

test-slow: .venv/installed-dev
	OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest --numprocesses=2 --dist=loadfile -m slow

docs: .venv/installed-dev
	$(BIN)/sphinx-build --quiet --fail-on-warning docs build/site
	@echo "Manual: $(CURDIR)/build/site/index.html"

wheel: | system
	PYTHON=$(PYTHON) sh scripts/check-install.sh wheel

oldest:
	PYTHON=$(PYTHON) sh scripts/check-oldest.sh

newest:
	sh scripts/check-newest.sh

bench: .venv/installed-dev
	for script in $$(grep -l 'publish({' benchmarks/*.py); do $(BIN)/python $$script || exit; done

system:
	@sh scripts/provide-system.sh

# The version names the commit and is fixed at installation, so each new commit installs again.
.venv/installed: pyproject.toml constraints.txt $(wildcard $(shell git rev-parse --git-path logs/HEAD 2>/dev/null))
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile -c constraints.txt -e .
	touch $@

# rpy2 is built against R, so R comes first.
.venv/installed-dev: .venv/installed | system
	$(BIN)/pip install --quiet --no-compile -c constraints.txt -e ".[r,dask,docs,dev]"
	touch $@
