"""A log record: a header, who wrote it, and a payload. Followers get the same bytes. See docs/architecture.md."""

import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from zlib_ng.zlib_ng import crc32

MAGIC = b"TPRC"
NO_TIMES = ((1 << 63) - 1, -(1 << 63))


class RecordKind(IntEnum):
    UPSERT = 1
    DELETE = 2
    # The log's own bookkeeping.
    STATE = 8
    CLAIM = 9
    SEAL = 10
    CLOSE = 11
    INCIDENT = 12
    BASES = 13
    # Events, which every follower sees in order.
    SCHEMA = 16
    TRUNCATE = 17
    INCARNATION = 18


FIRST_EVENT_KIND = 16
KNOWN_KINDS = frozenset(RecordKind)


class Header(NamedTuple):
    body_checksum: int
    meta_size: int
    payload_size: int
    kind: int
    class_index: int
    rows: int
    # How many events the log holds, this record included.
    events: int
    first_row: int
    commit_time: int
    # How much of the file was known to be on disk when this was written.
    synced: int
    least_time: int
    greatest_time: int


_PREFIX = struct.Struct("<4sI")
_FIELDS = struct.Struct("<IIIHHIIQqQqq")
HEADER_SIZE = _PREFIX.size + _FIELDS.size


def pack_header(header: Header, salt: int) -> bytes:
    """The salt keeps a record that lies inside a user's blob from passing for one of this file's."""
    fields = _FIELDS.pack(*header)
    return _PREFIX.pack(MAGIC, crc32(fields, salt)) + fields


def checked_header(data: bytes | memoryview, at: int, salt: int) -> Header | None:
    fields = data[at + _PREFIX.size : at + HEADER_SIZE]
    if len(fields) < _FIELDS.size or _PREFIX.unpack_from(data, at) != (MAGIC, crc32(fields, salt)):
        return None
    return Header._make(_FIELDS.unpack(fields))


def record_size(header: Header) -> int:
    return HEADER_SIZE + header.meta_size + header.payload_size


def record_parts(data: bytes | memoryview) -> Iterator[tuple[Header, memoryview, memoryview]]:
    """Each header, meta and payload, in bytes that the stream has already verified."""
    view, at, size = memoryview(data), 0, len(data)
    while at < size:
        header = tuple.__new__(Header, _FIELDS.unpack_from(view, at + _PREFIX.size))
        meta_at = at + HEADER_SIZE
        payload_at = meta_at + header.meta_size
        at = payload_at + header.payload_size
        yield header, view[meta_at:payload_at], view[payload_at:at]
