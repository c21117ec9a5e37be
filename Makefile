PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check --quiet
DEMO := build/demo

.PHONY: demo test test-gpu sanitize lint bench gpu clean

demo: gpu
	@mkdir -p $(DEMO)
	$(BIN)/python -c 'from PIL import Image as I; g = I.linear_gradient("L"); \
	  I.merge("RGB", [g, g.rotate(90), I.radial_gradient("L")]).resize((1920, 1080)).save("$(DEMO)/in.png")'
	$(BIN)/cudatool gray $(DEMO)/in.png $(DEMO)/out.png
	$(BIN)/cudatool matmul --tile 16

test: $(VENV)/.has-test
	$(BIN)/python -m pytest -q -n auto -m "not gpu"

test-gpu: gpu $(VENV)/.has-test
	$(BIN)/python -m pytest -q -m gpu --require-gpu

sanitize: gpu $(VENV)/.has-test
	PYTHON=$(BIN)/python scripts/sanitize

lint: $(VENV)/.has-test $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: gpu $(VENV)/.has-plot
	$(BIN)/python benchmarks/figures.py
	$(BIN)/python benchmarks/products.py

gpu: $(VENV)/.installed
	@if $(BIN)/python -c 'from cudatool.backends.cuda import libcuda; libcuda.load_library()' 2>/dev/null; then \
	  $(BIN)/cudatool setup --yes || echo "The GPU is not set up, so cudatool will run on the CPU." >&2; fi

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(PIP) install -e .
	@touch $@

$(VENV)/.has-%: $(VENV)/.installed
	$(PIP) install -e '.[$*]'
	@touch $@

clean:
	rm -rf $(VENV) build dist
