"""The shape of a query's result, as its reader needs it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tickplant.tuples.types import Field, parse_type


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
