# Each scenario borrows a fleet of three control planes, which takes about 1.3 GiB.
FLEETS ?= 3

.PHONY: build demo sandbox test test-alerts test-upstream lint soak bench-placement bench-views replay sandbox-build
.PHONY: test-ui screenshot bench-commands bench bench-scale
.PHONY: image manifests test-containers test-versions test-old-hub test-new-hub

build:
	cargo build --locked --release

image: build
	cargo run --locked --quiet --package jobferry-e2e -- image target/release/jobferry target/jobferry-image.tar

manifests:
	cargo run --locked --quiet --package jobferry-e2e -- manifests

demo: sandbox-build
	@cargo run --locked --quiet --package jobferry-e2e -- demo

sandbox: sandbox-build
	@cargo run --locked --quiet --package jobferry-e2e -- up

sandbox-build:
	cargo build --locked --package jobferry-e2e

test:
	cargo test --locked --workspace -- --test-threads=$(FLEETS)

# It needs Prometheus's promtool, which conda-forge does not have.
test-alerts:
	promtool check rules manifests/chart/files/alerts.yaml
	promtool test rules e2e/tests/alerts.yaml

# It needs root, and Debian's containerd, containernetworking-plugins, runc, busybox-static and iproute2.
test-containers:
	cargo test --locked --workspace --test scenarios -- --ignored containers:: --test-threads=1

# It needs Debian's chromium and chromium-driver.
test-ui:
	cargo test --locked --workspace --test scenarios -- --ignored page:: --test-threads=1

# All scenarios, with the oldest Kubernetes on the hub and then with the newest.
test-versions: test-old-hub test-new-hub

test-old-hub: export JOBFERRY_SANDBOX_VERSIONS = hub=1.32.3,east=1.34.3,west=1.33.4
test-new-hub: export JOBFERRY_SANDBOX_VERSIONS = hub=1.34.3,east=1.32.3,west=1.33.4
test-old-hub test-new-hub:
	cargo test --locked --workspace --test scenarios -- --test-threads=$(FLEETS)

# It needs JOBFERRY_UPSTREAM; docs/testing.md says what that folder holds.
test-upstream:
	cargo test --locked --workspace --test scenarios -- --ignored upstream --test-threads=$(FLEETS)

lint: e2e/web/node_modules
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	shellcheck .ci/run e2e/src/containers/isolate.sh
	npm --prefix e2e/web run --silent lint

e2e/web/node_modules: e2e/web/package-lock.json
	npm --prefix e2e/web ci --ignore-scripts --no-audit --no-fund

soak:
	SEEDS=2000 cargo test --locked --workspace --release --lib planning::
	cargo test --locked --workspace --release -- --ignored --skip upstream --skip containers:: --skip page:: --nocapture --test-threads=1

# These two need Chromium, as test-ui does.
bench-commands: build
	@cargo run --locked --quiet --package jobferry-e2e -- $@ target/release/jobferry

screenshot: sandbox-build
	cargo run --locked --quiet --package jobferry-e2e -- $@ docs/page.png

bench-views: build
	@cargo run --locked --quiet --package jobferry-e2e -- $@ target/release/jobferry

# For their options: make bench OPTIONS=--help
bench bench-scale: build
	@cargo run --locked --quiet --release --package jobferry-e2e -- $@ target/release/jobferry $(OPTIONS)

bench-placement replay:
	@cargo run --locked --quiet --release --package jobferry-e2e -- $@
