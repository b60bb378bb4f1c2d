"""A derived table's state as pieces: named batches, a page of one column at a time, and then a note."""

from collections.abc import Iterator
from typing import Any

import msgpack

from tickplant.query.changes import COMPLETE, NOTE, Piece, Place
from tickplant.tuples.column import Column
from tickplant.tuples.decoding import decode
from tickplant.tuples.encoding import encode, page_end
from tickplant.tuples.types import Field, Kind, Type

Batches = dict[str, list[Column]]


def to_pieces(batches: Batches, note: dict[str, Any], position: Place) -> Iterator[Piece]:
    for name, columns in batches.items():
        for index, column in enumerate(columns):
            start = 0
            while True:
                page = encode([column], start, start := page_end([column], start))
                yield Piece(0, position, b"", msgpack.packb([name, index, column.kind, column.scale, page]))
                if start == column.size:
                    break
    yield Piece(NOTE | COMPLETE, position, b"", msgpack.packb(note))


def gather(piece: Piece, batches: Batches) -> dict[str, Any] | None:
    """Adds a page to the batches. Returns the note once they are whole."""
    if piece.flags & NOTE:
        return dict(msgpack.unpackb(piece.rows))
    name, index, kind, scale, page = msgpack.unpackb(piece.rows)
    [column], columns = decode(page, (Field("", Type(Kind(kind), scale)),)), batches.setdefault(name, [])
    if index == len(columns):
        columns.append(column)
    else:
        columns[index].extend(column)
    return None
