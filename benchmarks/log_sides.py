"""What a side of the log benchmark must do, and ours."""

import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

import tickplant
from benchmarks.end_to_end import as_input
from benchmarks.workload import FIELDS, W
from tickplant.tuples.encoding import encode
from tickplant.tuples.inputs import to_pieces
from tickplant.tuples.types import parse_fields

_DISTINCT = 23


@dataclass(frozen=True)
class Messages:
    """`count` batches of `size` quotes, which go round a few different ones."""

    size: int
    count: int
    distinct: list[pa.Table]
    encoded: list[bytes]

    @classmethod
    def of(cls, size: int, count: int) -> "Messages":
        distinct, fields = W.batches(W.quotes(_DISTINCT * size).drop_columns("k"), size)[1:], parse_fields(FIELDS)
        encoded = [encode(next(iter(to_pieces(each, fields, ())))) for each in distinct]
        return cls(size, count, distinct, list(islice(cycle(encoded), count)))

    def each(self, convert: Callable[[pa.Table], Any]) -> list[Any]:
        return list(islice(cycle(map(convert, self.distinct)), self.count))


@dataclass(frozen=True)
class Publisher:
    send: Callable[[list[Any]], None]
    # Returns once all are acknowledged.
    finish: Callable[[], object]


class Side(Protocol):
    """The defaults are a peer's, which gets each batch already encoded, and never looks inside it."""

    def publisher(self) -> AbstractContextManager[Publisher]:
        """To a new, empty log, which goes when it closes."""

    def follow(self, size: int, count: int, say_ready: Callable[[], None]) -> tuple[list[float], int]:
        """Runs in the follower's process. When each message came, and the checksum of them all."""

    def inputs(self, messages: Messages) -> list[Any]:
        return messages.encoded

    def checksum(self, messages: Messages) -> int:
        return crc(messages.encoded)


def crc(parts: Iterable[Any]) -> int:
    total = 0
    for part in parts:
        total = zlib.crc32(part, total)
    return total


@dataclass(frozen=True)
class OurLog(Side):
    """Through the public client, so that checking and encoding the rows is on the clock."""

    url: str
    fsync: bool

    def inputs(self, messages: Messages) -> list[Any]:
        return messages.each(as_input)

    def checksum(self, messages: Messages) -> int:
        return crc(messages.each(_numbers))

    @contextmanager
    def publisher(self) -> Iterator[Publisher]:
        with tickplant.connect(self.url) as plant:
            plant.create_stream("Quotes", FIELDS, fsync=self.fsync)
            with plant.writer("Quotes") as writer:

                def send(batches: list[Any]) -> None:
                    for batch in batches:
                        writer.write(batch)

                yield Publisher(send, writer.flush)
            plant.drop("Quotes")

    def follow(self, size: int, count: int, say_ready: Callable[[], None]) -> tuple[list[float], int]:
        batches, times, rows = [], [], 0
        with tickplant.connect(self.url) as plant, plant.follow("Quotes") as follow:
            say_ready()
            while rows < size * count:
                batches.append(follow.next())
                times.append(time.monotonic())
                rows += len(batches[-1])
        arrivals = np.repeat(times, [len(each) for each in batches])[size - 1 :: size]
        return arrivals.tolist(), crc(_numbers(each.to_arrow()) for each in batches)


def _numbers(quotes: pa.Table) -> np.ndarray:
    """Row by row, so that the checksum does not depend on where batches end."""
    return np.column_stack([quotes[name].to_numpy() for name in ("bid", "ask", "size")])
