PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin

.PHONY: demo test lint bench

demo: .venv/product
	@PATH="$(BIN):$$PATH" sh docs/demo.sh

test: .venv/tools
	"$(BIN)/pytest" $(ARGS)

lint: .venv/tools
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

bench: .venv/tools
	"$(BIN)/python" -m benchmarks $(ARGS)

.venv/product: pyproject.toml requirements-dev.txt
	test -x "$(BIN)/python" || $(PYTHON) -m venv .venv
	"$(BIN)/python" -m pip install --quiet --constraint requirements-dev.txt --editable .
	touch $@

.venv/tools: .venv/product
	"$(BIN)/python" -m pip install --quiet --requirement requirements-dev.txt
	touch $@
