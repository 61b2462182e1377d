# `make run` and `make test` need only Python 3.11 or later. They build .venv from uv.lock.
PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin

.PHONY: run test lint benchmarks

run: .venv/.runtime
	$(BIN)/sdrsearch find

test: .venv/.development
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --dist worksteal $(PYTEST_ARGS)

lint: .venv/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv

.venv/.runtime: pyproject.toml uv.lock | $(UV)
	$(UV) sync --quiet --frozen --inexact --no-dev --python .tools/bin/python
	touch $@

.venv/.development: pyproject.toml uv.lock | $(UV)
	$(UV) sync --quiet --frozen --inexact --python .tools/bin/python
	touch $@
