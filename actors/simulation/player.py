"""Which rows are due. It is given the time, and knows of no clock or socket."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from tickplant.project.simulation.sbfs import Pace
from tickplant.tuples import convert
from tickplant.tuples.column import Column, counting_column
from tickplant.tuples.controls import PUBLISHER, runs
from tickplant.tuples.encoding import page_end
from tickplant.tuples.errors import DefinitionError
from tickplant.tuples.limits import MAX_PUBLISHERS_WITH_CURSOR
from tickplant.tuples.types import TIMESTAMP, Field

# After a stall it makes up at most this much, and the rest of the schedule moves later.
MAX_CATCH_UP_NS = 10**9
NO_TIME = -(1 << 63)
_AT_ONCE = -1
_OMITTED = 2

Columns = dict[str, Column]


@dataclass(frozen=True)
class Piece:
    """Some of a feed's rows, of which `first` is the number."""

    first: int
    size: int
    # From a start and a stop within the piece, and the present time.
    cut: Callable[[int, int, int], Columns]
    # For each row, in nanoseconds, or NO_TIME.
    times: Any = None


class Feed(Protocol):
    fields: tuple[Field, ...]
    # The column that moves on with each loop, and the one that marks deletes.
    time: str | None
    deletes: str | None

    def pieces(self, start: int) -> Iterator[Piece]: ...


class Place(NamedTuple):
    """Kept in streams' logs. Add to it only at the end."""

    sent: int = 0
    # The feed's next row, and how many have been sent since it last began.
    row: int = 0
    sent_in_loop: int = 0
    # How far the loops so far have moved the times on.
    shift: int = 0
    # The first time and the greatest in this loop, as the feed gave them.
    first_time: int = NO_TIME
    last_time: int = NO_TIME


class Delivery(NamedTuple):
    """One batch, and the place after it."""

    columns: Columns
    is_delete: bool
    place: Place


class Player:
    def __init__(
        self,
        feed: Feed,
        pace: Pace,
        place: Place,
        rows: int | None = None,
        loops: bool = False,
        stamp: Sequence[str] = (),
    ) -> None:
        self.place = place
        self._feed, self._pace, self._rows, self._loops, self._stamp = feed, pace, rows, loops, stamp
        self._pieces = feed.pieces(place.row)
        self._piece: Piece | None = None
        self._taken = 0
        # For each row of the piece, the greatest time up to it, since a late tick goes out as soon as its turn comes.
        self._reached: Any = None
        # When the first row was due, and its count or time.
        self._origin: int | None = None
        self._first: int | None = None
        self._stamped = 0

    def next_at(self, now: int) -> int | None:
        """When the next row is due, in nanoseconds on a clock that never goes back. None once all are sent."""
        if not self._load():
            return None
        if self._origin is None:
            self._origin = now
        if (offset := self._offset(self._taken)) == _AT_ONCE:
            return now
        self._origin = max(self._origin, now - MAX_CATCH_UP_NS - offset)
        return self._origin + offset

    def due(self, now: int, wall_time: int) -> list[Delivery]:
        """A piece's worth at most."""
        if (at := self.next_at(now)) is None or at > now:
            return []
        piece, start, origin = self._piece, self._taken, self._origin
        assert piece is not None and origin is not None
        most = piece.size if self._rows is None else min(piece.size, start + self._rows - self.place.sent)
        stop = bisect_right(range(most), now - origin, start, key=self._offset)
        columns = piece.cut(start, stop, wall_time)
        if self.place.shift and self._feed.time in columns.keys() - self._stamp:
            assert self._feed.time is not None
            columns[self._feed.time] = _shifted(columns[self._feed.time], self.place.shift, self._feed.time)
        return [self._deliver(piece, page, is_delete, wall_time) for page, is_delete in self._pages(columns)]

    def _offset(self, index: int) -> int:
        """How long after the first row that one of the piece is due."""
        if self._pace.rate:
            mark, unit = self.place.sent + index - self._taken, 1e9 / self._pace.rate
        elif self._pace.speed and (time := int(self._reached[index])) != NO_TIME:
            mark, unit = time + self.place.shift, 1 / self._pace.speed
        else:
            return _AT_ONCE
        return round((mark - (self._first or 0)) * unit)

    def _load(self) -> bool:
        if self._rows is not None and self.place.sent >= self._rows:
            return False
        while self._piece is None or self._taken == self._piece.size:
            self._piece, self._taken = next(self._pieces, None), 0
            if self._piece is not None:
                self._begin(self._piece)
            elif self._loops and self.place.sent_in_loop:
                self.place = Place(self.place.sent, shift=self.place.shift + _period(self.place))
                self._pieces = self._feed.pieces(0)
            else:
                return False
        return True

    def _begin(self, piece: Piece) -> None:
        if self._pace.rate and self._first is None:
            self._first = self.place.sent
        if piece.times is None:
            return
        self._reached = np.maximum.accumulate(np.maximum(piece.times, self.place.last_time))
        if len(known := self._reached[self._reached != NO_TIME]):
            if self._first is None:
                self._first = int(known[0]) + self.place.shift
            if self.place.first_time == NO_TIME:
                self.place = self.place._replace(first_time=int(known[0]))

    def _pages(self, columns: Columns) -> Iterator[tuple[Columns, bool]]:
        names, values, marks = list(columns), list(columns.values()), self._feed.deletes
        for is_delete, run in runs([*values, columns[marks]]) if marks else [(False, values)]:
            start, size = 0, run[0].size
            while start < size:
                stop = min(
                    page_end(run, start), start + MAX_PUBLISHERS_WITH_CURSOR if PUBLISHER.name in names else size
                )
                page = run if stop - start == size else [column.slice(start, stop) for column in run]
                yield dict(zip(names, page, strict=False)), is_delete
                start = stop

    def _deliver(self, piece: Piece, page: Columns, is_delete: bool, wall_time: int) -> Delivery:
        size, place = next(iter(page.values())).size, self.place
        if self._stamp and not is_delete:
            # No two alike, or rows with a stamp in their key would replace each other.
            first = max(wall_time, self._stamped)
            page |= {name: counting_column(TIMESTAMP, first, 1, size) for name in self._stamp}
            self._stamped = first + size
        self._taken += size
        self.place = place._replace(
            sent=place.sent + size,
            row=piece.first + self._taken,
            sent_in_loop=place.sent_in_loop + size,
            last_time=NO_TIME if piece.times is None else int(self._reached[self._taken - 1]),
        )
        return Delivery(page, is_delete, self.place)


def _period(place: Place) -> int:
    """The rows' span and one average gap, so that a loop's first row does not fall on the last one before it."""
    if not (span := place.last_time - place.first_time):
        return 10**9
    return span + max(span // (place.sent_in_loop - 1), 1)


def _shifted(column: Column, shift: int, name: str) -> Column:
    times, states = np.frombuffer(convert.to_buffer(column), np.int64), column.states()
    if max(int(times.max()), 0) + shift >= 1 << 63:
        raise DefinitionError(f"looping has carried {name!r} past the year 2262; stamp that column, or give rows")
    marks = None if states is None else np.frombuffer(states, np.uint8)
    shifted = convert.from_buffer(times + shift, marks, TIMESTAMP)
    if marks is not None:
        convert.omit(shifted, (marks == _OMITTED).view(np.uint8))
    return shifted
