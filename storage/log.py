"""A stream's log: a folder of segments, appended to in group commits by one process."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

import msgpack

from tickplant.storage.files import NO_ROOM, lock_folder, make_folder, sync_data, sync_folder
from tickplant.storage.record import FIRST_EVENT_KIND, HEADER_SIZE, NO_TIMES, Header, RecordKind, pack_header
from tickplant.storage.segment import BadRecordError, Segment
from tickplant.storage.state import LogState, new_identity
from tickplant.tuples.errors import DamageError, DiskFullError
from tickplant.tuples.position import Position
from tickplant.tuples.schema import Schema

SEGMENT_BYTES = 64 << 20


class Entry(NamedTuple):
    """What a record holds before the log gives it a place."""

    kind: int
    payload: bytes | memoryview = b""
    meta: Any = None
    class_index: int = 0
    rows: int = 0
    times: tuple[int, int] = NO_TIMES


class Commit(NamedTuple):
    """The latest write, kept so that readers who are up to date need no disk."""

    segment: int
    offset: int
    records: bytes


def event_entry(kind: RecordKind, body: Any) -> Entry:
    return Entry(kind, msgpack.packb(body))


class Log:
    """The time is always an argument, in nanoseconds. Commit times follow it, but never go back."""

    @staticmethod
    def create(folder: Path, identity: str, schema: Schema) -> None:
        make_folder(folder)
        Segment.create(folder, 1, LogState(identity, new_identity(), schema))

    def __init__(self, folder: Path, now_ns: int, fsync: bool = True, segment_bytes: int = SEGMENT_BYTES) -> None:
        self.folder = folder
        self.fsync = fsync
        self.repair_notice: str | None = None
        self.latest = Commit(0, 0, b"")
        self._segment_bytes = segment_bytes
        if not any(folder.glob("*.log")):
            raise DamageError(f"{folder} holds no log; restore it from a copy, or drop the stream")
        self._lock = lock_folder(folder, wait=True)
        try:
            self.segments = _find_segments(folder)
            last_kind = self._recover(self.segments[-1])
        except BaseException:
            os.close(self._lock)
            raise
        self._is_sealed = last_kind in (RecordKind.STATE, RecordKind.SEAL, RecordKind.CLOSE)
        # Without fsync, only a CLOSE at the end shows that nothing acknowledged was lost. It must be followed on
        # disk before anything else is acknowledged.
        self._opening = None if fsync else Entry(RecordKind.SEAL)
        if not fsync and last_kind != RecordKind.CLOSE:
            self._opening = event_entry(RecordKind.INCARNATION, new_identity())
        with suppress(DiskFullError):  # Reading goes on, and the next write tries again.
            self._open_for_writing(now_ns)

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
        if self.segments[-1].size >= self._segment_bytes:
            self.roll()
        self._write(entries, now_ns, self.fsync)
        self._is_sealed = False

    def seal(self, now_ns: int) -> None:
        """Records that everything so far is on disk, so that damage to the last commit cannot pass for a torn tail."""
        if not self._is_sealed:
            self._sync()
            with suppress(DiskFullError):
                self._write([Entry(RecordKind.SEAL)], now_ns, sync=False)
                self._is_sealed = True

    def roll(self) -> None:
        full = self.segments[-1]
        if self.state.next_row == full.opening.first_row and full.size - full.first_data < self._segment_bytes:
            return
        self._sync()
        try:
            self.segments.append(Segment.create(self.folder, full.number + 1, self.state))
        except OSError as error:
            if error.errno not in NO_ROOM or full.path.with_stem(f"{full.number + 1:012}").exists():
                raise
            raise self._disk_full(error) from None
        os.close(self._file)
        self._open_file(self.segments[-1])
        self._is_sealed = True
        with suppress(OSError):  # It is rebuilt when it is needed.
            full.save_index()

    def trim(self, row: int) -> None:
        """Removes the segments that hold only rows before this one."""
        while len(self.segments) > 1 and self.segments[1].opening.first_row <= row:
            self.segments.pop(0).remove()
            # One at a time, so that a power cut cannot leave a hole.
            sync_folder(self.folder)

    def close(self, now_ns: int) -> None:
        try:
            self._sync()
            with suppress(DiskFullError):
                if self._opening is None:
                    self._write([Entry(RecordKind.CLOSE)], now_ns, sync=True)
        finally:
            os.close(self._file)
            os.close(self._lock)

    def _recover(self, segment: Segment) -> int:
        last_kind: int = RecordKind.STATE
        try:
            for header, record in segment.scan():
                last_kind, meta = header.kind, record[HEADER_SIZE : HEADER_SIZE + header.meta_size]
                payload = record[HEADER_SIZE + header.meta_size :]
                if header.kind == RecordKind.STATE:
                    self.state = LogState.unpack(header, payload)
                else:
                    self.state.apply(header, msgpack.unpackb(meta) if meta else None, payload)
        except BadRecordError as bad:
            if bad.offset < segment.first_data or segment.was_synced_past(bad.offset):
                raise
            self.repair_notice = (
                f"repaired a torn tail: cut {segment.size - bad.offset} bytes from {segment.path} at byte "
                f"{bad.offset}; the next row is {self.state.next_row}"
            )
            os.truncate(segment.path, bad.offset)
            segment.size = bad.offset
        self._open_file(segment)
        # What was recovered may be only in the page cache, and must not be served from there.
        sync_data(self._file)
        sync_folder(self.folder)
        return last_kind

    def _open_file(self, segment: Segment) -> None:
        self._file = os.open(segment.path, os.O_WRONLY | os.O_APPEND)
        self._synced = segment.size

    def _open_for_writing(self, now_ns: int) -> None:
        if self._opening is not None:
            self._write([self._opening], now_ns, sync=True)
            self._opening = None

    def _sync(self) -> None:
        if self._synced < self.segments[-1].size:
            sync_data(self._file)
            self._synced = self.segments[-1].size

    def _write(self, entries: Sequence[Entry], now_ns: int, sync: bool) -> None:
        segment, state = self.segments[-1], self.state
        row, events, commit_time = state.next_row, len(state.history), max(now_ns, state.commit_time)
        headers, parts = [], []
        for kind, payload, meta, class_index, rows, times in entries:
            packed = b"" if meta is None else msgpack.packb(meta)
            events += kind >= FIRST_EVENT_KIND
            sizes = crc32(payload, crc32(packed)), len(packed), len(payload)
            headers.append(
                header := Header(*sizes, kind, class_index, rows, events, row, commit_time, self._synced, *times)
            )
            parts += [pack_header(header, segment.salt), packed, payload]
            row += rows
        records = b"".join(parts)
        self._append(records, sync)
        self.latest = Commit(segment.number, segment.size, records)
        for header, entry in zip(headers, entries, strict=True):
            segment.note(header, segment.size)
            segment.size += HEADER_SIZE + header.meta_size + header.payload_size
            state.apply(header, entry.meta, entry.payload)
        if sync:
            self._synced = segment.size

    def _append(self, records: bytes, sync: bool) -> None:
        try:
            rest = memoryview(records)
            while rest:
                rest = rest[os.write(self._file, rest) :]
            if sync:
                sync_data(self._file)
        except OSError as error:
            # After a failed sync the pages look written and are not, so they must go even if this process does.
            os.ftruncate(self._file, self.segments[-1].size)
            if error.errno not in NO_ROOM:
                raise
            sync_data(self._file)
            raise self._disk_full(error) from None

    def _disk_full(self, error: OSError) -> DiskFullError:
        return DiskFullError(f"no room for {self.folder} ({error.strerror}); free some space, and write again")


def _find_segments(folder: Path) -> list[Segment]:
    for leftover in folder.glob("*.new"):
        leftover.unlink()
    segments = [Segment(path) for path in sorted(folder.glob("[0-9]" * 12 + ".log"))]
    numbers = {segment.number for segment in segments}
    # An index is written only once the next segment exists.
    last = segments[-1].number + segments[-1].index_path.exists()
    if missing := next((number for number in range(segments[0].number, last + 1) if number not in numbers), None):
        raise DamageError(f"{folder / f'{missing:012}.log'} is missing; restore it from a copy")
    return segments
