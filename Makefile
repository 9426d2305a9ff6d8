VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint install install-dev

demo: install
	@$(BIN)/querywright demo

test: lint
	$(BIN)/pytest -q -n 3 --dist worksteal

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

install:
	@deploy/install.sh --venv $(VENV) --editable

install-dev:
	@deploy/install.sh --venv $(VENV) --editable --extras dev
