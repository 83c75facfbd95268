PYTHON ?= python3
BIN := .venv/bin
# The release that tests/test_upgrade.py upgrades from. A copy without git's history has none, and skips that test.
RELEASE := $(shell git cat-file -e 46bc24a 2>/dev/null && echo .venv/releases/46bc24a)
# Programs that Debian lacks, from conda-forge. The tests find them on PATH.
PROGRAMS := gitea mailpit minio-server ntfy prometheus
export PATH := $(PATH):$(CURDIR)/.venv/programs/bin
export NODE_PATH := $(CURDIR)/.venv/node/node_modules
# Container images often set this. Each process that a test starts would then compile the whole project again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-browser test-real test-stripe lint chaos bench lock

run: .venv/.base  ## Start everything, with a demo
	POLLWRIGHT_DATA_DIR=$${POLLWRIGHT_DATA_DIR:-data} $(BIN)/pollwright serve --demo

# Three workers keep two cores busy while a test waits for another process.
test: .venv/.dev $(RELEASE)  ## The tests that need no browser, on PostgreSQL if DATABASE_URL is set
	$(BIN)/pytest -n 3 --dist worksteal -m "not browser"

test-browser: .venv/.dev  ## The site's tests in Chromium
	$(BIN)/pytest -n 3 --dist worksteal -m browser

test-real: .venv/.dev .venv/.programs .venv/.node  ## Whole jobs against real programs (needs micromamba, npm, caddy, tinyproxy)
	$(BIN)/pytest tests/real

test-stripe: .venv/.dev  ## The billing tests against Stripe's test mode: STRIPE_TEST_KEY=sk_test_…
	@POLLWRIGHT_TEST_STRIPE_KEY="$${STRIPE_TEST_KEY:?Set STRIPE_TEST_KEY to the key of an empty Stripe sandbox}" $(BIN)/pytest tests/billing

chaos: .venv/.dev  ## The fault suite on both databases; CHAOS="--records 3000 --kills 6" makes it short
	$(BIN)/python -m tests.chaos $(CHAOS)

bench: .venv/.dev  ## The tables of the performance page; BENCH=--help says how to pick some, or write them into it
	$(BIN)/python -m benchmarks $(BENCH)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	DJANGO_SETTINGS_MODULE=tests.settings $(BIN)/python manage.py makemigrations --check --dry-run

lock:  ## Pin the requirements again (needs uv)
	for each in base dev; do \
		uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate requirements/$$each.in -o requirements/$$each.txt; \
	done

.venv/.base .venv/.dev: .venv/.%: requirements/%.txt pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -r $<
	$(BIN)/python -m pip install --quiet --no-deps --editable .
	touch $@

.venv/.programs: Makefile | .venv/.dev
	micromamba create --yes --quiet --prefix $(CURDIR)/.venv/programs --override-channels --channel conda-forge $(PROGRAMS)
	touch $@

.venv/.node: Makefile | .venv/.dev
	npm install --silent --no-package-lock --prefix .venv/node oidc-provider@8
	touch $@

# A released commit, with its own pinned requirements. It is renamed last, so a failed install is done again.
.venv/releases/%:
	rm -rf $@.partial
	mkdir -p $@.partial
	git archive $* | tar -x -C $@.partial
	$(PYTHON) -m venv $@.partial/venv
	$@.partial/venv/bin/python -m pip install --quiet -r $@.partial/requirements/base.txt $@.partial
	mv $@.partial $@
