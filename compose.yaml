# Kafka, ScyllaDB and a schema registry for development, on loopback and on the ports that `make servers` uses.
# docs/operations.md has the commands that run gapless against them.
services:
  kafka:
    image: apache/kafka:4.1.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://127.0.0.1:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]

  scylla:
    image: scylladb/scylla:2025.3
    # One node keeps what it acknowledges only if it syncs first. The driver connects to the address that the node
    # broadcasts, and to its shard-aware port.
    command: >-
      --smp 1 --memory 1G --overprovisioned 1 --rpc-address 0.0.0.0 --broadcast-rpc-address 127.0.0.1
      --commitlog-sync batch
    ports: ["127.0.0.1:9042:9042", "127.0.0.1:19042:19042"]
    volumes: ["scylla:/var/lib/scylla"]

  # It keeps schemas in memory. The bridge registers ours again when it starts.
  registry:
    image: apicurio/apicurio-registry-mem:2.6.2.Final
    ports: ["127.0.0.1:8085:8080"]

volumes:
  kafka:
  scylla:
