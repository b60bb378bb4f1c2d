"""A stream's log: a folder of segments, appended to in group commits by one process."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import msgpack
from zlib_ng.zlib_ng import crc32

from tickplant.storage.files import (
    NO_ROOM,
    damage,
    distrusting,
    lock_folder,
    make_folder,
    sync_data,
    sync_folder,
    too_new,
)
from tickplant.storage.reaches import NO_REACH, write_reach
from tickplant.storage.record import (
    FIRST_EVENT_KIND,
    HEADER_SIZE,
    KNOWN_KINDS,
    NO_TIMES,
    Header,
    RecordKind,
    pack_header,
)
from tickplant.storage.runs import restamp
from tickplant.storage.segment import BadRecordError, Segment, segment_path
from tickplant.storage.state import LogState, new_identity
from tickplant.storage.truncating import Survey
from tickplant.tuples.errors import DiskFullError, PositionError
from tickplant.tuples.position import Position
from tickplant.tuples.schema import Schema

SEGMENT_BYTES = 64 << 20

_NUMBER = "[0-9]" * 12


class Entry(NamedTuple):
    """What a record holds before the log gives it a place."""

    kind: int
    payload: bytes | memoryview = b""
    meta: Any = None
    class_index: int = 0
    rows: int = 0
    times: tuple[int, int] = NO_TIMES
    # If any, the payload is this many checked records of another log, and the rest is as for the last of them.
    records: int = 0


class Commit(NamedTuple):
    """The latest write, kept so that readers who are up to date need no disk."""

    segment: int
    offset: int
    records: bytes


def body_entry(kind: RecordKind, body: Any) -> Entry:
    return Entry(kind, msgpack.packb(body))


class Log:
    """The time is always an argument, in nanoseconds. Commit times follow it, but never go back."""

    @staticmethod
    def create(folder: Path, identity: str, schema: Schema) -> None:
        make_folder(folder)
        _marker_path(folder, 1).touch()
        Segment.create(folder, 1, LogState(identity, new_identity(), schema))

    def __init__(self, folder: Path, now_ns: int, fsync: bool = True, segment_bytes: int = SEGMENT_BYTES) -> None:
        self.folder = folder
        self.fsync = fsync
        # The incidents that were found on opening it this time.
        self.notices: list[str] = []
        self.latest = Commit(0, 0, b"")
        self.syncs, self.sync_seconds = 0, 0.0
        self._segment_bytes = segment_bytes
        if not any(folder.glob(f"{_NUMBER}.log")):
            raise damage(f"{folder} holds no log")
        self._lock = lock_folder(folder, wait=True)
        try:
            self.segments = _find_segments(folder)
            with distrusting(self.segments[-1].path):
                self._recover(self.segments[-1])
        except BaseException:
            os.close(self._lock)
            raise
        # Nothing shows whether these files are an older copy put back, so every run that writes is an incarnation of
        # its own. A position from a history that was lost then never fits the rows that took its numbers.
        self._fork = [body_entry(RecordKind.INCARNATION, new_identity())]
        self._opening = [body_entry(RecordKind.INCIDENT, notice) for notice in self.notices]
        if not fsync:
            # A CLOSE at the end says that nothing was lost, so it must be followed on disk before any acknowledgement.
            self._opening.append(Entry(RecordKind.SEAL))
        with suppress(DiskFullError):  # Reading goes on, and the next write tries again.
            self._open_for_writing(now_ns)
            if not _has_marker(folder):  # Only after the incident, lest a crash hide the loss.
                _move_marker(folder, self.segments[0].number)

    @property
    def start(self) -> Position:
        """The earliest position that retention has left."""
        opening = self.segments[0].opening
        return Position(
            self.state.identity, self.state.incarnation_at(opening.events), opening.events, opening.first_row
        )

    def commit(self, entries: Sequence[Entry], now_ns: int) -> None:
        """Stores all of them, or raises DiskFullError and stores none. After any other error, open the log again."""
        self._open_for_writing(now_ns)
        if self.segments[-1].data_size >= self._segment_bytes:
            self.roll()
        self._write(self._fork + list(entries), now_ns, self.fsync)
        self._fork, self._is_sealed = [], False

    def change_schema(self, schema: Schema, now_ns: int) -> None:
        """For a schema to which the log's has no objection. It is synced even with fsync off."""
        self.commit([body_entry(RecordKind.SCHEMA, schema.to_wire())], now_ns)
        self._sync()

    def truncation(self, request: dict[str, Any], meta: Any = None) -> Entry:
        """For `{"from_time": ns}` or `{"from_row": n}`. It must be the next entry to be committed."""
        survey = Survey(self.state, self.segments)
        body = survey.plan(request, list(survey.reaches(self.folder).values()))
        return body_entry(RecordKind.TRUNCATE, body)._replace(meta=meta)

    def note_base(self, table_identity: str, name: str, position: Position, now_ns: int) -> None:
        """To be called before a base at this position is kept, here or beside another stream."""
        self.state.check_position(position)
        if any(each.first_removed < position.row for each in self.state.truncations_after(position.events)):
            raise PositionError("the stream was truncated while the snapshot was being taken")
        # A base must never be ahead of what is on disk of the log.
        self.seal(now_ns)
        survey = Survey(self.state, self.segments)
        reach = survey.extend(survey.reaches(self.folder).get(table_identity, NO_REACH), name, position.row)
        try:
            write_reach(self.folder, table_identity, reach)
        except OSError as error:
            if error.errno not in NO_ROOM:
                raise
            raise self._disk_full(error) from None

    def seal(self, now_ns: int) -> None:
        """Records that everything so far is on disk, so that damage to the last commit cannot pass for a torn tail."""
        with suppress(DiskFullError):
            if not self._is_sealed:
                self._sync()
                self._write([Entry(RecordKind.SEAL)], now_ns, sync=False)
                self._is_sealed = True
            self._open_for_writing(now_ns)

    def roll(self) -> None:
        full = self.segments[-1]
        if self.state.next_row == full.opening.first_row and full.data_size < self._segment_bytes:
            return
        self._sync()
        try:
            self.segments.append(Segment.create(self.folder, full.number + 1, self.state))
        except OSError as error:
            if error.errno not in NO_ROOM or segment_path(self.folder, full.number + 1).exists():
                raise
            raise self._disk_full(error) from None
        os.close(self._file)
        self._open_file(self.segments[-1])
        self._is_sealed = True
        with suppress(OSError):  # It is rebuilt when it is needed.
            full.save_index()

    def trim(self, row: int, bases: Collection[str], now_ns: int) -> None:
        """Removes the segments that hold only rows before this one. These tables' bases now stand in for them."""
        while len(self.segments) > 1 and self.segments[1].opening.first_row <= row:
            if not set(bases) <= set(self.state.bases):
                self._write([body_entry(RecordKind.BASES, sorted(bases))], now_ns, sync=True)
                self._is_sealed = False
            # One at a time and after the marker, so that a power cut leaves no hole and nothing that looks lost.
            _move_marker(self.folder, self.segments[1].number)
            self.segments.pop(0).remove()
            sync_folder(self.folder)

    def close(self, now_ns: int) -> None:
        try:
            self._sync()
            with suppress(DiskFullError):
                self._open_for_writing(now_ns)
                self._write([Entry(RecordKind.CLOSE)], now_ns, sync=True)
        finally:
            os.close(self._file)
            os.close(self._lock)

    def _recover(self, segment: Segment) -> None:
        last_kind: int = RecordKind.STATE
        vouched_for = segment.first_data
        try:
            for header, record in segment.scan():
                if (last_kind := header.kind) not in KNOWN_KINDS:
                    raise too_new(segment.path, f"a record of kind {header.kind}")
                vouched_for = max(vouched_for, header.synced)
                meta_end = HEADER_SIZE + header.meta_size
                meta, payload = record[HEADER_SIZE:meta_end], record[meta_end:]
                if header.kind == RecordKind.STATE:
                    self.state = LogState.unpack(header, payload)
                else:
                    self.state.apply(header, msgpack.unpackb(meta) if meta else None, payload)
        except BadRecordError as bad:
            if bad.offset < segment.first_data or segment.was_synced_past(bad.offset):
                raise
            self.notices.append(
                f"repaired a torn tail: cut {segment.size - bad.offset} bytes from {segment.path} at byte "
                f"{bad.offset}; the next row is {self.state.next_row}"
            )
            # One byte stays torn until the incident is written over it, lest a crash now hide the repair.
            os.truncate(segment.path, bad.offset + 1)
            segment.size = bad.offset
        is_new = segment.number == 1 and not segment.data_size
        if not self.fsync and last_kind != RecordKind.CLOSE and not is_new:
            row = self.state.next_row
            self.notices.append(f"did not stop cleanly, with fsync off: if its host failed, rows from {row} were lost")
        if (first_row := self.segments[0].opening.first_row) and not _has_marker(self.folder):
            self.notices.append(f"was opened without its .first file; rows before {first_row} are gone")
        self._is_sealed = last_kind in (RecordKind.STATE, RecordKind.SEAL, RecordKind.CLOSE)
        self._open_file(segment)
        # What was recovered may be only in the page cache, and must not be served from there.
        self._write_again(vouched_for, segment.size)
        self._sync_file()
        sync_folder(self.folder)

    def _write_again(self, start: int, end: int) -> None:
        """Pages whose sync has failed pass for clean, and no later sync would store them."""
        try:
            while start < end:
                start += os.pwrite(self._file, os.pread(self._file, min(end - start, 1 << 20), start), start)
        except OSError as error:
            if error.errno not in NO_ROOM:  # Some file systems need room even to overwrite, and reading must go on.
                raise

    def _open_file(self, segment: Segment) -> None:
        self._file = os.open(segment.path, os.O_RDWR)
        self._synced = segment.size

    def _open_for_writing(self, now_ns: int) -> None:
        if self._opening:
            self._write(self._opening, now_ns, sync=True)
            self._opening = []

    def _sync(self) -> None:
        if self._synced < self.segments[-1].size:
            self._sync_file()
            self._synced = self.segments[-1].size

    def _sync_file(self) -> None:
        began = perf_counter()
        sync_data(self._file)
        self.syncs += 1
        self.sync_seconds += perf_counter() - began

    def _write(self, entries: Sequence[Entry], now_ns: int, sync: bool) -> None:
        segment, state = self.segments[-1], self.state
        row, events, commit_time = state.next_row, len(state.history), max(now_ns, state.commit_time)
        headers, parts = [], list[bytes | memoryview]()
        for kind, payload, meta, class_index, rows, times, records in entries:
            if records:
                place = segment.salt, row, events, commit_time, self._synced
                parts.append(run := _restamped(payload, meta, records, *place))
                # The index and the state take a run for one record of its size.
                sizes = 0, 0, len(run) - HEADER_SIZE
            else:
                packed = b"" if meta is None else msgpack.packb(meta)
                events += kind >= FIRST_EVENT_KIND
                sizes = crc32(payload, crc32(packed)), len(packed), len(payload)
            headers.append(
                header := Header(*sizes, kind, class_index, rows, events, row, commit_time, self._synced, *times)
            )
            if not records:
                parts += [pack_header(header, segment.salt), packed, payload]
            row += rows
        self._append(written := b"".join(parts), sync)
        self.latest = Commit(segment.number, segment.size, written)
        for header, entry in zip(headers, entries, strict=True):
            segment.note(header, segment.size)
            segment.size += HEADER_SIZE + header.meta_size + header.payload_size
            state.apply(header, entry.meta, entry.payload)
        if sync:
            self._synced = segment.size

    def _append(self, records: bytes, sync: bool) -> None:
        end, done = self.segments[-1].size, 0
        try:
            done = os.pwrite(self._file, records, end)
            while done < len(records):
                done += os.pwrite(self._file, memoryview(records)[done:], end + done)
            if sync:
                self._sync_file()
        except OSError as error:
            # After a failed sync the pages look written and are not, so they must go even if this process does.
            os.ftruncate(self._file, end)
            # If it was the sync that failed, earlier bytes may have gone with it, and only recovery can tell.
            if error.errno not in NO_ROOM or (done == len(records) and self._synced < end):
                raise
            self._sync_file()
            raise self._disk_full(error) from None

    def _disk_full(self, error: OSError) -> DiskFullError:
        return DiskFullError(f"no room for {self.folder} ({error.strerror}); free some space, and write again")


