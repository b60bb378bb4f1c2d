"""A rule as its process has it, and the values that its templates may use."""

import base64
import json
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

from tickplant.project.alerts.templates import OF_THE_ALERT, OF_THE_RULE, Value
from tickplant.query.layout import Layout
from tickplant.tuples.times import parse_timestamp
from tickplant.tuples.types import Field, Kind, Type

Row = dict[str, Any]


@dataclass
class Rule:
    name: str
    identity: str
    created: int
    # Those of AlertSpec.
    settings: dict[str, Any]
    # A digest of whatever decides which alerts it raises. Its saved state serves only while this is the same.
    basis: str
    # The rest are for a rule with a query.
    layout: dict[str, Any] | None = None
    key_names: tuple[str, ...] = ()
    parsed: bytes = b""
    source: str | None = None
    # Each an actor's name, its identity and its relation.
    inputs: tuple[Any, ...] = ()
    # If it reads a table over a stream, that table's `actor`, `identity` and `settings`. The stream is then its input.
    table: dict[str, Any] | None = None
    # Whether rows can only enter its result; and if so, whether those that were there before it count.
    only_enter: bool = False
    takes_history: bool = True

    @cached_property
    def result(self) -> Layout:
        return Layout((), 0, (), ()) if self.layout is None else Layout.from_wire(self.layout)

    @cached_property
    def columns(self) -> tuple[Field, ...]:
        return self.result.fields[: self.result.visible]

    @cached_property
    def values(self) -> dict[str, Value]:
        settings = self.settings
        own = {"Name": settings["title"] or self.name, "Owner": settings["owner"], "ID": self.identity}
        own |= {"Severity": settings["severity"], "Created": self.created}
        return {name: Value(own[name.partition(".")[2]], type_) for name, type_ in OF_THE_RULE.items()}

    def values_of_payload(self, payload: str | None) -> dict[str, Value]:
        """A column is left out if it has been added, or has changed its type, since the payload was written."""
        row, values = json.loads(payload or "{}", parse_float=Decimal), {}
        for field in self.columns:
            try:
                values[field.name] = Value(_from_json(row[field.name], field.type), field.type)
            except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError):
                continue
        return values | self.values

    def values_of_alert(self, alert: Row) -> dict[str, Value]:
        own = {name: Value(alert[column], type_) for name, (column, type_) in OF_THE_ALERT.items()}
        return self.values_of_payload(alert["Payload"]) | own


def _from_json(value: Any, type_: Type) -> Any:
    if value is None:
        return None
    match type_.kind:
        case Kind.LIST:
            return [_from_json(each, type_.members[0].type) for each in value]
        case Kind.TUPLE:
            return {each.name: _from_json(value[each.name], each.type) for each in type_.members}
        case Kind.TIMESTAMP:
            return parse_timestamp(value)
        case Kind.BLOB:
            return base64.b64decode(value)
        case Kind.DOUBLE:
            return float(value)
    return Decimal(value) if type_.is_decimal else value
