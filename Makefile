PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-docs test-cluster test-wheel lint

demo: .venv/installed
	$(BIN)/python -m fpsp_ray.sweep tau

test: .venv/installed
	$(BIN)/python -m pytest -m "not cluster and not docs" --numprocesses 2 --dist loadfile

# Every code block of the README and the docs.
test-docs: .venv/installed
	$(BIN)/python -m pytest tests/test_docs.py

# Sweeps whose processes are killed, and a real two-node `ray up` in namespaces, which needs root.
test-cluster: .venv/installed
	$(BIN)/python -m pytest -m cluster

# The demo, outside the checkout, from a wheel in a clean environment.
test-wheel:
	set -e; away=$$(mktemp -d); trap 'rm -rf "$$away"' EXIT; \
	$(PYTHON) -m venv $$away/venv; \
	$$away/venv/bin/pip wheel --quiet --no-deps --wheel-dir $$away .; \
	$$away/venv/bin/pip install --quiet $$away/*.whl; \
	cd $$away; venv/bin/fpsp sweep tau; test -s fpsp-runs/results/tau-demo/report.html

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
