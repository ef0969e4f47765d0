PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

NATIVE := src/sporax/_src/backend/cpu/native/source
XLA_HEADERS = $(shell $(BIN)/python -c 'import jax.ffi; print(jax.ffi.include_dir())')
KERNEL_TESTS := tests/backend/test_native_kernels.py tests/compiler/test_fusion.py
FROM_SOURCE := PYTHONPATH="$(CURDIR)/src:$(CURDIR)/tests$${PYTHONPATH:+:$$PYTHONPATH}"

.PHONY: demo test lint sanitize widths docs benchmark h100 gpu-test gpu-benchmark

demo: $(VENV)/installed
	$(BIN)/sporax run examples/fashion_mnist.py $(ARGS)

test: $(VENV)/installed-dev
	$(BIN)/pytest -n auto --maxprocesses 4 $(ARGS)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(NATIVE)/*
	ls $(NATIVE)/*.cc | xargs -P 4 -I {} $(BIN)/clang-tidy --quiet {} -- -std=c++17 -Wall -isystem $(XLA_HEADERS)

# With GCC on Linux. Python is not built with the sanitizers, so their runtime has to be loaded first.
sanitize: $(VENV)/installed-dev
	SPORAX_CXXFLAGS="-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all" ASAN_OPTIONS=detect_leaks=0 \
	LD_PRELOAD="$$(c++ -print-file-name=libasan.so) $$(c++ -print-file-name=libstdc++.so)" \
	$(BIN)/pytest --capture=sys $(KERNEL_TESTS) $(ARGS)

# The kernels with the vector widths of NEON and AVX-512, on any machine.
widths: $(VENV)/installed-dev
	for lanes in 4 16; do SPORAX_CXXFLAGS="-O1 -DSPORAX_LANES=$$lanes" $(BIN)/pytest $(KERNEL_TESTS) $(ARGS) || exit; done

docs: $(VENV)/installed-docs
	$(BIN)/sphinx-build --quiet --jobs auto --conf-dir docs --doctree-dir build/doctrees . build/site
	cp build/site/README.html build/site/index.html
	@echo "Open build/site/index.html"

benchmark: $(VENV)/installed
	$(BIN)/python benchmarks/run.py $(ARGS)

# Compiles for an H100 that is not there. The CUDA plugin would change what the other targets run, so it lives apart.
h100: $(VENV)-h100/installed
	$(FROM_SOURCE) $(VENV)-h100/bin/python -m pytest -p for_h100 -n auto --maxprocesses 4 $(ARGS)

# These two install nothing: they use the packages of $(PYTHON). ARGS=--short ends within eight minutes.
gpu-test:
	$(FROM_SOURCE) $(PYTHON) -m pytest -p on_gpu $(ARGS)

gpu-benchmark:
	$(FROM_SOURCE) $(PYTHON) benchmarks/gpu.py $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[dev]'
	touch $@ $(VENV)/installed

$(VENV)/installed-docs: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[docs]'
	touch $@ $(VENV)/installed

$(VENV)-h100/installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --no-compile --editable '.[h100]'
	touch $@
