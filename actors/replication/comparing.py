"""Whether a target holds what its source says that it should, a record at a time."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from hashlib import sha256
from itertools import chain, dropwhile, zip_longest
from typing import Any, NamedTuple

from tickplant.actors.replication.cursor import Cursor
from tickplant.actors.replication.ends import End
from tickplant.actors.replication.selection import Selection
from tickplant.actors.replication.target import holds
from tickplant.actors.replication.translation import Route, Runs, Translated, by_record, columns_of, end_of, routes
from tickplant.client.standing import Standing
from tickplant.client.track import Event, Start, Track
from tickplant.client.wire import Wire
from tickplant.project.replication.mapping import Mapping
from tickplant.project.replication.spec import ReplicationSpec
from tickplant.storage.record import RecordKind
from tickplant.transport.link import DEFAULT_TIMEOUT_SECONDS
from tickplant.tuples.column import counting_column, extend_batch
from tickplant.tuples.convert import to_dicts, to_values
from tickplant.tuples.decoding import decode
from tickplant.tuples.schema import Schema
from tickplant.tuples.types import LONG


class Record(NamedTuple):
    """A source's record as the target should hold it, or a target's as it does. Both are in the target's schema."""

    # The source's row after it, by which the two are matched.
    source_end: int
    runs: Runs
    route: Route
    batch: Translated

    def rows(self) -> list[tuple[int, dict[str, Any]]]:
        """Each with its number in its own stream."""
        numbers = [counting_column(LONG, 0, 1, 0)]
        for run in self.runs:
            extend_batch(numbers, [counting_column(LONG, run.first_row, 1, run.size)])
        kept = self.route.wanted(columns_of(self.runs, self.route.source_fields) + numbers)[-1]
        values = to_dicts(decode(self.batch.payload, self.route.fields), self.route.fields, sparse=True)
        return list(zip(to_values(kept, LONG), values, strict=True))


class Reading:
    """One stream's records, up to the end that it has when it is asked."""

    def __init__(self, end: End, start: Start, options: dict[str, Any]) -> None:
        self._wire, self._track = Wire(end.url, f"stream/{end.stream}"), Track(start, options | {"once": True})
        self._wire.link.begin(self._track.follower, DEFAULT_TIMEOUT_SECONDS)
        # The first row of a promoted target that is not a copy, once the reading has ended there.
        self.first_own_row: int | None = None

    def begin(self) -> int:
        self._wire.wait_for(self._track.take)
        return self._track.row

    def records(self, target: Schema, mapping: Mapping, selection: Selection, is_target: bool) -> Iterator[Record]:
        track = self._track

        def routes_for(schema: Schema | None) -> list[Route]:
            assert schema is not None and track.newest is not None
            if not holds(target, mapping.apply(schema)):
                return []
            return routes(schema, track.newest, target, mapping, selection)

        ways = routes_for(track.schema)
        while not track.has_ended:
            for item in by_record(self._wire.wait_for(track.take_with_events) or ()):
                if isinstance(item, Event):
                    ways = routes_for(Schema.from_wire(item.body)) if item.kind == RecordKind.SCHEMA else ways
                elif not ways:
                    raise UnfitError(item[0].first_row)
                elif batch := (route := ways[item[0].class_index]).translate(item):
                    if not is_target:
                        yield Record(end_of(item), item, route, batch)
                    elif cursor := Cursor.of_record(item[0].meta):
                        yield Record(cursor.row, item, route, batch)
                    else:
                        self.first_own_row = item[0].first_row
                        return

    def close(self) -> None:
        self._wire.close()


class UnfitError(Exception):
    """A row is of a schema that the target did not hold when it was looked at."""


