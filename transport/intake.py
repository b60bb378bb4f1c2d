"""append, as the stream speaks it: check, drop repeats, commit whatever is waiting, and only then acknowledge."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgpack

from tickplant.storage.log import Entry, Log
from tickplant.storage.record import RecordKind
from tickplant.storage.runs import check_run
from tickplant.storage.state import Producer, ProducerName
from tickplant.transport.frames import Body, Clock, Head
from tickplant.transport.guard import LOCK, PLACEMENT, PROMOTION, Guard, Leave, is_replication, promoted
from tickplant.transport.server import Peer, refusal
from tickplant.tuples.controls import Tally
from tickplant.tuples.decoding import check
from tickplant.tuples.encoding import encode
from tickplant.tuples.errors import (
    DiskFullError,
    Error,
    FencedError,
    OutcomeUnknownError,
    ProtocolError,
    RowError,
    WriteError,
)
from tickplant.tuples.limits import MAX_BATCH_BYTES, MAX_BATCH_CELLS, MAX_CURSOR_BYTES, MAX_NAME_LENGTH
from tickplant.tuples.reshaping import Shape
from tickplant.tuples.schema import Schema

LEASE_TICK_SECONDS = 0.25
# A lock lapses after 5 s of silence, or 1 s after its holder's connection ends.
_SILENT_TICKS, _ABSENT_TICKS = 20, 4
_GROUP_BYTES = 4 << 20
# At most, in a header and a meta apart from its cursor.
_BYTES_PER_RECORD = 256
# As it is stored. With a group before it, it must still fit a follower's message.
MAX_RUN_BYTES = 24 << 20
# At most: a name in UTF-8, and two numbers.
_BYTES_PER_PUBLISHER = 4 * MAX_NAME_LENGTH + 32


class Intake:
    """Its owner calls `commit` soon after `on_waiting`, once it has read whatever else has arrived."""

    def __init__(self, log: Log, clock: Clock, on_waiting: Callable[[], None], on_commit: Callable[[], None]) -> None:
        self._log, self._clock = log, clock
        self._on_waiting, self._on_commit = on_waiting, on_commit
        self._appenders: dict[ProducerName, Appender] = {}
        self._waiting: list[Entry] = []
        self._waiting_bytes = 0
        self._owed: dict[Appender, None] = {}
        self.refusing: DiskFullError | None = None
        self.guard = Guard(log.state)
        self._lease_ticks = _SILENT_TICKS

    def open(self, peer: Peer, hello: dict[str, Any]) -> Appender:
        name = hello["producer"]
        if not isinstance(name, str | bytes) or not 0 < len(name) <= MAX_NAME_LENGTH:
            raise WriteError(f"a producer's name is text of 1 to {MAX_NAME_LENGTH} characters")
        state = self._log.state
        if hello["identity"] not in (None, state.identity):
            raise WriteError("the stream was dropped and created again; open a new writer")
        schema = self._schema_of(hello["schema"])
        if (placement := hello.get("placement")) is not None:
            self._admit_placement(*placement)
        # What this producer sent on an earlier connection must be settled before it is told where it stands.
        if name in self._appenders or isinstance(name, str) or hello["in_doubt"]:
            self.commit()
        known = self._claim(name, hello) if isinstance(name, str) else self._recall(name, hello)
        if known.number < hello["acknowledged"]:
            raise OutcomeUnknownError(
                "the stream has lost rows that it acknowledged: it was restored, or its host failed with fsync off"
            )
        if earlier := self._appenders.get(name):
            earlier.peer.close(["retry", False])
        appender = self._appenders[name] = Appender(self, peer, name, known.number, schema, hello.get("lock"))
        appender.node, appender.leave = placement and placement[0], hello.get("leave")
        if name == LOCK:
            self._lease_ticks = _SILENT_TICKS
        welcome = {"identity": state.identity, "schema": state.schema.to_wire(), "time": state.commit_time}
        welcome |= {"stored": known.number, "stored_at": known.last_commit_time}
        peer.send(["welcome", welcome | {"cursor": known.cursor, "restarts": known.restarts}])
        return appender

    def stage(self, appender: Appender, head: Head, payload: Body) -> None:
        _, number, kind, class_index, cursor, *more = head
        schema = appender.schema
        if number != appender.number + 1 or type(number) is not int:
            raise ProtocolError(f"expected batch {appender.number + 1}, got {number}")
        if kind not in (RecordKind.UPSERT, RecordKind.DELETE, RecordKind.TRUNCATE) or class_index not in range(
            len(schema.classes)
        ):
            raise ProtocolError("unknown kind or class of batch")
        if cursor is not None and (type(cursor) is not bytes or len(cursor) > MAX_CURSOR_BYTES):
            raise WriteError(f"a cursor is at most {MAX_CURSOR_BYTES} bytes")
        if len(payload) > MAX_BATCH_BYTES:
            raise RowError(f"the batch takes {len(payload):,} bytes, and the limit is {MAX_BATCH_BYTES:,}")
        if appender.leave is not None:
            appender.leave.check_batch(appender.name, kind)
        if not self.guard.is_open_to_all or appender.lock is not None:
            self.guard.check_write(appender.name, appender.lock, kind == RecordKind.TRUNCATE)
        if kind == RecordKind.TRUNCATE:
            self._truncate(appender, msgpack.unpackb(payload), [appender.name, number, cursor])
            return
        if kind == RecordKind.DELETE and not schema.key:
            raise WriteError("the stream has no key, so its rows cannot be deleted")
        class_index = int(class_index)
        rows, least, greatest = check(payload, *schema.roles[class_index])
        if schema is not self._log.state.schema:
            payload = _convert(payload, schema, self._log.state.schema, class_index, rows)
        meta: list[Any] = [appender.name, number, cursor]
        if more:
            meta.append(_checked_tally(*more, rows=rows))
            self._waiting_bytes += len(more[0]) * _BYTES_PER_PUBLISHER
        entry = Entry(int(kind), payload, meta, class_index, rows, (least, greatest))
        self._queue(appender, entry, len(payload) + _BYTES_PER_RECORD + len(cursor or b""))

    def stage_run(self, appender: Appender, head: Head, body: Body) -> None:
        """A replication's, of its source's records as they are. The number and the cursor are the last one's."""
        _, number, records, cursor = head
        stored = records - (number - appender.number)
        if not is_replication(appender.name) or type(stored) is not int or not 0 <= stored < records:
            raise ProtocolError(f"expected batch {appender.number + 1}, got a run of {records} up to {number}")
        if type(cursor) is not bytes or not 8 <= len(cursor) <= _BYTES_PER_RECORD:
            raise ProtocolError("malformed cursor of a run")
        self.guard.check_write(appender.name, appender.lock, False)
        if appender.schema is not self._log.state.schema:
            raise WriteError("the stream's schema has changed under this writer. Open a new one")
        start, count, rows, *times = check_run(body, appender.schema.roles, stored, MAX_BATCH_BYTES)
        size = len(body) + count * (_BYTES_PER_RECORD + len(cursor))
        if count != records - stored or size > MAX_RUN_BYTES:
            raise ProtocolError("a run is too large, or has other records than its head says")
        meta = [appender.name, number, cursor]
        self._queue(appender, Entry(RecordKind.UPSERT, body[start:], meta, 0, rows, (times[0], times[1]), count), size)

    def _queue(self, appender: Appender, entry: Entry, size: int) -> None:
        appender.number = entry.meta[1]
        appender.rows += entry.rows
        self._waiting.append(entry)
        self._waiting_bytes += size
        self._owed[appender] = None
        if self._waiting_bytes >= _GROUP_BYTES:
            self.commit()
        else:
            self._on_waiting()

    def commit(self) -> None:
        if not self._waiting:
            return
        entries, owed = self._waiting, self._owed
        self._waiting, self._waiting_bytes, self._owed = [], 0, {}
        try:
            self._log.commit(entries, self._clock())
        except DiskFullError as error:
            self.refusing = error
            for appender in owed:
                appender.peer.close(refusal(error))
        else:
            self.refusing = None
            for appender in owed:
                appender.peer.send(["ack", appender.number, self._log.state.commit_time])
        self._on_commit()

    def forget(self, appender: Appender) -> None:
        if self._appenders.get(appender.name) is appender:
            del self._appenders[appender.name]
            if appender.name == LOCK:
                self._lease_ticks = min(self._lease_ticks, _ABSENT_TICKS)

    def tick_lease(self) -> None:
        """Every LEASE_TICK_SECONDS. Ticks are counted, so that a stall of this process costs nobody a lock."""
        if self.guard.lock is None:
            return
        if holder := self._appenders.get(LOCK):
            holder.peer.send(["beat"])  # A send is what shows that a peer has gone.
        self._lease_ticks -= 1
        if self._lease_ticks <= 0:
            self._end_lease(refusal(FencedError("the lock lapsed while its holder was silent")))

    def tend_lease(self, is_release: bool) -> None:
        if is_release:
            self._end_lease(["end"])
        else:
            self._lease_ticks = _SILENT_TICKS

    def expire_producers(self) -> None:
        self._log.state.forget_idle_producers(self._clock(), self._appenders)

    def _admit_placement(self, node: str, generation: int) -> None:
        """A node's later copy fences every writer of its earlier ones for good, named or not."""
        if type(node) is not str or len(node) > MAX_NAME_LENGTH or type(generation) is not int:
            raise ProtocolError("malformed placement")
        highest = self._log.state.producers.get(PLACEMENT + node)
        fenced = FencedError(f"a later copy of the node {node} has taken over, so this one may write no more")
        if highest is not None and generation < highest.generation:
            raise fenced
        if highest is None or generation > highest.generation:
            self.commit()
            self._record_claim(PLACEMENT + node, generation, 0, b"")
            for earlier in [each for each in self._appenders.values() if each.node == node]:
                earlier.peer.close(refusal(fenced))

    def _end_lease(self, last_words: Head) -> None:
        self.commit()
        with suppress(DiskFullError):  # Then the lock stays, and the next tick or request tries again.
            self._record_claim(LOCK, 0, 0, b"")
            if holder := self._appenders.get(LOCK):
                holder.peer.close(last_words)

    def _truncate(self, appender: Appender, request: Any, meta: list[Any]) -> None:
        """It goes alone, since what it removes depends on all that came before it."""
        self.commit()
        if self._appenders.get(appender.name) is appender:
            self._waiting.append(self._log.truncation(request, meta))
            appender.number += 1
            self._owed[appender] = None
            self.commit()

    def _schema_of(self, wire: dict[str, Any] | None) -> Schema:
        """What a producer encodes for. It is the log's own object if they are equal, which each batch can tell."""
        current = self._log.state.schema
        if wire is None or wire == current.to_wire():
            return current
        if objections := (theirs := Schema.from_wire(wire)).objections_to(current):
            raise WriteError(
                f"the stream's schema has changed under this writer, whose rows do not fit it: "
                f"{' and '.join(objections)}. Open a new writer"
            )
        return theirs

    def _recall(self, name: bytes, hello: dict[str, Any]) -> Producer:
        if known := self._log.state.producers.get(name):
            return known
        forgotten_until = self._log.state.forgotten_until
        if hello["in_doubt"] and forgotten_until and forgotten_until >= hello["heard_at"]:
            raise OutcomeUnknownError(
                "the writer was away too long for the stream to say whether its last rows are stored"
            )
        # If it last wrote too lately to have been forgotten, what it wrote has been lost.
        return Producer(int(hello["acknowledged"]) if forgotten_until >= hello["stored_at"] else 0)

    def _claim(self, name: str, hello: dict[str, Any]) -> Producer:
        """A new instance takes the name and fences the last. One that has had its token never gets another."""
        holder = self._log.state.producers.get(name)
        generation, instance = hello["generation"], hello["instance"]
        if type(generation) is not int or type(instance) is not bytes or len(instance) > MAX_NAME_LENGTH:
            raise ProtocolError("malformed producer token")
        if holder is not None and holder.instance == instance:
            return holder
        fenced = FencedError(f"another writer has taken over as the producer {name!r}")
        if hello["restarts"] is not None or (holder is not None and generation < holder.generation):
            raise fenced
        if holder is not None and (leave := hello.get("leave")) is not None:
            leave.check_takeover(name, holder.instance)
        restarts = holder.restarts + 1 if holder is not None and generation == holder.generation else 0
        self.guard.check_claim(name, hello.get("lock"))
        self._record_claim(name, generation, restarts, instance)
        if earlier := self._appenders.get(name):
            earlier.peer.close(refusal(fenced))
        if name == PROMOTION and (replication := self._appenders.get(self.guard.replication or "")):
            replication.peer.close(refusal(promoted()))
        return self._log.state.producers[name]

    def _record_claim(self, name: str, generation: int, restarts: int, instance: bytes) -> None:
        self._log.commit([Entry(RecordKind.CLAIM, meta=[name, generation, restarts, instance])], self._clock())
        self.guard.refresh()
        self._on_commit()


