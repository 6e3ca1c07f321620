PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test pytest lint r wheel-test benchmark

demo: .venv/runtime
	$(BIN)/pybridge demo

test: .venv/development r
	$(MAKE) --jobs=3 --keep-going --old-file=r pytest lint wheel-test

pytest: .venv/development r
	OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal

lint: .venv/development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

r: .venv/runtime
	$(BIN)/pybridge r install

# The main job, from a wheel installed outside the checkout.
wheel-test: .venv/development r
	set -e; work=$$(mktemp -d); trap 'rm -rf "$$work"' EXIT; \
	$(BIN)/python -m build --wheel --no-isolation --outdir "$$work" .; \
	$(PYTHON) -m venv "$$work/env"; \
	"$$work/env/bin/pip" install --quiet -c constraints.txt "$$work"/*.whl; \
	cd "$$work"; env/bin/pybridge demo --save-data icu.csv > /dev/null; \
	env/bin/pybridge analyze icu.csv --outcome delirium --auxiliary apache --seed 1 --check-r -o report.html; \
	grep -q "R agrees" report.html

benchmark: .venv/development r
	$(BIN)/pip install --quiet -c constraints.txt pystatistics
	$(BIN)/python -m benchmarks.speed

.venv/runtime: pyproject.toml constraints.txt pybridge/version.py
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

.venv/development: .venv/runtime
	$(BIN)/pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@
