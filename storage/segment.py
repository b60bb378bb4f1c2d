"""One file of a log, and its sparse index."""

from __future__ import annotations

import errno
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import astuple, dataclass
from pathlib import Path

from zlib_ng.zlib_ng import crc32

from tickplant.storage import framed
from tickplant.storage.files import DamageAtError, damage, distrusting, too_new, write_whole
from tickplant.storage.record import (
    FIRST_EVENT_KIND,
    HEADER_SIZE,
    MAGIC,
    NO_TIMES,
    Header,
    RecordKind,
    checked_header,
    pack_header,
    record_size,
)
from tickplant.storage.state import LogState
from tickplant.tuples.errors import DamageError

FORMAT_VERSION = 1
BLOCK_BYTES = 256 << 10

_FILE_MAGIC = b"TPLOG\r\n\x1a"
_FILE_HEADER = struct.Struct("<8sII")
FIRST_RECORD = _FILE_HEADER.size


class BadRecordError(DamageAtError):
    """In a log, where it may be only a write that never finished."""


@dataclass(slots=True)
class Block:
    """A run of records. Ticks come late, so both ends of its times are kept."""

    offset: int
    first_row: int
    events: int
    least_time: int
    greatest_time: int
    # Whatever times a reader wants, as when it holds an event.
    must_be_read: bool = False


def segment_path(folder: Path, number: int) -> Path:
    return folder / f"{number:012}.log"


class Segment:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.number = int(path.stem)
        with path.open("rb") as file:
            start = file.read(FIRST_RECORD + HEADER_SIZE)
            self.size = file.seek(0, os.SEEK_END)
        magic, version, self.salt = _FILE_HEADER.unpack_from(start.ljust(FIRST_RECORD, b"\0"))
        if magic != _FILE_MAGIC or not version:
            raise BadRecordError(path, 0)
        if version != FORMAT_VERSION:
            raise too_new(path, f"format version {version}")
        opening = checked_header(start, FIRST_RECORD, self.salt)
        if opening is None or opening.kind != RecordKind.STATE:
            raise BadRecordError(path, FIRST_RECORD)
        self.opening = opening
        self.first_data = FIRST_RECORD + record_size(opening)
        self._blocks: list[Block] | None = None

    @staticmethod
    def create(folder: Path, number: int, state: LogState) -> Segment:
        path, salt, payload = segment_path(folder, number), int.from_bytes(os.urandom(4)), state.pack()
        place = len(state.history), state.next_row, state.commit_time
        header = Header(crc32(payload), 0, len(payload), RecordKind.STATE, 0, 0, *place, 0, *NO_TIMES)
        write_whole(path, _FILE_HEADER.pack(_FILE_MAGIC, FORMAT_VERSION, salt) + pack_header(header, salt) + payload)
        segment = Segment(path)
        segment.start_index()
        return segment

    @property
    def data_size(self) -> int:
        """Without the opening state, which may by itself be larger than a small segment's limit."""
        return self.size - self.first_data

    @property
    def index_path(self) -> Path:
        return self.path.with_suffix(".index")

    def block(self, offset: int, wanted_bytes: int) -> memoryview:
        """About that many bytes, and at least a record's. They are not verified."""
        with self._opened(offset) as file:
            first = checked_header(os.pread(file, HEADER_SIZE, offset), 0, self.salt)
            size = max(wanted_bytes, HEADER_SIZE if first is None else record_size(first))
            return memoryview(os.pread(file, min(size, self.size - offset), offset))

    def records(self, offset: int, wanted_bytes: int) -> Iterator[tuple[Header, memoryview]]:
        """Whole verified records from an offset: about that many bytes of them, and at least one."""
        view, at = self.block(offset, wanted_bytes), 0
        while at == 0 or at + HEADER_SIZE <= len(view):
            header = checked_header(view, at, self.salt)
            if header is None:
                raise BadRecordError(self.path, offset + at)
            end = at + record_size(header)
            if at and end > len(view):
                return
            if end > len(view) or crc32(view[at + HEADER_SIZE : end]) != header.body_checksum:
                raise BadRecordError(self.path, offset + at)
            yield header, view[at:end]
            at = end

    def scan(self) -> Iterator[tuple[Header, memoryview]]:
        """Every record, indexing them as it goes."""
        offset, row = FIRST_RECORD, self.opening.first_row
        self.start_index()
        while offset < self.size:
            for header, record in self.records(offset, 4 << 20):
                if header.first_row != row:  # A sound record in the wrong place.
                    raise BadRecordError(self.path, offset)
                self.note(header, offset)
                offset, row = offset + len(record), row + header.rows
                yield header, record

    def was_synced_past(self, offset: int) -> bool:
        """Whether a later record vouches that the bytes at this offset had reached the disk."""
        with self.path.open("rb") as file:
            file.seek(offset)
            rest = file.read()
        at = -1
        while (at := rest.find(MAGIC, at + 1)) >= 0:
            if (header := checked_header(rest, at, self.salt)) and header.synced > offset:
                return True
        return False

    def start_index(self) -> None:
        self._blocks = [Block(self.first_data, self.opening.first_row, self.opening.events, *NO_TIMES)]

    def note(self, header: Header, offset: int) -> None:
        blocks = self.blocks()
        block = blocks[-1]
        is_event = header.kind >= FIRST_EVENT_KIND
        if offset - block.offset >= BLOCK_BYTES:
            blocks.append(block := Block(offset, header.first_row, header.events - is_event, *NO_TIMES))
        if header.least_time < block.least_time:
            block.least_time = header.least_time
        if header.greatest_time > block.greatest_time:
            block.greatest_time = header.greatest_time
        block.must_be_read |= is_event

    def blocks(self) -> list[Block]:
        """The index file is only a cache, and is rebuilt from the segment if it does not fit."""
        if self._blocks is None:
            with suppress(OSError, DamageError):
                self._blocks = self.stored_index()
        if self._blocks is None:
            try:
                for _ in self.scan():
                    pass
            except BadRecordError:
                # Readers must run into the damage rather than skip it, and can still read up to it.
                last = self.blocks()[-1]
                last.greatest_time, last.least_time, last.must_be_read = *NO_TIMES, True
        return self._blocks or []

    def stored_index(self) -> list[Block] | None:
        """None if it is of another file."""
        with distrusting(self.index_path):
            [(salt, size, blocks)] = framed.read_frames(self.index_path, framed.INDEX)
            return [Block(*block) for block in blocks] if (salt, size) == (self.salt, self.size) else None

    def save_index(self) -> None:
        writer = framed.FramedWriter(self.index_path, framed.INDEX)
        try:
            writer.add([self.salt, self.size, [astuple(block) for block in self.blocks()]])
            writer.finish(durable=False)
        except OSError:
            writer.abandon()
            raise

    def remove(self) -> None:
        self.index_path.unlink(missing_ok=True)
        self.path.unlink(missing_ok=True)

    @contextmanager
    def _opened(self, offset: int) -> Iterator[int]:
        try:
            with self.path.open("rb", buffering=0) as file:
                yield file.fileno()
        except OSError as error:
            # One unreadable file fails the readers that need it, and not the stream with all its writers.
            if error.errno in (errno.EIO, errno.ENOENT):
                raise damage(f"{self.path} cannot be read at byte {offset} ({error.strerror})") from None
            raise
