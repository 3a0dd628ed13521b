# For a Strimzi cluster named `events` in the namespace `telemetry`, whose listener on 9093 has TLS and SCRAM-SHA-512.
# Apply strimzi-resources.yaml first, and install in the same namespace, where Strimzi puts its secrets.
kafka:
  hosts: [events-kafka-bootstrap.telemetry.svc:9093]
  username: gapless
  secrets:
    ca.crt: {secret: events-cluster-ca-cert}
    password: {secret: gapless}
