"""Where a simulation's rows come from: recipes, a file or a stream."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import partial
from itertools import count, pairwise
from typing import Any

import numpy as np

from tickplant.actors.simulation.generating import Generator
from tickplant.actors.simulation.player import NO_TIME, Columns, Piece
from tickplant.client.history import History
from tickplant.client.plant import Plant
from tickplant.client.track import TruncatedError
from tickplant.project.simulation import recipes
from tickplant.project.simulation.parts import Part, Table
from tickplant.tuples import convert
from tickplant.tuples.arrow import from_array
from tickplant.tuples.column import Column
from tickplant.tuples.controls import CONTROL_FIELDS, DELETE
from tickplant.tuples.files.settings import Settings
from tickplant.tuples.position import parse_position_token
from tickplant.tuples.schema import COMMITTED_COLUMN, DELETED_COLUMN, ROW_COLUMN
from tickplant.tuples.types import BOOL, Field

_CELLS_PER_PIECE = 1 << 18
_ROWS_PER_PIECE = 16_384


class MadeUp:
    time: str | None = None
    has_times = False
    identity = ""

    def __init__(self, part: Part, seed: int) -> None:
        assert part.recipe is not None
        self.fields, self.deletes = part.fields, _control_delete(part.fields, part.table)
        self.size = recipes.row_count(part.recipe)
        self._generator = Generator(part.recipe, seed)
        self._step = max(1, min(_ROWS_PER_PIECE, _CELLS_PER_PIECE // recipes.weight(part.recipe)))
        # Arrow imports more at its first use, which would make the first rows late.
        self._cut(0, 0, 1, 0)

    def pieces(self, start: int) -> Iterator[Piece]:
        for first in count(start, self._step) if self.size is None else range(start, self.size, self._step):
            size = self._step if self.size is None else min(self._step, self.size - first)
            yield Piece(first, size, partial(self._cut, first))

    def _cut(self, first: int, start: int, stop: int, now: int) -> Columns:
        arrays = self._generator.rows(first + start, first + stop, now)
        return {field.name: from_array(arrays[field.name], field) for field in self.fields}


class Filed:
    """The whole file is read and checked first, into a working copy that lasts as long as `stack`."""

    def __init__(self, part: Part, settings: Settings, stack: ExitStack) -> None:
        # Imported late, because DuckDB is of no use to other feeds.
        from tickplant.tuples.files import mapped, naming, reading
        from tickplant.tuples.files.source import Source

        assert part.path is not None
        source, table = Source(part.path, settings.encoding, stack), part.table
        if part.dialect is None:
            target = naming.Target(table.name, table.fields, table.key, table.time) if table else None
            contents = reading.read(source, settings, target, stack, lambda step, share: None)
            self._clock = contents.columns.get(contents.time or "")
            self.fields = contents.fields + CONTROL_FIELDS * bool(contents.controls)
            self.deletes = DELETE.name if DELETE.name in contents.controls else None
        else:
            key = table.key if table else settings.key
            contents, self._clock = mapped.read_mapped(source, part.dialect, part.fields, key, settings, stack)
            self.fields, self.deletes = contents.fields, _control_delete(contents.fields, table)
        self._contents, self.identity, self.size = contents, source.digest, contents.size
        self.key, self.time = contents.key, contents.time if contents.time in contents.columns else None
        self.has_times = self._clock is not None

    def pieces(self, start: int) -> Iterator[Piece]:
        contents, first = self._contents, 0
        order = -1 if contents.is_newest_first else 1
        clock = self._clock or contents.columns.get(self.time or "")
        for index, size in list(enumerate(contents.piece_sizes))[::order]:
            if (skipped := max(start - first, 0)) < size:
                rows = np.arange(size)[::order][skipped:]
                batch = contents.batch(index, rows if skipped or order < 0 else None)
                # Reversed, so that a table's own field wins over a control field of its name.
                named = reversed(list(zip((field.name for field in self.fields), batch, strict=True)))
                times = clock and clock[index].cast("int64").fill_null(NO_TIME).to_numpy()[rows]
                yield Piece(first + skipped, len(rows), partial(_cut, dict(named)), times)
            first += size


class Captured:
    """A stream's rows up to `size`, which is where it ended when the replay began."""

    has_times = True

    def __init__(self, plant: Plant, captured: Table, clock: str | None) -> None:
        self._plant, self._stream = plant, captured.stream
        self._clock = clock or captured.time or COMMITTED_COLUMN
        with plant.follow(self._stream, "now", details=True) as probe:
            position = parse_position_token(probe.position)[0]
        self.identity, self.size = position.identity, position.row
        self.time = captured.time if self._clock == COMMITTED_COLUMN else self._clock
        self.deletes = DELETED_COLUMN if plant.describe(f"stream/{self._stream}")["key"] else None
        self.fields = captured.fields + (Field(DELETED_COLUMN, BOOL),) * bool(self.deletes)

    def pieces(self, start: int) -> Iterator[Piece]:
        while start < self.size:
            history = History(start or None, None, None, None, details=True, once=True)
            with suppress(TruncatedError), self._plant._follow(self._stream, history) as follow:
                for result in follow:
                    batch = dict(zip(result.columns, result._batch(), strict=True))
                    for piece in self._runs(batch):
                        yield piece
                        start = piece.first + piece.size
                    if history.position.row >= self.size:
                        break
                return

    def _runs(self, batch: Columns) -> Iterator[Piece]:
        """A truncation leaves gaps in the rows' numbers, and a piece has none."""
        numbers = np.frombuffer(convert.to_buffer(batch[ROW_COLUMN]), np.int64)
        numbers, times = numbers[numbers < self.size], _times(batch[self._clock])
        edges = [0, *(np.flatnonzero(np.diff(numbers) > 1) + 1).tolist(), len(numbers)]
        for start, stop in pairwise(edges if len(numbers) else ()):
            columns = _cut({field.name: batch[field.name] for field in self.fields}, start, stop, 0)
            yield Piece(int(numbers[start]), stop - start, partial(_cut, columns), times[start:stop])


def _control_delete(fields: tuple[Field, ...], table: Table | None) -> str | None:
    return DELETE.name if DELETE in fields and not (table and DELETE in table.fields) else None


def _cut(columns: Columns, start: int, stop: int, now: int) -> Columns:
    return {name: each if stop - start == each.size else each.slice(start, stop) for name, each in columns.items()}


def _times(column: Column) -> Any:
    times, states = np.frombuffer(convert.to_buffer(column), np.int64), column.states()
    return times if states is None else np.where(np.frombuffer(states, np.uint8), NO_TIME, times)
