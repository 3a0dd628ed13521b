#!/usr/bin/env bash
# Runs real servers on loopback, with no Docker.
#
#   servers.sh start|stop|kill [NAME...]     kafka cassandra registry mosquitto hivemq, and kafka1 kafka2 kafka3,
#                                            which are one cluster of three
#   servers.sh wipe                          stops them all and deletes their data
#
# SERVERS_OFFSET is added to every port, and each offset has its own data, so that sets can run side by side.
# CASSANDRA_SYNC is batch (the default: it syncs before it acknowledges) or periodic (Cassandra's own default).
# CASSANDRA_HEAP is its memory. MOSQUITTO_UNBOUNDED=1 makes Mosquitto queue without limit.
# SERVERS_LOCKED=1 makes Cassandra ask for passwords and Kafka obey access rules.
# SERVERS_SECRETS=DIR, from `gapless credentials server`, makes both ask for TLS, a certificate and a password.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/servers/common.sh
source "$here/common.sh"

offset=${SERVERS_OFFSET:-0}
state=$(cd "$here/../.." && pwd)/target/servers/$offset
declare -A ports=([kafka]=9092 [cassandra]=9042 [registry]=8085 [mosquitto]=1883 [hivemq]=1884)
ports+=([kafka1]=9102 [kafka2]=9104 [kafka3]=9106)

# launch NAME COMMAND...
launch() {
    "${@:2}" >>"$state/$1/log" 2>&1 </dev/null &
    echo $! >"$state/$1/pid"
    birth $! >"$state/$1/birth" || true
}

# When a live process started. That tells it from a later one with the same id.
birth() {
    if [[ -d /proc/self ]]; then
        awk '{ sub(/.*\) /, "") } $1 != "Z" { print $20 }' "/proc/$1/stat" 2>/dev/null
    else
        ps -o lstart= -p "$1"
    fi
}

