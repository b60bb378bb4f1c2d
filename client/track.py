"""A follower's place in a stream: records in, each row out exactly once, however often the link is lost."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import msgpack

from tickplant.storage.cuts import Cut, Cuts, Truncation
from tickplant.storage.record import FIRST_EVENT_KIND, NO_TIMES, Header, RecordKind, record_parts
from tickplant.storage.runs import leading_run
from tickplant.transport.follower import Follower
from tickplant.transport.frames import Body
from tickplant.tuples.column import Column
from tickplant.tuples.errors import MALFORMED, PositionError, ProtocolError
from tickplant.tuples.position import Position
from tickplant.tuples.reshaping import Shape, shapes_of
from tickplant.tuples.schema import Schema
from tickplant.tuples.types import Field

# A row number, positions of which one is in this stream, "now", or None for the earliest row that is kept.
Start = int | list[Position] | str | None

_DELETE = int(RecordKind.DELETE)
_EVENT_KINDS = (RecordKind.SCHEMA, RecordKind.TRUNCATE, RecordKind.INCARNATION)


class TruncatedError(PositionError):
    """A truncation has removed rows that the reader may have had. All that it has from before `first_row` stands."""

    def __init__(self, message: str, first_row: int = 0, position: str | None = None) -> None:
        super().__init__(message)
        self.first_row = first_row
        # As a `start`, it is that row, and also reports any later truncation that reaches further back.
        self.position = position


class Rows(NamedTuple):
    """Consecutive rows of one record, which the follower has not had. A truncation can leave a record several runs."""

    is_delete: bool
    first_row: int
    size: int
    commit_time: int
    payload: memoryview
    shape: Shape
    header: Header
    # Where to go on from: the row after the record, or the first of its next run.
    end_row: int
    # The record's, as msgpack. It is empty if there is none.
    meta: memoryview

    @property
    def class_index(self) -> int:
        return self.header.class_index

    @property
    def events(self) -> int:
        """How many came before it."""
        return self.header.events

    @property
    def is_whole(self) -> bool:
        """Whether the payload is exactly these rows."""
        return self.size == self.header.rows

    def decode(self, fields: tuple[Field, ...]) -> list[Column]:
        """As the fields of the record's schema, or of any later one."""
        columns = self.shape.decode(self.payload, fields)
        if self.size == self.header.rows:
            return columns
        skipped = self.first_row - self.header.first_row
        return [column.slice(skipped, skipped + self.size) for column in columns]


class Event(NamedTuple):
    kind: RecordKind
    # The place just after it.
    position: Position
    commit_time: int
    # A schema's wire form, an incarnation, or a truncation's `from_time` or `from_row` in a map.
    body: Any
    meta: memoryview


class Run(NamedTuple):
    """Consecutive records of rows, whole and as they are stored."""

    records: memoryview
    record_count: int
    rows: int
    end_row: int
    commit_time: int


class _DecodedOnce(Shape):
    """For the runs of one record, of which there may be as many as half its rows."""

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape.fields, shape.class_name)
        self._decoded: tuple[tuple[Field, ...], list[Column]] | None = None

    def decode(self, batch: bytes | memoryview, wanted: tuple[Field, ...]) -> list[Column]:
        if self._decoded is None or self._decoded[0] != wanted:
            self._decoded = wanted, super().decode(batch, wanted)
        return self._decoded[1]


