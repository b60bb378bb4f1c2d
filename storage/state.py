"""Everything that a log's records add up to, apart from the rows. Each segment opens with a copy."""

from __future__ import annotations

import os
from bisect import bisect_right
from collections.abc import Container
from dataclasses import astuple, dataclass, field
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple

import msgpack

from tickplant.storage.cuts import Truncation
from tickplant.storage.record import FIRST_EVENT_KIND, Header, RecordKind
from tickplant.tuples.controls import Tally
from tickplant.tuples.errors import PositionError
from tickplant.tuples.limits import MAX_PUBLISHERS
from tickplant.tuples.position import Position
from tickplant.tuples.schema import Schema

ANONYMOUS_LIFE_NS = 3600 * 10**9
MAX_ANONYMOUS = 20_000
MAX_INCIDENTS = 100

# A named producer's name is text, and an anonymous one's is random bytes.
ProducerName = str | bytes


@dataclass(slots=True)
class Producer:
    number: int = 0
    last_commit_time: int = 0
    cursor: bytes | None = None
    generation: int = 0
    restarts: int = 0
    instance: bytes = b""


@dataclass(slots=True)
class Publisher:
    """Whoever gave rows under one PublisherID. Its sequence is the last PublisherSN that was stored."""

    sequence: int | None = None
    rows: int = 0
    first_commit_time: int = 0
    last_commit_time: int = 0


class Event(NamedTuple):
    kind: int
    row: int
    commit_time: int
    body: Any


class Incident(NamedTuple):
    """Something that did, or may have, cost the stream rows."""

    commit_time: int
    row: int
    text: str


def new_identity() -> str:
    return os.urandom(8).hex()


