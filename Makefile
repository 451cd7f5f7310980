# `make demo` and `make test` each set up .venv first. PYTHON chooses the interpreter.
PYTHON ?= $(shell for name in python3 python3.12 python3.11 python3.10 python; do \
	$$name -c 'import sys; sys.exit(not (3, 10) <= sys.version_info < (3, 13))' 2>/dev/null && { echo $$name; break; }; done)
BIN := .venv/bin
CORE_TESTS := $(addprefix tests/,kernels grid networks render priors training diagnostics)

.PHONY: demo test test-install gpu-check

demo: .venv/installed
	$(BIN)/adele demo

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest

# Builds the wheel and uses it outside the checkout, compiling every kernel afresh.
test-install: .venv/installed
	$(BIN)/pytest -m install

# Uses .venv if there is one, and installs nothing. SCENE and FLAGS go to the benchmark: see docs/backends.md.
gpu-check: RUN := $(if $(wildcard .venv/installed),$(BIN)/python,$(PYTHON))
gpu-check: GPU_TESTS = $(shell "$(RUN)" -c 'import nerfstudio' 2>/dev/null && echo tests || echo $(CORE_TESTS))
gpu-check:
	@"$(RUN)" -c 'import sys, torch; sys.exit(None if torch.cuda.is_available() else "PyTorch finds no CUDA device.")'
	"$(RUN)" -m pytest -q -m "not gpu" tests/kernels
	"$(RUN)" -m pytest -q -m gpu $$(grep -rl --include='test_*.py' 'mark\.gpu' $(GPU_TESTS))
	"$(RUN)" -m adele_ns.diagnostics.gpu_check $(if $(SCENE),"$$SCENE") $(FLAGS)

.venv/installed: pyproject.toml
	@test -n "$(PYTHON)" || { echo "ADELE needs Python 3.10, 3.11 or 3.12. Name one: make PYTHON=/path/to/python"; exit 1; }
	test -x $(BIN)/pip || "$(PYTHON)" -m venv .venv
	$(BIN)/python -m pip install --editable ".[dev]"
	touch $@
