"""An adapter's output ports. What it emits in one turn of its loop goes to each stream as one batch."""

from collections import deque
from collections.abc import Callable, Iterator, ValuesView
from typing import Any

from tickplant.client.batching import as_one_batch
from tickplant.client.plant import Plant
from tickplant.project.adapters.ports import STANDARD
from tickplant.storage.record import RecordKind
from tickplant.transport.values import pack_value, unpack_value
from tickplant.tuples.column import Column
from tickplant.tuples.errors import RowError
from tickplant.tuples.inputs import Converted, to_pieces
from tickplant.tuples.types import parse_fields

# A port, its rows, its cursor, and the message that they came from.
Emitted = tuple[str, Any, Any, Any]
_OF_ROWS = (list, tuple, deque, Iterator, ValuesView)
_MUTABLE = (dict, list)


class Output:
    def __init__(self, plant: Plant, stream: str, producer: str, declared: Any) -> None:
        self.writer = plant.writer(stream, producer=producer)
        self.cursor = None if self.writer.cursor is None else unpack_value(self.writer.cursor)
        self._fields = self.writer._fields
        # A tuple is in the port's order, which need not be its stream's.
        names = [field.name for field in parse_fields(declared)] if declared else None
        self._names = None if names == [field.name for field in self._fields] else names

    def convert(self, rows: Any) -> list[list[Column]]:
        """Before the writer sees them, since a row that it refuses would halt it."""
        if self._names is not None and isinstance(rows, list):
            if any(isinstance(row, tuple | list) and len(row) != len(self._names) for row in rows):
                raise RowError(f"a row has {len(self._names)} values")
            rows = [dict(zip(self._names, row, strict=True)) if isinstance(row, tuple | list) else row for row in rows]
        return list(to_pieces(rows, self._fields, self.writer._key))

    def write(self, pieces: list[list[Column]], cursor: Any) -> None:
        if cursor is None:
            for columns in pieces:
                self.writer.write(Converted(columns))
            return
        _, whole = as_one_batch(RecordKind.UPSERT, pieces, self._fields, self.writer._key)
        self.writer.write(Converted(whole), cursor=pack_value(cursor() if callable(cursor) else cursor))


class Outputs:
    def __init__(self, by_port: dict[str, Output], on_misfit: Callable[[str, Any, RowError], None]) -> None:
        self.by_port = by_port
        self.pending: list[Emitted] = []
        self._on_misfit = on_misfit

    def snapshot(self, port: str, rows: Any, message: Any) -> list[Any]:
        """The rows as they are now, in lists or columns, since the adapter may change them before they are written."""
        if isinstance(rows, Converted):
            return [rows]
        if isinstance(rows, _OF_ROWS):
            return [[row.copy() if isinstance(row, _MUTABLE) else row for row in rows]]
        try:
            return [Converted(columns) for columns in self.by_port[port].convert(rows)] or [[]]
        except RowError as error:
            self._on_misfit(port, rows if message is None else message, error)
            return [[]]

    def write(self) -> None:
        """Errors and gaps are on disk first, or a cursor could pass them and a crash then hide them for ever."""
        batches = list(self._take(is_standard=False))
        for output, pieces, cursor in self._take(is_standard=True):
            output.write(pieces, cursor)
            output.writer.flush()
        for output, pieces, cursor in batches:
            output.write(pieces, cursor)

    def settle(self) -> None:
        self.write()
        for output in self.by_port.values():
            output.writer.flush()

    def _take(self, is_standard: bool) -> Iterator[tuple[Output, list[list[Column]], Any]]:
        by_port: dict[str, list[Emitted]] = {}
        for each in self.pending:
            by_port.setdefault(each[0], []).append(each)
        self.pending = [each for port in by_port if (port in STANDARD) != is_standard for each in by_port[port]]
        for port, emitted in by_port.items():
            if (port in STANDARD) == is_standard:
                cursor = next((each[2] for each in reversed(emitted) if each[2] is not None), None)
                yield self.by_port[port], self._convert(port, emitted), cursor

    def _convert(self, port: str, emitted: list[Emitted]) -> list[list[Column]]:
        """Halves what fails until it has the rows to blame, so that a few bad ones cost little."""
        if len(emitted) == 1:
            rows = emitted[0][1]
        elif all(type(each[1]) is list for each in emitted):
            rows = [row for each in emitted for row in each[1]]
        else:
            return [piece for each in emitted for piece in self._convert(port, [each])]
        try:
            return self.by_port[port].convert(rows)
        except RowError as error:
            if len(emitted) == 1 and type(rows) is list and len(rows) > 1:
                emitted = [(port, [row], None, emitted[0][3]) for row in rows]
            if len(emitted) == 1:
                self._on_misfit(port, rows if emitted[0][3] is None else emitted[0][3], error)
                return []
        middle = len(emitted) // 2
        return self._convert(port, emitted[:middle]) + self._convert(port, emitted[middle:])
