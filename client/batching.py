"""Checked rows as a writer may send them: a batch holds upserts or deletes, never both, of one class."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, repeat
from typing import Any

from tickplant.storage.record import RecordKind
from tickplant.tuples.classes import Classes
from tickplant.tuples.column import Column, extend_batch, omitted_column
from tickplant.tuples.controls import CONTROL_FIELDS, runs, tally
from tickplant.tuples.encoding import weigh
from tickplant.tuples.errors import WriteError
from tickplant.tuples.inputs import only_keys, to_key_pieces, to_pieces
from tickplant.tuples.limits import MAX_BATCH_BYTES, MAX_PUBLISHERS_WITH_CURSOR, PAGE_BYTES
from tickplant.tuples.schema import Schema
from tickplant.tuples.types import Field

Piece = tuple[RecordKind, list[Column]]
# With the number of its class.
ClassPiece = tuple[int, RecordKind, list[Column]]

# Made once, since a feed may write a row at a time.
_ZEROS = repeat(0)
_CONVERTERS = {RecordKind.UPSERT: to_pieces, RecordKind.DELETE: to_key_pieces}


class Batcher:
    """Turns what a user writes into pieces, each of one class and one kind."""

    def __init__(self, schema: Schema) -> None:
        self._roles, self._first_class = schema.roles, schema.classes[0].name
        self.classes = Classes(schema) if schema.has_several_classes else None

    def pieces(self, kind: RecordKind, rows: Any) -> Iterator[ClassPiece]:
        for number, columns in self._runs(kind, rows):
            fields, key, _ = self._roles[number]
            if len(columns) == len(fields):
                yield number, kind, columns
            else:
                yield from ((number, *piece) for piece in by_kind(kind, columns, fields, key))

    def one_piece(self, kind: RecordKind, rows: Any) -> ClassPiece:
        """For rows with a cursor, which vouches for them all."""
        rest = self._runs(kind, rows)
        first = list(islice(rest, 1))
        number = first[0][0] if first else 0

        def of_that_class() -> Iterator[list[Column]]:
            for other, columns in chain(first, rest):
                if other != number:
                    raise WriteError(
                        "rows with a cursor are one batch, so they must be of one class; "
                        "write each run of a class apart, with its own cursor"
                    )
                yield columns

        fields, key, _ = self._roles[number]
        return number, *as_one_batch(kind, of_that_class(), fields, key)

    def _runs(self, kind: RecordKind, rows: Any) -> Iterator[tuple[int, list[Column]]]:
        if self.classes is not None:
            return self.classes.to_runs(rows, kind == RecordKind.DELETE)
        fields, key, _ = self._roles[0]
        return zip(_ZEROS, _CONVERTERS[kind](rows, fields, key, self._first_class))  # noqa: B905


def by_kind(
    kind: RecordKind, columns: list[Column], fields: tuple[Field, ...], key: tuple[int, ...]
) -> Iterator[Piece]:
    """For rows with control columns."""
    for is_delete, run in runs(columns):
        yield (RecordKind.DELETE, only_keys(run, fields, key)) if is_delete else (kind, run)


def as_one_batch(
    kind: RecordKind, pieces: Iterable[list[Column]], fields: tuple[Field, ...], key: tuple[int, ...]
) -> Piece:
    whole, width = [omitted_column(field.type, 0) for field in fields], len(fields)
    for columns in pieces:
        if len(columns) != len(whole):
            whole, columns = _with_controls(whole, width), _with_controls(columns, width)
        extend_batch(whole, columns)
        if weigh(whole) > MAX_BATCH_BYTES - PAGE_BYTES:
            raise WriteError(f"rows with a cursor are one batch, of at most {(MAX_BATCH_BYTES - PAGE_BYTES) >> 20} MiB")
    if len(whole) == width:
        return kind, whole
    size = whole[0].size
    if size > MAX_PUBLISHERS_WITH_CURSOR and len(tally(whole[width:], 0, size)) > MAX_PUBLISHERS_WITH_CURSOR:
        raise WriteError(f"rows with a cursor are one batch, of at most {MAX_PUBLISHERS_WITH_CURSOR:,} publishers")
    if kind == RecordKind.DELETE:
        return kind, whole
    parts = by_kind(kind, whole, fields, key)
    first = next(parts, (kind, whole))
    if next(parts, None):
        raise WriteError(
            "rows with a cursor are one batch, so CQSDelete must be true in all of them or in none; "
            "write the deletes apart, each run with its own cursor"
        )
    return first


def _with_controls(columns: list[Column], width: int) -> list[Column]:
    missing = CONTROL_FIELDS[len(columns) - width :]
    return columns + [omitted_column(field.type, columns[0].size) for field in missing]
