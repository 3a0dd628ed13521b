#!/usr/bin/env bash
# Starts gapless standalone and a simulated wind farm, until Ctrl-C.
# Usage: wind-farm.sh BINARIES DATA. MQTT_PORT and HTTP_PORT choose other ports.
set -euo pipefail
gapless=$1/gapless data=$2
mqtt=127.0.0.1:${MQTT_PORT:-18830} http=127.0.0.1:${HTTP_PORT:-8080}

"$gapless" standalone --data "$data" --mqtt "$mqtt" --http "$http" &
standalone=$!
# The farm stops first, so that standalone is still there to take its last readings.
trap 'kill ${farm:-} 2>/dev/null && wait "$farm"; kill "$standalone" 2>/dev/null; wait' EXIT
set +e
until (exec 3<>"/dev/tcp/${http/://}" 4<>"/dev/tcp/${mqtt/://}") 2>/dev/null; do
    kill -0 "$standalone" 2>/dev/null || exit 2
    sleep 0.1
done

"$gapless" simulate --broker "mqtt://$mqtt" --duplicates 0.02 --late 0.01 &
farm=$!
cat <<END

50 turbines are sending to mqtt://$mqtt, with 2 % duplicates and 1 % late. Metrics: http://$http/metrics
In another terminal:
  $gapless devices --data $data
  $gapless query wt-07 --data $data --from 10s
END
wait "$standalone"
