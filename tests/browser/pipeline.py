"""Real gapless processes on loopback. GAPLESS_BINARIES names their folder, if it is not target/debug."""

import json
import os
import random
import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

from paho.mqtt.publish import multiple

BINARIES = Path(os.environ.get("GAPLESS_BINARIES", Path(__file__).resolve().parents[2] / "target/debug")).absolute()
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("GAPLESS_")}
PATIENCE_SECONDS = 120
Process = subprocess.Popen[bytes]

# Below the ports that the system hands out, so that one stays free while its process restarts.
_ports = iter(random.sample(range(24_000, 28_000), 4000))


def free_port() -> int:
    for port in _ports:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise RuntimeError("no port is free")


def until(what: str, condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(OSError):
            if condition():
                return
        time.sleep(0.1)
    raise TimeoutError(f"gave up waiting until {what}")


def stop(process: Process) -> None:
    process.terminate()
    try:
        process.wait(30)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


class Pipeline:
    """`gapless standalone`, and whatever feeds it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.processes: list[Process] = []
        self.mqtt_port, self.link_port, self.http_port = free_port(), free_port(), free_port()
        self.broker = f"mqtt://127.0.0.1:{self.mqtt_port}"
        self.url = f"http://127.0.0.1:{self.http_port}"
        self.token: str | None = None

    def spawn(self, binary: str, *args: str, stdin: IO[bytes] | int | None = None, piped: bool = False) -> Process:
        stdout = subprocess.PIPE if piped else None
        process = Process([BINARIES / binary, *args], cwd=self.folder, env=ENVIRONMENT, stdin=stdin, stdout=stdout)
        self.processes.append(process)
        return process

    def run(self, *args: str) -> str:
        """What a `gapless` command prints. It must succeed."""
        process = self.spawn("gapless", *args, piped=True)
        output, _ = process.communicate(timeout=PATIENCE_SECONDS)
        assert process.returncode == 0, f"gapless {args[0]} has failed"
        return output.decode()

    def start(self, *args: str, config: str = "") -> Process:
        (self.folder / "gapless.toml").write_text(config)
        addresses = ["--mqtt", f"127.0.0.1:{self.mqtt_port}", "--http", f"127.0.0.1:{self.http_port}"]
        process = self.spawn("gapless", "standalone", "--data", "store", "--config", "gapless.toml", *addresses, *args)

        def ready() -> bool:
            assert process.poll() is None, "gapless standalone has exited"
            socket.create_connection(("127.0.0.1", self.mqtt_port)).close()
            return self.get("/overview")["checked_at"] is not None

        until("standalone is ready", ready)
        return process

    def link(self) -> Process:
        addresses = ["--mqtt", f"127.0.0.1:{self.link_port}", "--http", "127.0.0.1:0"]
        return self.spawn("gapless", "flaky-link", "--broker", self.broker, *addresses)

    def gateway(self, name: str, readings: IO[bytes] | None) -> Process:
        """An edge agent that reaches the centre through `link`."""
        addresses = ["--broker", f"mqtt://127.0.0.1:{self.link_port}", "--http", "127.0.0.1:0"]
        return self.spawn(
            "gapless-edge", "run", "--id", name, "--spool", "spool", "--stdin", *addresses, stdin=readings
        )

    def publish(self, topic: str, *payloads: object) -> None:
        encoded = [payload if isinstance(payload, bytes) else json.dumps(payload) for payload in payloads]
        multiple([(topic, payload, 1, False) for payload in encoded], "127.0.0.1", self.mqtt_port)

    def get(self, path: str, **query: str) -> Any:
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        request = Request(f"{self.url}/api/v1{path}?{urlencode(query)}", headers=headers)
        with build_opener(ProxyHandler({})).open(request, timeout=PATIENCE_SECONDS) as response:
            return json.load(response)

    def page(self, path: str = "/", **params: str) -> str:
        return f"{self.url}/#{path}?{urlencode(params)}"

    def close(self) -> None:
        for process in reversed(self.processes):
            stop(process)


def reading(device: str, at: float, **values: object) -> dict[str, object]:
    return {"device": device, "collected_at": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(at)), "values": values}
