"""Changes read from a stream's log, in which every write is one."""

from bisect import bisect_left
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import Any

import numpy as np
import pyarrow as pa

from tickplant.actors.spool.facts import facts_of, rows_per_page
from tickplant.actors.spool.outbox import Mark
from tickplant.actors.spool.sources import RECREATED, Notice, Unusable
from tickplant.client.track import Event, Rows, Start, Track
from tickplant.client.wire import Wire
from tickplant.project.spool.mapping import Mapping
from tickplant.project.spool.settings import BEGINNING, NOW
from tickplant.storage.record import RecordKind
from tickplant.tuples.column import extend_batch, omitted_column
from tickplant.tuples.errors import PositionError
from tickplant.tuples.position import Position, parse_position_token
from tickplant.tuples.schema import Schema
from tickplant.tuples.times import format_timestamp

# Between two commits, which bounds a file and the time for which one subscriber's backlog delays the rest.
FACTS_PER_TURN = 1_000_000
_BYTES_PER_PAGE = 8 << 20


class Log:
    def __init__(self, url: str, stream: str, timeout: float) -> None:
        self._url, self._stream, self._timeout = url, stream, timeout

    def read(self, track: Track) -> Generator[list[Rows | Event], None, None]:
        """The first message is the welcome, which holds nothing and gives the track its position."""
        with closing(Wire(self._url, f"stream/{self._stream}")) as wire:
            wire.link.begin(track.follower, self._timeout)
            while not track.has_ended:
                yield wire.wait_for(track.take_with_events) or []

    def place(self, start: Start) -> Position:
        with closing(self.read(track := Track(start, {"once": True}))) as messages:
            next(messages)
        return track.position

    def place_at(self, commit_time: int) -> Position:
        """Just before the first row that was stored at that time or later."""
        first, end = self.place(None).row, self.place(NOW).row
        row = first + bisect_left(range(first, end), True, key=lambda row: self._is_stored_since(row, commit_time))
        if row == first > 0:
            raise PositionError(
                f"retention has removed the rows before row {first}, which may be from that time; start from that row"
            )
        return self.place(row)

    def _is_stored_since(self, row: int, commit_time: int) -> bool:
        with closing(self.read(Track(row, {"once": True}))) as messages:
            times = (each.commit_time for message in messages for each in message if isinstance(each, Rows))
            return next(times, commit_time) >= commit_time


class LogSource:
    def __init__(self, log: Log, mapping: Mapping, end: Position) -> None:
        self._log, self._mapping, self.end = log, mapping, Mark((end,))

    def find(self, start: str) -> Mark:
        if start == NOW:
            return self.end
        return Mark((self._log.place(None if start == BEGINNING else parse_position_token(start)),))

    def changes(self, since: Mark) -> Iterator[pa.RecordBatch | Notice | Unusable | Mark]:
        """All stop at the same end, so subscribers who have caught up share one reading from then on."""
        end, mapping = self.end.places[0], self._mapping
        if since.copy is not None or since.places[0].identity != end.identity:
            raise PositionError(RECREATED)
        track, page, facts = Track(list(since.places), {"once": True}), _Page(mapping), 0
        reached: Position | None = None
        with closing(self._log.read(track)) as messages:
            for message in messages:
                for item in message:
                    if item.first_row >= end.row if isinstance(item, Rows) else item.position.events > end.events:
                        break
                    if isinstance(item, Rows):
                        facts += item.size * len(mapping.values)
                        if page.add(item):
                            yield from page.take()
                    elif item.kind == RecordKind.TRUNCATE and track.taken_back is not None:
                        # Files end here, so that each is wholly from before the truncation or from after it.
                        yield from page.take()
                        yield _truncation(mapping.source, track.schema, item.body)
                        yield Mark((item.position,))
                        return
                if (track.row, track.position.events) >= (end.row, end.events):
                    # A position that was asked for may lie past an end that was noted a moment earlier.
                    reached = max(since.places[0], end, key=lambda place: (place.row, place.events))
                    break
                if facts >= FACTS_PER_TURN:
                    break
        yield from page.take()
        yield Mark((reached or track.position,))


class _Page:
    """Gathers records, which may have one row each, until they are worth working on as columns."""

    def __init__(self, mapping: Mapping) -> None:
        self._mapping, self._fields, self._rows = mapping, mapping.fields, rows_per_page(mapping)
        self._values = {field.name for field in mapping.values}
        self._clear()

    def add(self, rows: Rows) -> bool:
        """Says whether it is full. A message class with none of the values holds no facts."""
        if rows.is_delete or any(field.name in self._values for field in rows.shape.fields):
            extend_batch(self._columns, rows.decode(self._fields))
            self._is_deleted += bytes([rows.is_delete]) * rows.size
            self._bytes += len(rows.payload)
        return len(self._is_deleted) >= self._rows * 0.75 or self._bytes >= _BYTES_PER_PAGE

    def take(self) -> Iterator[pa.RecordBatch | Unusable]:
        columns, is_deleted = self._columns, np.frombuffer(self._is_deleted, bool)
        self._clear()
        for start in range(0, len(is_deleted), self._rows):
            stop = min(start + self._rows, len(is_deleted))
            part = [column.slice(start, stop) for column in columns]
            facts, unusable = facts_of(part, self._mapping, is_deleted[start:stop])
            yield facts
            if unusable:
                yield Unusable(unusable)

    def _clear(self) -> None:
        self._columns = [omitted_column(field.type, 0) for field in self._fields]
        self._is_deleted, self._bytes = bytearray(), 0


def _truncation(source: str, schema: Schema | None, body: dict[str, Any]) -> Notice:
    if (time := body.get("from_time")) is None:
        what = f"its changes from row {body['from_row']} on"
    elif schema is None or schema.key or schema.time is None:
        what = f"the changes that it stored from {format_timestamp(time)} on"
    else:
        what = f"its rows with a {schema.time} from {format_timestamp(time)} on"
    return Notice(f"{source} was truncated, which withdraws {what}; earlier files may hold some of those")
