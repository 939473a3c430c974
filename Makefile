# Each target first installs the system packages that it lacks, and says so.

.PHONY: help demo wheel quick test python soak clients lint bench chaos

help:
	@echo "make demo    run the whole product against a simulated provider"
	@echo "make wheel   build the wheel, with the program, the Python package and a server"
	@echo "make quick   run the tests that need only Redis"
	@echo "make test    run all the tests"
	@echo "make python  run the tests of the Python package and the wheel"
	@echo "make soak    run the random tests until they have met 10,000 faults"
	@echo "make clients run vendors' Python clients through the gateway"
	@echo "make lint    check formatting, clippy, stylua, luacheck, ruff, mypy and actionlint"
	@echo "make bench   measure the money saved, the speed and the memory"
	@echo "make chaos   follow the deployment guide, then break a Docker fleet and audit its books"

demo:
	@scripts/need redis
	cargo run -- demo

# `dev` packs the program that the tests have built.
PROFILE = dist

wheel:
	scripts/wheel $(PROFILE)

# Parts of the names of the tests that need Postgres, openssl, a browser, promtool, or the examples' languages.
NOT_QUICK = postgres a_frozen_leader the_database_is_down refuses_another_fleet \
	tls connections:: dashboard:: promtool examples::

quick:
	@scripts/need redis
	cargo test --workspace -- $(addprefix --skip ,$(NOT_QUICK))

test:
	@scripts/need redis redis-cli postgres sqlite3 openssl chromium chromedriver promtool node node-redis python-redis
	cargo test --workspace
	$(MAKE) python

python:
	@scripts/need redis
	scripts/wheel dev
	PYTHONPATH="$$PWD/python" target/python/bin/python -m unittest discover --start-directory python/tests

# For each of the four tests.
FAULTS = 2500

soak:
	@scripts/need redis
	FAULTS=$(FAULTS) cargo test --workspace --test scripts -- interleavings:: bounded:: accounts::

clients:
	@scripts/need redis python-venv
	tests/clients/run

lint:
	scripts/lint

bench:
	@scripts/need redis nginx python-redis
	bench/run

chaos:
	@scripts/need python3
	python3 tests/chaos/guide.py
	python3 tests/chaos/chaos.py
