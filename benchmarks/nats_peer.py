"""A NATS JetStream mirror that catches up with a stream of opaque batches."""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import nats
from nats.js.api import ExternalStream, StreamSource

_IN_FLIGHT_BYTES = 4 << 20


@contextmanager
def _server(domain: str, leaves: str, parent: str) -> Iterator[str]:
    if (program := shutil.which("nats-server", path=f"{os.environ['PATH']}:/usr/sbin")) is None:
        raise SystemExit("this benchmark needs nats-server, which Debian has under that name")
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        (settings := Path(folder, "nats.conf")).write_text(
            f'host: 127.0.0.1, port: -1, ports_file_dir: "{folder}"\n'
            f'jetstream {{ store_dir: "{folder}", domain: {domain} }}\nleafnodes {{ {leaves} }}\n'
        )
        with subprocess.Popen([program, "-c", settings], stderr=subprocess.DEVNULL) as server:
            try:
                while not (ports := "".join(each.read_text() for each in Path(folder).glob("*.ports"))):
                    assert server.poll() is None, "nats-server did not start"
                    time.sleep(0.01)
                yield json.loads(ports)["nats"][0]
            finally:
                server.kill()


def measure(batches: list[bytes], parent: str) -> tuple[float, float]:
    """Seconds for a mirror on a second server, and for one on the same."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    with (
        _server("there", f'listen: "{address}"', parent) as there,
        _server("here", f'remotes: [{{url: "nats://{address}"}}]', parent) as here,
    ):
        return asyncio.run(_measure(there, here, batches))


async def _measure(there: str, here: str, batches: list[bytes]) -> tuple[float, float]:
    async with await nats.connect(there) as source, await nats.connect(here) as target:
        streams = source.jetstream(timeout=60)
        await streams.add_stream(name="source", subjects=["quotes"])
        step = min(max(_IN_FLIGHT_BYTES // len(batches[0]), 1), 2000)
        for number, batch in enumerate(batches, 1):
            is_awaited = number % step == 0 or number == len(batches)
            await (streams if is_awaited else source).publish("quotes", batch)
        remote = StreamSource("source", external=ExternalStream("$JS.there.API"))
        return await _mirror(target, remote, batches), await _mirror(source, StreamSource("source"), batches)


async def _mirror(connection: nats.NATS, source: StreamSource, batches: list[bytes]) -> float:
    streams, began = connection.jetstream(timeout=60), time.perf_counter()
    await streams.add_stream(name="copy", mirror=source)
    while (await streams.stream_info("copy")).state.messages < len(batches):
        await asyncio.sleep(0.01)
    seconds = time.perf_counter() - began
    assert (await streams.get_msg("copy", len(batches))).data == batches[-1]
    return seconds
