"""What a replica stores with each batch: how far into its source it has come."""

from __future__ import annotations

from hashlib import sha256
from typing import NamedTuple

import msgpack

from tickplant.project.replication.spec import ReplicationSpec
from tickplant.transport.guard import REPLICA, is_replication
from tickplant.tuples.errors import HaltError
from tickplant.tuples.position import Position

_VERSION = 1
_ROW_BYTES = 8


class Cursor(NamedTuple):
    # The place in the source up to which all is copied.
    incarnation: str
    events: int
    row: int
    # The source's row at which copying began, and how many events it had had by then. Those are not news.
    first_row: int
    old_events: int
    # When copying began, or the last scheduled run that has ended.
    ran_at: int

    def pack(self) -> bytes:
        """The row comes last, at a fixed size, since the target fills it in for each record of a run."""
        return bytes(msgpack.packb((_VERSION, *self[:2], *self[3:]))) + self.row.to_bytes(_ROW_BYTES)

    @staticmethod
    def unpack(packed: bytes) -> Cursor:
        if packed[1] != _VERSION:
            raise HaltError(f"the target's cursor has version {packed[1]}, which needs a newer tickplant")
        _, incarnation, events, *rest = msgpack.unpackb(packed[:-_ROW_BYTES])
        return Cursor(incarnation, events, int.from_bytes(packed[-_ROW_BYTES:]), *rest)

    @staticmethod
    def of_record(meta: memoryview) -> Cursor | None:
        """None for one that another writer stored, once the target had been promoted."""
        producer, _, cursor, *_ = msgpack.unpackb(meta)
        return Cursor.unpack(cursor) if is_replication(producer) else None

    def position_in(self, identity: str) -> Position:
        return Position(identity, self.incarnation, self.events, self.row)

    def at(self, position: Position) -> Cursor:
        return Cursor(*position[1:], *self[3:])


def producer_name(source_identity: str, spec: ReplicationSpec) -> str:
    """It says what the replica is a copy of, so any replication that would make the same copy can carry it on."""
    filters = msgpack.packb([spec.instruments, spec.interval_start, spec.interval_end])
    return f"{REPLICA}{source_identity}/{sha256(filters).hexdigest()[:16]}"


def source_identity_in(producer: str) -> str:
    return producer.removeprefix(REPLICA).partition("/")[0]
