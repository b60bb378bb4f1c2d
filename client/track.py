"""A follower's place in a stream: records in, each row out exactly once, however often the link is lost."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import msgpack

from tickplant.storage.record import FIRST_EVENT_KIND, Header, RecordKind, split_records
from tickplant.transport.follower import Follower
from tickplant.transport.frames import Body
from tickplant.tuples.column import Column
from tickplant.tuples.errors import ProtocolError
from tickplant.tuples.position import Position
from tickplant.tuples.reshaping import Shape
from tickplant.tuples.schema import Schema
from tickplant.tuples.types import Field

# A row number, positions of which one is in this stream, "now", or None for the earliest row that is kept.
Start = int | list[Position] | str | None


class Rows(NamedTuple):
    """The rows of one record that the follower has not had."""

    is_delete: bool
    first_row: int
    size: int
    commit_time: int
    payload: memoryview
    shape: Shape

    def decode(self, fields: tuple[Field, ...]) -> list[Column]:
        """As the fields of the record's schema, or of any later one."""
        columns = self.shape.decode(self.payload, fields)
        skipped = columns[0].size - self.size
        return [column.slice(skipped, column.size) for column in columns] if skipped else columns


class Track:
    def __init__(self, start: Start, options: dict[str, Any], on_news: Callable[[], None] = lambda: None) -> None:
        self.start, self.options = start, dict(options)
        self.follower = Follower(self._request, on_news)
        # The stream's at this position, and the newest that it is known to have.
        self.schema: Schema | None = None
        self.newest: Schema | None = None
        self._newest_as_of = 0
        self._shape = Shape(())
        self.has_ended = False
        self.row = self._events = 0
        self._is_sieved = any(options.get(name) is not None for name in ("from_time", "until_time", "symbols"))
        self._identity = self._incarnation = ""

    @property
    def position(self) -> Position:
        return Position(self._identity, self._incarnation, self._events, self.row)

    def take(self) -> list[Rows] | None:
        """What the next message holds, which may be no rows. None if no message is waiting."""
        if (item := self.follower.take()) is None:
            return None
        head, body = item
        if head[0] == "data":
            return self._split(body)
        if head[0] == "welcome":
            self._begin(head[1])
        elif head[0] == "barrier" and self._is_sieved:
            self._identity, self._incarnation, self._events, self.row = head[2]
        elif head[0] == "end":
            self.has_ended = True
            self._identity, self._incarnation, self._events, self.row = head[1]
        return []

    def _request(self) -> dict[str, Any]:
        return self.options | {"start": [self.position] if self.schema else self.start}

    def _begin(self, welcome: dict[str, Any]) -> None:
        self._identity, self._incarnation, self._events, self.row = welcome["position"]
        schema = self._enter(welcome["schema"])
        self._newest_as_of, wire = welcome["newest"] or (self._events, None)
        self.newest = schema if wire is None else Schema.from_wire(wire)
        if self.options.get("symbols") is not None:
            # Symbols go on meaning the field that they began with, should the stream name another.
            self.options.setdefault("symbol_field", self.newest.symbol)

    def _enter(self, wire: dict[str, Any]) -> Schema:
        self.schema = Schema.from_wire(wire)
        self._shape = Shape(self.schema.fields)
        return self.schema

    def _pass_event(self, header: Header, body: Any) -> None:
        self._events, self.row = header.events, header.first_row
        if header.kind == RecordKind.INCARNATION:
            self._incarnation = body
            return
        schema = self._enter(body)
        if header.events > self._newest_as_of:
            self.newest = schema

    def _split(self, records: Body) -> list[Rows]:
        found = []
        for header, payload in split_records(records):
            end = header.first_row + header.rows
            if header.first_row > self.row and not self._is_sieved:
                self._refuse(f"rows {self.row} to {header.first_row - 1} went missing on their way; follow it again")
                break
            if header.kind <= RecordKind.DELETE and not header.class_index:
                if header.rows and end > self.row:
                    first, self.row = max(header.first_row, self.row), end
                    is_delete = header.kind == RecordKind.DELETE
                    found.append(Rows(is_delete, first, end - first, header.commit_time, payload, self._shape))
            elif header.kind in (RecordKind.INCARNATION, RecordKind.SCHEMA):
                if header.events > self._events:
                    self._pass_event(header, msgpack.unpackb(payload))
            elif (header.rows and end > self.row) or (header.kind >= FIRST_EVENT_KIND and header.events > self._events):
                what = f"kind {header.kind} and class {header.class_index}"
                self._refuse(f"the stream holds a record of {what}, which needs a newer tickplant")
                break
        return found

    def _refuse(self, reason: str) -> None:
        """The rows before it are still handed over, and nothing after it ever is."""
        self.follower.items.clear()
        self.follower.failed(ProtocolError(reason))
