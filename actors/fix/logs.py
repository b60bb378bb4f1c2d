"""Finds the messages in the text of a FIX log."""

from __future__ import annotations

import re
from collections.abc import Iterator
from datetime import datetime, tzinfo
from typing import NamedTuple

from tickplant.actors.fix.framing import MAX_MESSAGE
from tickplant.actors.fix.message import DATA_AFTER, SECOND

_SEPARATORS = rb"\x01|\^A|<SOH>|\xe2\x90\x81| \| |[|;^]"
_START = re.compile(rb"8=FIXT?\.\d")
_HEAD = re.compile(rb"8=FIX[T.0-9]{1,8}(%s)(?:9=(\d{1,9})\1)?" % _SEPARATORS)
_DATA = re.compile(rb"\x01(?:%s)=" % b"|".join(b"%d" % tag for tag in DATA_AFTER))
_MARKET_DATA = re.compile(rb"(?:%s)(?:35=[WX]|268=\d+|270=[-.\d]+)(?:%s)" % (_SEPARATORS, _SEPARATORS))
_STAMP = re.compile(rb"(\d{4}-?\d\d-?\d\d)[-T ](\d\d:\d\d:\d\d)(?:[.,](\d+))? ?(Z|[-+]\d\d:?\d\d)?")
_LONGEST_PREFIX = 1024
_BREAK = re.compile(rb"[\r\n]+")


class Found(NamedTuple):
    """The text up to `end` has been dealt with. With no `raw` there was no message in it."""

    end: int
    raw: bytes = b""
    prefix: bytes = b""
    fault: str | None = None


def scan(data: bytes, is_all: bool) -> Iterator[Found]:
    """`is_all` says that nothing will follow. Each message comes with SOH as its separator."""
    at = 0
    while start := _START.search(data, at):
        begin = start.start()
        prefix = data[at:begin]
        if _MARKET_DATA.search(prefix):
            yield Found(begin, prefix, fault="this part of a message has no beginning")
            prefix = b""
        if not (found := _message(data, begin, is_all or len(data) - begin > MAX_MESSAGE)):
            if len(prefix) > _LONGEST_PREFIX:
                yield Found(begin - _LONGEST_PREFIX)
            return
        yield found._replace(prefix=_BREAK.split(prefix)[-1])
        at = found.end
    end = len(data) if is_all else max(data.rfind(b"\n") + 1, len(data) - _LONGEST_PREFIX)
    if end > at:
        rest = data[at:end]
        yield (
            Found(end, rest, fault="this part of a message has no beginning")
            if _MARKET_DATA.search(rest)
            else Found(end)
        )


def _message(data: bytes, begin: int, is_all: bool) -> Found | None:
    following = _START.search(data, begin + 1)
    limit = following.start() if following else len(data)
    head = _HEAD.match(data, begin, limit)
    if head:
        separator, stated = head[1], head.end() + int(head[2] or 0) - 1
        trailer = re.compile(re.escape(separator) + rb"10=\d{3}")
        # Only its length tells the end of a message whose raw data holds another.
        if separator == b"\x01" and _DATA.search(data, begin, limit):
            if exact := trailer.match(data, stated):
                return Found(exact.end(), data[begin : exact.end()] + b"\x01")
            if len(data) < stated + 7 and not is_all:
                return None
        if end := trailer.search(data, begin, limit):
            raw = data[begin : end.end()]
            if separator != b"\x01":
                raw = re.sub(re.escape(separator) + rb"(?=\d+=)", b"\x01", raw)
            return Found(end.end(), raw + b"\x01")
    if not following and not is_all:
        return None
    # The next message's timestamp stays with it.
    end_of_line = data.rfind(b"\n", begin, limit)
    limit = end_of_line if following and end_of_line > 0 else limit
    fault = "it does not end with CheckSum (10)" if head else "its separator is none of SOH, |, ^A, <SOH>, ^ and ;"
    return Found(limit, data[begin:limit], fault=fault)


def logged_at(prefix: bytes, zone: tzinfo) -> int | None:
    if not (stamp := _STAMP.search(prefix)):
        return None
    day, clock, fraction, offset = (each.decode() for each in stamp.groups(b""))
    try:
        moment = datetime.fromisoformat(f"{day.replace('-', '')}T{clock.replace(':', '')}{offset}")
    except ValueError:
        return None
    seconds = (moment if offset else moment.replace(tzinfo=zone)).timestamp()
    return int(seconds) * SECOND + int(fraction[:9].ljust(9, "0"))
