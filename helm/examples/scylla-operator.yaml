# For a ScyllaCluster named `store` in the namespace `telemetry`, with passwords on. The operator serves TLS on 9142.
# Make a role that may create and use the keyspace, and put its `username` and `password` in the secret gapless-scylla.
scylla:
  hosts: [store-client.telemetry.svc:9142]
  datacenter: us-east-1     # The ScyllaCluster's spec.datacenter.name.
  secrets:
    ca.crt: {configMap: store-local-serving-ca, key: ca-bundle.crt}
    # The port asks for a client certificate. This is the one that the operator issues; the password decides the role.
    tls.crt: {secret: store-local-user-admin}
    tls.key: {secret: store-local-user-admin}
    username: {secret: gapless-scylla}
    password: {secret: gapless-scylla}
