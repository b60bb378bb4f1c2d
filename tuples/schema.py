"""A stream's schema: its message classes, and which fields are its key, time and symbol."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tickplant.tuples.errors import DefinitionError
from tickplant.tuples.types import Field, Kind, find_field, parse_fields

# A stream's history can be read with these columns beside its own.
ROW_COLUMN, COMMITTED_COLUMN, DELETED_COLUMN = RESERVED_NAMES = ("_row", "_committed", "_deleted")


@dataclass(frozen=True, slots=True)
class MessageClass:
    name: str
    fields: tuple[Field, ...]


def field_objections(old: tuple[Field, ...], new: tuple[Field, ...]) -> list[str]:
    """Why the new fields, matched by name, could not hold every value of the old."""
    types = {field.name: field.type for field in new}
    return [
        f"the field {field.name} would "
        + (f"change from {field.type} to {types[field.name]}" if field.name in types else "go")
        for field in old
        if field.name not in types or not types[field.name].holds(field.type)
    ]


@dataclass(frozen=True)
class Schema:
    """Every class has the key, time and symbol fields. Without a key the stream is append-only."""

    classes: tuple[MessageClass, ...]
    key: tuple[str, ...] = ()
    time: str | None = None
    symbol: str | None = None
    # LiveView's rule for upserts. Otherwise only an omitted field keeps the stored value.
    null_keeps_value: bool = False

    def __post_init__(self) -> None:
        if len(set(self.key)) < len(self.key):
            raise DefinitionError(f"the key names a field twice: {', '.join(self.key)}")
        for message_class in self.classes:
            fields = message_class.fields
            for field in fields:
                if field.name in RESERVED_NAMES:
                    raise DefinitionError(f"the field name {field.name!r} is reserved; choose another")
            for name in self.key:
                find_field(fields, name, "key column")
            for role, chosen, kind in (("time", self.time, Kind.TIMESTAMP), ("symbol", self.symbol, Kind.STRING)):
                if chosen is not None and (actual := fields[find_field(fields, chosen, role)].type).kind is not kind:
                    raise DefinitionError(f"the {role} field {chosen!r} must be a {kind.name.lower()}, not {actual}")

    @property
    def fields(self) -> tuple[Field, ...]:
        """The fields of the first class, which is the only one in most streams."""
        return self.classes[0].fields

    @cached_property
    def roles(self) -> list[tuple[tuple[Field, ...], tuple[int, ...], int | None]]:
        """For each class: its fields, its key's columns and its time column."""
        return [(each.fields, self.key_columns(at), self.time_column(at)) for at, each in enumerate(self.classes)]

    def key_columns(self, class_index: int = 0) -> tuple[int, ...]:
        return tuple(find_field(self.classes[class_index].fields, name, "key column") for name in self.key)

    def time_column(self, class_index: int = 0) -> int | None:
        return None if self.time is None else find_field(self.classes[class_index].fields, self.time, "time")

    def symbol_column(self, class_index: int = 0) -> int | None:
        return None if self.symbol is None else find_field(self.classes[class_index].fields, self.symbol, "symbol")

    def objections_to(self, new: Schema) -> list[str]:
        """Why rows that were stored under this schema could not be read under the new one."""
        found = []
        for at, old in enumerate(self.classes):
            # A record names its class by number, so a class keeps its place.
            if at >= len(new.classes) or new.classes[at].name != old.name:
                found.append(f"the class {old.name} would go or move")
            else:
                found += field_objections(old.fields, new.classes[at].fields)
        # A record's header holds the range of its times, so the time field is as fixed as the key.
        for role, before, after in (
            ("key", ", ".join(self.key), ", ".join(new.key)),
            ("time field", self.time, new.time),
        ):
            if before != after:
                found.append(f"the {role} would change from {before or 'none'} to {after or 'none'}")
        if self.null_keeps_value != new.null_keeps_value:
            found.append(f"a null would {'begin' if new.null_keeps_value else 'cease'} to keep the stored value")
        return found

    def to_wire(self) -> dict[str, Any]:
        return {
            "classes": [[each.name, [str(field) for field in each.fields]] for each in self.classes],
            "key": list(self.key),
            "time": self.time,
            "symbol": self.symbol,
            "null_keeps_value": self.null_keeps_value,
        }

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> Schema:
        classes = tuple(MessageClass(name, parse_fields(fields)) for name, fields in wire["classes"])
        return Schema(classes, tuple(wire["key"]), wire["time"], wire["symbol"], wire["null_keeps_value"])
