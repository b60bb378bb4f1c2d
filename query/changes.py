"""How a result travels: as pieces of changes, which a mirror puts together again."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from tickplant.query.kernel.delta import Delta
from tickplant.query.kernel.store import Store
from tickplant.query.layout import Layout
from tickplant.tuples.column import Column, Indices
from tickplant.tuples.decoding import decode
from tickplant.tuples.encoding import encode, page_end, weigh
from tickplant.tuples.errors import QueryError
from tickplant.tuples.limits import MAX_BATCH_BYTES

# The reader starts again from nothing.
RESET = 1
# With this piece applied, the reader holds the result at its position.
COMPLETE = 2
# The table cannot reach its stream.
STALE = 4
# In a saved table: not rows, but a msgpack map of whatever else it must remember.
NOTE = 8

Batch = list[Column] | None
# A `Position` in each stream that a result comes from, in the order of their identities.
Place = tuple[Any, ...]


class Piece(NamedTuple):
    """Keys to delete and then rows to upsert, each an encoded batch or empty."""

    flags: int
    position: Place
    deleted: bytes
    rows: bytes


def check_size(rows: int, max_rows: int | None) -> None:
    if max_rows is not None and rows > max_rows:
        raise QueryError(f"the query holds more than {max_rows:,} rows; narrow it, or raise max_rows")


def cut(deleted: Batch, rows: Batch) -> Iterator[tuple[bytes, bytes, bool]]:
    """Encodes a change a page at a time, saying which is the last. There is at least one."""
    keys, start = b"", 0
    while deleted and start < deleted[0].size:
        if keys:
            yield keys, b"", False
        keys = encode(deleted, start, start := page_end(deleted, start))
    if not rows or not rows[0].size:
        yield keys, b"", True
        return
    start = 0
    while start < rows[0].size:
        if (stop := page_end(rows, start)) == start + 1 and weigh(rows, start, stop) > MAX_BATCH_BYTES:
            raise QueryError(f"a row of the result takes more than {MAX_BATCH_BYTES >> 20} MiB; select less of it")
        page, start = encode(rows, start, stop), stop
        yield keys, page, start == rows[0].size
        keys = b""


def apply_piece(piece: Piece, store: Store, layout: Layout) -> Indices | None:
    """Returns the slots that it wrote."""
    if piece.flags & RESET:
        store.clear()
    if piece.deleted:
        store.delete(decode(piece.deleted, layout.key_fields))
    return store.replace(decode(piece.rows, layout.fields)) if piece.rows else None


class Mirror:
    """A reader's copy of a result. After a reset it works out the difference from what it held."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._store = Store([field.type for field in layout.fields], layout.key)
        self._waiting: list[Piece] = []

    def receive(self, piece: Piece) -> None:
        """Holds pieces back until they are complete, so that the copy is always a true result."""
        if piece.flags & RESET:
            self._waiting.clear()
        self._waiting.append(piece)
        if piece.flags & COMPLETE:
            for each in self._waiting:
                apply_piece(each, self._store, self.layout)
            self._waiting.clear()

    def commit(self) -> Delta:
        """The net change since the last commit."""
        return self._store.commit(True)

    def rows(self) -> list[Column]:
        return self._store.rows().batch()

    def __len__(self) -> int:
        return self._store.size
