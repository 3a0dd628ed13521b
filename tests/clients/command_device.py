"""A plain MQTT device that takes commands: command_device.py PORT NAME KEY_FILE. It prints each one that it runs."""

import hmac
import json
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

PORT, NAME, KEY = int(sys.argv[1]), sys.argv[2], Path(sys.argv[3]).read_bytes().strip()
MEMBER = b',"signature":"'
HEARTBEAT_SECONDS = 60
# Ids that have run, with their expiry. Keep them on disk, and the device may say `"dedup": true`.
ran: dict[str, datetime] = {}


def signed(purpose: bytes, head: bytes) -> bytes:
    return head + MEMBER + hmac.digest(KEY, purpose + head, "sha256")[:16].hex().encode() + b'"}'


def say(**members: str) -> None:
    head = json.dumps({"within": HEARTBEAT_SECONDS, **members}).encode()[:-1]
    client.publish(f"gapless/uplink/{NAME}/reply", signed(b"reply:", head))


def on_connect(*_: object) -> None:
    client.subscribe(f"gapless/downlink/{NAME}/command")
    say()


def on_message(_client: Client, _data: object, message: MQTTMessage) -> None:
    payload = bytes(message.payload)
    if not hmac.compare_digest(payload, signed(b"command:", payload.rpartition(MEMBER)[0])):
        print("forged", flush=True)
        return
    command = json.loads(payload)
    if "ping" in command:
        say()
    elif command["id"] in ran:
        say(id=command["id"], state="executed", detail="done")
    elif datetime.now(UTC) >= datetime.fromisoformat(command["expires_at"]):
        say(id=command["id"], state="expired")
    else:
        for old in [old for old, expiry in ran.items() if expiry < datetime.now(UTC)]:
            del ran[old]
        ran[command["id"]] = datetime.fromisoformat(command["expires_at"])
        print("ran", command["name"], json.dumps(command["arguments"]), flush=True)
        say(id=command["id"], state="executed", detail="done")


client = Client(CallbackAPIVersion.VERSION2, client_id=NAME)
client.on_connect, client.on_message = on_connect, on_message
client.connect("127.0.0.1", PORT)
client.loop_start()
while True:
    time.sleep(HEARTBEAT_SECONDS)
    say()
