"""Gives up one side of a log's holes. Nothing is deleted, and the sound rows that go are first written out as text."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgpack
from zlib_ng.zlib_ng import crc32

from tickplant.storage.audit import Audit, Place
from tickplant.storage.cuts import Cuts
from tickplant.storage.files import make_folder, sync_data, sync_folder, unfinished
from tickplant.storage.log import Log, body_entry
from tickplant.storage.record import FIRST_EVENT_KIND, NO_TIMES, Header, RecordKind, pack_header
from tickplant.storage.state import LogState, new_identity
from tickplant.tuples.convert import to_dicts
from tickplant.tuples.decoding import check
from tickplant.tuples.errors import RowError
from tickplant.tuples.rendering import row_as_json
from tickplant.tuples.reshaping import shapes_of
from tickplant.tuples.schema import DELETED_COLUMN, Schema
from tickplant.tuples.types import BOOL, Field

ROWS_FILE = "rows.jsonl"

_COPY_BYTES = 1 << 20
_ROWS_AT_ONCE = 4096


class Salvage(NamedTuple):
    saved: int
    # Sound, but their fields may have been changed by an event that is lost.
    unreadable: int
    # The lost event may also have been a truncation, of rows that were saved or kept.
    has_lost_events: bool


class Mender:
    """For a finished audit that has holes. At whatever point it is killed, the log has its holes or its incident."""

    def __init__(self, audit: Audit, identity: str, schema: Schema, aside: Path) -> None:
        self._audit, self._identity, self._schema, self._aside = audit, identity, schema, aside
        self._folder = audit.folder

    def keep_earlier(self, fsync: bool, now_ns: int) -> Salvage:
        end = self._audit.holes[0].after
        salvage = self._save_rows(end.row if end else 0, 1 << 64)
        kept = end.segment.number if end else 0
        incident = f"was cut at its damage by fsck: rows from {end.row if end else 0} on are in {self._aside}, or lost"
        # All that takes room or time comes first. A second attempt would not know of the segments that had gone.
        if end is not None:
            self._write_shorter(end, incident, now_ns)
        for path in self._audit.paths:
            if int(path.stem) >= kept:
                _keep_copy(path, self._aside)
        for path in reversed(self._audit.paths):
            if int(path.stem) > kept:
                set_aside(path, self._aside)
        for path in self._folder.glob("*.index"):
            if path.stem > f"{kept:012}":
                set_aside(path, self._aside)
        if end is not None:
            unfinished(end.segment.path).replace(end.segment.path)
            sync_folder(self._folder)
            set_aside(end.segment.index_path, self._aside)
            return salvage
        for marker in self._folder.glob("*.first"):
            marker.unlink()
        Log.create(self._folder, self._identity, self._schema)
        self._record(incident, fsync, now_ns)
        return salvage

    def keep_later(self, fsync: bool, now_ns: int) -> Salvage:
        first, row = self.later_start(self._audit) or (0, 0)
        assert first
        salvage = self._save_rows(0, row)
        # From now on the stream records by itself that its earlier rows are gone.
        for marker in self._folder.glob("*.first"):
            marker.unlink()
        sync_folder(self._folder)
        for path in sorted([*self._audit.paths, *self._folder.glob("*.index")]):
            if path.stem < f"{first:012}":
                set_aside(path, self._aside)
        self._record(f"was cut at its damage by fsck: rows before {row} are in {self._aside}, or lost", fsync, now_ns)
        return salvage

    @staticmethod
    def later_start(audit: Audit) -> tuple[int, int] | None:
        """The first segment after every hole, and its first row."""
        return min([each for each in audit.opening_rows.items() if each[0] > audit.last_spoilt], default=None)

    def _record(self, incident: str, fsync: bool, now_ns: int) -> None:
        log = Log(self._folder, now_ns, fsync)
        try:
            log.commit([body_entry(RecordKind.INCIDENT, incident)], now_ns)
        finally:
            log.close(now_ns)

    def _write_shorter(self, end: Place, incident: str, now_ns: int) -> None:
        """It holds the incident and the truncations before it takes the segment's name."""
        path, events = end.segment.path, end.header.events
        with path.open("rb") as old, unfinished(path).open("wb") as new:
            for at in range(0, end.offset, _COPY_BYTES):
                new.write(old.read(min(_COPY_BYTES, end.offset - at)))
            for kind, body in [(RecordKind.INCIDENT, incident), *self._events_to_repeat(end)]:
                events, payload = events + (kind >= FIRST_EVENT_KIND), msgpack.packb(body)
                place = events, end.row, max(now_ns, end.header.commit_time), end.offset
                header = Header(crc32(payload), 0, len(payload), kind, 0, 0, *place, *NO_TIMES)
                new.write(pack_header(header, end.segment.salt) + payload)
            new.flush()
            sync_data(new.fileno())
        shutil.copymode(path, unfinished(path))

    def _events_to_repeat(self, end: Place) -> list[tuple[RecordKind, Any]]:
        """Rows that were taken back must not return because their truncation came after the cut."""
        if (state := self._audit.state) is None:
            return []
        reaching = [each for each in state.truncations_after(end.header.events) if each.first_removed < end.row]
        repeated = [(RecordKind.TRUNCATE, state.history[each.events - 1].body) for each in reaching]
        # They get the numbers of other events, so no position from the old history may fit them.
        return [(RecordKind.INCARNATION, new_identity()), *repeated] if repeated else []

    def _save_rows(self, from_row: int, until_row: int) -> Salvage:
        """A second pass, since only the end of the first has shown every truncation."""
        state, saved, unreadable = self._audit.state, 0, 0
        make_folder(self._aside)
        with unfinished(path := self._aside / ROWS_FILE).open("w", encoding="utf-8") as file:
            for _, header, batch in Audit(self._folder, self._identity, self._schema).rows():
                if state is None or not from_row <= header.first_row < until_row:
                    continue
                if not self._is_readable(state, header, batch):
                    unreadable += header.rows
                    continue
                for line in _lines(state, header, batch):
                    file.write(line)
                    saved += 1
            file.flush()
            sync_data(file.fileno())
        unfinished(path).replace(path)
        sync_folder(self._aside)
        return Salvage(saved, unreadable, state is not None and self._audit.sure_events < len(state.history))

    def _is_readable(self, state: LogState, header: Header, batch: memoryview) -> bool:
        sure = self._audit.sure_events
        if header.events > sure:
            changes = [at for at, event in enumerate(state.history, 1) if event.kind == RecordKind.SCHEMA]
            if state.schema != self._schema or any(at > sure for at in changes):
                return False
        try:
            return check(batch, *state.schema_at(header.events).roles[header.class_index])[0] == header.rows
        except (RowError, IndexError):
            return False


