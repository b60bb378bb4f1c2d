"""Checked rows as a writer may send them: a batch holds upserts or deletes, and never both."""

from collections.abc import Iterable, Iterator

from tickplant.storage.record import RecordKind
from tickplant.tuples.column import Column, extend_batch, omitted_column
from tickplant.tuples.controls import CONTROL_FIELDS, runs, tally
from tickplant.tuples.encoding import weigh
from tickplant.tuples.errors import WriteError
from tickplant.tuples.inputs import only_keys
from tickplant.tuples.limits import MAX_BATCH_BYTES, MAX_PUBLISHERS_WITH_CURSOR, PAGE_BYTES
from tickplant.tuples.types import Field

Piece = tuple[RecordKind, list[Column]]


def by_kind(
    kind: RecordKind, columns: list[Column], fields: tuple[Field, ...], key: tuple[int, ...]
) -> Iterator[Piece]:
    """For rows with control columns."""
    for is_delete, run in runs(columns):
        yield (RecordKind.DELETE, only_keys(run, fields, key)) if is_delete else (kind, run)


def as_one_batch(
    kind: RecordKind, pieces: Iterable[list[Column]], fields: tuple[Field, ...], key: tuple[int, ...]
) -> Piece:
    """For rows with a cursor, which vouches for them all."""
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
