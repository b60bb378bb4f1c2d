"""Working out what a truncation would remove from a log, and whether it may."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from tickplant.storage import framed
from tickplant.storage.cuts import NEVER, Cut, Cuts, times_of
from tickplant.storage.reaches import NO_REACH, Reach, read_reaches
from tickplant.storage.record import HEADER_SIZE, NO_TIMES, Header, RecordKind
from tickplant.storage.segment import Block, Segment
from tickplant.storage.state import LogState
from tickplant.tuples.errors import WriteError
from tickplant.tuples.times import format_timestamp

# Each reader's welcome lists those that lie ahead of it, and must fit in a message's head.
MAX_TRUNCATIONS = 20_000
_NO_TIME = NO_TIMES[1]


class _Span(NamedTuple):
    segment: Segment
    block: Block
    end_offset: int
    end_events: int

    def records(self) -> Iterator[tuple[Header, memoryview]]:
        """Those that hold rows, with their payloads."""
        offset = self.block.offset
        while offset < self.end_offset:
            for header, record in self.segment.records(offset, self.end_offset - offset):
                offset += len(record)
                if header.rows:
                    yield header, record[HEADER_SIZE + header.meta_size :]


class Survey:
    """The rows that retention and earlier truncations have left."""

    def __init__(self, state: LogState, segments: Sequence[Segment]) -> None:
        self._state, self._segments = state, segments
        self._ahead = state.truncations_after(segments[0].opening.events)
        self._cuts = Cuts(self._ahead)
        # Deletes and partial rows carry nothing but their key.
        self._goes_by_commit = bool(state.schema.key) or state.schema.time is None

    def plan(self, request: Any, reaches: Sequence[Reach]) -> dict[str, Any]:
        """The body of the TRUNCATE."""
        name, value = self._checked(request)
        body = {name: value}
        if name == "from_time":
            latest = max([each.greatest_time for each in reaches], default=_NO_TIME)
            if latest > _NO_TIME and value <= latest:
                raise _reaches_into_base(reaches, f"truncate from a time after {format_timestamp(latest)}")
            if self._goes_by_commit:
                body = {"from_row": self._first_committed(value)}
        first = self._first_left(body["from_row"]) if "from_row" in body else self._first_at(value)
        if first is not None and first < (row := max([each.row for each in reaches], default=0)):
            raise _reaches_into_base(reaches, f"only rows from number {row:,} on can be removed")
        if first is not None and len(self._ahead) >= MAX_TRUNCATIONS:
            raise WriteError(
                f"the stream's rows have been truncated {MAX_TRUNCATIONS:,} times, which is the limit; "
                "let retention remove the older rows, or copy the rows to a new stream"
            )
        return body | {"first_removed": first}

    def reaches(self, folder: Path) -> dict[str, Reach]:
        """By the table's identity."""
        found = read_reaches(folder)
        for path in folder.glob("*.base"):
            if path.stem not in found:
                # It was stored by a release that kept no reach. Rows that are gone are taken not to have been early.
                gone = NO_REACH._replace(greatest_time=self._segments[0].opening.commit_time)
                with suppress(FileNotFoundError):
                    [(_, places, _, _)] = deque(framed.read_frames(path, framed.SNAPSHOT), maxlen=1)
                    row = max(place[3] for place in places if place[0] == self._state.identity)
                    found[path.stem] = self.extend(gone, "a table", row)
        return found

    def extend(self, reach: Reach, name: str, row: int) -> Reach:
        return Reach(name, max(reach.row, row), max(reach.greatest_time, self.greatest_time(reach.row, row)))

    def greatest_time(self, from_row: int, until_row: int) -> int:
        """Of the rows in that range, by the time that a truncation goes by."""
        best = _NO_TIME
        for span in self._spans_backwards(from_row, until_row):
            bound = min(span.block.greatest_time, self._cuts.after(span.end_events).time - 1)
            if not self._goes_by_commit and bound <= best:
                continue
            for header, payload in span.records():
                if header.first_row < until_row:
                    best = max(best, self._greatest_in(header, payload))
            if self._goes_by_commit and best > _NO_TIME:
                break
        return best

    def _checked(self, request: Any) -> tuple[str, int]:
        if type(request) is dict and len(request) == 1:
            [(name, value)] = request.items()
            if type(value) is int and name == "from_time" and -NEVER <= value < NEVER:
                return name, value
            if type(value) is int and name == "from_row":
                if 0 <= value <= self._state.next_row:
                    return name, value
                raise WriteError(
                    f"the stream has had {self._state.next_row:,} rows, so it cannot be truncated from row {value:,}"
                )
        raise WriteError("a truncation takes either from_time, in nanoseconds since 1970, or from_row, a row's number")

    def _first_left(self, row: int) -> int | None:
        for each in self._ahead:
            if each.from_row <= row:
                row = max(row, self._state.history[each.events - 1].row)
        return row if row < self._state.next_row else None

    def _first_at(self, time: int) -> int | None:
        for segment in self._segments:
            for span in self._spans(segment):
                block = span.block
                if not _may_hold(time, block.least_time, block.greatest_time, self._cuts.after(span.end_events)):
                    continue
                for header, payload in span.records():
                    if _may_hold(time, header.least_time, header.greatest_time, self._cuts.after(header.events)):
                        found = (row for row, each in self._timed_rows(header, payload) if each >= time)
                        if (first := next(found, None)) is not None:
                            return first
        return None

    def _first_committed(self, time: int) -> int:
        # A segment opens with the commit time of the last record before it.
        at = bisect_left(self._segments, time, key=lambda each: each.opening.commit_time)
        for segment in self._segments[max(at - 1, 0) :]:
            spans = self._spans(segment)
            for span in spans[max(bisect_left(spans, time, key=_first_commit_time) - 1, 0) :]:
                for header, _ in span.records():
                    if header.commit_time >= time:
                        return header.first_row
        return self._state.next_row

    def _greatest_in(self, header: Header, payload: memoryview) -> int:
        cut = self._cuts.after(header.events)
        if self._goes_by_commit:
            return header.commit_time if header.first_row < cut.row else _NO_TIME
        if not cut.touches(header):
            return header.greatest_time
        return max([time for _, time in self._timed_rows(header, payload)], default=_NO_TIME)

    def _timed_rows(self, header: Header, payload: memoryview) -> Iterator[tuple[int, int]]:
        cut = self._cuts.after(header.events)
        if header.kind == RecordKind.UPSERT and header.first_row < cut.row and header.least_time < cut.time:
            times = times_of(header, payload, self._state.schema_at(header.events))
            for row, time in enumerate(times, header.first_row):
                if time is not None and time < cut.time and row < cut.row:
                    yield row, time

    def _spans(self, segment: Segment) -> list[_Span]:
        blocks = segment.blocks()
        ends = [(each.offset, each.events) for each in blocks[1:]] + [(segment.size, len(self._state.history))]
        return [_Span(segment, block, *end) for block, end in zip(blocks, ends, strict=True) if block.offset < end[0]]

    def _spans_backwards(self, from_row: int, until_row: int) -> Iterator[_Span]:
        """The latest times are mostly at the end, and once they are found the index rules out the rest."""
        first = bisect_right(self._segments, from_row, key=lambda each: each.opening.first_row)
        for segment in reversed(self._segments[max(first - 1, 0) :]):
            yield from (span for span in reversed(self._spans(segment)) if span.block.first_row < until_row)


def _first_commit_time(span: _Span) -> int:
    return next(span.segment.records(span.block.offset, 0))[0].commit_time


def _may_hold(time: int, least: int, greatest: int, cut: Cut) -> bool:
    return greatest >= time and max(least, time) < cut.time


def _reaches_into_base(reaches: Sequence[Reach], remedy: str) -> WriteError:
    tables = ", ".join(sorted({each.name for each in reaches}))
    return WriteError(
        f"the truncation reaches into rows that retention has folded into the base snapshot of {tables}, from which "
        f"they cannot be taken out. Nothing was removed: {remedy}, or drop what is named and create it again afterwards"
    )
