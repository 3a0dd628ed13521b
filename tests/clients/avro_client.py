"""Reads and writes gapless's topic with standard clients that share no code with it.

avro_client.py read KAFKA TOPIC COUNT [REGISTRY]     prints records as JSON Lines
avro_client.py write KAFKA TOPIC REGISTRY SCHEMA     writes the JSON Lines on stdin
"""

import io
import json
import sys
from pathlib import Path
from typing import Any

import fastavro
from confluent_kafka import Consumer, Producer
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from fastavro.schema import fingerprint, to_parsing_canonical_form

SCHEMA = Path(__file__).parents[2] / "schemas" / "reading.avsc"


def single_object(value: bytes) -> Any:
    schema = json.loads(SCHEMA.read_text())
    header = b"\xc3\x01" + bytes.fromhex(fingerprint(to_parsing_canonical_form(schema), "CRC-64-AVRO"))
    if not value.startswith(header):
        sys.exit(f"{value[:10].hex()} is not the single-object header {header.hex()}")
    return fastavro.schemaless_reader(io.BytesIO(value[10:]), schema, None)


def read(kafka: str, topic: str, count: str, registry: str | None = None) -> None:
    consumer = Consumer({"bootstrap.servers": kafka, "group.id": f"{topic}-reader", "auto.offset.reset": "earliest"})
    consumer.subscribe([topic])
    context = SerializationContext(topic, MessageField.VALUE)
    deserialize = AvroDeserializer(SchemaRegistryClient({"url": registry})) if registry else None
    for message in consumer.consume(int(count), 60):
        value = message.value() or b""
        record: Any = deserialize(value, context) if deserialize else single_object(value)
        print(json.dumps({**record, "key": (message.key() or b"").decode()}, default=bytes.hex))
    consumer.close()


def write(kafka: str, topic: str, registry: str, schema: str) -> None:
    serialize = AvroSerializer(SchemaRegistryClient({"url": registry}), schema)
    producer = Producer({"bootstrap.servers": kafka, "partitioner": "murmur2_random"})
    for line in sys.stdin:
        record = json.loads(line)
        producer.produce(topic, serialize(record, SerializationContext(topic, MessageField.VALUE)), record["device"])
    sys.exit(producer.flush(60))


if __name__ == "__main__":
    if sys.argv[1] == "read":
        read(*sys.argv[2:])
    else:
        write(*sys.argv[2:])
