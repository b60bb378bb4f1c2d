"""Casts: `int(x)` and its like, `CAST(x AS type)`, and `TRY_CAST`, which gives null where those would fail."""

import reprlib
from collections.abc import Callable
from decimal import Decimal, DecimalException
from functools import partial
from typing import Any

from tickplant.query.coercion import Literal, as_type, constant_of
from tickplant.query.functions.invocation import Function, Invocation
from tickplant.query.functions.numbers import round_decimal
from tickplant.query.kernel.arithmetic import Comparison
from tickplant.query.kernel.expression import Expression
from tickplant.query.syntax import PlacedError
from tickplant.tuples import types
from tickplant.tuples.errors import DefinitionError
from tickplant.tuples.times import format_timestamp, parse_timestamp
from tickplant.tuples.types import Kind, Type
from tickplant.tuples.values import to_cell

_SQL_NAMES = {
    "bigint": "long",
    "boolean": "bool",
    "float": "double",
    "integer": "int",
    "numeric": "decimal",
    "text": "string",
    "varchar": "string",
}
_MAX_DIGITS = 40


def to_text(type_: Type) -> Callable[[Any], str]:
    if type_ == types.TIMESTAMP:
        return format_timestamp
    if type_ == types.BOOL:
        return lambda value: "true" if value else "false"
    if type_ == types.BLOB:
        return bytes.decode
    return "{:f}".format if type_.is_decimal else str


def _convert(target: Type, value: Any) -> Any:
    """From text or a number."""
    if isinstance(value, str) and target == types.TIMESTAMP:
        return parse_timestamp(value)
    try:
        if target == types.BOOL:
            return {"true": True, "false": False}[value.strip().lower()] if isinstance(value, str) else value != 0
        if target == types.DOUBLE:
            return float(value)
        number = Decimal(repr(value) if isinstance(value, float) and target.is_decimal else value)
        if not number.is_finite():
            return None
        if number.adjusted() > _MAX_DIGITS:
            raise ValueError
        return round_decimal(number, target.scale) if target.is_decimal else int(number)
    except (DecimalException, KeyError, ValueError):
        raise ValueError(f"{reprlib.repr(value)} is not a {target}; TRY_CAST gives null instead") from None


def _convert_or_null(target: Type, value: Any) -> Any:
    try:
        to_cell(converted := _convert(target, value), target)
    except ValueError:
        return None
    return converted


def _cast(target: Type, call: Invocation, is_lenient: bool = False) -> Expression:
    given = call.operands[0]
    if given == Literal(None):
        return as_type(given, target, call.at)
    if isinstance(given, Literal) and isinstance(given.value, Decimal) and target.is_decimal:
        given = Literal(str(given.value))
    operand = given if isinstance(given, Expression) else Invocation(call.term, [given]).any(0)
    source = operand.type
    if source == target:
        return operand
    if source.is_nested or target.is_nested or types.BLOB in (source, target):
        if (source, target) == (types.STRING, types.BLOB):
            return call.apply(target, str.encode, operand)
        if (source, target) != (types.BLOB, types.STRING):
            raise PlacedError(f"cannot cast {source} to {target}", call.at)
    if target == types.STRING:
        return call.apply(target, to_text(source), operand)
    needs_rounding = target.is_decimal and (source == types.DOUBLE or source.scale > target.scale)
    if is_lenient or needs_rounding or source == types.STRING:
        return call.apply(target, partial(_convert_or_null if is_lenient else _convert, target), operand)
    if target == types.BOOL:
        return Comparison("!=", operand, constant_of(0, source))
    return as_type(operand, target, call.at)


def _to_named_type(is_lenient: bool, call: Invocation) -> Expression:
    name, bracket, rest = call.expect(2).constant(1, types.STRING).partition("(")
    name = _SQL_NAMES.get(name, name)
    try:
        return _cast(types.parse_type(name if name == "string" else name + bracket + rest), call, is_lenient)
    except DefinitionError as error:
        raise PlacedError(str(error), call.term.operands[1].at) from None


def _to(target: Type, call: Invocation) -> Expression:
    return _cast(target, call.expect(1))


_PLAIN = (Kind.BOOL, Kind.INT, Kind.LONG, Kind.DOUBLE, Kind.TIMESTAMP, Kind.STRING, Kind.BLOB)
FUNCTIONS: dict[str, Function] = {
    **{kind.name.lower(): partial(_to, Type(kind)) for kind in _PLAIN},
    "cast": partial(_to_named_type, False),
    "try_cast": partial(_to_named_type, True),
}
