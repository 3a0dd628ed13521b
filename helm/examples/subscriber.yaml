# Behind your own broker, with no listener. Two pods share four shards, and up to four could.
bridge:
  enabled: false
subscriber:
  enabled: true
  replicas: 2
  broker: mqtts://broker.example:8883
  secrets:
    username: {secret: gapless-broker}
    password: {secret: gapless-broker}
  shards:
    - {name: native, subscribe: ["gapless/readings/#"]}
    - {name: north, subscribe: ["spBv1.0/north/#"]}
    - {name: south, subscribe: ["spBv1.0/south/#"]}
    - {name: buildings, subscribe: ["tele/+/SENSOR"]}
config: |
  [[mapping]]
  preset = "sparkplug-b"

  [[mapping]]
  preset = "tasmota-sensor"
