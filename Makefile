PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint pytest

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet $(PIP_OPTIONS) -c constraints.txt -e ".[dev]"
	touch $@

demo: install
	$(BIN)/python -m harness.sweep search_spaces/demo.yaml

test: install
	$(MAKE) --no-print-directory -j 2 lint pytest

lint:
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

pytest:
	$(BIN)/pytest -n 2 --dist loadfile
