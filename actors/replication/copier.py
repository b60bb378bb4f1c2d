"""From a follower of the source to a producer of the target. Each batch carries the source position that it reaches."""

from __future__ import annotations

from collections import deque
from time import monotonic

import msgpack

from tickplant.actors.replication.cursor import Cursor
from tickplant.actors.replication.errands import Errands, Steps
from tickplant.actors.replication.gauge import Gauge
from tickplant.actors.replication.selection import Selection
from tickplant.actors.replication.target import Target, holds
from tickplant.actors.replication.translation import Route, Runs, by_record, end_of, routes
from tickplant.client.track import Event, Run, Track
from tickplant.project.replication.mapping import Mapping
from tickplant.storage.record import RecordKind
from tickplant.transport.producer import Batch, Producer
from tickplant.tuples.column import omitted_column
from tickplant.tuples.encoding import encode
from tickplant.tuples.errors import DiskFullError, FencedError, HaltError, OutcomeUnknownError, WriteError
from tickplant.tuples.schema import Schema
from tickplant.tuples.times import format_timestamp

_WINDOW_BYTES = 8 << 20
_WINDOW_BATCHES = 256
_RUN_BYTES = 2 << 20
# How often a position is stored by itself, when no wanted row comes to carry it.
_MARK_SECONDS = 0.2
_UPSERT, _DELETE = int(RecordKind.UPSERT), int(RecordKind.DELETE)


class TargetChangedError(Exception):
    """It was altered, or created again. A producer is for one schema of one stream, so the pair must connect again."""


class Copier:
    def __init__(
        self,
        errands: Errands,
        producer: Producer,
        target: Target,
        mapping: Mapping,
        selection: Selection,
        gauge: Gauge,
        reload_mode: str,
        cursor: Cursor,
    ) -> None:
        assert producer.schema is not None
        self._errands, self._producer, self._target, self._gauge = errands, producer, target, gauge
        self._mapping, self._selection, self._reload_mode = mapping, selection, reload_mode
        self._schema = producer.schema
        self.cursor = cursor
        self._submitted = producer.cursor
        self._marked_at = 0.0
        self._routes: list[Route] = []
        # Whether the source's records fit the target as they are.
        self._is_mirror = False
        self._seen_row = cursor.row
        # For each batch on its way, when the source stored it.
        self._commit_times: deque[int | None] = deque()

    def copy(self, track: Track) -> Steps[None]:
        """Until the track ends, if it does."""
        assert track.schema is not None
        yield from self._adopt(track.schema, track)
        follower, barrier = track.follower, 0
        while not track.has_ended:
            while self._is_mirror and (run := (yield from self._next_run(track))):
                self._seen_row, self.cursor = run.end_row, self.cursor._replace(row=run.end_row)
                self._submit(Batch(_UPSERT, 0, run.rows, run.records, records=run.record_count), run.commit_time)
            for item in by_record(track.take_with_events() or ()):
                self._seen_row = track.row
                while not self._has_room():
                    yield from self.wait()
                if isinstance(item, Event):
                    yield from self._pass_on(item, track)
                else:
                    self._forward(item)
            self.cursor = self.cursor.at(track.position)
            if monotonic() - self._marked_at > _MARK_SECONDS and self._has_room():
                self._mark()
                # Only a barrier tells how far a source has come that keeps back unwanted records.
                if self._selection.needed_fields and follower.barriers_passed == barrier:
                    barrier = follower.ask_barrier()
            if follower.has_news or track.has_ended:
                self._errands.wake()
            yield from self.wait()

    def flush(self) -> Steps[None]:
        self._mark()
        while self._producer.unacknowledged:
            yield from self.wait()
        self._report()

    def wait(self) -> Steps[None]:
        self._report()
        if self._producer.error is not None:
            raise self._producer.error
        yield

    def _report(self) -> None:
        while len(self._commit_times) > len(self._producer.unacknowledged):
            self._commit_times.popleft()
        if self._producer.cursor is not None:
            oldest = self._commit_times[0] if self._commit_times else None
            self._gauge.note(Cursor.unpack(self._producer.cursor).row, self._seen_row, oldest)

    def _has_room(self) -> bool:
        producer = self._producer
        return len(producer.unacknowledged) < _WINDOW_BATCHES and producer.unacknowledged_bytes < _WINDOW_BYTES

    def _next_run(self, track: Track) -> Steps[Run | None]:
        while not self._has_room():
            yield from self.wait()
        return track.take_run(_RUN_BYTES)

    def _forward(self, runs: Runs) -> None:
        first, cursor = runs[0], self.cursor
        self.cursor = Cursor(cursor.incarnation, cursor.events, end_of(runs), *cursor[3:])
        if (batch := self._routes[first.class_index].translate(runs)) is not None:
            self._submit(Batch(_DELETE if first.is_delete else _UPSERT, *batch), first.commit_time)

    def _submit(self, batch: Batch, commit_time: int | None = None) -> None:
        self._submitted = self.cursor.pack()
        self._commit_times.append(commit_time)
        self._producer.submit(batch._replace(cursor=self._submitted))

    def _mark(self) -> None:
        self._marked_at = monotonic()
        if self.cursor.pack() != self._submitted:
            no_rows = encode([omitted_column(field.type, 0) for field in self._schema.classes[0].fields])
            self._submit(Batch(_UPSERT, 0, 0, no_rows))

    def _pass_on(self, event: Event, track: Track) -> Steps[None]:
        if event.kind == RecordKind.SCHEMA:
            yield from self._adopt(Schema.from_wire(event.body), track)
        elif event.kind == RecordKind.TRUNCATE and event.position.events > self.cursor.old_events:
            yield from self._truncate(event)
        self.cursor = self.cursor.at(event.position)

    def _adopt(self, source: Schema, track: Track) -> Steps[None]:
        if not holds(self._schema, wanted := self._mapping.apply(source)):
            yield from self.flush()
            yield from self._target.make_hold(wanted, self._reload_mode)
            raise TargetChangedError
        self._routes = routes(source, track.newest or source, self._schema, self._mapping, self._selection)
        self._is_mirror = all(each.is_direct and each.class_index == at for at, each in enumerate(self._routes))

    def _truncate(self, event: Event) -> Steps[None]:
        yield from self.flush()
        request = event.body
        what = f"row {request['from_row']}" if "from_row" in request else format_timestamp(request["from_time"])
        if self._reload_mode == "prohibit":
            raise HaltError(
                f"the source was truncated from {what}, and the reload mode is prohibit. To pass that on, choose "
                "truncate or allow, and start the pair; to keep the target's rows, promote it"
            )
        yield from self._target.wait_out_own_lock()
        if "from_row" in request:
            request = {"from_row": (yield from self._target.row_for(request["from_row"]))}
        self.cursor = self.cursor.at(event.position)
        self._submit(Batch(int(RecordKind.TRUNCATE), 0, 0, msgpack.packb(request)))
        try:
            yield from self.flush()
        except (DiskFullError, FencedError, OutcomeUnknownError):
            raise
        except WriteError as error:
            raise HaltError(f"the source was truncated from {what}, and the target cannot be: {error}") from None
