"""Cuts a connection's bytes into messages."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from tickplant.actors.fix.message import DATA_AFTER, Message, shown

MAX_MESSAGE = 4 << 20

_START = b"8=FIX"
_HEAD = re.compile(rb"8=FIX[T.0-9]{1,8}\x019=(\d{1,10})\x01")
_LONGEST_HEAD = 27
_TRAILER = re.compile(rb"\x0110=(\d{3})\x01")
_TRAILER_OR_DATA = re.compile(rb"\x01(?:(10=\d{3}\x01)|(?:%s)=)" % b"|".join(b"%d" % tag for tag in DATA_AFTER))
_NUMBER = re.compile(rb"\x0134=(\d{1,18})\x01")
_WRONG_LENGTH = "BodyLength (9) is not the length of the body"


class Garbled(NamedTuple):
    text: str
    reason: str
    number: int | None = None
    """Its MsgSeqNum, if it came as it was sent, so that asking for it again would not help."""


def checksum_fault(raw: bytes) -> str | None:
    stated, actual = int(raw[-4:-1]), sum(raw[:-7]) % 256
    return None if stated == actual else f"CheckSum (10) is {stated:03}, but the bytes add up to {actual:03}"


class Framer:
    """After anything garbled, it carries on from the next `8=FIX`."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._is_skipping = False
        self._searched = 0

    def feed(self, data: bytes, now: float = 0.0) -> Iterator[Message | Garbled]:
        self._buffer += data
        return iter(lambda: self._next(now), None)

    def _next(self, now: float) -> Message | Garbled | None:
        buffer = self._buffer
        if self._is_skipping:
            if (start := buffer.find(_START)) < 0:
                del buffer[: 1 - len(_START)]
                return None
            del buffer[:start]
            self._is_skipping = False
        if not (head := _HEAD.match(buffer)):
            if len(buffer) < _LONGEST_HEAD and _START.startswith(buffer[: len(_START)]):
                return None
            return self._skip("it does not begin with BeginString (8) and BodyLength (9)")
        if (length := int(head[1])) > MAX_MESSAGE:
            return self._skip(f"BodyLength (9) is {length:,}, and the limit is {MAX_MESSAGE:,} bytes")
        end = head.end() + length + 7
        if len(buffer) < end:
            return self._skip(_WRONG_LENGTH) if self._has_ended_early(end) else None
        if not _TRAILER.match(buffer, end - 8):
            return self._skip(_WRONG_LENGTH)
        raw = bytes(buffer[:end])
        if fault := checksum_fault(raw):
            return self._skip(fault)
        del buffer[:end]
        self._searched = 0
        try:
            return Message(raw, now)
        except ValueError as error:
            number = _NUMBER.search(raw)
            return Garbled(shown(raw), str(error), int(number[1]) if number else None)

    def _has_ended_early(self, end: int) -> bool:
        """Otherwise a length that is too great would hold up the messages behind it."""
        found = _TRAILER_OR_DATA.search(self._buffer, self._searched)
        # Raw data may hold anything, so the search ends there.
        self._searched = end if found else max(self._searched, len(self._buffer) - 8)
        return bool(found and found[1])

    def _skip(self, reason: str) -> Garbled:
        following = self._buffer.find(_START, 1)
        text = shown(bytes(self._buffer[: following if following > 0 else None]))
        del self._buffer[:1]
        self._is_skipping, self._searched = True, 0
        return Garbled(text, reason)
