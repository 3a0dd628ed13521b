# Secrets are given by reference only. A reference is {secret: NAME} or {configMap: NAME}, with `key` if the key is not
# the file's own name. A server's `secrets` may have references for ca.crt, tls.crt, tls.key, username and password.

image:
  repository: gapless     # Build it with the Dockerfile, and push it where your nodes can pull it.
  tag: ""                 # By default the chart's appVersion.
  pullPolicy: IfNotPresent
  pullSecrets: []

kafka:
  hosts: [kafka:9092]     # KEDA reads them from its own namespace, so give it full names.
  topic: gapless.readings
  group: gapless
  partitions: 12          # For a topic that gapless makes. KEDA starts no more consumers than the topic has.
  properties: {}          # For librdkafka. They go in a ConfigMap, so put no secret here.
  mechanism: SCRAM-SHA-512
  username: ""
  secrets: {}
  # tls: true             # By default, on if there is any secret.

scylla:
  hosts: [scylla:9042]
  keyspace: gapless
  datacenter: ""          # With one, requests go there, at local_quorum.
  consistency: ""
  username: ""
  secrets: {}
  # tls: true

registry:
  url: ""                 # A Confluent-compatible schema registry, with no password in its URL.
  username: ""
  secrets: {}

# More of the configuration file, for every process: [[mapping]], [store], [dedup], [audit] and so on.
config: ""
# A reference to the device register, whose file is register.toml. It is read again when it changes.
register: {}

# Listens for devices and gateways, behind a load balancer.
bridge:
  enabled: true
  replicas: 2
  credentials: {secret: gapless-credentials}    # The file that `gapless credentials issue` writes.
  tlsSecret: gapless-tls                        # With tls.crt and tls.key. Empty only if the load balancer ends TLS.
  clientCa: {}                                  # A reference to ca.crt, for clients that have certificates.
  service:
    type: LoadBalancer
    port: 8883
    annotations: {}
  autoscaling:
    enabled: false
    maxReplicas: 8
    cpuPercent: 70
  resources:
    requests: {cpu: 500m, memory: 256Mi}
    limits: {memory: 1Gi}

# Subscribes to your broker. Each shard has a session there, whichever pod holds it, so `replicas` can change freely.
# Renaming a shard, or moving a filter to another, abandons what the broker has queued for it.
subscriber:
  enabled: false
  replicas: 1
  broker: ""              # mqtt[s]://HOST:PORT
  clientId: ""            # A shard's is this, a hyphen and its name. By default the release's full name.
  shards:
    - {name: all, subscribe: ["#"]}
  credentials: {}         # With the bridge's reference here, each gateway is held to its own devices.
  username: ""
  secrets: {}
  resources:
    requests: {cpu: 500m, memory: 256Mi}
    limits: {memory: 512Mi}

consumer:
  replicas: 2
  autoscaling:            # On lag, with KEDA 2.13 or later. `replicas` is then the least.
    enabled: false
    maxReplicas: 12
    lagRecords: 500000    # For each consumer. Keep it above what one takes in 30 s, the longest wait for a commit.
  resources:
    requests: {cpu: "1", memory: 512Mi}
    limits: {memory: 1Gi}

# There is always one, since it holds the audit.
console:
  tokens: []              # Such as {name: night-shift, role: reader, secret: gapless-tokens}. The key is the name.
  webhook: {}             # A reference to the URL that alerts are sent to. The key is `webhook`.
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 1Gi}

# Turns commands on. The rest of their settings go under [commands] in `config`.
dispatcher:
  enabled: false
  replicas: 2
  signingKey: {secret: gapless-commands}    # A reference to commands.key, which holds 32 or more random characters.
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 1Gi}

# Makes the topics and tables before each install and upgrade.
migration:
  enabled: true
  nodes: 3                # It waits for this many brokers, and nodes in each data centre, before it makes anything.
  resources:
    requests: {cpu: 100m, memory: 64Mi}
    limits: {memory: 256Mi}

monitoring:
  serviceMonitor: false   # These two need the Prometheus Operator.
  rules: false
  labels: {}              # What your Prometheus selects them by.
  interval: 15s
  dashboards: false       # A ConfigMap for Grafana's sidecar.
  dashboardLabels: {grafana_dashboard: "1"}
  docsUrl: docs           # Where you keep the manual, for the alerts' links to their runbooks.

networkPolicy:
  enabled: true
  mqttFrom: []            # Peers, as a NetworkPolicy writes them. Empty is anyone.
  httpFrom:               # Who may reach metrics and the console.
    - podSelector: {}
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
  egress: []              # Rules. With any, nothing else but DNS may leave.

# For every pod.
pod:
  listenOn: 0.0.0.0       # "[::]" on an IPv6 cluster.
  securityContext:        # Set the three ids to null where the cluster assigns them.
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
  annotations: {}
  env: []
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