start_kafka() {
    local id=${name#kafka} replicas=1 quorum=controller.quorum.bootstrap.servers=127.0.0.1:$((port + 1)) alone=(--standalone) voter
    if [[ $id ]]; then
        replicas=3 alone=() quorum=controller.quorum.voters=
        for voter in kafka{1,2,3}; do quorum+=${voter#kafka}@127.0.0.1:$((ports[$voter] + offset + 1)),; done
        quorum=${quorum%,}
    fi
    cat >server.properties <<END
process.roles=broker,controller
node.id=${id:-1}
listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://127.0.0.1:$((port + 1))
controller.listener.names=CONTROLLER
$quorum
log.dirs=$PWD/data
offsets.topic.replication.factor=$replicas
offsets.topic.num.partitions=4
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
group.initial.rebalance.delay.ms=0
END
    if [[ ${SERVERS_LOCKED:-} ]]; then
        echo authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer >>server.properties
        echo allow.everyone.if.no.acl.found=true >>server.properties
    fi
    local users=()
    if [[ ${SERVERS_SECRETS:-} ]]; then
        users=(--add-scram 'SCRAM-SHA-256=[name=gapless,password=kafka-secret]')
        users+=(--add-scram 'SCRAM-SHA-512=[name=gapless,password=kafka-secret]')
        secure_kafka
    fi
    local java=(java -Xmx1g -Dorg.slf4j.simpleLogger.defaultLogLevel=warn -cp "$cache/kafka/lib/*")
    [[ -d data ]] || "${java[@]}" kafka.tools.StorageTool format ${alone[@]+"${alone[@]}"} -t Z2FwbGVzcy1zZXJ2ZXJzLQ -c server.properties ${users[@]+"${users[@]}"} >>log 2>&1
    launch "$name" "${java[@]}" kafka.Kafka server.properties
}

# The last of a repeated property counts. The broker talks to itself on a plain port, and has one for certificates alone.
secure_kafka() {
    local security=org.apache.kafka.common.security
    cat "$SERVERS_SECRETS"/tls.{key,crt} >keystore.pem
    cat >>server.properties <<END
listeners=SASL_SSL://127.0.0.1:$port,CONTROLLER://127.0.0.1:$((port + 1)),PLAINTEXT://127.0.0.1:$((port + 2)),SSL://127.0.0.1:$((port + 3))
listener.security.protocol.map=SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL
ssl.client.auth=required
ssl.keystore.type=PEM
ssl.keystore.location=$PWD/keystore.pem
ssl.truststore.type=PEM
ssl.truststore.location=$SERVERS_SECRETS/ca.crt
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.sasl_ssl.ssl.client.auth=required
listener.name.sasl_ssl.plain.sasl.jaas.config=$security.plain.PlainLoginModule required user_gapless="kafka-secret";
listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=$security.scram.ScramLoginModule required;
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=$security.scram.ScramLoginModule required;
END
}

secure_cassandra() {
    cat "$SERVERS_SECRETS"/tls.{key,crt} >keystore.pem
    cat >>cassandra.yaml <<END
authenticator: PasswordAuthenticator
client_encryption_options:
  enabled: true
  optional: false
  require_client_auth: true
  ssl_context_factory:
    class_name: org.apache.cassandra.security.PEMBasedSslContextFactory
  keystore: $PWD/keystore.pem
  truststore: $SERVERS_SECRETS/ca.crt
END
}

start_cassandra() {
    local sync=${CASSANDRA_SYNC:-batch} heap=${CASSANDRA_HEAP:-2g} opens=() package
    cat >cassandra.yaml <<END
cluster_name: gapless
num_tokens: 1
partitioner: org.apache.cassandra.dht.Murmur3Partitioner
endpoint_snitch: SimpleSnitch
listen_address: 127.0.0.1
rpc_address: 127.0.0.1
storage_port: $((7000 + offset))
native_transport_port: $port
auto_snapshot: false
# Until Java has compiled it, it is too slow for its own two seconds.
write_request_timeout: 15s
commitlog_sync: $sync
seed_provider:
  - class_name: org.apache.cassandra.locator.SimpleSeedProvider
    parameters:
      - seeds: "127.0.0.1:$((7000 + offset))"
END
    [[ $sync == batch ]] || echo "commitlog_sync_period: 10000ms" >>cassandra.yaml
    [[ -z ${SERVERS_LOCKED:-} ]] || printf 'authenticator: PasswordAuthenticator\nauthorizer: CassandraAuthorizer\n' >>cassandra.yaml
    [[ -z ${SERVERS_SECRETS:-} ]] || secure_cassandra
    for package in java.base/{java.{io,lang,lang.reflect,nio,util,util.concurrent,util.concurrent.atomic},sun.nio.ch} \
        java.base/jdk.internal.{misc,ref} java.rmi/sun.rmi.{registry,server} \
        java.management/com.sun.jmx.remote.security jdk.management/com.sun.management.internal; do
        opens+=(--add-opens "$package=ALL-UNNAMED")
    done
    launch cassandra java "-Xms$heap" "-Xmx$heap" -Xlog:gc:file=gc.log:time "-javaagent:$(echo "$cache"/cassandra/lib/jamm-*.jar)" "${opens[@]}" \
        "-Dcassandra.config=file://$PWD/cassandra.yaml" "-Dcassandra.storagedir=$PWD/data" \
        "-Dlogback.configurationFile=$here/logback.xml" -Dcassandra-foreground=yes -Dcassandra.ring_delay_ms=0 \
        -Dcassandra.skip_wait_for_gossip_to_settle=0 -Dcassandra.superuser_setup_delay_ms=0 \
        -cp "$cache/cassandra/lib/*" org.apache.cassandra.service.CassandraDaemon
}

start_registry() {
    launch registry java -Xmx512m -Dquarkus.http.host=127.0.0.1 "-Dquarkus.http.port=$port" \
        -jar "$(echo "$cache"/registry/target/*-runner.jar)"
}

start_mosquitto() {
    printf 'listener %s 127.0.0.1\nallow_anonymous true\nsys_interval 1\n' "$port" >mosquitto.conf
    [[ -z ${MOSQUITTO_UNBOUNDED:-} ]] || printf 'max_queued_messages 0\nmax_inflight_messages 30000\n' >>mosquitto.conf
    PATH=$cache/mosquitto/env/sbin:$PATH:/usr/sbin launch mosquitto mosquitto -c mosquitto.conf
}

start_hivemq() {
    mkdir -p conf extensions
    sed "s/PORT/$port/" "$here/hivemq/config.xml" >conf/config.xml
    launch hivemq java -Xmx512m "-Dlogback.configurationFile=$here/logback.xml" -cp "$cache/hivemq/lib/*" "$here/hivemq/Broker.java"
}

is_running() {
    local pid born
    pid=$(cat "$state/$1/pid" 2>/dev/null) && born=$(birth "$pid") && [[ $born && $born == "$(cat "$state/$1/birth")" ]]
}

is_listening() {
    (exec 3<>"/dev/tcp/127.0.0.1/$((ports[$1] + offset))") 2>/dev/null
}

start() {
    "$here/fetch.sh" "${@%[123]}"
    local name port deadline=$((SECONDS + 180))
    for name; do
        port=$((ports[$name] + offset))
        is_running "$name" && continue
        ! is_listening "$name" || fail "something else is listening on $port, which $name needs"
        mkdir -p "$state/$name"
        (cd "$state/$name" && "start_${name%[123]}")
    done
    for name; do
        until is_listening "$name"; do
            if ! is_running "$name" || ((SECONDS > deadline)); then
                tail -n 20 "$state/$name/log" >&2
                fail "$name did not start; its log is $state/$name/log"
            fi
            sleep 0.2
        done
        echo "$name is on 127.0.0.1:$((ports[$name] + offset))" >&2
    done
}

# end SIGNAL NAME...
end() {
    local name patience=$((SECONDS + 20))
    for name in "${@:2}"; do
        ! is_running "$name" || kill "-$1" "$(cat "$state/$name/pid")"
    done
    for name in "${@:2}"; do
        while is_running "$name"; do
            ((SECONDS < patience)) || kill -KILL "$(cat "$state/$name/pid")"
            sleep 0.1
        done
        # A killed process's first thread ends a moment before its sockets close.
        while [[ -f $state/$name/pid ]] && is_listening "$name" && ((SECONDS < patience)); do sleep 0.1; done
        rm -f "$state/$name/pid"
    done
}

command=${1:-}
shift || true
names=("$@")
case $command in
    start)
        ((${#names[@]})) || names=(kafka cassandra registry mosquitto)
        start "${names[@]}"
        ;;
    stop | kill)
        ((${#names[@]})) || names=("${!ports[@]}")
        if [[ $command == stop ]]; then end TERM "${names[@]}"; else end KILL "${names[@]}"; fi
        ;;
    wipe)
        end KILL "${!ports[@]}"
        rm -rf "$state"
        ;;
    *) fail "usage: servers.sh start|stop|kill [NAME...] | wipe" ;;
esac
