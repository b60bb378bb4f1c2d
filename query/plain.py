"""A table that holds its stream's rows."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from typing import Any

import msgpack

from tickplant.query.changes import NOTE, Piece, Place
from tickplant.query.keeping import Keep
from tickplant.query.kernel.store import Store
from tickplant.query.layout import Relation
from tickplant.query.rules import Rules, has_rules
from tickplant.query.table import Table
from tickplant.tuples.column import Column, counting_column
from tickplant.tuples.types import LONG

_FINEST_STEP_NS = 1_000_000
_MOST_STEPS = 16_384
_AGE_PER_STEP = 256


class WriteTimes:
    """When a row was stored, by its number, at no cost per row. Never early; late by 1 ms or 1% of its age at most."""

    def __init__(self) -> None:
        # The rows before each end were stored by the time beside it.
        self.ends: list[int] = []
        self.times: list[int] = []
        self._step_began = 0

    def add(self, end: int, time: int) -> None:
        if self.ends and time - self._step_began < _FINEST_STEP_NS:
            self.ends[-1], self.times[-1] = end, time
            return
        self._step_began = time
        self.ends.append(end)
        self.times.append(time)
        if len(self.ends) > _MOST_STEPS:
            self._thin()

    def __call__(self, row: int) -> int:
        return self.times[min(bisect_right(self.ends, row), len(self.times) - 1)]

    def _thin(self) -> None:
        """A step may go if its neighbours are close, since its rows then take the time of the later one."""
        times, kept = self.times, [0]
        for at in range(1, len(times) - 1):
            if (times[at + 1] - times[kept[-1]]) * _AGE_PER_STEP > times[-1] - times[at + 1]:
                kept.append(at)
        kept.append(len(times) - 1)
        self.ends, self.times = [self.ends[at] for at in kept], [times[at] for at in kept]


class PlainEngine:
    """Each row keeps the sequence number of its last write."""

    def __init__(self, relation: Relation, keep: Keep | None = None, settings: Mapping[str, Any] | None = None) -> None:
        settings = settings or {}
        self._relation, self._written_at = relation, WriteTimes()
        # Rows that may go need an index, by which a checkpoint taken meanwhile deletes them.
        types, key = [field.type for field in relation.layout.fields], relation.layout.key
        store = relation.new_store() if keep is None else Store(types, key, relation.null_keeps_value)
        self.table = Table(relation.layout, store, keep, self._written_at, settings.get("indices", ()))
        self.rules = Rules(relation.layout, store, settings) if has_rules(settings) else None
        self.table.relation = Relation(relation.layout, is_stream=relation.is_append_only and keep is None)

    @property
    def rows_held(self) -> int:
        return len(self.table)

    def append(self, source: int, columns: list[Column], first_row: int, commit_time: int, is_delete: bool) -> None:
        table, size = self.table, columns[0].size
        if is_delete:
            table.write([columns[index] for index in table.layout.key], None)
            return
        self._written_at.add(first_row + size, commit_time)
        self.upsert([*columns, counting_column(LONG, first_row, 1, size)], first_row, commit_time)
        if table.keeper is not None:
            self.end_record(columns, commit_time)

    def upsert(self, rows: list[Column], first_row: int, commit_time: int) -> None:
        """Some of a record's rows, with their numbers."""
        if self.rules is None:
            self.table.write(None, rows)
        else:
            self.rules.upsert(rows, first_row, commit_time, self.table.keeper)

    def end_record(self, columns: list[Column], commit_time: int) -> None:
        """Rows are dropped after each record, since how records fall into commits differs from run to run."""
        if (keeper := self.table.keeper) is not None and self.rules is None:
            if self._relation.time is not None:
                keeper.progress.advance(columns[self._relation.time], commit_time)
            keeper.trim()

    def written_at(self, row: int) -> int:
        return self._written_at(row)

    def commit(self, position: Place, now: int) -> None:
        self.table.commit(position, now)

    def save(self) -> Iterator[Piece]:
        return self.table.save(self._note)

    def restore(self, piece: Piece) -> None:
        if not piece.flags & NOTE:
            self.table.restore(piece)
            return
        note = msgpack.unpackb(piece.rows)
        self._written_at.ends, self._written_at.times = [*map(int, note["ends"])], [*map(int, note["times"])]
        if self.rules is not None:
            self.rules.load(note.get("failures", []))
        if (keeper := self.table.keeper) is None:
            return
        # A base may be from before the table had these limits, or any.
        if note["newest"] is not None:
            keeper.progress.load(note["newest"])
        elif self._relation.time is not None and note["times"]:
            keeper.advance_over_store(self._relation.time, note["times"][-1])
        keeper.trim()
        self.table.commit(piece.position, 0)

    def _note(self) -> dict[str, Any]:
        newest = self.table.keeper and self.table.keeper.progress.save()
        note = {"ends": self._written_at.ends, "times": self._written_at.times, "newest": newest}
        return note | {"inputs": [self._relation.declarations], "failures": self.rules.save() if self.rules else []}
