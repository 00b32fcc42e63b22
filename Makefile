# Each target makes .venv if it is missing. For another torch than the CPU build, give pip's
# arguments the first time:  make book TORCH=torch
PYTHON ?= python3
TORCH ?=
# How many chapters, or files of tests, run at once. Each takes one core.
JOBS ?= 2
VENV := .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
CPU_TORCH := torch==2.13.0+cpu

.PHONY: book html pdf launch handouts test test-browser test-wheel lint notebooks peers results results-speed results-audit results-clue results-edge results-examples results-language setup clean

book: $(READY)  ## run each chapter, and render those runs to _build/html
	$(BIN)/python scripts/book.py book --jobs $(JOBS)

html: $(READY)  ## render the committed outputs, without running anything
	$(BIN)/python scripts/book.py html

pdf: html  ## the whole book as _build/unlearnkit.pdf; needs Chromium
	$(BIN)/python scripts/pdf.py

launch: $(READY)  ## the notebooks that Colab and Binder open, in _build/launch
	$(BIN)/python scripts/launch.py

handouts: $(READY)  ## student notebooks with no solutions, in _build/handouts
	$(BIN)/python scripts/handouts.py

test: $(READY)  ## pytest, and nbval on the embedded data
	$(BIN)/python -m pytest --numprocesses $(JOBS)

test-browser: $(READY)  ## open each page of _build/html in Chromium; after book or html
	$(BIN)/python -m pytest tests/browser

test-wheel: $(READY)  ## run the README's code on the wheel, with its extras alone; needs Math2
	$(BIN)/python scripts/try_wheel.py $$($(BIN)/python -m pip freeze | grep '^torch==')

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

notebooks: $(READY)  ## remake notebooks/ from book/ on real data; ONLY=hif for one chapter
	$(BIN)/python scripts/book.py notebooks $(ONLY) --jobs $(JOBS)

results: $(READY)  ## remake PrivacyCD's tables in book/results/, on real data
	$(BIN)/python -m benchmarks.students.tune_hif
	$(BIN)/python -m benchmarks.students.hif_dials
	$(BIN)/python -m benchmarks.students.comparison
	$(BIN)/python -m benchmarks.students.wider_grids
	$(BIN)/python -m benchmarks.students.comparison_tables
	$(BIN)/python -m benchmarks.students.tally_accuracy

results-speed: peers  ## time the diagnosis models and the requests, on an idle machine
	$(BIN)/python -m benchmarks.students.fisher_peers
	$(BIN)/python -m benchmarks.students.cd_speed
	$(BIN)/python -m benchmarks.students.request_cost
	$(BIN)/python -m benchmarks.students.request_limits
	$(BIN)/python -m benchmarks.students.tally_cost

results-audit: $(READY)  ## remake the audits of a student and of a class
	$(BIN)/python -m benchmarks.students.erase_cost
	$(BIN)/python -m benchmarks.students.audit_students
	$(BIN)/python -m benchmarks.classes.tune_regrow
	$(BIN)/python -m benchmarks.classes.audit_classes
	$(BIN)/python -m benchmarks.classes.sealed_rivals
	$(BIN)/python -m benchmarks.classes.deep_network
	$(BIN)/python -m benchmarks.audit_rates
	$(BIN)/python -m benchmarks.audit_tables
	$(BIN)/python -m benchmarks.findings

# Without their requirements: BackPACK asks for torchvision, which would replace the CPU's torch.
peers: $(READY)
	$(BIN)/python -m pip install opacus
	$(BIN)/python -m pip install --no-deps backpack-for-pytorch einops unfoldNd

results-clue: $(READY)  ## remake CLUE's, from the shipped models and a download of ViT-Base
	$(BIN)/python -m benchmarks.classes.clue_study
	$(BIN)/python -m benchmarks.classes.clue_whole_class
	$(BIN)/python -m benchmarks.classes.clue_ablation
	$(BIN)/python -m benchmarks.classes.clue_sweeps
	$(BIN)/python -m benchmarks.classes.clue_vit
	$(BIN)/python -m benchmarks.classes.class_sums
	$(BIN)/python -m benchmarks.classes.clue_figures
	$(BIN)/python -m benchmarks.classes.clue_each_class
	$(BIN)/python -m benchmarks.classes.clue_tables

results-edge: $(READY)  ## measure this machine, which should be otherwise idle
	$(BIN)/python -m benchmarks.edge.edge_cost
	$(BIN)/python -m benchmarks.edge.edge_export

results-examples: $(READY)  ## tune and audit the ways to forget single examples
	$(BIN)/python -m benchmarks.instances.retraining
	$(BIN)/python -m benchmarks.instances.contest network
	$(BIN)/python -m benchmarks.instances.deliveries
	$(BIN)/python -m benchmarks.instances.sharded
	$(BIN)/python -m benchmarks.instances.speed
	$(BIN)/python -m benchmarks.contest_tables
	$(BIN)/python -m benchmarks.findings

results-language: $(READY)  ## likewise for facts, with downloads of distilgpt2 and SmolLM2
	$(BIN)/python -m benchmarks.language.contest tiny
	$(BIN)/python -m benchmarks.language.contest distilgpt2
	$(BIN)/python -m benchmarks.language.contest smollm2
	$(BIN)/python -m benchmarks.language.closer
	$(BIN)/python -m benchmarks.contest_tables
	$(BIN)/python -m benchmarks.findings

setup: $(READY)

clean:
	rm -rf _build

# On Linux, PyPI's torch brings several GB of CUDA. The CPU build is looked for first where pip
# is already set up to look, and then in PyTorch's own index. On macOS there is no CUDA build.
$(READY): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed. Name one, as in: make PYTHON=python3.12")'
	$(BIN)/python -m pip --version >/dev/null 2>&1 || $(PYTHON) -m venv --clear $(VENV)
ifneq ($(TORCH),)
	$(BIN)/python -m pip install $(TORCH)
else ifeq ($(shell uname -s),Linux)
	@echo "Installing a CPU build of torch, unless there is a torch already ..."
	@$(BIN)/python -c 'import torch' 2>/dev/null \
	|| $(BIN)/python -m pip install --quiet $(CPU_TORCH) 2>/dev/null \
	|| $(BIN)/python -m pip install torch --index-url https://download.pytorch.org/whl/cpu
endif
	$(BIN)/python -m pip install --editable '.[dev]'
	touch $@
