SERVERS := tests/servers/servers.sh
PYTHON_TOOLS := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/gapless/python/bin
BROWSER_TOOLS := $(PYTHON_TOOLS)/../../browser/bin
ANALYSIS_TOOLS := $(PYTHON_TOOLS)/../../analysis/bin
JAVASCRIPT_TOOLS := $(PYTHON_TOOLS)/../../javascript/node_modules/.bin

# Runs the second argument on a fresh set of servers at the first argument's offset, and stops them however it ends.
with_servers = export SERVERS_OFFSET=$(1); $(SERVERS) wipe; trap '$(SERVERS) wipe' EXIT; trap 'exit 130' INT TERM; $(2)

.PHONY: run test test-opcua lint bench servers servers-stop dist deb

# With no Kafka and no CQL in it, this build needs only Rust and a C compiler. It has a directory of its own, so that it
# never replaces a full binary.
run:
	cargo build --locked --profile quick --package gapless --package gapless-edge --no-default-features
	examples/wind-farm.sh target/quick target/wind-farm

# CQL=HOST:PORT aims the tests at a store of your own, such as a real ScyllaDB. Most tests wait, so four run at once.
# The servers are restarted too often for Java's optimising compiler to repay its time.
test: export JDK_JAVA_OPTIONS := -XX:TieredStopAtLevel=1
test: lint
	tests/servers/fetch.sh kafka cassandra registry mosquitto hivemq kubernetes prometheus
	$(call with_servers,10000,cargo test --locked --workspace --no-fail-fast -- --include-ignored --test-threads 4)
	$(MAKE) test-browser test-analysis

# Apart from the rest, since the OPC UA client takes minutes to build.
test-opcua: OPCUA := --locked --workspace --features gapless-edge/opcua,gapless-tests/opcua
test-opcua:
	tests/servers/fetch.sh build-tools python
	cargo clippy $(OPCUA) --all-targets -- -D warnings
	cargo test $(OPCUA) -- --include-ignored opcua manual

lint: lint-web lint-analysis
	tests/servers/fetch.sh build-tools python
	cargo fmt --all --check
	rustfmt --check --edition 2024 $(wildcard lib/*/fuzz/fuzz_targets/*.rs)
	cargo clippy --locked --workspace --all-targets --features gapless-tests/bench -- -D warnings
	cargo clippy --locked --package gapless --no-default-features -- -D warnings
	$(PYTHON_TOOLS)/shellcheck .ci/run examples/*.sh tests/servers/*.sh packaging/*.sh packaging/deb/p*
	$(PYTHON_TOOLS)/ruff check tests/clients
	$(PYTHON_TOOLS)/ruff format --check tests/clients
	$(PYTHON_TOOLS)/mypy --config-file tests/clients/pyproject.toml tests/clients

.PHONY: simulation sabotage lint-sabotage
lint: lint-sabotage

# SEEDS=N runs so many seeds. SEED=N starts from that one and, with no SEEDS, prints what happens in it.
simulation:
	$(if $(SEED),SIM_SEED=$(SEED)) SIM_SEEDS=$(or $(SEEDS),$(if $(SEED),1,10000)) \
	cargo test --locked --profile quick --package gapless-simulation -- --nocapture the_promises_hold

sabotage:
	tests/sabotage/run.sh

lint-sabotage:
	tests/servers/fetch.sh python
	$(PYTHON_TOOLS)/shellcheck tests/sabotage/run.sh
	for patch in tests/sabotage/*.patch; do git apply --check $$patch || exit; done

.PHONY: lint-frames
lint: lint-frames

# The example device in C, and the codec as a Cortex-M has it: with no standard library. Rust that came without rustup
# may lack that target.
lint-frames: C_TOOLS := $(PYTHON_TOOLS)/../../clang/bin
lint-frames:
	tests/servers/fetch.sh build-tools python clang
	$(C_TOOLS)/clang-format --dry-run --Werror examples/frames/*.[ch]
	$(C_TOOLS)/clang-tidy --quiet examples/frames/*.c -- -std=c11 -D_POSIX_C_SOURCE=200809L
	if rustup target add thumbv7em-none-eabi; then cargo build --locked --package gapless-frames --target thumbv7em-none-eabi; \
	else echo "skipped: the build for Cortex-M, since rustup did not give its target" >&2; fi

.PHONY: lint-web test-browser

lint-web:
	tests/servers/fetch.sh python browser javascript
	cd console && $(JAVASCRIPT_TOOLS)/biome ci --error-on-warnings && $(JAVASCRIPT_TOOLS)/tsc
	$(PYTHON_TOOLS)/ruff check --config tests/clients/pyproject.toml tests/browser
	$(PYTHON_TOOLS)/ruff format --check --config tests/clients/pyproject.toml tests/browser
	$(PYTHON_TOOLS)/mypy --config-file tests/clients/pyproject.toml --python-executable $(BROWSER_TOOLS)/python tests/browser

# It drives the binaries that `make test` or `cargo build` left in target/debug.
test-browser:
	tests/servers/fetch.sh chromium browser
	$(BROWSER_TOOLS)/pytest -q -p no:cacheprovider tests/browser

.PHONY: lint-analysis test-analysis

lint-analysis:
	tests/servers/fetch.sh python analysis
	$(PYTHON_TOOLS)/ruff check --config tests/clients/pyproject.toml tests/analysis examples
	$(PYTHON_TOOLS)/ruff format --check --config tests/clients/pyproject.toml tests/analysis examples
	MYPYPATH=tests/browser $(PYTHON_TOOLS)/mypy --config-file tests/clients/pyproject.toml --python-executable $(ANALYSIS_TOOLS)/python tests/analysis examples

# Exports in pandas, pyarrow and DuckDB, and the examples. It drives the same binaries.
test-analysis:
	tests/servers/fetch.sh analysis
	$(ANALYSIS_TOOLS)/pytest -q -rs -p no:cacheprovider tests/analysis

# ONLY=AREA runs one area, and READINGS=N sets the size of a run.
bench:
	tests/servers/fetch.sh build-tools kafka cassandra mosquitto bento telegraf chromium browser
	cargo build --locked --release --features gapless-tests/bench
	$(call with_servers,20000,target/release/bench $(ONLY))

# PROFILE=dev tries these without the wait. TARGET=aarch64-unknown-linux-gnu makes the package for ARM64.
PROFILE := release
BUILT := $(patsubst dev,debug,$(PROFILE))

dist:
	cargo build --locked --profile $(PROFILE) --package gapless --package gapless-edge
	packaging/archive.sh target/$(BUILT) target/dist

deb: export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER ?= aarch64-linux-gnu-gcc
deb:
	cargo build --locked --profile $(PROFILE) --package gapless-edge $(if $(TARGET),--target $(TARGET))
	packaging/deb.sh target/$(TARGET)/$(BUILT) target/dist $(TARGET)

servers:
	$(SERVERS) start

servers-stop:
	$(SERVERS) stop
