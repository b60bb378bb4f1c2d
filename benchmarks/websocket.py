"""One WebSocket adapter storing trades, beside a loop that only receives and parses them."""

import json
import multiprocessing
import random
import socket
import tempfile
import time
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from statistics import median

from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.server import ServerProtocol
from websockets.uri import parse_uri

import tickplant
from benchmarks import results
from benchmarks.results import Row

MESSAGES = 200_000
TARGET = 0.5


def _frames(count: int) -> bytes:
    draw, frames = random.Random(1), []
    for at in range(count):
        symbol, now = f"SYM{at % 20}USDT", 1_700_000_000_000 + at
        trade = {"e": "trade", "E": now, "s": symbol, "t": at // 20 + 1, "p": f"{draw.uniform(1, 7e4):.8f}"}
        trade |= {"q": f"{draw.uniform(0, 9):.8f}", "T": now, "m": at % 3 == 0, "M": True}
        text = json.dumps({"stream": f"{symbol.lower()}@trade", "data": trade}, separators=(",", ":"))
        frames.append(Frame(Opcode.TEXT, text.encode()).serialize(mask=False))
    return b"".join(frames)


def _serve(listener: socket.socket, count: int) -> None:
    frames = _frames(count)
    while True:
        with listener.accept()[0] as peer:
            protocol = ServerProtocol()
            while not (events := protocol.events_received()):
                protocol.receive_data(peer.recv(1 << 16))
            protocol.send_response(protocol.accept(events[0]))  # type: ignore[arg-type]
            peer.sendall(b"".join(protocol.data_to_send()))
            peer.sendall(frames)
            while peer.recv(1 << 16):
                pass


def _bare(port: int, count: int) -> float:
    """The library's sans-I/O layer, which its asyncio and threaded clients only add to."""
    protocol, done, start = ClientProtocol(parse_uri(f"ws://127.0.0.1:{port}")), 0, 0.0
    with socket.create_connection(("127.0.0.1", port)) as peer:
        protocol.send_request(protocol.connect())
        peer.sendall(b"".join(protocol.data_to_send()))
        while done < count:
            data = peer.recv(1 << 16)
            start = start or time.perf_counter()
            protocol.receive_data(data)
            for event in protocol.events_received():
                if type(event) is Frame:
                    json.loads(event.data.decode())  # type: ignore[union-attr]
                    done += 1
        return count / (time.perf_counter() - start)


def _ours(port: int, count: int) -> float:
    """From the first message's arrival to the last row's being read back from its stream."""
    Path("build").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir="build") as folder:
        Path(folder, "tickplant.conf").write_text(
            f'adapters.feed {{ type = websocket, preset = binance, symbols = [A], url = "ws://127.0.0.1:{port}" }}'
        )
        with tickplant.start(folder, log_level="error") as plant, plant.follow("feed.Trades", start=0) as rows:
            done = 0
            while done < count:
                if (batch := rows.next(timeout=60)) is None:
                    raise AssertionError(f"only {done:,} of {count:,} messages were stored")
                done += len(batch)
            end = time.time_ns()
            stored = plant.read("feed.Trades").to_arrow()
            if len(stored) != count or len(plant.read("feed.ErrorOut")) or len(plant.read("feed.Gaps")):
                raise AssertionError("the stream does not hold exactly one row for each message")
            return float(count * 1e9 / (end - stored["received"][0].value))


def run(rounds: int, share: float) -> Iterator[Row]:
    count = int(MESSAGES * share)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = multiprocessing.get_context("spawn").Process(target=_serve, args=(listener, count), daemon=True)
        server.start()
        try:
            port = listener.getsockname()[1]
            rates = [(_bare(port, count), _ours(port, count)) for _ in range(rounds)]
        finally:
            server.kill()
    bare, ours = map(median, zip(*rates, strict=True))
    results.versions["websockets"] = version("websockets")
    yield Row("WebSocket trades, stored", ours, "messages/s", {"websockets, only parsing": bare}, at_least=TARGET)
