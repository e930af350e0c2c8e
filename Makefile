CARGO ?= cargo
CARGO_TARGET_DIR ?= target
# The tests on the real control plane mostly wait, so more of them than there are cores can run at once.
RUST_TEST_THREADS ?= 8
MUSTER ?= yes
CASES ?= 500
SEED ?= 1
# With `real`, the stories that would run in memory run on the real control plane.
CONTROL_PLANE ?= memory
# Only the command line can name a cluster to test on. A variable in the environment does not.
CONTEXT =
IMAGE =

DEBUG := $(CARGO_TARGET_DIR)/debug
SCRIPTS := .ci/run $(wildcard benches/*.sh e2e/scripts/*.sh e2e/node/*.sh)

.PHONY: help build demo cluster test test-browser test-node test-alerts test-package chaos bench placement twin replay crds manifests lint debug-build programs helm

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build target/release/muster
	$(CARGO) build --release --locked

demo: debug-build programs ## Watch Muster admit, borrow, preempt, hold gangs and take a rack on a local cluster
	@$(DEBUG)/muster-e2e demo

cluster: debug-build programs ## Keep that cluster up until Ctrl-C; MUSTER=no leaves Muster out
	@$(DEBUG)/muster-e2e cluster $(if $(filter no,$(MUSTER)),--no-muster)

# GOGC has the control plane spend memory to save CPU.
test: debug-build programs helm ## Run all tests, or with TEST=word those that have it in their name
	GOGC=400 MUSTER_CONTROL_PLANE=$(CONTROL_PLANE) RUST_TEST_THREADS=$(RUST_TEST_THREADS) $(CARGO) test --workspace --locked $(TEST)

test-browser: debug-build programs ## Test the pages in Chromium, which must be installed
	$(CARGO) test --workspace --locked --test e2e -- --ignored $(TEST)

test-node: $(if $(CONTEXT),,debug-build) ## Install the image and the chart on a real kubelet; CONTEXT=kind-NAME uses that cluster
	e2e/node/run.sh '$(CONTEXT)' '$(IMAGE)'

test-alerts: ## Check and test the alert rules with promtool
	promtool check rules charts/muster/files/alerts.yaml
	promtool test rules charts/alerts.test.yaml

test-package: debug-build ## Check that the crate holds all that its build reads
	e2e/scripts/package.sh $(DEBUG)/muster.d

chaos: debug-build programs ## Run 5,000 workloads through 200 faults, chosen by SEED
	@$(DEBUG)/muster-chaos --workloads 5000 --faults 200 --seed $(SEED)

bench: build debug-build programs ## Measure the release build on a local cluster; BENCH= passes arguments
	@MUSTER_BIN=$(abspath $(CARGO_TARGET_DIR))/release/muster $(DEBUG)/muster-bench $(BENCH)

placement: debug-build programs ## Judge placements on random clusters, from SEED on; PLACEMENT= passes arguments
	@$(DEBUG)/muster-placement $(if $(CLUSTERS),--clusters $(CLUSTERS)) --seed $(SEED) $(PLACEMENT)

twin: debug-build programs ## Compare CASES queued Jobs with their unqueued twins, from SEED on
	@$(DEBUG)/muster-twin --cases $(CASES) --seed $(SEED)

replay: debug-build programs ## Run 500 Jobs from SEED, and compare their export's replay with what happened
	@$(DEBUG)/muster-replay --seed $(SEED)

crds: manifests ## Regenerate crds/ from the API types, and the manifests too
	$(DEBUG)/muster crds --output-dir crds

manifests: debug-build ## Regenerate the chart's CRDs and webhook rules, and config/ from the chart
	e2e/scripts/manifests.sh $(DEBUG)/muster .

lint: ## Check formatting, and run clippy and shellcheck
	$(CARGO) fmt --all --check
	$(CARGO) clippy --workspace --all-targets --locked -- -D warnings
	shellcheck $(SCRIPTS)

debug-build:
	$(CARGO) build --workspace --locked

programs:
	@e2e/scripts/programs.sh >/dev/null

helm:
	@e2e/scripts/programs.sh helm >/dev/null
