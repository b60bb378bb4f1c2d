"""The shapes of what a query reads and of what it gives."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tickplant.query.kernel.store import Store
from tickplant.tuples.schema import ROW_COLUMN, Schema
from tickplant.tuples.types import LONG, Field, parse_type


@dataclass(frozen=True)
class Layout:
    """The first `visible` fields are the query's. The rest are there to complete the key and the order."""

    fields: tuple[Field, ...]
    visible: int
    key: tuple[int, ...]
    order: tuple[tuple[int, bool], ...]

    @cached_property
    def key_fields(self) -> tuple[Field, ...]:
        return tuple(self.fields[index] for index in self.key)

    def to_wire(self) -> dict[str, Any]:
        fields = [[field.name, str(field.type)] for field in self.fields]
        return {"fields": fields, "visible": self.visible, "key": self.key, "order": self.order}

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> Layout:
        fields = tuple(Field(name, parse_type(type_)) for name, type_ in wire["fields"])
        return Layout(fields, wire["visible"], tuple(wire["key"]), tuple((at, down) for at, down in wire["order"]))


def stored_layout(fields: tuple[Field, ...], key: tuple[int, ...]) -> Layout:
    """Of a stream's rows in a table. Without a key, a row's number is its key."""
    return Layout((*fields, Field(ROW_COLUMN, LONG)), len(fields), key or (len(fields),), ())


@dataclass(frozen=True)
class Relation:
    """What a query reads. The last field of its layout is each row's sequence number, which no two rows share."""

    layout: Layout
    # Whether it comes as a stream's records, rather than as a table's changes.
    is_stream: bool = False
    time: int | None = None
    symbol: int | None = None
    null_keeps_value: bool = False
    # Of a stream with several classes: the class of whatever was saved while it had one.
    first_class: str | None = None

    @property
    def is_append_only(self) -> bool:
        return self.is_stream and self.layout.key == (len(self.layout.fields) - 1,)

    @staticmethod
    def of_stream(schema: Schema) -> Relation:
        layout = stored_layout(schema.fields, schema.key_columns())
        first_class = schema.classes[0].name if schema.has_several_classes else None
        return Relation(
            layout, True, schema.time_column(), schema.symbol_column(), schema.null_keeps_value, first_class
        )

    @property
    def declarations(self) -> list[str]:
        """Its visible fields, as a saved table notes them."""
        return [str(field) for field in self.layout.fields[: self.layout.visible]]

    def new_store(self) -> Store:
        types = [field.type for field in self.layout.fields]
        return Store(types, () if self.is_append_only else self.layout.key, self.null_keeps_value)

    def to_wire(self) -> list[Any]:
        wire = [self.layout.to_wire(), self.is_stream, self.time, self.symbol, self.null_keeps_value]
        # An alert rule's saved state is known by a digest of this, which must stay the same for one class.
        return wire if self.first_class is None else [*wire, self.first_class]

    @staticmethod
    def from_wire(wire: list[Any]) -> Relation:
        return Relation(Layout.from_wire(wire[0]), *wire[1:])
