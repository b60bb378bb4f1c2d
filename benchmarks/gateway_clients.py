"""Many clients of live queries in one process. Each keeps its own result from its own connection.

They share the machine with the server, so they must be cheap: a row stays JSON text until the answer is checked, and an
event that several get byte for byte is cut into rows only once.
"""

import asyncio
import json
import time
from functools import lru_cache
from multiprocessing.connection import Connection
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

from tickplant.tuples.position import parse_position_token

_SETTLE_SECONDS = 30


class Client(NamedTuple):
    sql: str
    symbol: str | None = None
    # It reads its snapshot, and then nothing until the feed has ended.
    is_frozen: bool = False


class _Reader:
    def __init__(self, client: Client) -> None:
        self.client, self.rows, self.received = client, dict[bytes, bytes](), 0
        # When each came, and the row of the stream at which the result stood until then.
        self.changes: list[tuple[float, int]] = []
        self.position: int | None = None

    async def read(self, url: str, thawed: asyncio.Event) -> None:
        address, parameters = urlsplit(url), {"$s": self.client.symbol} if self.client.symbol else {}
        source, sink = await asyncio.open_connection(address.hostname, address.port, limit=1 << 18)
        path = f"/lv/api/v1/tables/Quotes/tuples/live?{urlencode({'query': self.client.sql} | parameters)}"
        sink.write(f"GET {path} HTTP/1.1\r\nHost: {address.netloc}\r\n\r\n".encode())
        await source.readuntil(b"\r\n\r\n")
        rest = b""
        while size := int(await source.readline(), 16):
            *events, rest = (rest + (await source.readexactly(size + 2))[:-2]).split(b"\n\n")
            for event in events:
                if event.startswith(b"event: "):
                    self._apply(*_cut(event))
            if self.client.is_frozen and self.position is not None:
                await thawed.wait()

    def result(self) -> list[tuple[Any, ...]]:
        return sorted(tuple(json.loads(b"{%b}" % row).values()) for row in self.rows.values())

    def _apply(self, kind: bytes, rows: dict[bytes, bytes], position: int | None) -> None:
        self.received += len(rows)
        if kind == b"begin_snapshot":
            self.rows.clear()
        elif kind == b"remove":
            for key in rows:
                del self.rows[key]
        else:
            self.rows.update(rows)
        if position is not None:
            if self.position is not None:
                self.changes.append((time.monotonic(), self.position))
            self.position = position


@lru_cache(maxsize=256)
def _cut(event: bytes) -> tuple[bytes, dict[bytes, bytes], int | None]:
    """No text in these rows looks like JSON's punctuation."""
    kind = event[len(b"event: ") : event.index(b"\n")]
    _, has_position, token = event[-200:].partition(b'"position":"')
    position = parse_position_token(token.partition(b'"')[0].decode())[0].row if has_position else None
    if kind not in (b"add", b"update", b"remove"):
        return kind, {}, position
    keys, _, rows = event[event.index(b'["') + 2 : event.rindex(b"}]")].partition(b'"],"data":[{')
    return kind, dict(zip(keys.split(b'","'), rows.split(b"},{"), strict=True)), position


def run(url: str, clients: list[Client], pipe: Connection) -> None:
    """Says when all have their snapshots, is told the right answers once the feed has ended, and reports."""
    asyncio.run(_run(url, [_Reader(each) for each in clients], pipe))


async def _run(url: str, readers: list[_Reader], pipe: Connection) -> None:
    thawed = asyncio.Event()
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(each.read(url, thawed)) for each in readers]
        async with asyncio.timeout(_SETTLE_SECONDS):
            while any(each.position is None for each in readers):
                await asyncio.sleep(0.05)
        pipe.send("ready")
        answers = await asyncio.to_thread(pipe.recv)
        # Checking takes time, which must not make the last changes look late.
        await asyncio.sleep(1)
        thawed.set()
        wrong, deadline = readers, time.monotonic() + _SETTLE_SECONDS
        while wrong and time.monotonic() < deadline:
            await asyncio.sleep(0.5)
            wrong = [each for each in wrong if each.result() != answers[each.client]]
        pipe.send([(each.client, each not in wrong, each.received, each.changes) for each in readers])
        for task in tasks:
            task.cancel()
