input:
  kafka_franz:
    seed_brokers: ["${KAFKA}"]
    topics: ["${NAME}"]
    consumer_group: ${NAME}
    checkpoint_limit: 10000
    batching: {count: 250, period: 50ms}
pipeline:
  processors: ${PROCESSORS}
cache_resources:
  - label: seen
    memory: {default_ttl: 30m, compaction_interval: ""}
output:
  cassandra:
    addresses: ["${CQL}"]
    disable_initial_host_lookup: true
    query: >-
      INSERT INTO ${NAME}.readings (device, bucket, collected_at, gearbox_temp, pitch, power_kw, rpm, wind_speed)
      VALUES (?, ?, ?, ?, ?, ?, ?, ?)
    args_mapping: "${ARGUMENTS}"
    logged_batch: false
    max_in_flight: 32
    timeout: 20s
http:
  address: 127.0.0.1:${PORT}
metrics:
  json_api: {}
