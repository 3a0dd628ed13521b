#!/usr/bin/env bash
# Starts gapless standalone, and a simulated wind farm whose gateway has a link that drops out, until Ctrl-C.
# Usage: wind-farm.sh BINARIES DATA. MQTT_PORT, LINK_PORT and HTTP_PORT choose other ports.
set -euo pipefail
gapless=$1/gapless edge=$1/gapless-edge data=$2
mqtt=127.0.0.1:${MQTT_PORT:-18830} link=127.0.0.1:${LINK_PORT:-18831} http=127.0.0.1:${HTTP_PORT:-8080}

# The farm stops first, so that each part is still there to take the last readings of the one before.
stop() {
    for pid in ${farm:-} ${agent:-} ${flaky:-} ${standalone:-}; do
        kill "$pid" 2>/dev/null && wait "$pid"
    done
}
trap stop EXIT
set +e

# Each part gets a process group of its own, so that Ctrl-C reaches only this script.
set -m
"$gapless" standalone --data "$data" --mqtt "$mqtt" --http "$http" &
standalone=$!
set +m
until (exec 3<>"/dev/tcp/${http/://}" 4<>"/dev/tcp/${mqtt/://}") 2>/dev/null; do
    kill -0 "$standalone" 2>/dev/null || exit 2
    sleep 0.1
done

[[ -p $data/feed ]] || mkfifo "$data/feed"
set -m
"$gapless" flaky-link --mqtt "$link" --broker "mqtt://$mqtt" --up-for 60s --down-for 45s &
flaky=$!
"$gapless" simulate --json --duplicates 0.02 --late 0.01 >"$data/feed" &
farm=$!
"$edge" run --id wind-farm --spool "$data/spool" --broker "mqtt://$link" --stdin <"$data/feed" &
agent=$!
set +m
cat <<END

50 turbines report to a gateway, with 2 % duplicates and 1 % late. Its link drops out for 45 s after each minute.
The console: http://$http
In another terminal:
  $edge status --spool $data/spool
  $gapless gaps --data $data
  $gapless reconcile --url http://$http
  $gapless query wt-07 --data $data --from 10s
END
while kill -0 "$standalone" && kill -0 "$flaky" && kill -0 "$agent"; do sleep 1; done 2>/dev/null
