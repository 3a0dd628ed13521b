"""Publishes with Paho at each QoS on each version of MQTT, and waits for each acknowledgement.

mqtt_client.py PORT [SECRETS], where SECRETS is a directory that `gapless credentials issue --out` wrote.
"""

import json
import sys
from pathlib import Path

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion

for version in MQTTProtocolVersion.MQTTv311, MQTTProtocolVersion.MQTTv5:
    client = Client(CallbackAPIVersion.VERSION2, protocol=version)
    for secrets in map(Path, sys.argv[2:]):
        if (secrets / "password").exists():
            client.tls_set(str(secrets / "ca.crt"))
            client.username_pw_set((secrets / "username").read_text(), (secrets / "password").read_text())
        else:
            client.tls_set(str(secrets / "ca.crt"), str(secrets / "tls.crt"), str(secrets / "tls.key"))
    client.connect("127.0.0.1", int(sys.argv[1]))
    client.loop_start()
    for qos in 0, 1, 2:
        payload = json.dumps({"values": {"version": int(version), "qos": qos}})
        sent = client.publish("gapless/readings/paho", payload, qos, retain=True)
        sent.wait_for_publish(60)
        if not sent.is_published():
            sys.exit(f"no acknowledgement at QoS {qos} on {version.name}")
    client.disconnect()
    client.loop_stop()
