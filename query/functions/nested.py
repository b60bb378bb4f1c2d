"""A tuple's fields, and a list's elements."""

from operator import itemgetter
from typing import Any

from tickplant.query.functions.invocation import Invocation
from tickplant.query.kernel.calls import Call
from tickplant.query.kernel.expression import Expression
from tickplant.query.syntax import PlacedError
from tickplant.tuples.errors import suggest
from tickplant.tuples.types import LONG, Kind


def field(call: Invocation) -> Expression:
    operand, name = call.any(0), call.term.value
    if operand.type.kind is not Kind.TUPLE:
        raise PlacedError(f"only a tuple has fields, and this is a {operand.type}", call.at)
    members = {member.name: member.type for member in operand.type.members}
    if name not in members:
        raise PlacedError(f"this tuple has no field {name!r}{suggest(name, members)}", call.at)
    return Call(members[name], itemgetter(name), [operand], "a field")


def element(call: Invocation) -> Expression:
    operand, index = call.any(0), call.any(1)
    if operand.type.kind is not Kind.LIST or not index.type.is_integer:
        raise PlacedError(f"[] takes a list and a whole number, not a {operand.type} and a {index.type}", call.at)
    return Call(operand.type.members[0].type, _element, [operand, call.typed(1, LONG)], "an element")


def _element(elements: list[Any], index: int) -> Any:
    return elements[index] if -len(elements) <= index < len(elements) else None
