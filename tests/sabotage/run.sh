#!/usr/bin/env bash
# Shows that the simulation's checks can fail. In a scratch copy of the tree, the simulation must pass as it is, and
# must find a broken promise with each patch in this folder.
set -euo pipefail
cd "$(dirname "$0")/../.."
unset SIM_SEED SIM_SEEDS

patches=("$PWD"/tests/sabotage/*.patch)
# A target directory of its own, so that no other build ever takes a patched crate for fresh.
export CARGO_TARGET_DIR=$PWD/target/sabotage
copy=$CARGO_TARGET_DIR/tree
log=$CARGO_TARGET_DIR/simulation.log

rm -rf "$copy"
mkdir -p "$copy"
# Every file gets a new time, or Cargo would keep what it built from the last run's patches.
git ls-files -z --cached --others --exclude-standard | tar -c --null -T - | tar -xm -C "$copy"
cd "$copy"
# Inside the outer repository, `git apply` would skip every path.
git init --quiet

build() {
    cargo test --quiet --locked --package gapless-simulation --no-run
}

simulate() {
    cargo test --quiet --locked --package gapless-simulation -- --nocapture the_promises_hold >"$log" 2>&1
}

build
if ! simulate; then
    cat "$log"
    echo "the simulation fails with no patch" >&2
    exit 1
fi
echo "no patch: $(grep -o '[0-9]* seeds passed' "$log")"

status=0
for patch in "${patches[@]}"; do
    name=$(basename "$patch" .patch)
    git apply "$patch"
    build
    # A panic, or a system that never comes to rest, shows nothing about the promises' checks.
    if ! simulate && caught=$(grep -oE 'SIM_SEED=[0-9]+ fails .*' "$log" | grep -vE ' fails (NoPanic|Converges) '); then
        echo "$name: $(sort -t= -k2n <<<"$caught" | sed -n 1p)"
    else
        echo "$name: NOT CAUGHT" >&2
        status=1
    fi
    git apply --reverse "$patch"
done
exit $status
