"""NATS JetStream on opaque batches: a log with one follower, and a mirror that catches up."""

import asyncio
import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import nats
from nats.aio.msg import Msg
from nats.js.api import ExternalStream, StreamSource

from benchmarks import results
from benchmarks.log_sides import Publisher, Side, crc

_IN_FLIGHT_BYTES = 4 << 20
_PROGRAM = shutil.which("nats-server", path=f"{os.environ['PATH']}:/usr/sbin")


def find_version() -> tuple[int, ...] | None:
    """None, with the reason printed, if it cannot run here."""
    if _PROGRAM is None:
        print("NATS is left out: there is no nats-server on the PATH. Debian has it under that name.")
        return None
    results.versions["NATS"] = re.search(r"\d+\.\d+\.\d+", subprocess.check_output([_PROGRAM, "-v"], text=True))[0]
    return tuple(map(int, results.versions["NATS"].split(".")))


@contextmanager
def _server(parent: str, jetstream: str, others: str = "") -> Iterator[str]:
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        (settings := Path(folder, "nats.conf")).write_text(
            f'host: 127.0.0.1, port: -1, ports_file_dir: "{folder}"\n'
            f'jetstream {{ store_dir: "{folder}", {jetstream} }}\n{others}\n'
        )
        with subprocess.Popen([_PROGRAM, "-c", settings], stderr=subprocess.DEVNULL) as server:
            try:
                while not (ports := "".join(each.read_text() for each in Path(folder).glob("*.ports"))):
                    assert server.poll() is None, "nats-server did not start"
                    time.sleep(0.01)
                yield json.loads(ports)["nats"][0]
            finally:
                server.kill()


@dataclass(frozen=True)
class NatsLog(Side):
    url: str
    syncs: bool

    @contextmanager
    def publisher(self) -> Iterator[Publisher]:
        """Only the last of a pipeline's worth asks for an acknowledgement, which is NATS at its fastest."""
        with asyncio.Runner() as runner:
            complete = runner.get_loop().run_until_complete
            connection = complete(nats.connect(self.url))
            streams = connection.jetstream(timeout=60)

            async def send(batches: list[bytes]) -> None:
                for batch in batches[:-1]:
                    await connection.publish("quotes", batch)
                await streams.publish("quotes", batches[-1])

            try:
                complete(streams.add_stream(name="quotes", subjects=["quotes"]))
                yield Publisher(lambda batches: complete(send(batches)), lambda: None)
                complete(streams.delete_stream("quotes"))
            finally:
                complete(connection.close())

    def follow(self, size: int, count: int, say_ready: Callable[[], None]) -> tuple[list[float], int]:
        batches, arrivals, has_all = [], [], asyncio.Event()

        async def receive(message: Msg) -> None:
            arrivals.append(time.monotonic())
            batches.append(message.data)
            if len(batches) == count:
                has_all.set()

        async def follow() -> None:
            async with await nats.connect(self.url) as connection:
                await connection.jetstream().subscribe("quotes", cb=receive, ordered_consumer=True)
                say_ready()
                await has_all.wait()

        asyncio.run(follow())
        return arrivals, crc(batches)


@contextmanager
def log(folder: str) -> Iterator[NatsLog | None]:
    if (version := find_version()) is None:
        yield None
        return
    syncs = version >= (2, 10)
    with _server(folder, "sync_interval: always" if syncs else "") as url:
        yield NatsLog(url, syncs)


def measure(batches: list[bytes], parent: str) -> tuple[float, float]:
    """Seconds for a mirror on a second server, and for one on the same."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    with (
        _server(parent, "domain: there", f'leafnodes {{ listen: "{address}" }}') as there,
        _server(parent, "domain: here", f'leafnodes {{ remotes: [{{url: "nats://{address}"}}] }}') as here,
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
