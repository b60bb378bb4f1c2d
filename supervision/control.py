"""The private channels between a node and one of its processes."""

from __future__ import annotations

import mmap
import os
import socket
import struct
from typing import Any

import msgpack

LAUNCH_NUMBER = struct.Struct("<Q")

_BEATS, _BUSY, _ROW, _LAG, _BEHIND_SINCE = range(5)
_WORDS_BYTES = 40
_PULSE_BYTES = 1 << 14


def memory_file(content: bytes) -> int:
    """A descriptor to hand to another process. Where it can, it uses no disk, which may be full."""
    import tempfile  # Only the node needs it, and what an actor's process imports it has to hold.

    with open(os.memfd_create("tickplant"), "wb") if hasattr(os, "memfd_create") else tempfile.TemporaryFile() as file:
        file.write(content)
        return os.dup(file.fileno())


class Pulse:
    """A few words of shared memory. The node reads them without the process having to do anything.

    After them is room for the stack that the process writes to the descriptor as it crashes, or when it is hung.
    """

    def __init__(self, descriptor: int) -> None:
        self._memory = mmap.mmap(descriptor, _PULSE_BYTES)
        self._words = memoryview(self._memory)[:_WORDS_BYTES].cast("q")

    @staticmethod
    def new_descriptor() -> int:
        descriptor = memory_file(bytes(_PULSE_BYTES))
        os.lseek(descriptor, _WORDS_BYTES, os.SEEK_SET)
        return descriptor

    @property
    def stack(self) -> str:
        return self._memory[_WORDS_BYTES:].rstrip(b"\0").decode(errors="replace").strip()

    def beat(self) -> None:
        self._words[_BEATS] += 1

    @property
    def beats(self) -> int:
        return self._words[_BEATS]

    @property
    def is_busy(self) -> bool:
        return self._words[_BUSY] > 0

    @property
    def row(self) -> int | None:
        return self._words[_ROW] - 1 if self._words[_ROW] else None

    def set_row(self, row: int) -> None:
        self._words[_ROW] = row + 1

    @property
    def lag(self) -> int | None:
        return self._words[_LAG] - 1 if self._words[_LAG] else None

    @property
    def behind_since(self) -> int | None:
        return self._words[_BEHIND_SINCE] or None

    def set_lag(self, rows: int | None, since: int | None = None) -> None:
        """How many rows it has yet to deal with, and the commit time of the first."""
        self._words[_LAG], self._words[_BEHIND_SINCE] = 0 if rows is None else rows + 1, since or 0

    def __enter__(self) -> None:
        """Inside the block the process counts as busy, not as hung."""
        self._words[_BUSY] += 1

    def __exit__(self, *exception: object) -> None:
        self._words[_BEATS] += 1
        self._words[_BUSY] -= 1


class Channel:
    """msgpack lists over one end of a socket pair."""

    def __init__(self, end: socket.socket) -> None:
        self.socket = end
        self.has_ended = False
        self._unpacker = msgpack.Unpacker(read_size=4096)

    def send(self, *message: Any) -> None:
        """A peer that has gone is noticed by other means."""
        try:
            self.socket.sendall(msgpack.packb(message, unicode_errors="backslashreplace"))
        except OSError:
            self.has_ended = True

    def receive(self, wait: bool = False) -> list[list[Any]]:
        """All that has arrived. With `wait`, at least one message unless the channel has ended."""
        messages: list[list[Any]] = []
        while True:
            try:
                data = self.socket.recv(1 << 16, 0 if wait and not messages else socket.MSG_DONTWAIT)
            except BlockingIOError:
                return messages
            except OSError:
                data = b""
            if not data:
                self.has_ended = True
                return messages
            self._unpacker.feed(data)
            messages += self._unpacker