class Track:
    """It leaves out the rows of every truncation that the stream had made when the link was last opened."""

    def __init__(self, start: Start, options: dict[str, Any], on_news: Callable[[], None] = lambda: None) -> None:
        self.start, self.options = start, dict(options)
        self.follower = Follower(self._request, on_news)
        # The stream's at this position, and the newest that it is known to have.
        self.schema: Schema | None = None
        self.newest: Schema | None = None
        self._newest_as_of = 0
        self._shapes: list[Shape] = []
        # Set when a truncation has removed rows that the follower has had, or had before the position that it began
        # at: none before this row. Whoever deals with that clears it.
        self.taken_back: int | None = None
        # The follower has had no row before this one.
        self.held_from = 0
        # The number of the last event that is a truncation and has been taken into account.
        self.known_until = 0
        self._cuts = Cuts([])
        self._cut: Cut | None = None
        self.has_ended = False
        self.row = self._events = 0
        self._is_sieved = any(options.get(name) is not None for name in ("from_time", "until_time", "symbols"))
        self._identity = self._incarnation = ""

    @property
    def position(self) -> Position:
        return Position(self._identity, self._incarnation, self._events, self.row)

    def take(self) -> list[Rows] | None:
        """What the next message holds, which may be no rows. None if no message is waiting."""
        return self._take(with_events=False)

    def take_with_events(self) -> list[Rows | Event] | None:
        return self._take(with_events=True)

    def take_run(self, max_bytes: int) -> Run | None:
        """For one who passes records on unread: those that lead the next message, unless a truncation cuts them."""
        items = self.follower.items
        if not items or items[0][0][0] != "data" or self._is_sieved:
            return None
        records, cut = memoryview(items[0][1]), self._cut or Cut()
        size, count, end, commit_time = leading_run(records[:max_bytes], self.row, min(cut.time, NO_TIMES[0]), cut.row)
        if not count:
            return None
        run, self.row = Run(records[:size], count, end - self.row, end, commit_time), end
        self.follower.take_part(size)
        return run

    def _take(self, with_events: bool) -> list[Any] | None:
        if (item := self.follower.take()) is None:
            return None
        head, body = item
        if head[0] == "data":
            return self._split(body, with_events)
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
        if self.schema is None and not isinstance(self.start, list) and not self.known_until:
            self.held_from = self.row
        truncations = [Truncation(*each) for each in welcome["truncations"]]
        for truncation in truncations:
            self._learn_of(truncation)
        self._cuts = Cuts(truncations)
        self._aim()
        schema = self._enter(welcome["schema"])
        self._newest_as_of, wire = welcome["newest"] or (self._events, None)
        self.newest = schema if wire is None else Schema.from_wire(wire)
        if self.options.get("symbols") is not None:
            # Symbols go on meaning the field that they began with, should the stream name another.
            self.options.setdefault("symbol_field", self.newest.symbol)

    def _enter(self, wire: dict[str, Any]) -> Schema:
        self.schema = Schema.from_wire(wire)
        self._shapes = shapes_of(self.schema)
        return self.schema

    def _pass_event(self, header: Header, meta: memoryview, body: Any) -> Event:
        self._events, self.row = header.events, header.first_row
        if header.kind == RecordKind.INCARNATION:
            self._incarnation = body
        elif header.kind == RecordKind.SCHEMA:
            schema = self._enter(body)
            if header.events > self._newest_as_of:
                self.newest = schema
        else:
            if truncation := Truncation.of(header.events, body):
                self._learn_of(truncation)
            del body["first_removed"]
            self._aim()
        return Event(RecordKind(header.kind), self.position, header.commit_time, body, meta)

    def _learn_of(self, truncation: Truncation) -> None:
        if truncation.events > self.known_until:
            self.known_until = truncation.events
            if (first := max(truncation.first_removed, self.held_from)) < self.row:
                self.taken_back = first if self.taken_back is None else min(first, self.taken_back)

    def _aim(self) -> None:
        cut = self._cuts.after(self._events)
        self._cut = None if cut == Cut() else cut

    def _split(self, records: Body, with_events: bool) -> list[Any]:
        found: list[Rows | Event] = []
        for header, meta, payload in record_parts(records):
            _, _, _, kind, class_index, size, events, first, commit_time, _, _, _ = header
            end = first + size
            if first > self.row and not self._is_sieved:
                self._refuse(f"rows {self.row} to {first - 1} went missing on their way; follow it again")
                break
            if not (size and end > self.row) and not (kind >= FIRST_EVENT_KIND and events > self._events):
                continue
            if kind <= _DELETE and class_index < len(self._shapes):
                if first < self.row:
                    first = self.row
                self.row, shape = end, self._shapes[class_index]
                fields = kind == _DELETE, first, end - first, commit_time, payload, shape, header, end, meta
                rows = tuple.__new__(Rows, fields)
                if self._cut is None or not self._cut.touches(header):
                    found.append(rows)
                else:
                    found += self._what_is_left(rows, self._cut)
            elif kind in _EVENT_KINDS:
                try:
                    event = self._pass_event(header, meta, msgpack.unpackb(payload))
                except MALFORMED as error:
                    self._refuse(f"the stream holds a malformed event at row {first}: {error!r:.200}")
                    break
                if with_events:
                    found.append(event)
            else:
                what = f"kind {kind} and class {class_index}"
                self._refuse(f"the stream holds a record of {what}, which needs a newer tickplant")
                break
        return found

    def _what_is_left(self, rows: Rows, cut: Cut) -> list[Rows]:
        assert self.schema is not None
        runs = cut.kept_runs(rows.header, rows.payload, self.schema)
        runs = [(max(first, rows.first_row), end) for first, end in runs if end > rows.first_row]
        shape = _DecodedOnce(rows.shape) if len(runs) > 1 else rows.shape
        resume_at = [first for first, _ in runs[1:]] + [rows.end_row]
        return [
            rows._replace(first_row=first, size=end - first, shape=shape, end_row=following)
            for (first, end), following in zip(runs, resume_at, strict=False)
        ]

    def _refuse(self, reason: str) -> None:
        """The rows before it are still handed over, and nothing after it ever is."""
        self.follower.items.clear()
        self.follower.failed(ProtocolError(reason))
