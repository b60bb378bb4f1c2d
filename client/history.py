"""A stream's rows as results: its history, and then what comes."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from tickplant.client.result import Result
from tickplant.client.track import Rows, Start, Track, TruncatedError
from tickplant.query.kernel.arithmetic import Comparison
from tickplant.query.kernel.expression import Constant, Expression, Junction, Member, Reference
from tickplant.query.kernel.pipeline import Filter, rows_that_pass
from tickplant.transport.follower import Follower
from tickplant.tuples.column import Column, counting_column, extend_batch, omitted_column
from tickplant.tuples.convert import from_rows, from_values
from tickplant.tuples.errors import DefinitionError, PositionError
from tickplant.tuples.position import Position, parse_position_token
from tickplant.tuples.schema import COMMITTED_COLUMN, DELETED_COLUMN, ROW_COLUMN, Schema
from tickplant.tuples.types import BOOL, LONG, STRING, TIMESTAMP, Field, Type, find_field
from tickplant.tuples.values import to_cell

_BYTES_PER_BATCH = 1 << 20
# A TruncatedError's position: the row, the last truncation that it told of, and the first row that the reader ever had.
_RESTART = re.compile(r"t1\.(\d{1,18})\.(\d{1,18})\.(\d{1,18})")
_DETAILS = (Field(ROW_COLUMN, LONG), Field(COMMITTED_COLUMN, TIMESTAMP))
_DELETED = Field(DELETED_COLUMN, BOOL)
INCIDENT_FIELDS = (Field("time", TIMESTAMP), Field("row", LONG), Field("what", STRING))


class History:
    def __init__(
        self,
        start: int | str | None,
        from_time: Any,
        until_time: Any,
        symbols: Iterable[str] | str | None,
        details: bool,
        once: bool,
        on_news: Callable[[], None] = lambda: None,
    ) -> None:
        self._times = _to_time(from_time, "from_time"), _to_time(until_time, "until_time")
        self._symbols = None if symbols is None else [symbols] if isinstance(symbols, str) else list(map(str, symbols))
        self._details = details
        # Taken from the track and not yet handed over.
        self._read: list[Rows] = []
        self._stopped_at: Position | None = None
        options = {"from_time": self._times[0], "until_time": self._times[1], "symbols": self._symbols, "once": once}
        self._on_news = on_news
        restart = _RESTART.fullmatch(start) if isinstance(start, str) else None
        self.track = Track(int(restart[1]) if restart else _to_start(start), options, on_news)
        if restart:
            self.track.known_until, self.track.held_from = int(restart[2]), int(restart[3])
        self.follower = self.track.follower

    def fields(self, with_deletes: bool) -> tuple[Field, ...]:
        schema = self.track.newest
        assert schema is not None
        return schema.fields + _DETAILS * self._details + (_DELETED,) * (with_deletes and bool(schema.key))

    @property
    def position(self) -> Position:
        return self._stopped_at or self.track.position

    def go_on(self) -> bool:
        """After a TruncatedError, which every poll would otherwise raise again.

        Rows that were not handed over may be among the removed, and must be asked for again. It then returns false,
        and has a new follower, which raises the error again if rows that were handed over are concerned.
        """
        old, place = self.track, self.position
        old.taken_back = self._stopped_at = None
        if not self._read:
            return True
        self._read = []
        self.track = Track([place] if place.identity else old.start, old.options, self._on_news)
        self.track.held_from, self.follower = old.held_from, self.track.follower
        return False

    def poll_started(self) -> bool | None:
        if self.track.schema is None:
            self.track.take()
        return self.track.schema is not None or None

    def poll(self) -> Result | None:
        """The rows that have arrived, if any have."""
        track = self.track
        self._stop_if_truncated(track.position)
        while self._read or (self.follower.has_news and not track.has_ended):
            before, size = track.position, 0
            # A link's error waits until the rows before it have been handed over.
            while size < _BYTES_PER_BATCH and (self.follower.items or not (self._read or track.has_ended)):
                if (more := track.take()) is None:
                    break
                self._read += more
                size += sum(len(rows.payload) for rows in more)
                self._stop_if_truncated(before)
            batch, self._read = self._read, []
            if batch and len(result := self._result(batch)):
                return result
        if track.has_ended:
            raise StopIteration
        return None

    def poll_whole(self) -> Result | None:
        while not self.track.has_ended and (more := self.track.take()) is not None:
            self._read += more
            self._stop_if_truncated(self.track.position)
        return self._result(self._read) if self.track.has_ended else None

    def _stop_if_truncated(self, handed_over: Position) -> None:
        if (first := self.track.taken_back) is not None:
            self._stopped_at = self._stopped_at or handed_over
            first = min(first, self._read[0].first_row) if self._read else first
            raise TruncatedError(
                f"the stream has been truncated, and rows that were read from number {first} on may be gone; "
                f"discard those, and start again from row {first}",
                first,
                f"t1.{first}.{self.track.known_until}.{self.track.held_from}",
            )

    def _result(self, batch: list[Rows]) -> Result:
        schema = self.track.newest
        assert schema is not None
        fields = self.fields(self._details or any(rows.is_delete for rows in batch))
        sieve = self._sieve(schema)

        def load() -> list[Column]:
            whole = [omitted_column(field.type, 0) for field in fields]
            for rows in batch:
                columns = rows.decode(schema.fields) + [
                    _describe(rows, field) for field in fields[len(schema.fields) :]
                ]
                extend_batch(whole, columns if sieve is None else rows_that_pass(columns, sieve))
            return whole

        # Only in a keyed stream does leaving a field out mean something other than null.
        sparse = bool(schema.key)
        if sieve is None:
            return Result(fields, sum(rows.size for rows in batch), load, [self.track.position], sparse=sparse)
        loaded = load()
        return Result(fields, loaded[0].size, lambda: loaded, [self.track.position], sparse=sparse)

    def _sieve(self, schema: Schema) -> Filter | None:
        """The stream has already refused a filter on a field that it lacks."""
        tests: list[Expression] = [
            Comparison(
                operator,
                Reference(TIMESTAMP, find_field(schema.fields, schema.time or "", "time")),
                Constant(TIMESTAMP, _cells([bound], TIMESTAMP)),
            )
            for operator, bound in zip((">=", "<"), self._times, strict=True)
            if bound is not None
        ]
        if self._symbols is not None:
            column = find_field(schema.fields, self.track.options["symbol_field"], "symbol")
            tests.append(Member(Reference(STRING, column), _cells(self._symbols, STRING)))
        return Filter(Junction(tests, False)) if tests else None


class Incidents:
    """What a stream has recorded about rows that it lost, or may have lost."""

    def __init__(self) -> None:
        self.follower = Follower(lambda: {"incidents": True})

    def poll(self) -> Result | None:
        while (item := self.follower.take()) is not None:
            if item[0][0] == "end":
                _, position, incidents = item[0]
                return Result(
                    INCIDENT_FIELDS, len(incidents), partial(from_rows, incidents, INCIDENT_FIELDS), [position]
                )
        return None


def _cells(values: list[Any], type_: Type) -> Column:
    return from_values(values, Field("", type_))


def _describe(rows: Rows, field: Field) -> Column:
    if field is _DELETED:
        return counting_column(BOOL, 1, 0, rows.size) if rows.is_delete else omitted_column(BOOL, rows.size)
    first, step = (rows.first_row, 1) if field.name == ROW_COLUMN else (rows.commit_time, 0)
    return counting_column(field.type, first, step, rows.size)


def _to_time(value: Any, setting: str) -> int | None:
    try:
        cell = to_cell(value, TIMESTAMP)
    except ValueError as error:
        raise DefinitionError(f"{setting}: {error}") from None
    return None if cell is None else int(cell)


def _to_start(start: Any) -> Start:
    if isinstance(start, str):
        return start if start == "now" else parse_position_token(start)
    if start is not None and not (hasattr(start, "__index__") and 0 <= start < 1 << 63):
        raise PositionError(f"start is a row number from 0, a position or 'now'; got {start!r}")
    return None if start is None else int(start)
