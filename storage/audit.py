"""Reads the whole of a log without changing it, and carries on past each hole to find what is still sound."""

from __future__ import annotations

import errno
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgpack

from tickplant.storage.files import DAMAGE_REMEDY, distrusting, too_new
from tickplant.storage.record import (
    FIRST_EVENT_KIND,
    HEADER_SIZE,
    KNOWN_KINDS,
    MAGIC,
    Header,
    RecordKind,
    checked_header,
)
from tickplant.storage.segment import FIRST_RECORD, BadRecordError, Segment, segment_path
from tickplant.storage.state import Event, LogState
from tickplant.tuples.decoding import check
from tickplant.tuples.errors import DamageError
from tickplant.tuples.schema import Schema

# Further holes are counted as part of the last one.
MAX_HOLES = 1000

_READ_BYTES = 4 << 20
_SEARCH_BYTES = 64 << 10
_NUMBER = "[0-9]" * 12


class Place(NamedTuple):
    """Just after a sound record."""

    segment: Segment
    offset: int
    header: Header

    @property
    def row(self) -> int:
        return self.header.first_row + self.header.rows


@dataclass
class Hole:
    path: Path
    offset: int | None
    problem: str
    # Where the sound records before it end, if there are any.
    after: Place | None
    # The first row of those that follow, if any do.
    sound_from: int | None = None
    # It is unreadable to this release or this user, and so may well be sound.
    is_in_doubt: bool = False


class Remark(NamedTuple):
    """Something that the stream deals with by itself."""

    path: Path
    offset: int | None
    problem: str
    outcome: str


def problem_of(error: Exception, path: Path) -> str:
    """Without the path or the general remedy, which a finding gives apart."""
    if isinstance(error, OSError):
        return f"cannot be read ({error.strerror})"
    return str(error).removeprefix(f"{path} ").removesuffix(f". {DAMAGE_REMEDY}")


class _Headless(Segment):
    """A segment whose start is damaged. Its records can still be verified, if the salt is left."""

    def __init__(self, path: Path) -> None:
        self.path, self.number, self.size = path, int(path.stem), path.stat().st_size
        self.first_data = FIRST_RECORD
        with path.open("rb") as file:
            self.salt = int.from_bytes(file.read(FIRST_RECORD)[-4:], "little")


