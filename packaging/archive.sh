#!/usr/bin/env bash
# Packs both binaries with their completions, the manual and the chart, and prints the archive's path.
# Usage: archive.sh BINARIES OUT
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd) binaries=$1 out=$2
version=$("$binaries/gapless" --version)
name=gapless-${version##* }-$(uname -m)-$(uname -s | tr '[:upper:]' '[:lower:]')
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
tree=$scratch/$name

mkdir -p "$out" "$tree"/{bin,completions}
for program in gapless gapless-edge; do
    strip -o "$tree/bin/$program" "$binaries/$program"
    "$tree/bin/$program" completions bash >"$tree/completions/$program.bash"
    "$tree/bin/$program" completions fish >"$tree/completions/$program.fish"
    "$tree/bin/$program" completions zsh >"$tree/completions/_$program"
done
cp -R "$root"/{README.md,CHANGELOG.md,LICENSE,docs,helm,edge/gapless-edge.service} "$tree"
tar --create --gzip --owner=0 --group=0 --file "$out/$name.tar.gz" --directory "$scratch" "$name"
(cd "$out" && sha256sum "$name.tar.gz" >"$name.tar.gz.sha256")
echo "$out/$name.tar.gz"
