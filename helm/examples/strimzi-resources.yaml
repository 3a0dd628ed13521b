# The topics, and a user who can use them and nothing else. The Kafka resource needs `authorization: {type: simple}`.
# Retention must outlast the longest outage of the store, and reach back to your last backup of it.
apiVersion: kafka.strimzi.io/v1
kind: KafkaTopic
metadata:
  name: gapless.readings
  labels: {strimzi.io/cluster: events}
spec:
  partitions: 12
  replicas: 3
  config: {cleanup.policy: delete, min.insync.replicas: 2, retention.ms: 604800000}
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaTopic
metadata:
  name: gapless.readings.quarantine
  labels: {strimzi.io/cluster: events}
spec:
  partitions: 3
  replicas: 3
  config: {cleanup.policy: delete, min.insync.replicas: 2, retention.ms: 604800000}
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaTopic
metadata:
  name: gapless.readings.heartbeats
  labels: {strimzi.io/cluster: events}
spec:
  partitions: 1
  replicas: 3
  config: {cleanup.policy: delete, min.insync.replicas: 2, retention.ms: 604800000}
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaTopic
metadata:
  name: gapless.readings.downlink
  labels: {strimzi.io/cluster: events}
spec:
  partitions: 1
  replicas: 3
  config: {cleanup.policy: delete, min.insync.replicas: 2, retention.ms: 600000, segment.ms: 600000}
---
# Only for the dispatcher. It must have exactly 12 partitions.
apiVersion: kafka.strimzi.io/v1
kind: KafkaTopic
metadata:
  name: gapless.readings.commands
  labels: {strimzi.io/cluster: events}
spec:
  partitions: 12
  replicas: 3
  config: {cleanup.policy: delete, min.insync.replicas: 2, retention.ms: 600000, segment.ms: 600000}
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaUser
metadata:
  name: gapless
  labels: {strimzi.io/cluster: events}
spec:
  authentication: {type: scram-sha-512}
  authorization:
    type: simple
    acls:
      # DescribeConfigs lets gapless refuse a topic that would lose records.
      - resource: {type: topic, name: gapless.readings, patternType: prefix}
        operations: [Read, Write, Describe, DescribeConfigs]
      - resource: {type: group, name: gapless, patternType: literal}
        operations: [Read]
      - resource: {type: group, name: gapless.dispatchers, patternType: literal}
        operations: [Read]
