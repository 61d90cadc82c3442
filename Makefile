PYTHON ?= python3
BIN := .venv/bin
PACKAGES := actors cluster environments evolution experiment learner models replay_server reporting

.PHONY: train test test-long lint benchmarks

train: .venv/installed
	$(BIN)/reverie train dqn pong --until-score 18

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "not long"

test-long: .venv/installed
	$(BIN)/pytest -m long

# mypy does not follow setuptools' package-dir, so it reads a tree of links with the installed layout.
lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/typing && mkdir -p build/typing/reverie
	ln -s $(foreach path,$(wildcard reverie/*.py) $(PACKAGES),../../../$(path)) build/typing/reverie/
	cd build/typing && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p reverie

benchmarks: .venv/installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[benchmarks]'
	$(BIN)/python benchmarks/run_all.py $(if $(ONLY),--only $(ONLY))

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[test]'
	touch $@
