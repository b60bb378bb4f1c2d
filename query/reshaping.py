"""A saved table whose definition has changed since, as it would be saved now."""

from collections.abc import Iterable, Iterator

import msgpack

from tickplant.query.changes import RESET, Piece, Place, apply_piece, cut
from tickplant.query.kernel.store import Store
from tickplant.query.layout import Layout, Relation, stored_layout
from tickplant.query.saving import Batches, gather, to_pieces
from tickplant.tuples.errors import DamageError
from tickplant.tuples.reshaping import Shape
from tickplant.tuples.schema import field_objections
from tickplant.tuples.types import Field, parse_fields


def reshape_saved(
    pieces: list[Piece], relations: list[Relation], first_fields: dict[int, tuple[Field, ...]]
) -> list[Piece]:
    """`first_fields` has, for each input that is a stream, the fields that the stream was created with."""
    note, changed = msgpack.unpackb(pieces[-1].rows), {}
    for at, first in first_fields.items():
        saved, layout = parse_fields(note["inputs"][at]) if "inputs" in note else first, relations[at].layout
        if objections := field_objections(saved, layout.fields[:-1]):
            raise DamageError(f"the table's base does not fit its definition, in which {' and '.join(objections)}")
        if saved != layout.fields[:-1]:
            changed[at] = stored_layout(saved, ()).fields
    note["inputs"] = [relation.declarations for relation in relations]
    # Only a table over a stream notes when its rows were stored.
    if "ends" in note:
        rows: Iterable[Piece] = pieces[:-1]
        if changed:
            rows = _reshape_rows(rows, changed[0], relations[0])
        if relations[0].is_append_only and note["newest"] is not None:
            rows = _netted(rows, relations[0].layout, pieces[-1].position)
        return [*rows, pieces[-1]._replace(rows=msgpack.packb(note))]
    if not changed:
        return pieces
    batches: Batches = {}
    for piece in pieces:
        gather(piece, batches)
    for at, saved in changed.items():
        # An exact sum does not record its unit, so one of the old type would pass for one of the new.
        if "groups 0" in batches and (widened := [each for each in saved if each not in relations[at].layout.fields]):
            raise DamageError(f"the table's base holds groups that were added up from {widened[0]}; put that type back")
        shape = Shape(saved, relations[at].first_class)
        batches[f"input {at}"] = shape.convert(batches[f"input {at}"], relations[at].layout.fields)
    return list(to_pieces(batches, note, pieces[-1].position))


def _netted(pieces: Iterable[Piece], layout: Layout, position: Place) -> Iterator[Piece]:
    """Each row once, and no deletes. A table that had limits may have none now, and then no index on row numbers."""
    store = Store([field.type for field in layout.fields], layout.key)
    for piece in pieces:
        apply_piece(piece, store, layout)
        store.commit()
    return (Piece(0, position, b"", page) for _, page, _ in cut(None, store.rows().batch()))


def _reshape_rows(pieces: Iterable[Piece], saved: tuple[Field, ...], relation: Relation) -> Iterator[Piece]:
    layout, by_name = relation.layout, {field.name: field for field in saved}
    keys, rows = Shape(tuple(by_name[field.name] for field in layout.key_fields)), Shape(saved, relation.first_class)
    for piece in pieces:
        deleted = keys.decode(piece.deleted, layout.key_fields) if piece.deleted else None
        flags = piece.flags
        # Cut again, since wider rows may be more than one batch can hold.
        for gone, page, _ in cut(deleted, rows.decode(piece.rows, layout.fields) if piece.rows else None):
            yield Piece(flags, piece.position, gone, page)
            flags &= ~RESET
