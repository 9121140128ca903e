# make run    install into .venv and run `zoo check`    (GPU=1: the GPU build; ARGS="--data DIR")
# make test   install into .venv and run the quick tests (MARKS="": the slow ones too)
# make test-oldest  the tests that depend on the Paddle version, on 2.6.2
# make extras add PyTorch and the peers, for `zoo port` and `zoo bench peers`
# make lint   ruff, mypy and import-linter
# make lock   rewrite the pins of cpu, gpu and paddle-2.6 in requirements/ from pyproject.toml

PYTHON ?= python3
VENV ?= .venv
PINS ?= $(if $(filter 1,$(GPU)),gpu,cpu)
MARKS ?= not slow
JOBS ?= 2
BIN := $(VENV)/bin
UV := $(BIN)/uv
STAMP := $(VENV)/.installed-$(PINS)
# Idle OpenMP threads sleep: spinning, they would take the cores from the other job.
SLEEPING_THREADS := OMP_WAIT_POLICY=passive KMP_BLOCKTIME=0

.PHONY: run test test-oldest lint install extras lock

run: install
	@$(BIN)/zoo check $(ARGS)

test: extras
	$(SLEEPING_THREADS) $(BIN)/pytest -n $(JOBS) --dist worksteal -m "$(MARKS)" $(ARGS)

test-oldest:
	$(MAKE) install VENV=.venv-2.6 PINS=paddle-2.6
	$(SLEEPING_THREADS) .venv-2.6/bin/pytest -n $(JOBS) --dist worksteal -m oldest --ignore tests/zoo/porting --ignore tests/zoo/jobs/test_port.py $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(STAMP)

extras: $(STAMP)-extras
$(UV):
	@$(PYTHON) -c 'import sys; (3, 10) <= sys.version_info < (3, 13) or sys.exit("paddle-zoo needs Python 3.10 to 3.12; name one, as in: make run PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "$$(grep -o '^uv==[^ ]*' requirements/cpu.txt)"

# The CPU and GPU distributions both own the `paddle` folder, so a switch reinstalls it.
$(STAMP): requirements/$(PINS).txt pyproject.toml | $(UV)
	rm -f $(VENV)/.installed-*
	$(UV) pip sync --quiet --compile-bytecode --python $(BIN)/python --reinstall-package paddlepaddle --reinstall-package paddlepaddle-gpu $<
	$(UV) pip install --quiet --python $(BIN)/python --no-deps --editable .
	touch $@

# pip takes PyTorch's CPU build if PIP_EXTRA_INDEX_URL names PyTorch's CPU index.
$(STAMP)-extras: $(STAMP) requirements/extras.txt
	$(UV) pip install --quiet --compile-bytecode --python $(BIN)/python --constraints requirements/$(PINS).txt --requirements requirements/extras.txt
	$(BIN)/python -m pip install --quiet --disable-pip-version-check torch==2.13.0
	touch $@

COMPILE = $(UV) pip compile --quiet --universal --python-version 3.10 --no-header --no-annotate --extra dev pyproject.toml
lock: $(UV)
	$(COMPILE) --extra cpu -o requirements/cpu.txt
	$(COMPILE) --extra gpu -o requirements/gpu.txt
	echo paddlepaddle==2.6.2 | $(COMPILE) --extra cpu --constraints - -o requirements/paddle-2.6.txt
	sed -i -E "s/ and platform_machine == 'x86_64' and sys_platform == 'linux'//; s/ ; python_full_version < '3.13'$$//" requirements/*.txt
