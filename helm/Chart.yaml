apiVersion: v2
name: gapless
description: Industrial telemetry from MQTT through Kafka into ScyllaDB, stored once and in order
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
