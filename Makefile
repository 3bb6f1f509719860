PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
# Running needs no development tools, but does not install a second time where they are wanted too.
DEVELOPING := $(wildcard $(INSTALLED))$(filter test slow-check docs lint firefox-check gpu-check dist-check $(INSTALLED),$(MAKECMDGOALS))
RUNNABLE := $(if $(DEVELOPING),$(INSTALLED),.venv/runnable)
# USING names a Python that has the packages already, for a machine with no network.
READY_PYTHON := $(or $(USING),$(BIN)/python)

.PHONY: run test slow-check docs lint reports replicate firefox-check gpu-check dist-check lowest-check

run: $(RUNNABLE)
	$(BIN)/gaussianize compare
	$(BIN)/gaussianize plot -o out/kde.png
	$(BIN)/fewshot eval --episodes 300

# The tests' arrays are small, so a second process gains more than a second thread.
test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist worksteal -m "not slow"

slow-check: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist worksteal -m slow

docs: $(INSTALLED)
	mkdir -p out/manual
	ln -sf $(addprefix ../../,README.md CHANGELOG.md docs reports notebooks) out/manual
	$(BIN)/mkdocs build --strict

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Playwright 1.66 sends a command that released Firefoxes lack, so this has an earlier one of its own.
FIREFOX ?= $(shell command -v firefox-esr || command -v firefox)
FIREFOX_TESTS ?= tests/page/test_page.py tests/page/test_slips.py
firefox-check: $(INSTALLED)
	@test -n "$(FIREFOX)" || { echo "Install Firefox, or give its path as FIREFOX=."; exit 2; }
	$(BIN)/python -m pip install --quiet --upgrade --target .venv/for-firefox playwright==1.60.0
	FIREFOX="$(FIREFOX)" PYTHONPATH=.venv/for-firefox OMP_NUM_THREADS=1 \
		$(BIN)/python -m pytest --numprocesses 2 $(FIREFOX_TESTS)

gpu-check: $(if $(USING),,$(INSTALLED))
	$(READY_PYTHON) -m benchmarks.gpu
	$(READY_PYTHON) -m pytest tests/fewshot/test_cuda.py

dist-check: $(INSTALLED)
	.ci/dist-check

lowest-check:
	PYTHON=$(PYTHON) .ci/lowest-check

include reports/reports.mk

$(INSTALLED): EXTRAS := fewshot,dev
.venv/runnable: EXTRAS := fewshot
$(INSTALLED) .venv/runnable: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable ".[$(EXTRAS)]"
	touch $@