def _restamped(run: bytes | memoryview, meta: list[Any], records: int, *place: int) -> bytes:
    """Each record gets a number and a cursor of its own, since a crash may keep only the first few."""
    producer, last_number, cursor = meta
    before_number = b"\x93" + msgpack.packb(producer) + b"\xcf"  # A list of three, and a number of eight bytes.
    template = before_number + bytes(8) + msgpack.packb(cursor)
    return restamp(run, template, len(before_number), last_number - records + 1, *place)


def _find_segments(folder: Path) -> list[Segment]:
    for leftover in folder.glob("*.new"):
        leftover.unlink()
    segments = [Segment(path) for path in sorted(folder.glob(f"{_NUMBER}.log"))]
    numbers = {segment.number for segment in segments}
    first = min([segments[0].number, *(int(path.stem) for path in folder.glob(f"{_NUMBER}.first"))])
    # An index is written only once the next segment exists.
    last = segments[-1].number + segments[-1].index_path.exists()
    for number in range(first, last + 1):
        if number not in numbers:
            raise damage(f"{segment_path(folder, number)} is missing")
    return segments


def _marker_path(folder: Path, number: int) -> Path:
    """An empty file, named for the first segment that retention has left. Renaming it takes no room on a full disk."""
    return folder / f"{number:012}.first"


def _has_marker(folder: Path) -> bool:
    return any(folder.glob(f"{_NUMBER}.first"))


def _move_marker(folder: Path, number: int) -> None:
    markers = sorted(folder.glob(f"{_NUMBER}.first"))
    for marker in markers:
        marker.replace(_marker_path(folder, number))
    if not markers:
        _marker_path(folder, number).touch()
    sync_folder(folder)
