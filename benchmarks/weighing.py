"""A table in this process that is fed a little at a time, so that what it weighs can be told from its input."""

import ctypes
import gc
from collections.abc import Iterable, Sequence
from time import perf_counter

import psutil
import pyarrow as pa

from benchmarks.in_process import new_table
from benchmarks.workload import FIELDS
from tickplant.query.changes import Mirror
from tickplant.tuples.arrow import to_table
from tickplant.tuples.decoding import decode
from tickplant.tuples.encoding import encode
from tickplant.tuples.inputs import to_pieces
from tickplant.tuples.types import parse_fields

_FIELDS = parse_fields(FIELDS)


def process_bytes() -> int:
    """Its own pages, once the allocators have given back what is free. Shared ones move with other processes."""
    gc.collect()
    pa.default_memory_pool().release_unused()
    ctypes.CDLL(None).malloc_trim(0)
    memory = psutil.Process().memory_info()
    return memory.rss - memory.shared


class WeighedTable:
    def __init__(self, quotes: pa.Table) -> None:
        self._quotes, self._fed = quotes.drop_columns("k"), 0
        self._subscriptions, self._mirrors = [], []
        self._before, self._engine = process_bytes(), new_table()

    def weigh(self) -> int:
        assert not self._mirrors, "the readers' copies would be counted"
        return process_bytes() - self._before

    def stand(self, queries: Iterable[tuple[str, dict[str, object]]], is_mirrored: bool = False) -> None:
        """In place of those that stood before."""
        table = self._engine.table
        for each in self._subscriptions:
            table.unsubscribe(each)
        self._subscriptions = [table.subscribe(sql, parameters, 0) for sql, parameters in queries]
        self._mirrors = [Mirror(each.view.layout) for each in self._subscriptions] if is_mirrored else []
        while table.is_filling:
            table.fill()
        self._mirror(self._changes())

    def feed(self, rows: int, batch_size: int) -> float:
        """Seconds for the next rows, from encoded batches to encoded changes."""
        seconds, stop = 0.0, self._fed + rows
        while (first := self._fed) < stop:
            self._fed = min(first + batch_size, stop)
            [columns] = to_pieces(self._quotes.slice(first, self._fed - first), _FIELDS, (0, 1))
            batch, started = encode(columns), perf_counter()
            self._engine.append(0, decode(batch, _FIELDS), first, first * 1000, False)
            self._engine.commit((first,), 0)
            changes = self._changes()
            seconds += perf_counter() - started
            self._mirror(changes)
        return seconds

    def answers(self) -> list[pa.Table]:
        return [to_table(each.rows()[: len(each.layout.fields)], each.layout.fields) for each in self._mirrors]

    def _changes(self) -> list[list[object]]:
        return [list(iter(each.next_piece, None)) for each in self._subscriptions]

    def _mirror(self, changes: Sequence[Sequence[object]]) -> None:
        for mirror, pieces in zip(self._mirrors, changes, strict=False):
            for piece in pieces:
                mirror.receive(piece)
            mirror.commit()
