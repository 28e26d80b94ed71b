PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Tests with deadlines mostly wait, so this many at once leave two cores room to spare.
JOBS ?= 5
SERVERS := redis-server postgresql mariadb-server curl chromium prometheus nginx-light \
	rabbitmq-server pgbouncer ruby-sidekiq systemd $(if $(shell command -v npm),,nodejs npm)

# For `make newest`: packages of conda-forge, and the tests that run on them.
NEWEST := $(CURDIR)/.venv-newest
NEWEST_SERVERS := redis-server valkey-server rabbitmq-server mysql-server postgresql
NEWEST_DEBIAN := php-cli php-mysql php-pgsql php-illuminate-queue php-illuminate-database \
	php-illuminate-events php-illuminate-bus ruby-delayed-job-active-record ruby-pg
NEWEST_TESTS := tests/sources tests/rabbitmq
ON_REDIS := celery or rq or dramatiq or bull or sidekiq or streams or redis

.PHONY: demo test quick chaos newest lint bench servers pins

demo: $(VENV)/.runtime
	$(BIN)/headway demo $(ARGS)

test: $(VENV)/.dev
	$(BIN)/pytest -n $(JOBS) $(ARGS)

quick: $(VENV)/.dev
	$(BIN)/pytest -n 2 -m "not slow" $(ARGS)

chaos: $(VENV)/.dev
	CHAOS_SEEDS="1 2 3 4" CHAOS_ROUNDS=5 FUZZ_CASES=50000 \
		$(BIN)/pytest -n 2 --timeout 0 tests/outages/test_chaos.py tests/limits/test_fuzz.py $(ARGS)

# Not in CI, since what is newest changes from day to day. Valkey stands in for Redis in a second run.
newest: export HEADWAY_TEST_NEWEST = $(NEWEST)
newest:
	$(PYTHON) -m venv --clear $(NEWEST)
	$(NEWEST)/bin/pip install -q -e ".[dev]"
	set -e; for name in $(NEWEST_SERVERS); do \
		micromamba create -qy -p $(NEWEST)/$$name --override-channels -c conda-forge $$name; \
	done
	$(MAKE) servers SERVERS="$(NEWEST_DEBIAN)"
	micromamba create -qy -p $(NEWEST)/python --override-channels -c conda-forge python pip
	$(NEWEST)/python/bin/pip install -q oban
	PATH="$(NEWEST)/redis-server/bin:$(NEWEST)/rabbitmq-server/bin:$$PATH" \
		$(NEWEST)/bin/pytest -n $(JOBS) $(NEWEST_TESTS) $(ARGS)
	PATH="$(NEWEST)/valkey-server/bin:$$PATH" \
		$(NEWEST)/bin/pytest -n $(JOBS) tests/sources -k "$(ON_REDIS)" $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.dev
	set -e; for file in benchmarks/[a-z]*.py; do $(BIN)/python -m benchmarks.$$(basename $$file .py); done

# The servers that the tests start for themselves, from Debian's packages.
servers:
	@if dpkg -s $(SERVERS) >/dev/null 2>&1; then echo "Already installed: $(SERVERS)"; else \
		sudo=$$([ "$$(id -u)" = 0 ] || echo sudo); \
		$$sudo apt-get update -q && \
		$$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends $(SERVERS); \
	fi

pins:
	$(PYTHON) -m venv --clear .venv-pins
	.venv-pins/bin/pip install -q -e ".[dev]"
	{ head -n 1 constraints.txt; .venv-pins/bin/pip freeze --exclude-editable; } > .venv-pins/pins
	mv .venv-pins/pins constraints.txt

$(VENV)/.runtime: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

$(VENV)/.dev: $(VENV)/.runtime
	$(BIN)/pip install -q -c constraints.txt -e ".[dev]"
	touch $@
