# make run    install into .venv and run `zoo check`    (GPU=1: the GPU build; ARGS="--data DIR")
# make test   install into .venv and run the quick tests (MARKS="": the slow ones too)
# make lint   ruff, mypy and import-linter
# make lock   rewrite requirements/*.txt from pyproject.toml

PYTHON ?= python3
VENV ?= .venv
PINS ?= $(if $(filter 1,$(GPU)),gpu,cpu)
MARKS ?= not slow
BIN := $(VENV)/bin
UV := $(BIN)/uv
STAMP := $(VENV)/.installed-$(PINS)

.PHONY: run test lint install lock

run: install
	@$(BIN)/zoo check $(ARGS)

test: install
	$(BIN)/pytest -m "$(MARKS)" $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(STAMP)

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

COMPILE = $(UV) pip compile --quiet --universal --python-version 3.10 --no-header --no-annotate --extra dev pyproject.toml
lock: $(UV)
	$(COMPILE) --extra cpu -o requirements/cpu.txt
	$(COMPILE) --extra gpu -o requirements/gpu.txt
	echo paddlepaddle==2.6.2 | $(COMPILE) --extra cpu --constraints - -o requirements/paddle-2.6.txt
	sed -i -E "s/ and platform_machine == 'x86_64' and sys_platform == 'linux'//; s/ ; python_full_version < '3.13'$$//" requirements/*.txt
