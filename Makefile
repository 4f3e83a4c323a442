# Each target sets up .venv first if it has to. Pass flags with ARGS, as in: make run ARGS="--port 8080"
PYTHON ?= $(shell for name in python3 python3.14 python3.13 python3.12 python3.11 python; do \
	$$name -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$name && break; done)
BIN := .venv/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check install --quiet
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder
# These tests spend much of their time waiting, so three at once keep two cores busy.
WAITING_PYTEST := $(BIN)/pytest --numprocesses 3 --no-loadscope-reorder
OWN_DATABASE := env -u DATABASE_URL -u REDIS_URL

# Outside the home folder, because as root PostgreSQL is started as another user.
export REAL_SERVERS ?= /var/tmp/revbench-real-servers

.PHONY: quickstart run demo test test-slow test-database test-live test-faults bench lint fixtures pins

quickstart: .venv/installed
	@$(BIN)/revbench quickstart $(ARGS)

run: .venv/installed
	exec $(BIN)/revbench serve $(ARGS)

# A bench of its own, so that nothing simulated ends up beside real data.
demo: .venv/installed
	exec $(OWN_DATABASE) -u REVBENCH_URL REVBENCH_HOME=.demo $(BIN)/revbench demo $(ARGS)

test: .venv/installed-dev
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: .venv/installed-dev
	$(WAITING_PYTEST) --dist loadfile -m slow $(ARGS)

# Those that touch the database or the broker, quick or slow, for a second run with DATABASE_URL and REDIS_URL set.
test-database: .venv/installed-dev
	SKIP_LOOKS=1 $(WAITING_PYTEST) --dist loadfile -m database $(ARGS)

test-live: .venv/installed-dev
	PYTHON=$(PYTHON) tests/real_services/install.sh $(REAL_SERVERS)
	$(OWN_DATABASE) $(BIN)/pytest tests/real_services $(ARGS)

test-faults: .venv/installed-dev
	$(OWN_DATABASE) $(WAITING_PYTEST) tests/faults $(ARGS)

bench: .venv/installed-dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m tests.benchmarks $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	home=$$(mktemp -d) && trap 'rm -rf "$$home"' EXIT && export REVBENCH_HOME=$$home && \
		$(BIN)/mypy && $(BIN)/revbench makemigrations --check --dry-run
	$(BIN)/lint-imports

fixtures: .venv/installed
	$(BIN)/python -m trials.core.tasks.revision.generator > fixtures/illustrative.corpus.json

# Needs uv.
pins:
	uv pip compile -q --universal --no-header --no-annotate --python-version 3.11 pyproject.toml -o requirements.txt
	uv pip compile -q --universal --no-header --no-annotate --python-version 3.11 pyproject.toml --all-extras --group dev \
		-c requirements.txt -o requirements-dev.txt

.venv/installed: requirements.txt pyproject.toml
	@test -n "$(PYTHON)" || { echo "Python 3.11 or later is needed. Name one with: make PYTHON=/path/to/python" >&2; exit 1; }
	@echo "Setting up .venv. The first time, this takes a minute or two." >&2
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(PIP) --requirement requirements.txt
	$(PIP) --no-deps --editable .
	touch $@

.venv/installed-dev: .venv/installed requirements-dev.txt
	$(PIP) --requirement requirements-dev.txt
	touch $@
