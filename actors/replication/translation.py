"""A source's records as the target's batches: filtered, renamed and fitted, or else passed on as they are."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tickplant.actors.replication.selection import Selection
from tickplant.client.track import Event, Rows
from tickplant.project.replication.mapping import Mapping
from tickplant.query.kernel.pipeline import rows_that_pass
from tickplant.tuples.column import Column, extend_batch
from tickplant.tuples.encoding import encode
from tickplant.tuples.reshaping import Shape
from tickplant.tuples.schema import MessageClass, Schema
from tickplant.tuples.types import Field

# What truncations have left of one record.
Runs = list[Rows]


class Translated(NamedTuple):
    class_index: int
    rows: int
    payload: bytes | memoryview


def by_record(taken: Iterable[Rows | Event]) -> Iterator[Runs | Event]:
    runs: Runs = []
    for each in taken:
        if runs and not (isinstance(each, Rows) and each.header is runs[0].header):
            yield runs
            runs = []
        if isinstance(each, Rows):
            runs.append(each)
        else:
            yield each
    if runs:
        yield runs


def end_of(runs: Runs) -> int:
    return runs[-1].end_row


def columns_of(runs: Runs, fields: tuple[Field, ...]) -> list[Column]:
    columns = runs[0].decode(fields)
    for rows in runs[1:]:
        extend_batch(columns, rows.decode(fields))
    return columns


class Route:
    """From a class of the source, as it was at some time, to its class in the target."""

    def __init__(
        self, source: MessageClass, newest: Schema, target: Schema, mapping: Mapping, selection: Selection
    ) -> None:
        renamed = mapping.rename(source)
        self.class_index = [each.name for each in target.classes].index(renamed.name)
        self.fields = target.classes[self.class_index].fields
        self._renamed = Shape(renamed.fields)
        # A field that is filtered by may be younger than these rows.
        had = {each.name for each in source.fields}
        lacking = [each for each in newest.fields if each.name in selection.needed_fields and each.name not in had]
        self.source_fields = source.fields + tuple(lacking)
        self._filter = selection.filter_for(self.source_fields)
        self.is_direct = self._filter is None and renamed.fields == self.fields

    def translate(self, runs: Runs) -> Translated | None:
        """None if no row is wanted."""
        first = runs[0]
        if self.is_direct and first.is_whole:
            return Translated(self.class_index, first.size, first.payload)
        columns = self.wanted(columns_of(runs, self.source_fields))
        if not (size := columns[0].size):
            return None
        return Translated(self.class_index, size, encode(self._renamed.convert(columns, self.fields)))

    def wanted(self, columns: list[Column]) -> list[Column]:
        """Columns after those of `source_fields` are carried along."""
        return columns if self._filter is None else rows_that_pass(columns, self._filter)


def routes(source: Schema, newest: Schema, target: Schema, mapping: Mapping, selection: Selection) -> list[Route]:
    """By the number of the source's class. The target must hold them all."""
    return [Route(each, newest, target, mapping, selection) for each in source.classes]
