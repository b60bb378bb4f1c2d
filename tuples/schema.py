"""A stream's schema: its message classes, and which fields are its key, time and symbol."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from tickplant.tuples.errors import DefinitionError
from tickplant.tuples.limits import MAX_CLASSES, MAX_FIELDS
from tickplant.tuples.types import STRING, Field, Kind, Type, find_field, parse_fields

# A stream's history can be read with these columns beside its own.
ROW_COLUMN, COMMITTED_COLUMN, DELETED_COLUMN = RESERVED_NAMES = ("_row", "_committed", "_deleted")
# A stream with several classes always reads with this one.
CLASS_COLUMN = "_class"
CLASS_FIELD = Field(CLASS_COLUMN, STRING)

_CLASS_NAME = re.compile(r"\w[\w.$-]{0,254}")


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


def check_class_name(name: object) -> str:
    if not isinstance(name, str) or not _CLASS_NAME.fullmatch(name):
        raise DefinitionError(f"a class's name is 1 to 255 letters, digits, '_', '.', '$' and '-'; got {name!r:.300}")
    return name


def _wider(one: Type, other: Type, name: str) -> Type:
    if not one.holds(other) and not other.holds(one):
        raise DefinitionError(f"the field {name} cannot be both {one} and {other}, since neither holds the other")
    return one if one.holds(other) else other


@dataclass(frozen=True)
class Schema:
    """Every class has the key, time, symbol and instrument type fields. Without a key the stream is append-only.

    A field's name has one type in all the classes that have it.
    """

    classes: tuple[MessageClass, ...]
    key: tuple[str, ...] = ()
    time: str | None = None
    symbol: str | None = None
    # LiveView's rule for upserts. Otherwise only an omitted field keeps the stored value.
    null_keeps_value: bool = False
    instrument_type: str | None = None

    def __post_init__(self) -> None:
        if len(set(self.key)) < len(self.key):
            raise DefinitionError(f"the key names a field twice: {', '.join(self.key)}")
        if not self.has_several_classes:
            self._check_class(self.fields)
            return
        self._check_together()
        for each in self.classes:
            try:
                self._check_class(each.fields)
            except DefinitionError as error:
                raise DefinitionError(f"in the class {each.name}, {error}") from None

    @property
    def has_several_classes(self) -> bool:
        return len(self.classes) > 1

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        """As the stream reads: those of its one class, or else those of them all, in order, and then `_class`."""
        if not self.has_several_classes:
            return self.classes[0].fields
        return (*dict.fromkeys(field for each in self.classes for field in each.fields), CLASS_FIELD)

    @cached_property
    def roles(self) -> list[tuple[tuple[Field, ...], tuple[int, ...], int | None]]:
        """For each class: its fields, its key's columns and its time column."""
        return [(each.fields, self.key_columns(at), self.time_column(at)) for at, each in enumerate(self.classes)]

    def key_columns(self, class_index: int | None = None) -> tuple[int, ...]:
        """Among one class's fields, or else among `fields`."""
        if class_index is None:
            return tuple(find_field(self.fields, name, "key column") for name in self.key)
        return tuple(find_field(self.classes[class_index].fields, name, "key column") for name in self._stored_key)

    def time_column(self, class_index: int = 0) -> int | None:
        return None if self.time is None else find_field(self.classes[class_index].fields, self.time, "time")

    def symbol_column(self) -> int | None:
        return None if self.symbol is None else find_field(self.classes[0].fields, self.symbol, "symbol")

    def objections_to(self, new: Schema) -> list[str]:
        """Why rows that were stored under this schema could not be read under the new one."""
        found = []
        for at, old in enumerate(self.classes):
            # A record names its class by number, so a class keeps its place.
            if at >= len(new.classes) or new.classes[at].name != old.name:
                found.append(f"the class {old.name} would go or move")
            else:
                found += field_objections(old.fields, new.classes[at].fields)
        return found + self._fixed_differences(new)

    def joined_with(self, other: Schema) -> Schema:
        """The least schema that holds the rows of both. This one's classes and fields keep their places."""
        if differences := self._fixed_differences(other):
            raise DefinitionError(" and ".join(differences))
        types: dict[str, Type] = {}
        names: dict[str, dict[str, None]] = {}
        for each in (*self.classes, *other.classes):
            for field in each.fields:
                types[field.name] = _wider(types.get(field.name, field.type), field.type, field.name)
                names.setdefault(each.name, {})[field.name] = None
        if any(len(own) > MAX_FIELDS for own in names.values()):
            raise DefinitionError(f"a class has at most {MAX_FIELDS} fields")
        return replace(
            self,
            classes=tuple(
                MessageClass(name, tuple(Field(each, types[each]) for each in own)) for name, own in names.items()
            ),
            symbol=self.symbol or other.symbol,
            instrument_type=self.instrument_type or other.instrument_type,
        )

    def to_wire(self) -> dict[str, Any]:
        return {
            "classes": [[each.name, [str(field) for field in each.fields]] for each in self.classes],
            "key": list(self.key),
            "time": self.time,
            "symbol": self.symbol,
            "null_keeps_value": self.null_keeps_value,
        } | ({} if self.instrument_type is None else {"instrument_type": self.instrument_type})

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> Schema:
        classes = tuple(MessageClass(name, parse_fields(fields)) for name, fields in wire["classes"])
        rest = wire["time"], wire["symbol"], wire["null_keeps_value"], wire.get("instrument_type")
        return Schema(classes, tuple(wire["key"]), *rest)

    @property
    def _stored_key(self) -> list[str]:
        """`_class` may be part of the key, and is in a record's header rather than among its columns."""
        return [name for name in self.key if name != CLASS_COLUMN or not self.has_several_classes]

    def _fixed_differences(self, new: Schema) -> list[str]:
        found = []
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

    def _check_class(self, fields: tuple[Field, ...]) -> None:
        for field in fields:
            if field.name in RESERVED_NAMES or (field.name == CLASS_COLUMN and self.has_several_classes):
                raise DefinitionError(f"the field name {field.name!r} is reserved; choose another")
        for name in self._stored_key:
            find_field(fields, name, "key column")
        for role, chosen, kind in (
            ("time", self.time, Kind.TIMESTAMP),
            ("symbol", self.symbol, Kind.STRING),
            ("instrument type", self.instrument_type, Kind.STRING),
        ):
            if chosen is not None and (actual := fields[find_field(fields, chosen, role)].type).kind is not kind:
                raise DefinitionError(f"the {role} field {chosen!r} must be a {kind.name.lower()}, not {actual}")

    def _check_together(self) -> None:
        if len(self.classes) > MAX_CLASSES:
            raise DefinitionError(f"a stream has at most {MAX_CLASSES} classes, not {len(self.classes)}")
        if len({each.name for each in self.classes}) < len(self.classes):
            raise DefinitionError("two classes have one name")
        first_seen: dict[str, tuple[Type, str]] = {}
        for each in self.classes:
            for field in each.fields:
                type_, where = first_seen.setdefault(field.name, (field.type, each.name))
                if type_ != field.type:
                    raise DefinitionError(
                        f"the field {field.name} is {type_} in {where} and {field.type} in {each.name}; "
                        "give it one type in all classes, or another name in one"
                    )
        if len(first_seen) >= MAX_FIELDS:
            raise DefinitionError(
                f"the classes have {len(first_seen)} fields in all, and the limit is {MAX_FIELDS - 1}"
            )
