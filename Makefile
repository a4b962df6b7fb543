PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: run test test-more test-cluster check docs bench reproduce install

run: $(READY)  ## train MAPPO chasers against a DQN prey
	$(BIN)/marl-run env=tag team=mappo team@blue=dqn

test: $(READY)  ## trains every learner and runs every flow; of a test marked make_test, the cases it names
	$(BIN)/pytest -q -n auto --maxprocesses 4 -m "not more"

test-more: $(READY)  ## the cases that make_test does not name, and the tests marked more; needs curl and jq
	$(BIN)/pytest -q -n auto --maxprocesses 4 -m more

test-cluster: $(READY)  ## on two Ray nodes in network namespaces; needs Linux and iproute2
	$(BIN)/python -m tests.on_nodes.nodes -q $(ARGS)

check: $(READY)  ## lint, format, types and layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(READY)  ## the manual as a site, in build/docs; a broken link or anchor fails it
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs build/docs

bench: $(READY)  ## speed and memory; ARGS go to benchmarks/speed.py
	$(BIN)/python benchmarks/speed.py $(ARGS)

reproduce: $(READY)  ## the standard learners beside published results; over an hour on two cores
	$(BIN)/python benchmarks/reproduce.py

install: $(READY)

$(READY): pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	touch $@
