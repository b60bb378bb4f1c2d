"""Reads a log from a position on, passing over what a time range or a set of symbols rules out."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass

import msgpack
from zlib_ng.zlib_ng import crc32

from tickplant.storage.log import Log
from tickplant.storage.record import FIRST_EVENT_KIND, HEADER_SIZE, NO_TIMES, Header, pack_header
from tickplant.storage.runs import sound_rows
from tickplant.storage.segment import BLOCK_BYTES, BadRecordError, Segment
from tickplant.tuples.decoding import mentions
from tickplant.tuples.errors import PositionError
from tickplant.tuples.limits import PAGE_BYTES
from tickplant.tuples.position import Position


@dataclass(frozen=True, slots=True)
class Sieve:
    """Passes every record that may hold a wanted row. The follower picks out the rows."""

    from_time: int | None = None
    until_time: int | None = None
    symbols: frozenset[bytes] | None = None
    # The field that holds them, if not the one that the newest schema names.
    symbol_field: str | None = None

    def excludes_times(self, least: int, greatest: int) -> bool:
        too_early = self.from_time is not None and greatest < self.from_time
        return too_early or (self.until_time is not None and least >= self.until_time)


class Reader:
    def __init__(self, log: Log, start: Position, sieve: Sieve | None = None) -> None:
        log.state.check_position(start)
        self._log = log
        self._sieve = sieve
        self.row, self.events = start.row, start.events
        self._check_retained()
        place = (start.row, start.events)
        found = bisect_right(log.segments, place, key=lambda each: (each.opening.first_row, each.opening.events))
        self._segment = log.segments[max(found - 1, 0)]
        blocks = self._segment.blocks()
        self._offset = blocks[
            max(bisect_right(blocks, place, key=lambda each: (each.first_row, each.events)) - 1, 0)
        ].offset

    @property
    def is_at_end(self) -> bool:
        return (self.row, self.events) == (self._log.state.next_row, len(self._log.state.history))

    @property
    def position(self) -> Position:
        return Position(self._log.state.identity, self._log.state.incarnation_at(self.events), self.events, self.row)

    def read(self) -> bytes | memoryview:
        """The next records. Each call does a bounded amount of work, so it may find none. The first record may
        begin before the start."""
        log, latest = self._log, self._log.latest
        if (latest.segment, latest.offset) == (self._segment.number, self._offset) and self._sieve is None:
            self._offset += len(latest.records)
            is_new = not self.is_at_end
            self.row, self.events = log.state.next_row, len(log.state.history)
            return latest.records if is_new else b""
        if self.is_at_end:
            self._segment, self._offset = log.segments[-1], log.segments[-1].size
            return b""
        if self._segment.number < log.segments[0].number:
            self._check_retained()
            self._enter(log.segments[0])
        elif self._offset >= self._segment.size:
            following = log.segments[self._segment.number + 1 - log.segments[0].number]
            if following.opening.first_row != self.row:
                raise BadRecordError(self._segment.path, self._segment.size)
            self._enter(following)
        if self.events < self._segment.opening.events:
            return self._trimmed_event()
        if self._sieve is not None:
            self._skip_blocks(self._sieve)
        if self._offset >= self._segment.size:
            return b""
        plain = None if self._sieve is not None else self._read_plain_rows()
        return self._read_block() if plain is None else plain

    def _enter(self, segment: Segment) -> None:
        self._segment, self._offset = segment, segment.first_data

    def _check_retained(self) -> None:
        if self.row < (first := self._log.segments[0].opening.first_row):
            raise PositionError(
                f"rows {self.row} to {first - 1} have been removed by retention; start from row {first}"
            )

    def _trimmed_event(self) -> bytes:
        """An event that came after the last row of a removed segment."""
        event = self._log.state.history[self.events]
        self.events += 1
        payload = msgpack.packb(event.body)
        place = self.events, event.row, event.commit_time
        header = Header(crc32(payload), 0, len(payload), event.kind, 0, 0, *place, 0, *NO_TIMES)
        return pack_header(header, 0) + bytes(payload)

    def _skip_blocks(self, sieve: Sieve) -> None:
        """Never the last of a segment, whose records show where the segment ends."""
        blocks = self._segment.blocks()
        at = bisect_right(blocks, self._offset, key=lambda block: block.offset) - 1
        for block, following in zip(blocks[at:], blocks[at + 1 :], strict=False):
            if block.must_be_read or not sieve.excludes_times(block.least_time, block.greatest_time):
                break
            self._offset, self.row = following.offset, max(self.row, following.first_row)

    def _read_plain_rows(self) -> bytes | memoryview | None:
        """The usual case, in compiled code. None if the first record is of any other sort."""
        block = self._segment.block(self._offset, PAGE_BYTES)
        spans, size, self.row = sound_rows(block, self._segment.salt, self.row)
        self._offset += size
        parts = [block[start:end] for start, end in spans]
        return None if not size else parts[0] if len(parts) == 1 else b"".join(parts)

    def _read_block(self) -> bytes:
        wanted: list[memoryview] = []
        try:
            for header, record in self._segment.records(self._offset, BLOCK_BYTES):
                if header.first_row > self.row:
                    raise BadRecordError(self._segment.path, self._offset)
                self._offset += len(record)
                if header.kind >= FIRST_EVENT_KIND and header.events > self.events:
                    self.events = header.events
                    wanted.append(record)
                elif header.first_row + header.rows > self.row:
                    self.row = header.first_row + header.rows
                    if self._sieve is None or self._passes(self._sieve, header, record):
                        wanted.append(record)
        except BadRecordError:
            if not wanted:  # Otherwise the sound records go first, and the next call meets the damage.
                raise
        return b"".join(wanted)

    def _passes(self, sieve: Sieve, header: Header, record: memoryview) -> bool:
        if sieve.excludes_times(header.least_time, header.greatest_time):
            return False
        if sieve.symbols is None:
            return True
        state = self._log.state
        fields = state.schema_at(header.events).classes[header.class_index].fields
        name = sieve.symbol_field or state.schema.symbol
        for column, field in enumerate(fields):
            if field.name == name:
                return mentions(record[HEADER_SIZE + header.meta_size :], fields, column, sieve.symbols)
        return False