class Comparison:
    def __init__(self, source: End, target: End, mapping: Mapping, selection: Selection) -> None:
        self._source, self._target, self._mapping, self._selection = source, target, mapping, selection
        self.rows = self.from_row = 0
        self.source_checksum, self.target_checksum = sha256(), sha256()

    def first_difference(self, source: Standing, target: Standing, cursor: Cursor) -> str | None:
        """Among the source's rows up to `source.end`. What retention has removed at either end is not compared."""
        start = cursor.first_row if cursor.first_row > source.first_row else None
        with (
            closing(Reading(self._source, start, self._selection.options)) as theirs,
            closing(Reading(self._target, None, {})) as ours,
        ):
            self.from_row = first = theirs.begin()
            is_trimmed = ours.begin() > 0
            wanted = theirs.records(target.schema, self._mapping, self._selection, False)
            plain = Mapping([], ""), Selection(ReplicationSpec(), target.schema)
            held: Iterator[Record] = dropwhile(
                lambda each: each.source_end <= first, ours.records(target.schema, *plain, True)
            )
            try:
                if is_trimmed:
                    held, wanted = self._from_first_held(held, wanted, cursor)
                difference = self._compare(wanted, held, source.end.row, target.schema)
            except UnfitError as error:
                return f"the target's schema does not hold the source's row {error.args[0]}"
            if difference is None and ours.first_own_row is not None:
                return f"the target has been promoted, and its rows from {ours.first_own_row} on are its own"
            return difference

    def _from_first_held(
        self, held: Iterator[Record], wanted: Iterator[Record], cursor: Cursor
    ) -> tuple[Iterator[Record], Iterator[Record]]:
        oldest = next(held, None)
        gone_until = cursor.row if oldest is None else oldest.source_end - 1
        return chain([oldest] if oldest else [], held), dropwhile(lambda each: each.source_end <= gone_until, wanted)

    def _compare(self, wanted: Iterator[Record], held: Iterator[Record], until: int, schema: Schema) -> str | None:
        for theirs, ours in zip_longest(wanted, held):
            if min(each.source_end for each in (theirs, ours) if each is not None) > until:
                break
            if theirs is not None and not self.rows:
                self.from_row = theirs.runs[0].first_row
            one, other = _checksum(theirs), _checksum(ours)
            difference = None if one == other else _difference(theirs, ours, schema)
            self.source_checksum.update(one)
            # The same rows can be encoded in more than one way.
            self.target_checksum.update(other if difference else one)
            if difference:
                return difference
            self.rows += theirs.batch.rows
        return None


def _difference(theirs: Record | None, ours: Record | None, schema: Schema) -> str | None:
    if theirs is not None and (ours is None or ours.source_end > theirs.source_end):
        ours = None
    elif ours is not None and (theirs is None or ours.source_end < theirs.source_end):
        theirs = None
    for wanted, held in zip_longest(theirs.rows() if theirs else (), ours.rows() if ours else ()):
        if held is None:
            return f"the target lacks the source's row {wanted[0]}: {_shown(wanted[1])}"
        if wanted is None:
            return f"the source lacks the target's row {held[0]}: {_shown(held[1])}"
        assert theirs is not None and ours is not None
        place = f"the source's row {wanted[0]} is the target's row {held[0]}"
        if (one := _kind(theirs, schema)) != (other := _kind(ours, schema)):
            return f"{place}, but {one} there and {other} here"
        for field in theirs.route.fields:
            # By their text, which tells a NaN from another value and not from itself, and 0.0 from -0.0.
            one, other = (repr(row[field.name]) if field.name in row else "omitted" for _, row in (wanted, held))
            if one != other:
                return f"{place}, but its {field.name} is {one[:200]} at the source and {other[:200]} at the target"
    return None


def _checksum(record: Record | None) -> bytes:
    if record is None:
        return b""
    checksum = sha256(b"%d %d %d " % (record.source_end, record.runs[0].is_delete, record.batch.class_index))
    checksum.update(record.batch.payload)
    return checksum.digest()


def _kind(record: Record, schema: Schema) -> str:
    return (
        f"{'a delete' if record.runs[0].is_delete else 'an upsert'} of {schema.classes[record.batch.class_index].name}"
    )


def _shown(row: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in row.items())[:300]
