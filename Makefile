# The Kubernetes release that tests, the demo and the benchmark run against: 1.30 to 1.34.
KUBE ?= 1.34
export KUBE

# Scenarios mostly wait, so more run at once than there are cores.
THREADS ?= 6
FUZZ_SECONDS ?= 60
MODEL_SECONDS ?= 600
SCRIPTS := .ci/run certs/generate $(wildcard scripts/*)
# The overload tests and the benchmark open more connections than a shell's usual limit allows.
MANY_FILES := ulimit -Sn "$$(ulimit -Hn)";
# Control planes, Helm and kubectl take most of the tests' CPU, and less of it if they collect garbage less often.
LAZY_GO := GOGC=400 GOMEMLIMIT=600MiB

.PHONY: help demo test e2e lint generate image bench model sweep soak fuzz check-install tools

help: ## List these tasks
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "%-15s%s\n", $$1, $$2}' Makefile

demo: tools ## Show the accident, the guard and the undo; KEEP=1 leaves the cluster up
	@cargo build --locked --bins --example demo
	@"$${CARGO_TARGET_DIR:-target}/debug/examples/demo"

test: tools ## Run unit, property and real-control-plane tests; ONLY=text picks some
	@for set in helm-3 prometheus openssl faketime; do scripts/tool $$set >/dev/null || exit; done
	$(MANY_FILES) $(LAZY_GO) cargo test --locked --no-fail-fast -- --test-threads=$(THREADS) $(ONLY)

e2e: ## Install the chart and the image on a real kubelet; needs root or sudo, and Debian or Ubuntu
	scripts/e2e

lint: ## Check formatting, clippy, shell, the chart, the alerts, the workflows, licences and duplicate crates
	cargo fmt --all --check
	rustfmt --check --edition 2024 fuzz/fuzz_targets/*.rs
	cargo clippy --locked --workspace --all-targets --test e2e -- -D warnings
	"$$(scripts/tool lint)/shellcheck" $(SCRIPTS)
	"$$(scripts/tool helm-3)/helm" lint --strict charts/holdfast
	"$$(scripts/tool helm-4)/helm" lint --strict charts/holdfast
	scripts/promtool test rules tests/alerts.yaml
	PATH="$$(scripts/tool lint):$$PATH" actionlint
	"$$(scripts/tool lint)/cargo-deny" --locked check licenses bans sources

generate: ## Write the chart's values.yaml, its schema, its README and the manual's tables from charts/values-source.yaml
	GENERATE=1 cargo test --locked --test offline values::

image: ## Build dist/holdfast-image.tar without a container engine; IMAGE=name:tag names it
	scripts/image $(IMAGE)

bench: tools ## Measure Holdfast beside a do-nothing webhook and OPA; ONLY=reviews, scale, commands, repair, busy, marks, holds, restores, resizes, returns, reverts, secrets or teardown
	@scripts/tool opa >/dev/null
	scripts/static-binary
	$(MANY_FILES) HOLDFAST_BINARY="$$PWD/dist/holdfast" cargo run --locked --profile dist --package holdfast-bench -- $(ONLY)

model: ## Play fresh histories in the model for MODEL_SECONDS; MODEL_SEED=n tells the story of one
	MODEL_SECONDS=$(MODEL_SECONDS) cargo test --locked --test model no_history -- --nocapture

sweep: tools ## Play each story with a fault at each of its requests; ONLY=text picks some
	$(MANY_FILES) $(LAZY_GO) SWEEP=all cargo test --locked --test cluster sweep::$(ONLY) -- --test-threads=1 --show-output

soak: tools model ## Run the model, and then the churn test for 20 minutes; CHURN_SEED=n takes another course
	CHURN_SECONDS=1200 cargo test --locked --test cluster churn -- --nocapture

fuzz: ## Fuzz each parser for FUZZ_SECONDS; needs a nightly toolchain and cargo-fuzz
	scripts/fuzz $(FUZZ_SECONDS)

check-install: ## Check cargo install, from the packaged crate and from git
	scripts/check-install

tools:
	@scripts/tool kubernetes-$(KUBE) >/dev/null && scripts/tool helm-4 >/dev/null
