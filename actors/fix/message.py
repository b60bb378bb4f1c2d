"""One FIX message, to and from bytes."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable
from datetime import date
from functools import lru_cache

from simplefix.data import RAW_DATA

Fields = Iterable[tuple[int, object]]

# A raw data field may hold the separator, so the field before it gives its length.
DATA_AFTER: dict[int, int] = {length: data for length, data in RAW_DATA if length != data}
_SECRET_TAGS = (91, 96, 554, 925, 1402, 1404)
_SECRET = re.compile(rf"(?<![0-9])({'|'.join(map(str, _SECRET_TAGS))})=[^\x01]*")
_TAGS = {str(tag): tag for tag in range(1, 3000)}
_TIME = re.compile(r"([01]\d|2[0-3]):([0-5]\d):([0-5]\d|60)(?:\.(\d{1,12}))?Z?", re.ASCII)
_MOST_SHOWN = 8192
SECOND = 10**9
DAY = 86_400 * SECOND


class Message:
    """Values are text. `message[tag]` is the first with that tag, and a ValueError if there is none."""

    __slots__ = ("fields", "raw", "received_at", "type", "values")

    def __init__(self, raw: bytes, received_at: float = 0.0) -> None:
        self.raw = raw
        self.received_at = received_at
        self.fields, self.values = _split(raw)
        self.type = self[35]

    def __getitem__(self, tag: int) -> str:
        if not (value := self.values.get(tag)):
            raise ValueError(f"tag {tag} is missing")
        return value

    def get(self, tag: int) -> str | None:
        return self.values.get(tag) or None

    def number(self, tag: int) -> int:
        value = self[tag]
        if not (value.isascii() and value.isdigit() and len(value) < 19):
            raise ValueError(f"tag {tag} is {value[:40]!r}, which is not a whole number")
        return int(value)

    def group(self, count_tag: int) -> tuple[dict[int, str], list[dict[int, str]]]:
        """The fields before a repeating group, and its entries.

        The group's first tag begins each entry. With no dictionary to say where the last entry ends, it also has the
        fields that follow the group. Of a tag that an entry repeats, as in a nested group, it has the first.
        """
        count = self.number(count_tag)
        at = self.fields.index((count_tag, self.values[count_tag]))
        entries: list[dict[int, str]] = []
        if rest := self.fields[at + 1 : -1]:
            first = rest[0][0]
            if not count and first not in (269, 279):
                return dict(reversed(self.fields)), []
            for tag, value in rest:
                if tag == first:
                    entries.append(entry := {tag: value})
                elif tag not in entry:
                    entry[tag] = value
        if len(entries) != count:
            raise ValueError(f"tag {count_tag} announces {count} entries, but {len(entries)} follow")
        return dict(self.fields[at::-1]), entries

    def __str__(self) -> str:
        return "".join(f"{tag}={'***' if tag in _SECRET_TAGS else value}|" for tag, value in self.fields)[:_MOST_SHOWN]

    __repr__ = __str__


def shown(raw: bytes) -> str:
    """Bytes that may not be a message, as text that is fit for a log."""
    return _SECRET.sub(r"\1=***", raw[:_MOST_SHOWN].decode(errors="replace")).replace("\x01", "|")


def _split(raw: bytes) -> tuple[list[tuple[int, str]], dict[int, str]]:
    pieces = [piece.partition("=") for piece in raw[:-1].decode(errors="replace").split("\x01")]
    try:
        fields = [(_TAGS.get(tag) or _tag(tag), value) for tag, equals, value in pieces if equals]
        values = dict(reversed(fields))
        if len(fields) == len(pieces) and DATA_AFTER.keys().isdisjoint(values.keys()):
            return fields, values
    except ValueError:
        pass
    fields = _split_around_data(raw)
    return fields, dict(reversed(fields))


def _split_around_data(raw: bytes) -> list[tuple[int, str]]:
    fields: list[tuple[int, str]] = []
    at = 0
    while at < len(raw):
        end = raw.index(b"\x01", at)
        equals = raw.find(b"=", at, end)
        try:
            tag = _tag(raw[at : max(at, equals)].decode())
        except ValueError:
            raise ValueError(f"field {len(fields) + 1} is not TAG=VALUE") from None
        if fields and DATA_AFTER.get(fields[-1][0]) == tag:
            size = fields[-1][1]
            end = equals + 1 + int(size) if size.isdecimal() and len(size) < 10 else len(raw)
            if raw[end : end + 1] != b"\x01":
                raise ValueError(f"tag {tag} does not have the length that tag {fields[-1][0]} gives")
        fields.append((tag, raw[equals + 1 : end].decode(errors="replace")))
        at = end + 1
    return fields


def _tag(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise ValueError
    return int(text)


def is_sendable(text: str) -> bool:
    return bool(text) and "\x01" not in text


def encode(version: str, fields: Fields) -> bytes:
    """A whole message. A field whose value is None is left out, and only raw data is given as bytes."""
    body = b"".join(b"%d=%s\x01" % (tag, _encoded(tag, value)) for tag, value in fields if value is not None)
    front = b"8=%s\x019=%d\x01%s" % (_encoded(8, version), len(body), body)
    return b"%s10=%03d\x01" % (front, sum(front) % 256)


def _encoded(tag: int, value: object) -> bytes:
    if isinstance(value, bytes):
        return value
    if not is_sendable(text := str(value)):
        raise ValueError(f"the value of tag {tag} is empty, or holds the field separator")
    return text.encode()


def format_timestamp(seconds: float) -> str:
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    return f"{time.strftime('%Y%m%d-%H:%M:%S', time.gmtime(whole))}.{milliseconds:03}"


def parse_timestamp(text: str) -> int:
    """Nanoseconds since 1970."""
    day, _, clock = text.partition("-")
    return parse_date(day) + parse_time(clock)


@lru_cache(maxsize=256)
def parse_date(text: str) -> int:
    try:
        return (date.fromisoformat(text) - date(1970, 1, 1)).days * DAY
    except ValueError:
        raise ValueError(f"{text[:40]!r} is not a date such as 20240131") from None


@lru_cache(maxsize=256)
def parse_time(text: str) -> int:
    """Nanoseconds since midnight."""
    if not (match := _TIME.fullmatch(text)):
        raise ValueError(f"{text[:40]!r} is not a time such as 13:30:00.250")
    hours, minutes, seconds, fraction = match.groups("")
    return (int(hours) * 3600 + int(minutes) * 60 + int(seconds)) * SECOND + int(fraction[:9].ljust(9, "0"))
