# shellcheck shell=bash
# What the scripts in this folder share.

# shellcheck disable=SC2034
cache=${XDG_CACHE_HOME:-$HOME/.cache}/gapless

fail() {
    echo "error: $*" >&2
    exit 2
}

install_packages() {
    command -v apt-get >/dev/null || fail "install these with your package manager, then try again: $*"
    local as_root=()
    [[ $EUID == 0 ]] || as_root=(sudo)
    echo "installing $*" >&2
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y "$@" >&2
}

# need COMMAND PACKAGE
need() {
    command -v "$1" >/dev/null || install_packages "$2"
}