def _convert(payload: Body, old: Schema, new: Schema, class_index: int, rows: int) -> bytes:
    fields = new.classes[class_index].fields
    if rows * len(fields) <= MAX_BATCH_CELLS:
        converted = encode(Shape(old.classes[class_index].fields).decode(payload, fields))
        if len(converted) <= MAX_BATCH_BYTES:
            return converted
    raise WriteError("the batch is too large under the stream's new schema; open a new writer")


def _checked_tally(tally: Any, *, rows: int) -> Tally:
    """Whatever reaches the log must add up when it is recovered."""
    for name, sequence, count in tally:
        is_sound = type(name) is str and 0 < len(name) <= MAX_NAME_LENGTH and type(count) is int and 0 < count <= rows
        if not is_sound or not (sequence is None or (type(sequence) is int and sequence < 1 << 63)):
            raise ProtocolError("malformed publisher")
    return list(tally)


class Appender:
    """One producer's session."""

    def __init__(
        self, intake: Intake, peer: Peer, name: ProducerName, number: int, schema: Schema, lock: bytes | None
    ) -> None:
        self.peer, self.name, self.number, self.schema, self.lock = peer, name, number, schema, lock
        # How many it has staged.
        self.rows = 0
        # Its node, if that has a generation.
        self.node: str | None = None
        # Unless it may do anything.
        self.leave: Leave | None = None
        self._intake = intake

    def receive(self, head: Head, body: Body) -> None:
        try:
            if self.name == LOCK:
                self._intake.tend_lease(head[0] == "release")
            elif head[0] == "run":
                self._intake.stage_run(self, head, body)
            else:
                self._intake.stage(self, head, body)
        except Error as error:
            # The batches before it are acknowledged first, so that the producer can say how many rows are stored.
            self._intake.commit()
            self.peer.close(refusal(error))

    def closed(self) -> None:
        self._intake.forget(self)