@dataclass
class LogState:
    identity: str
    first_incarnation: str
    first_schema: Schema
    history: list[Event] = field(default_factory=list)
    producers: dict[ProducerName, Producer] = field(default_factory=dict)
    # No anonymous producer that wrote after this time has been forgotten.
    forgotten_until: int = 0
    next_row: int = 0
    commit_time: int = 0
    incidents: list[Incident] = field(default_factory=list)
    # The tables that cannot be rebuilt without their bases, since retention has removed rows of theirs.
    bases: list[str] = field(default_factory=list)
    # The one that has been silent for longest comes first, and is the first to be forgotten.
    publishers: dict[str, Publisher] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # Each after how many events it began.
        self._schemas, self._incarnations = [(0, self.first_schema)], [(0, self.first_incarnation)]
        self._truncations: list[Truncation] = []
        self.schema, self.incarnation = self.first_schema, self.first_incarnation
        for events, event in enumerate(self.history, 1):
            self._apply_event(events, event)

    @property
    def end(self) -> Position:
        return Position(self.identity, self.incarnation, len(self.history), self.next_row)

    def apply(self, header: Header, meta: Any, payload: bytes | memoryview) -> None:
        self.next_row, self.commit_time = header.first_row + header.rows, header.commit_time
        if header.kind == RecordKind.CLAIM:
            name, generation, restarts, instance = meta
            cursor = self.producers[name].cursor if name in self.producers else None
            self.producers[name] = Producer(0, header.commit_time, cursor, generation, restarts, instance)
        elif meta is not None:
            name, number, cursor = meta[:3]
            producer = self.producers.get(name) or self.producers.setdefault(name, Producer())
            producer.number, producer.last_commit_time = number, header.commit_time
            if cursor is not None:
                producer.cursor = cursor
            if len(meta) > 3:
                self._apply_tally(meta[3], header.commit_time)
        if header.kind >= RecordKind.INCIDENT:
            self._apply_body(header, msgpack.unpackb(payload))

    def _apply_tally(self, tally: Tally, commit_time: int) -> None:
        for name, sequence, rows in tally:
            publisher = self.publishers.pop(name, Publisher(first_commit_time=commit_time))
            self.publishers[name] = publisher
            publisher.rows, publisher.last_commit_time = publisher.rows + rows, commit_time
            if sequence is not None:
                publisher.sequence = sequence
        for name in list(islice(self.publishers, max(len(self.publishers) - MAX_PUBLISHERS, 0))):
            del self.publishers[name]

    def _apply_body(self, header: Header, body: Any) -> None:
        if header.kind >= FIRST_EVENT_KIND:
            self.history.append(Event(header.kind, header.first_row, header.commit_time, body))
            self._apply_event(len(self.history), self.history[-1])
        match header.kind:
            case RecordKind.INCIDENT:
                self.incidents = [*self.incidents, Incident(header.commit_time, header.first_row, body)][
                    -MAX_INCIDENTS:
                ]
            case RecordKind.BASES:
                self.bases = body

    def _apply_event(self, events: int, event: Event) -> None:
        match event.kind:
            case RecordKind.SCHEMA:
                self.schema = Schema.from_wire(event.body)
                self._schemas.append((events, self.schema))
            case RecordKind.INCARNATION:
                self.incarnation = event.body
                self._incarnations.append((events, event.body))
            case RecordKind.TRUNCATE if truncation := Truncation.of(events, event.body):
                self._truncations.append(truncation)

    def forget_idle_producers(self, now_ns: int, connected: Container[ProducerName]) -> None:
        anonymous = [(each.last_commit_time, name) for name, each in self.producers.items() if isinstance(name, bytes)]
        for age, (last_commit_time, name) in enumerate(sorted(anonymous, reverse=True)):
            if name not in connected and (age >= MAX_ANONYMOUS or last_commit_time < now_ns - ANONYMOUS_LIFE_NS):
                del self.producers[name]
                self.forgotten_until = max(self.forgotten_until, last_commit_time)
                self.commit_time = max(self.commit_time, self.forgotten_until + 1)

    def schema_at(self, events: int) -> Schema:
        return self._schemas[bisect_right(self._schemas, events, key=itemgetter(0)) - 1][1]

    def incarnation_at(self, events: int) -> str:
        return self._incarnations[bisect_right(self._incarnations, events, key=itemgetter(0)) - 1][1]

    def truncations_after(self, events: int) -> list[Truncation]:
        return self._truncations[bisect_right(self._truncations, events, key=itemgetter(0)) :]

    def position_of_row(self, row: int) -> Position:
        events = bisect_right(self.history, row, key=lambda event: event.row)
        return Position(self.identity, self.incarnation_at(events), events, row)

    def check_position(self, position: Position) -> None:
        """Refuses a place that this log never passed through."""
        if position.identity != self.identity:
            raise PositionError("the position belongs to another stream, or to one that has since been recreated")
        events = position.events
        low = self.history[events - 1].row if 0 < events <= len(self.history) else 0
        high = self.history[events].row if 0 <= events < len(self.history) else self.next_row
        known = 0 <= events <= len(self.history) and position.incarnation == self.incarnation_at(events)
        if not known or not low <= position.row <= high:
            raise PositionError(
                f"the position at row {position.row} is not in this stream's history: the stream was restored or cut "
                "short, or lost rows that it had not synced. Start again from a row number"
            )

    def pack(self) -> bytes:
        state = {
            "identity": self.identity,
            "incarnation": self.first_incarnation,
            "schema": self.first_schema.to_wire(),
            "events": self.history,
            "producers": [[name, *astuple(producer)] for name, producer in self.producers.items()],
            "forgotten_until": self.forgotten_until,
            "incidents": self.incidents,
            "bases": self.bases,
            "publishers": [[name, *astuple(publisher)] for name, publisher in self.publishers.items()],
        }
        return bytes(msgpack.packb(state))

    @staticmethod
    def unpack(header: Header, payload: bytes | memoryview) -> LogState:
        state = msgpack.unpackb(payload)
        return LogState(
            state["identity"],
            state["incarnation"],
            Schema.from_wire(state["schema"]),
            [Event(*event) for event in state["events"]],
            {name: Producer(*rest) for name, *rest in state["producers"]},
            state["forgotten_until"],
            header.first_row,
            header.commit_time,
            [Incident(*incident) for incident in state["incidents"]],
            state["bases"],
            {name: Publisher(*rest) for name, *rest in state.get("publishers", ())},
        )