def _lines(state: LogState, header: Header, batch: memoryview) -> Iterator[str]:
    """As `tickplant tail --format jsonl` prints them."""
    schema, fields = state.schema_at(header.events), state.schema.fields
    columns = shapes_of(schema)[header.class_index].decode(batch, fields)
    deleted = {DELETED_COLUMN: True} if header.kind == RecordKind.DELETE else {}
    shown = (*fields, Field(DELETED_COLUMN, BOOL))
    cut = Cuts(state.truncations_after(header.events)).after(header.events)
    for first, end in cut.kept_runs(header, batch, schema):
        for start in range(first - header.first_row, end - header.first_row, _ROWS_AT_ONCE):
            page = [column.slice(start, min(start + _ROWS_AT_ONCE, end - header.first_row)) for column in columns]
            yield from (row_as_json(row | deleted, shown) + "\n" for row in to_dicts(page, fields, bool(schema.key)))


def set_aside(path: Path, aside: Path) -> None:
    if path.exists():
        _keep_copy(path, aside)
        path.unlink()
        sync_folder(path.parent)


def _keep_copy(path: Path, aside: Path) -> None:
    if (aside / path.name).exists():
        return
    make_folder(aside)
    try:
        os.link(path, aside / path.name)
    except OSError:  # Another file system, or one with no links.
        with path.open("rb") as old, (aside / path.name).open("xb") as new:
            shutil.copyfileobj(old, new)
            new.flush()
            sync_data(new.fileno())
    sync_folder(aside)
