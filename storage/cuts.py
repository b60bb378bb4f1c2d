"""Which rows a log's truncations have removed. The records stay as they are, and readers leave those rows out."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, groupby
from typing import Any, NamedTuple

from tickplant.storage.record import Header
from tickplant.tuples.convert import to_values
from tickplant.tuples.decoding import decode
from tickplant.tuples.schema import Schema
from tickplant.tuples.types import TIMESTAMP

# Beyond every time and every row.
NEVER = 1 << 63


class Truncation(NamedTuple):
    """A TRUNCATE that removed something."""

    # How many events the log holds, this one included.
    events: int
    from_time: int
    from_row: int
    # It removed no row before this one that was still there.
    first_removed: int

    @staticmethod
    def of(events: int, body: dict[str, Any]) -> "Truncation | None":
        first = body["first_removed"]
        if first is None:
            return None
        return Truncation(events, body.get("from_time", NEVER), body.get("from_row", NEVER), first)


class Cut(NamedTuple):
    """Of some record's rows, those at or past either bound are gone."""

    time: int = NEVER
    row: int = NEVER

    def touches(self, header: Header) -> bool:
        return header.greatest_time >= self.time or header.first_row + header.rows > self.row

    def kept_runs(self, header: Header, payload: memoryview, schema: Schema) -> list[tuple[int, int]]:
        """The first row of each run that is left, and the row after it."""
        row, end = header.first_row, min(header.first_row + header.rows, self.row)
        if row >= end:
            return []
        if header.greatest_time < self.time:
            return [(row, end)]
        runs, bound = [], self.time
        flags = [time is None or time < bound for time in times_of(header, payload, schema)[: end - row]]
        for is_kept, run in groupby(flags):
            first, row = row, row + len(list(run))
            if is_kept:
                runs.append((first, row))
        return runs


class Cuts:
    """A record is cut by all the truncations after it, which add up to one `Cut` however many they are."""

    def __init__(self, truncations: Sequence[Truncation]) -> None:
        self._events = [each.events for each in truncations]
        self._cuts = list(accumulate(reversed(truncations), _deepen, initial=Cut()))[::-1]

    def after(self, events: int) -> Cut:
        return self._cuts[bisect_right(self._events, events)]


def times_of(header: Header, payload: memoryview, schema: Schema) -> list[int | None]:
    fields, _, time_column = schema.roles[header.class_index]
    assert time_column is not None
    return to_values(decode(payload, fields)[time_column], TIMESTAMP)


def _deepen(cut: Cut, truncation: Truncation) -> Cut:
    return Cut(min(cut.time, truncation.from_time), min(cut.row, truncation.from_row))
