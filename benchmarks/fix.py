"""The FIX adapter beside bare simplefix, in turn, on the same bytes from a local server."""

import random
import socket
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from importlib.metadata import version
from pathlib import Path
from statistics import median

import simplefix

import tickplant
from benchmarks import results
from benchmarks.results import Row
from tickplant.actors.fix.message import encode, format_timestamp

MESSAGES = 30_000
TARGET = 0.5
# simplefix copies the rest of its buffer after each field, so it is quickest with small reads.
_READ_BYTES = 4096
_CONF = """adapters.Feed {{
    type = fix, host = 127.0.0.1, port = {port}, sender-comp-id = DESK, target-comp-id = VENUE, symbols = [S0]
}}"""


def _message(kind: str, number: int, fields: list[tuple[int, object]]) -> bytes:
    stamp = format_timestamp(1_700_000_000 + number / 1000)
    return encode("FIX.4.4", [(35, kind), (49, "VENUE"), (56, "DESK"), (34, number), (52, stamp), *fields])


def _increments(count: int) -> tuple[bytes, Decimal]:
    """Each changes a bid and an offer. With them comes the sum of their prices."""
    rng, messages, total = random.Random(1), [], Decimal(0)
    for number in range(2, count + 2):
        fields: list[tuple[int, object]] = [(268, 2)]
        symbol, clock = f"S{rng.randrange(100)}", format_timestamp(1_700_000_000 + number / 1000)[9:]
        for side in (0, 1):
            total += (price := Decimal(rng.randrange(100_000, 200_000)).scaleb(-5))
            fields += [(279, 1), (269, side), (55, symbol), (270, price), (271, rng.randrange(1, 10**6)), (273, clock)]
        messages.append(_message("X", number, fields))
    return b"".join(messages), total


@contextmanager
def _sending(connection: socket.socket, data: bytes) -> Iterator[None]:
    sender = threading.Thread(target=connection.sendall, args=[data], daemon=True)
    sender.start()
    yield
    sender.join()


def _bare(listener: socket.socket, data: bytes, count: int) -> float:
    parser, parsed = simplefix.FixParser(), 0
    with socket.create_connection(listener.getsockname(), 60) as client, listener.accept()[0] as server:
        start = time.perf_counter()
        with _sending(server, data):
            while parsed < count:
                parser.append_buffer(client.recv(_READ_BYTES))
                while parser.get_message() is not None:
                    parsed += 1
        return count / (time.perf_counter() - start)


def _adapter(listener: socket.socket, data: bytes, count: int, total: Decimal) -> float:
    Path("build").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir="build") as folder:
        Path(folder, "tickplant.conf").write_text(_CONF.format(port=listener.getsockname()[1]))
        with (
            tickplant.start(folder, data=Path(folder, "data"), log_level="error") as plant,
            listener.accept()[0] as server,
            plant.follow("Feed.Entries") as follow,
        ):
            server.recv(4096)
            server.sendall(_message("A", 1, [(98, 0), (108, 30), (141, "Y")]))
            server.recv(4096)
            start, stored = time.perf_counter(), 0
            with _sending(server, data):
                while stored < 2 * count and (rows := follow.next(timeout=30)) is not None:
                    stored += len(rows)
            seconds = time.perf_counter() - start
            prices = plant.read("Feed.Entries").to_arrow()["price"].to_pylist()
    if (len(prices), sum(prices)) != (2 * count, total):
        raise AssertionError(f"the adapter stored {len(prices):,} rows for {count:,} messages, or other prices")
    return count / seconds


def run(rounds: int, share: float) -> Iterator[Row]:
    count = int(MESSAGES * share)
    data, total = _increments(count)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        rates = [(_bare(listener, data, count), _adapter(listener, data, count, total)) for _ in range(rounds)]
    bare, ours = map(median, zip(*rates, strict=True))
    results.versions["simplefix"] = version("simplefix")
    yield Row(
        "FIX messages of two entries, stored", ours, "messages/s", {"simplefix, only parsing": bare}, at_least=TARGET
    )