class Audit:
    """Its results are whole once `rows` has ended. `schema` is the stream's definition, if that is known."""

    def __init__(self, folder: Path, identity: str, schema: Schema | None) -> None:
        self.folder, self._identity, self._schema = folder, identity, schema
        self.holes: list[Hole] = []
        self.remarks: list[Remark] = []
        self.state: LogState | None = None
        # The state's first so many events are as they were written. Later ones may stand in for some that are lost.
        self.sure_events: float = -1
        self.first_row: int | None = None
        self.end: Place | None = None
        self.sound_rows = 0
        self.paths = sorted(folder.glob(f"{_NUMBER}.log"))
        # The newest segment that has a hole or follows a missing one, and the first row of each that opens soundly.
        self.last_spoilt = 0
        self.opening_rows: dict[int, int] = {}
        self._open_holes: list[Hole] = []

    def run(self) -> Audit:
        for _ in self.rows():
            pass
        return self

    def rows(self) -> Iterator[tuple[Segment, Header, memoryview]]:
        """Each sound record of rows, with its batch."""
        markers = [int(path.stem) for path in self.folder.glob(f"{_NUMBER}.first")]
        expected = min([*markers, *(int(path.stem) for path in self.paths[:1])], default=1)
        for path in self.paths:
            if int(path.stem) > expected:
                self._note_missing(expected, int(path.stem) - 1)
            expected = int(path.stem) + 1
            try:
                yield from self._walk(self._opened(path), is_newest=path == self.paths[-1])
            except (DamageError, OSError) as error:
                self._note_hole(path, None, problem_of(error, path)).is_in_doubt |= _is_in_doubt(error)
        # An index is written only once the next segment exists.
        if not self.paths or self.paths[-1].with_suffix(".index").exists():
            self._note_missing(expected, expected)
        if self.paths and not markers:
            outcome = "The stream makes it again, and records that any earlier rows are gone."
            self.remarks.append(Remark(self.paths[0].with_suffix(".first"), None, "is missing", outcome))

    def _opened(self, path: Path) -> Segment:
        try:
            return Segment(path)
        except BadRecordError as bad:
            self._note_hole(path, bad.offset, "is damaged at its start")
            return _Headless(path)

    def _walk(self, segment: Segment, is_newest: bool) -> Iterator[tuple[Segment, Header, memoryview]]:
        offset, holes = FIRST_RECORD, len(self.holes)
        if isinstance(segment, _Headless):
            offset = self._next_record(segment, offset)
        else:
            self._check_seam(segment)
        while offset < segment.size:
            try:
                for header, record in segment.records(offset, _READ_BYTES):
                    if batch := self._take(segment, offset, header, record):
                        yield segment, header, batch
                    offset += len(record)
            except BadRecordError:
                if offset < segment.first_data and not is_newest and self._passes_over_state(segment):
                    offset = segment.first_data
                    continue
                if is_newest and self._is_torn_from(segment, offset):
                    return
                self._note_hole(segment.path, offset, "has a bad or misplaced record")
                offset = self._next_record(segment, offset)
        if not is_newest and holes == len(self.holes):
            self._check_index(segment)

    def _check_seam(self, segment: Segment) -> None:
        opening, end = segment.opening, self.end
        if end is not None and opening.first_row < end.row:
            raise DamageError(f"does not follow the segment before it, since it begins at row {opening.first_row:,}")
        if end is not None and opening.first_row > end.row and not self._open_holes:
            self._note_hole(end.segment.path, end.offset, "ends early")

    def _take(self, segment: Segment, offset: int, header: Header, record: memoryview) -> memoryview | None:
        row = self.end.row if self.end else header.first_row
        if header.first_row < row or (header.first_row > row and not self._open_holes):
            raise BadRecordError(segment.path, offset)
        if header.kind not in KNOWN_KINDS:
            raise too_new(segment.path, f"a record of kind {header.kind}")
        meta_end = HEADER_SIZE + header.meta_size
        meta, payload = record[HEADER_SIZE:meta_end], record[meta_end:]
        try:
            with distrusting(segment.path):
                if header.kind == RecordKind.STATE:
                    self._adopt(LogState.unpack(header, payload), header)
                else:
                    self._apply(header, meta, payload)
        except DamageError as error:
            if header.kind == RecordKind.STATE:
                raise
            self._note_hole(segment.path, offset, problem_of(error, segment.path))
            return None
        if offset == FIRST_RECORD:
            self.opening_rows[segment.number] = header.first_row
        self._advance(Place(segment, offset + len(record), header))
        return payload if header.rows else None

    def _advance(self, place: Place) -> None:
        if self.first_row is None:
            self.first_row = place.header.first_row
        while self._open_holes:
            self._open_holes.pop().sound_from = place.header.first_row
        self.end = place
        self.sound_rows += place.header.rows

    def _adopt(self, state: LogState, header: Header) -> None:
        if state.identity != self._identity:
            raise DamageError("belongs to another stream, or to an earlier one of this name")
        if len(state.history) != header.events:
            raise ValueError("a wrong number of events")
        if self.state is not None and self.sure_events >= 0:
            sure = int(min(self.sure_events, len(self.state.history)))
            if state.history[:sure] != self.state.history[:sure]:
                raise DamageError("is from another history than the segment before it, as after merging two copies")
        self.state, self.sure_events = state, float("inf")

    def _apply(self, header: Header, meta: memoryview, payload: memoryview) -> None:
        if self.state is None:
            if self._schema is None:
                return
            self.state = LogState(self._identity, "", self._schema)
        state = self.state
        lost = header.events - (header.kind >= FIRST_EVENT_KIND) - len(state.history)
        if lost and not (0 < lost < 1 << 20 and (self._open_holes or self.sure_events < 0)):
            raise ValueError("a wrong number of events")
        if lost:
            self.sure_events = min(self.sure_events, len(state.history))
            state.history += [Event(RecordKind.INCARNATION, header.first_row, header.commit_time, "")] * lost
        if header.kind > RecordKind.DELETE:
            if header.rows:
                raise ValueError("rows in a record that holds none")
        elif header.events <= self.sure_events:
            found = check(payload, *state.schema.roles[header.class_index])
            is_possible = header.kind == RecordKind.UPSERT or state.schema.key
            if found != (header.rows, header.least_time, header.greatest_time) or not is_possible:
                raise ValueError("a batch that is not what its header says")
        state.apply(header, msgpack.unpackb(meta) if meta else None, payload)

    def _passes_over_state(self, segment: Segment) -> bool:
        """No reader needs an older segment's opening state."""
        if segment.first_data > segment.size:
            return False
        outcome = "No row is affected, and the stream reads only the newest segment's."
        self.remarks.append(Remark(segment.path, FIRST_RECORD, "has a damaged copy of the stream's state", outcome))
        if self.state is not None and segment.opening.events > len(self.state.history):
            self.sure_events, self.state = -1, None
        self.first_row = segment.opening.first_row if self.first_row is None else self.first_row
        return True

    def _is_torn_from(self, segment: Segment, offset: int) -> bool:
        """By the stream's own rule. A segment with a later one was synced whole, though that one may be lost."""
        if offset < segment.first_data or segment.index_path.exists() or segment.was_synced_past(offset):
            return False
        if not self._open_holes and any(
            bytes(segment.block(at, _READ_BYTES)).strip(b"\0") for at in range(offset, segment.size, _READ_BYTES)
        ):
            outcome = "The stream cuts it off when it starts, and records an incident."
            self.remarks.append(Remark(segment.path, offset, "ends in a write that never finished", outcome))
        return True

    def _next_record(self, segment: Segment, offset: int) -> int:
        """The first from here that is sound and goes on from the rows so far, or the end of the file."""
        row = self.end.row if self.end else 0
        for start in range(offset, segment.size, _SEARCH_BYTES):
            chunk, at = bytes(segment.block(start, _SEARCH_BYTES + HEADER_SIZE)[: _SEARCH_BYTES + HEADER_SIZE]), -1
            while 0 <= (at := chunk.find(MAGIC, at + 1)) < _SEARCH_BYTES:
                if (header := checked_header(chunk, at, segment.salt)) and header.first_row >= row:
                    try:
                        next(segment.records(start + at, 0))
                    except BadRecordError:
                        continue
                    return start + at
        return segment.size

    def _check_index(self, segment: Segment) -> None:
        path, offset = segment.index_path, None
        try:
            if segment.stored_index() is not None:
                return
            problem = "does not fit its segment"
        except FileNotFoundError:
            problem = "is missing"
        except (DamageError, OSError) as error:
            problem, offset = problem_of(error, path), getattr(error, "offset", None)
        self.remarks.append(Remark(path, offset, problem, "The stream scans the segment instead."))

    def _note_missing(self, first: int, last: int) -> None:
        more = f", as are the {last - first:,} after it" * (last > first)
        self._note_hole(segment_path(self.folder, first), None, f"is missing{more}")
        self.last_spoilt = last

    def _note_hole(self, path: Path, offset: int | None, problem: str) -> Hole:
        if len(self.holes) < MAX_HOLES:
            self.holes.append(Hole(path, offset, problem, self.end))
        self.holes[-1].sound_from, self.last_spoilt = None, int(path.stem)
        if not self._open_holes or self._open_holes[-1] is not self.holes[-1]:
            self._open_holes.append(self.holes[-1])
        return self.holes[-1]


def _is_in_doubt(error: Exception) -> bool:
    return error.errno != errno.EIO if isinstance(error, OSError) else "needs a newer tickplant" in str(error)
