#!/usr/bin/env bash
# Fetches the named servers and tools into the cache, once for each version of their recipe.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/servers/common.sh
source "$here/common.sh"

fetch_jars() {
    need mvn maven
    cp -R "$here/$1/." .
    mvn -B -q dependency:copy-dependencies -DincludeScope=runtime -DoutputDirectory=lib
}

fetch_registry() {
    need mvn maven
    cp -R "$here/registry/." .
    mvn -B -q package
}

fetch_mosquitto() {
    if command -v micromamba >/dev/null; then
        micromamba create -q -y -p "$PWD/env" -c conda-forge mosquitto=2.0.20
    else
        PATH=$PATH:/usr/sbin need mosquitto mosquitto
    fi
}

# With no micromamba, the tests that need these take them from the PATH, or say that they are skipped.
fetch_kubernetes() {
    ! command -v micromamba >/dev/null ||
        micromamba create -q -y -p "$PWD/env" -c conda-forge kubernetes-{helm=4.2.0,server=1.34.3,client=1.34.3} etcd=3.4.16
}

# Unpacked and not installed, which would start a service. conda-forge's has no promtool.
fetch_prometheus() {
    command -v apt-get >/dev/null || return 0
    apt-get -qq download prometheus 2>/dev/null || { install_packages && apt-get -qq download prometheus; }
    dpkg-deb --extract prometheus_*.deb .
    ln -s usr env
}

fetch_venv() {
    need python3 python3
    python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
    python3 -m venv .
    bin/pip install -q --disable-pip-version-check -r "${inputs[0]}"
}

fetch_javascript() {
    cp "$here/javascript/package.json" .
    npm install --silent --no-audit --no-fund --ignore-scripts
}

need_chromium() {
    command -v chromium >/dev/null || command -v chromium-browser >/dev/null && return
    [[ $EUID == 0 ]] || fail "the browser tests need Chromium on the PATH: install the package chromium, then try again"
    install_packages chromium
}

fetch_clang() {
    "$cache/python/bin/python" -m venv .
    bin/pip install -q --disable-pip-version-check clang-format==23.1.3 clang-tidy==23.1.4
}

fetch_bento() {
    need go golang-go
    cp "$here/../peers/bento/main.go" .
    go mod init bento
    go get github.com/warpstreamlabs/bento@v1.20.0
    go build -mod=mod -o bento .
}

fetch_telegraf() {
    need go golang-go
    local module=github.com/influxdata/telegraf plugins
    plugins=inputs.mqtt_consumer,inputs.file,outputs.kafka,outputs.sql,outputs.file,outputs.discard
    plugins+=,parsers.json,parsers.json_v2,parsers.xpath,parsers.influx,serializers.json,serializers.influx
    go mod init telegraf
    go get "$module@v1.39.3"
    go build -mod=mod -tags "custom,$plugins" -o telegraf "$module/cmd/telegraf"
}

# What librdkafka and the CQL driver are built with, and Java, which a filled cache does not imply.
check_system() {
    case $1 in
        build-tools)
            need c++ g++
            need pkg-config pkg-config
            pkg-config --exists openssl || install_packages libssl-dev
            ;;
        kafka | cassandra | registry | hivemq) need javac default-jdk-headless ;;
        javascript) need npm npm ;;
        chromium) need_chromium ;;
    esac
}

for name in "$@"; do
    check_system "$name"
    case $name in
        build-tools | chromium) continue ;;
        kafka | cassandra | hivemq) fetch=fetch_jars inputs=("$here/$name/pom.xml") ;;
        registry) fetch=fetch_registry inputs=("$here/registry/pom.xml") ;;
        python) fetch=fetch_venv inputs=("$here/../clients/requirements.txt") ;;
        browser | analysis) fetch=fetch_venv inputs=("$here/../$name/requirements.txt") ;;
        javascript) fetch=fetch_javascript inputs=("$here/javascript/package.json") ;;
        mosquitto | clang | bento | telegraf | kubernetes | prometheus) fetch=fetch_$name inputs=(/dev/null) ;;
        *) fail "there is no recipe for $name" ;;
    esac
    recipe=$({ declare -f "$fetch"; cat "${inputs[@]}"; } | cksum)
    [[ $(cat "$cache/$name/.recipe" 2>/dev/null) == "$recipe" ]] && continue
    echo "fetching $name into $cache" >&2
    rm -rf "${cache:?}/$name"
    mkdir -p "$cache/$name"
    (cd "$cache/$name" && "$fetch" "$name")
    echo "$recipe" >"$cache/$name/.recipe"
done
