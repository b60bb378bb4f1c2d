"""A schema with the fields, wider types and classes that a user asks for."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tickplant.project.specs import parse_classes, parse_declared
from tickplant.tuples.errors import DefinitionError, suggest
from tickplant.tuples.schema import MessageClass, Schema
from tickplant.tuples.types import Field, Type, find_field

_WIDENINGS = "int widens to long or double, and decimal(n) to decimal(38, n) or to that with up to 20 more places"


def extended(schema: Schema, add: Any, widen: Any, add_classes: Any) -> Schema:
    """What is there already is passed over, so that a change can be repeated."""
    types = {field.name: field.type for field in schema.fields}
    for field in parse_declared(widen, "widen") if widen else ():
        old = schema.fields[find_field(schema.fields, field.name, "name to widen")].type
        if not field.type.holds(old):
            raise DefinitionError(f"the field {field.name} is {old}, which {field.type} does not hold; {_WIDENINGS}")
        types[field.name] = field.type
    classes = {each.name: [field.name for field in each.fields] for each in schema.classes}

    for new in parse_classes(add_classes, "add_classes"):
        names = _declare(new.fields, types)
        if not set(names) <= set(classes.setdefault(new.name, names)):
            raise DefinitionError(f"the class {new.name} exists with other fields; add those that it lacks to it")
    for more in _additions(add, list(classes)):
        if more.name not in classes:
            raise DefinitionError(f"there is no class {more.name!r}{suggest(more.name, classes)}")
        classes[more.name] = list(dict.fromkeys(classes[more.name] + _declare(more.fields, types)))

    fields = {name: tuple(Field(each, types[each]) for each in own) for name, own in classes.items()}
    return replace(schema, classes=tuple(MessageClass(*each) for each in fields.items()))


def _additions(add: Any, classes: list[str]) -> tuple[MessageClass, ...]:
    if isinstance(add, Mapping):
        return parse_classes(add, "add")
    fields = parse_declared(add, "add") if add else ()
    return tuple(MessageClass(name, fields) for name in classes)


def _declare(fields: tuple[Field, ...], types: dict[str, Type]) -> list[str]:
    for field in fields:
        if (old := types.setdefault(field.name, field.type)) != field.type:
            remedy = "widen it" if field.type.holds(old) else "give it that type"
            raise DefinitionError(
                f"the field {field.name} is {old} already, not {field.type}; {remedy}, or choose another name"
            )
    return [field.name for field in fields]
