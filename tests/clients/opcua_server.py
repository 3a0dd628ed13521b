"""An OPC UA server on the given port. Given a folder for its key, it asks for encryption and a password.

`Count` rises twenty times a second, and the other nodes never change.
"""

import asyncio
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from asyncua import ua
from asyncua.crypto.cert_gen import setup_self_signed_certificate
from asyncua.crypto.permission_rules import User, UserRole
from asyncua.server.server import Server
from asyncua.server.user_managers import UserManager
from asyncua.ua.status_codes import StatusCodes
from cryptography.x509.oid import ExtendedKeyUsageOID

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
GOOD = StatusCodes.Good
NODES = {
    "Speed": (ua.Variant(14.2, ua.VariantType.Float), GOOD),
    "Energy": (ua.Variant(2**64 - 1, ua.VariantType.UInt64), GOOD),
    "Mode": (ua.Variant("Révision", ua.VariantType.String), GOOD),
    "Phases": (ua.Variant([230, 231], ua.VariantType.Int16), GOOD),
    "Stale": (ua.Variant(7.5, ua.VariantType.Double), StatusCodes.UncertainLastUsableValue),
    "Broken": (ua.Variant(0.0, ua.VariantType.Double), StatusCodes.BadSensorFailure),
    "Range": (ua.Variant(ua.Range(), ua.VariantType.ExtensionObject), GOOD),
    "Count": (ua.Variant(0, ua.VariantType.Int64), GOOD),
}


class Operator(UserManager):
    def get_user(
        self, iserver: object, username: str | None = None, password: str | None = None, certificate: object = None
    ) -> User | None:
        return User(role=UserRole.User) if (username, password) == ("operator", "s3cret") else None


async def write(server: Server, node: ua.NodeId, value: ua.Variant, status: int, taken: datetime) -> None:
    stamp = ua.DateTime.fromtimestamp(taken.timestamp(), UTC)
    data = ua.DataValue(value, ua.StatusCode(ua.UInt32(status)), SourceTimestamp=stamp)
    await server.write_attribute_value(node, data)


async def main(port: int, folder: Path | None) -> None:
    server = Server(user_manager=Operator() if folder else None)
    await server.init()
    server.set_endpoint(f"opc.tcp://127.0.0.1:{port}")
    server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
    if folder:
        key, certificate = folder / "server.pem", folder / "server.der"
        uses = [ExtendedKeyUsageOID.SERVER_AUTH]
        await setup_self_signed_certificate(key, certificate, server.get_application_uri(), "plc", uses, {})
        await server.load_certificate(certificate)
        await server.load_private_key(key)
        server.set_security_policy([ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt])
    namespace = ua.Int16(await server.register_namespace("urn:plant"))
    for name, (value, status) in NODES.items():
        node = ua.NodeId(ua.String(name), namespace)
        await server.nodes.objects.add_variable(node, name, value)
        await write(server, node, value, status, NOON)
    # Each run counts on from a later number than the one before it.
    count, node = int(time.monotonic() * 100), ua.NodeId(ua.String("Count"), namespace)
    await write(server, node, ua.Variant(count, ua.VariantType.Int64), GOOD, NOON + timedelta(milliseconds=count))
    async with server:
        print("serving", flush=True)
        while True:
            await asyncio.sleep(0.05)
            count += 1
            taken = NOON + timedelta(milliseconds=count)
            await write(server, node, ua.Variant(count, ua.VariantType.Int64), GOOD, taken)


asyncio.run(main(int(sys.argv[1]), Path(sys.argv[2]) if len(sys.argv) > 2 else None))
