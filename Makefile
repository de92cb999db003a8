# Each target first sets up .venv with what it needs.
PYTHON ?= python3
BIN = .venv/bin

.PHONY: test check benchmark docs

# One BLAS thread and one TensorFlow thread for each test process.
test: .venv/dev
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 TF_NUM_INTRAOP_THREADS=1 \
		$(BIN)/pytest -n auto --dist loadfile $(ARGS)

check: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: .venv/benchmark
	$(BIN)/python -m benchmarks.airline $(ARGS)

docs: .venv/docs
	$(BIN)/sphinx-build -W docs build/manual

.venv/dev .venv/benchmark .venv/docs: setup.cfg | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -e ".[$(@F)]"
	touch $@

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
