PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
# Running needs no development tools, but does not install a second time where they are wanted too.
DEVELOPING := $(wildcard $(INSTALLED))$(filter test lint gpu-check dist-check $(INSTALLED),$(MAKECMDGOALS))
RUNNABLE := $(if $(DEVELOPING),$(INSTALLED),.venv/runnable)

.PHONY: run test lint reports replicate gpu-check dist-check lowest-check

run: $(RUNNABLE)
	$(BIN)/gaussianize compare
	$(BIN)/gaussianize plot -o out/kde.png
	$(BIN)/fewshot eval --episodes 300

# The tests' arrays are small, so a second process gains more than a second thread.
test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist worksteal

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

gpu-check: $(INSTALLED)
	$(BIN)/python -m benchmarks.gpu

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
