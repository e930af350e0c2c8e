CARGO ?= cargo
CARGO_TARGET_DIR ?= target
# The end-to-end tests mostly wait, so more of them than there are cores can run at once.
RUST_TEST_THREADS ?= 6
MUSTER ?= yes
CLUSTERS ?= 200
SEED ?= 1

DEBUG := $(CARGO_TARGET_DIR)/debug
SCRIPTS := .ci/run $(wildcard e2e/scripts/*.sh)

.PHONY: help build demo cluster test placement crds lint debug-build programs

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-9s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build target/release/muster
	$(CARGO) build --release --locked

demo: debug-build programs ## Watch Muster admit, borrow, preempt and hold gangs on a local cluster
	@$(DEBUG)/muster-e2e demo

cluster: debug-build programs ## Keep that cluster up until Ctrl-C; MUSTER=no leaves Muster out
	@$(DEBUG)/muster-e2e cluster $(if $(filter no,$(MUSTER)),--no-muster)

test: debug-build programs ## Run all tests, or with TEST=word those that have it in their name
	RUST_TEST_THREADS=$(RUST_TEST_THREADS) $(CARGO) test --workspace --locked $(TEST)

placement: debug-build programs ## Compare Muster with kube-scheduler on CLUSTERS random clusters, from SEED on
	@$(DEBUG)/muster-placement --clusters $(CLUSTERS) --seed $(SEED)

crds: debug-build ## Regenerate crds/ from the API types
	$(DEBUG)/muster crds --output-dir crds

lint: ## Check formatting, and run clippy and shellcheck
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --all-targets --locked -- -D warnings
	shellcheck $(SCRIPTS)

debug-build:
	$(CARGO) build --workspace --locked

programs:
	@e2e/scripts/programs.sh >/dev/null
