#!/usr/bin/env bash
# Packs the edge agent for Debian and its kin, and prints the package's path.
# Usage: deb.sh BINARIES OUT [TARGET], where TARGET is Rust's name for another machine that the binary was built for.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd) binary=$1/gapless-edge out=$2
case ${3:-} in
    "") architecture=$(dpkg --print-architecture) strip=strip run=() ;;
    aarch64-unknown-linux-gnu) architecture=arm64 strip=aarch64-linux-gnu-strip run=(qemu-aarch64 -L /usr/aarch64-linux-gnu) ;;
    *) echo "error: the only other target is aarch64-unknown-linux-gnu; build on the machine itself" >&2 && exit 2 ;;
esac
version=$("${run[@]}" "$binary" --version)
version=${version##* }
libc=$(grep --text --only-matching 'GLIBC_[0-9][0-9.]*' "$binary" | sort --version-sort | tail -n 1)
tree=$(mktemp -d)
trap 'rm -rf "$tree"' EXIT

umask 022
chmod 755 "$tree"
mkdir -p "$out" "$tree"/{DEBIAN,etc/gapless,lib/systemd/system,usr/bin} \
    "$tree"/usr/share/{bash-completion/completions,zsh/vendor-completions,doc/gapless-edge}
"$strip" -o "$tree/usr/bin/gapless-edge" "$binary"
"${run[@]}" "$binary" completions bash >"$tree/usr/share/bash-completion/completions/gapless-edge"
"${run[@]}" "$binary" completions zsh >"$tree/usr/share/zsh/vendor-completions/_gapless-edge"
sed s,/usr/local/bin,/usr/bin, "$here/../edge/gapless-edge.service" >"$tree/lib/systemd/system/gapless-edge.service"
install -m 644 "$here"/../docs/{edge,sources}.md "$tree/usr/share/doc/gapless-edge"
install -m 644 "$here/../LICENSE" "$tree/usr/share/doc/gapless-edge/copyright"
install -m 644 "$here/deb/edge.toml" "$tree/etc/gapless"
install -m 755 "$here"/deb/{postinst,prerm} "$tree/DEBIAN"
echo /etc/gapless/edge.toml >"$tree/DEBIAN/conffiles"
cat >"$tree/DEBIAN/control" <<END
Package: gapless-edge
Version: $version
Architecture: $architecture
Maintainer: ${DEBEMAIL:-gapless}
Section: net
Priority: optional
Depends: libc6 (>= ${libc#GLIBC_}), libgcc-s1
Description: telemetry gateway agent
 Keeps each reading on disk until the centre's database has it.
END
package=$out/gapless-edge_${version}_$architecture.deb
dpkg-deb --root-owner-group -Zgzip -z6 --build "$tree" "$package" >/dev/null
echo "$package"
