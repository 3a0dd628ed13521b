# The payload passes through unparsed, keyed by its topic.
input:
  mqtt:
    urls: ["${MQTT}"]
    topics: ["gapless/readings/#"]
    client_id: ${NAME}
    qos: 1
    clean_session: false
output:
  kafka_franz:
    seed_brokers: ["${KAFKA}"]
    topic: ${NAME}
    key: ${! @mqtt_topic }
    compression: lz4
    max_in_flight: 8
    max_buffered_records: 100000
    batching: {count: 2000, period: 50ms}
http:
  address: 127.0.0.1:${PORT}
metrics:
  json_api: {}
