PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# A few tests are far longer than the rest, so an idle worker takes over from a busy one.
WORKERS := -n auto --dist worksteal

OLDEST := $(VENV)-oldest
# The tests that lean most on other libraries.
QUICK := tests/cli tests/dask_input/test_dask_fits.py tests/estimators/test_scikit_learn.py \
	tests/io tests/metrics tests/plot tests/preprocessing tests/released tests/solvers

.PHONY: demo test test-oldest lint docs

demo: $(VENV)/.plain
	$(BIN)/polytask demo

test: $(VENV)/.test
	$(BIN)/pytest $(WORKERS)

test-oldest: $(OLDEST)/.full
	$(OLDEST)/bin/pytest $(WORKERS) $(QUICK)

lint: $(VENV)/.full
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Any warning, such as a broken link or a page that nothing leads to, fails the build.
docs: $(VENV)/.full
	rm -rf docs/reference site
	$(BIN)/sphinx-build --quiet --fail-on-warning --jobs auto --doctree-dir site/.doctrees docs site

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Python compiles the few modules that it uses far sooner than pip compiles them all, as long as
# it may keep the result.
unexport PYTHONDONTWRITEBYTECODE

# Importing the demo compiles the modules that it needs, as pip would have done.
$(VENV)/.plain: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable .
	$(BIN)/python -c 'import numba, polytask.cli._demo, polytask.report'
	touch $@

$(VENV)/.test: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[test]'
	touch $@

$(VENV)/.full: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[test,lint,docs]'
	touch $@ $(VENV)/.test

# Each lower bound in pyproject.toml becomes the exact version.
$(OLDEST)/.full: pyproject.toml
	$(PYTHON) -m venv --clear $(OLDEST)
	grep -oE '[a-z][]a-z0-9,[-]*>=[0-9.]+' $< | sed -E 's/(\[.*\])?>=/==/' > $(OLDEST)/pins.txt
	$(OLDEST)/bin/python -m pip install --quiet --no-compile -c $(OLDEST)/pins.txt --editable '.[test]'
	touch $@
