SHELL := bash
.SHELLFLAGS := -o pipefail -c
comma := ,

SERVERS := tests/servers/servers.sh
PYTHON_TOOLS := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/gapless/python/bin
BROWSER_TOOLS := $(PYTHON_TOOLS)/../../browser/bin
ANALYSIS_TOOLS := $(PYTHON_TOOLS)/../../analysis/bin
JAVASCRIPT_TOOLS := $(PYTHON_TOOLS)/../../javascript/node_modules/.bin

# Runs the second argument on a fresh set of servers at the first argument's offset, and stops them however it ends.
with_servers = export SERVERS_OFFSET=$(1); $(SERVERS) wipe; trap '$(SERVERS) wipe' EXIT; trap 'exit 130' INT TERM; $(2)

.PHONY: run test test-opcua test-browser test-analysis lint lint-frames lint-web lint-analysis lint-sabotage
.PHONY: drill soak drill-build simulation sabotage bench dist deb servers servers-stop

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
	$(call with_servers,10000,cargo test --locked --workspace --no-fail-fast -- --include-ignored --test-threads 4 2>&1 | tee target/test.log) \
		|| { grep -A 4 ' panicked at ' target/test.log | cut -c -600; false; }
	$(MAKE) test-browser test-analysis

# Apart from the rest, since the OPC UA client takes minutes to build.
test-opcua: OPCUA := --locked --workspace --features gapless-edge/opcua,gapless-tests/opcua
test-opcua:
	tests/servers/fetch.sh build-tools python
	cargo clippy $(OPCUA) --all-targets -- -D warnings
	cargo test $(OPCUA) -- --include-ignored opcua manual

lint: lint-web lint-analysis lint-frames lint-sabotage
	tests/servers/fetch.sh build-tools python
	cargo fmt --all --check
	rustfmt --check --edition 2024 $(wildcard lib/*/fuzz/fuzz_targets/*.rs)
	cargo clippy --locked --workspace --all-targets --features gapless-tests/bench -- -D warnings
	cargo clippy --locked --package gapless --no-default-features -- -D warnings
	$(PYTHON_TOOLS)/shellcheck .ci/run examples/*.sh tests/servers/*.sh packaging/*.sh packaging/deb/p*
	$(PYTHON_TOOLS)/ruff check tests/clients
	$(PYTHON_TOOLS)/ruff format --check tests/clients
	$(PYTHON_TOOLS)/mypy --config-file tests/clients/pyproject.toml tests/clients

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

# The example device in C, and the codec as a Cortex-M has it: with no standard library. Rust that came without rustup
# may lack that target.
lint-frames: C_TOOLS := $(PYTHON_TOOLS)/../../clang/bin
lint-frames:
	tests/servers/fetch.sh build-tools python clang
	$(C_TOOLS)/clang-format --dry-run --Werror examples/frames/*.[ch]
	$(C_TOOLS)/clang-tidy --quiet examples/frames/*.c -- -std=c11 -D_POSIX_C_SOURCE=200809L
	if rustup target add thumbv7em-none-eabi; then cargo build --locked --package gapless-frames --target thumbv7em-none-eabi; \
	else echo "skipped: the build for Cortex-M, since rustup did not give its target" >&2; fi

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

lint-analysis:
	tests/servers/fetch.sh python analysis
	$(PYTHON_TOOLS)/ruff check --config tests/clients/pyproject.toml tests/analysis examples
	$(PYTHON_TOOLS)/ruff format --check --config tests/clients/pyproject.toml tests/analysis examples
	MYPYPATH=tests/browser $(PYTHON_TOOLS)/mypy --config-file tests/clients/pyproject.toml --python-executable $(ANALYSIS_TOOLS)/python tests/analysis examples

# Exports in pandas, pyarrow and DuckDB, and the examples. It drives the same binaries.
test-analysis:
	tests/servers/fetch.sh analysis
	$(ANALYSIS_TOOLS)/pytest -q -rs -p no:cacheprovider tests/analysis

# Every drill on standalone, and then on three Kafka brokers, the registry and Cassandra. The reports are in target/drill.
drill: DRILL := target/release/gapless drill --scratch target/drill
drill: drill-build
	$(DRILL) --output target/drill/standalone.json
	$(call with_servers,20000,$(SERVERS) start kafka1 kafka2 kafka3 cassandra registry && \
		$(DRILL) --output target/drill/cluster.json --kafka 127.0.0.1:29102$(comma)127.0.0.1:29104$(comma)127.0.0.1:29106 \
		--scylla $(or $(CQL),127.0.0.1:29042) --registry http://127.0.0.1:28085/apis/ccompat/v6 \
		--kill-broker '$(SERVERS) kill kafka$$BROKER_ID')

# Half an hour of random faults on Kafka and Cassandra. SEED=N draws the same faults again.
soak: drill-build
	$(call with_servers,20000,$(SERVERS) start kafka cassandra && \
		target/release/gapless drill soak --scratch target/drill --output target/drill/soak.json \
		--kafka 127.0.0.1:29092 --scylla $(or $(CQL),127.0.0.1:29042) $(if $(SEED),--seed $(SEED)))

drill-build:
	tests/servers/fetch.sh build-tools
	cargo build --locked --release --package gapless --package gapless-edge
	mkdir -p target/drill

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
