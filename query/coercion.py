"""The rules by which operands come to share a type.

A literal has no type until it meets one. So `1.1` is exact beside a decimal and a double beside a double, and
`'2024-03-01'` is a time beside a timestamp.
"""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any

from tickplant.query.kernel.arithmetic import Cast
from tickplant.query.kernel.delta import selection_of
from tickplant.query.kernel.expression import Constant, Expression, evaluate_all
from tickplant.query.syntax import PlacedError
from tickplant.tuples import types
from tickplant.tuples.column import Column, omitted_column
from tickplant.tuples.convert import from_values, to_values
from tickplant.tuples.errors import QueryError, RowError
from tickplant.tuples.types import DECIMAL_DIGITS, WIDE_DECIMAL_DIGITS, Field, Kind, Type


@dataclass(frozen=True, slots=True)
class Literal:
    value: Any
    # Whether a fraction stays a decimal when it meets no other.
    exact: bool = False
    # How it reads beside a string, if it came untyped.
    text: str | None = None


@dataclass(frozen=True, slots=True)
class Untyped:
    """A parameter typed on a command line or in a URL. It is text beside text, and otherwise what it looks like."""

    text: str

    def guess(self) -> Any:
        if len(self.text) <= _LONGEST_NUMBER and _NUMBER.fullmatch(self.text):
            return int(self.text) if self.text.lstrip("+-").isdigit() else Decimal(self.text)
        return {"true": True, "false": False}.get(self.text.lower(), self.text)

    def split(self) -> list["Untyped"]:
        """As a list: with commas between, and perhaps with brackets and double quotes."""
        lines = self.text.strip().removeprefix("[").removesuffix("]").splitlines()
        try:
            return [Untyped(cell) for cells in csv.reader(lines, skipinitialspace=True) for cell in cells]
        except csv.Error as error:
            raise QueryError(f"a list cannot be read: {error}") from None


Operand = Expression | Literal

_NUMBER = re.compile(r"[+-]?([0-9]{1,99}\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,4})?")
_LONGEST_NUMBER = 400
_DIGITS_OF_AN_EPOCH = 17
_ONE_ROW = selection_of([omitted_column(types.BOOL, 1)])
_LITERAL_TYPES = {bool: types.BOOL, str: types.STRING, bytes: types.BLOB, datetime: types.TIMESTAMP}


def wide_decimal(scale: int, at: int) -> Type:
    if scale > WIDE_DECIMAL_DIGITS:
        raise PlacedError(f"the result would have over {WIDE_DECIMAL_DIGITS} decimal places; cast to double", at)
    return Type(Kind.WIDE_DECIMAL, scale)


def types_of(operands: Sequence[Operand], at: int) -> list[Type]:
    """The type of each, a literal taking its cue from the others."""
    fixed = [each.type for each in operands if isinstance(each, Expression)]
    beside_decimal = any(each.is_decimal for each in fixed)
    beside_time = types.TIMESTAMP in fixed
    found = [
        each.type
        if isinstance(each, Expression)
        else types.STRING
        if each.text is not None and types.STRING in fixed
        else _literal_type(each, beside_decimal, beside_time, at)
        for each in operands
    ]
    of_null = next((each for each in found if each is not None), types.LONG)
    return [each or of_null for each in found]


def common_type(operands: Sequence[Operand], at: int) -> Type:
    found = types_of(operands, at)
    if types.TIMESTAMP in found:
        # Whole nanoseconds, as results give them.
        found = [
            types.TIMESTAMP if isinstance(operand, Literal) and each == types.LONG else each
            for operand, each in zip(operands, found, strict=True)
        ]
    distinct = list(dict.fromkeys(found))
    if len(distinct) == 1:
        return distinct[0]
    if not all(each.is_number for each in distinct):
        raise PlacedError(f"cannot mix {' and '.join(map(str, distinct))}", at)
    if types.DOUBLE in distinct:
        return types.DOUBLE
    if any(each.is_decimal for each in distinct):
        return wide_decimal(max(each.scale for each in distinct), at)
    return types.LONG


def as_type(operand: Operand, type_: Type, at: int) -> Expression:
    if isinstance(operand, Literal):
        return Constant(type_, literal_column([operand], type_, at))
    return operand if operand.type == type_ else Cast(type_, operand)


def as_scale(operand: Operand, type_: Type, at: int) -> Expression:
    """Like `as_type`, for the kernel's operators that read integers and decimals of any width."""
    exact = isinstance(operand, Expression) and types.DOUBLE not in (operand.type, type_)
    if isinstance(operand, Expression) and exact and operand.type.scale == type_.scale:
        return operand
    return as_type(operand, type_, at)


def as_expression(operand: Operand, at: int) -> Expression:
    return as_type(operand, types_of([operand], at)[0], at)


def as_condition(operand: Operand, at: int) -> Expression:
    if operand != Literal(None) and (found := types_of([operand], at)[0]) != types.BOOL:
        remedy = "; || means OR, and + joins texts" if found == types.STRING else ""
        raise PlacedError(f"expected a condition, got {found}{remedy}", at)
    return as_type(operand, types.BOOL, at)


def value_of(expression: Expression) -> Any:
    """It must read no column."""
    return to_values(evaluate_all([expression], _ONE_ROW)[0], expression.type)[0]


def constant_of(value: Any, type_: Type) -> Constant:
    return Constant(type_, from_values([value], Field("", type_)))


def literal_column(literals: list[Literal], type_: Type, at: int) -> Column:
    values = [each.text if _is_meant_as_text(each, type_) else each.value for each in literals]
    try:
        if type_ == types.DOUBLE:
            values = [None if value is None else float(value) for value in values]
        return from_values(values, Field("", type_))
    except RowError as error:
        raise PlacedError(error.reason, at) from None
    except OverflowError:
        raise PlacedError("this number is out of range", at) from None


def _is_meant_as_text(literal: Literal, type_: Type) -> bool:
    """On a command line, 20240301 is a date, and not that many nanoseconds."""
    if literal.text is None:
        return False
    return type_ == types.STRING or (type_ == types.TIMESTAMP and len(literal.text) < _DIGITS_OF_AN_EPOCH)


def _literal_type(literal: Literal, beside_decimal: bool, beside_time: bool, at: int) -> Type | None:
    value = literal.value
    if value is None:
        return None
    if type(value) in _LITERAL_TYPES:
        return types.TIMESTAMP if beside_time and isinstance(value, str) else _LITERAL_TYPES[type(value)]
    if isinstance(value, int) and -(1 << 63) <= value < 1 << 63:
        return types.LONG
    if not isinstance(value, int | float | Decimal):
        raise PlacedError(f"a parameter cannot be a {type(value).__name__} here", at)
    number = Decimal(repr(value) if isinstance(value, float) else value)
    if number.is_finite() and (beside_decimal or literal.exact or isinstance(value, int)):
        scale = max(0, -int(number.as_tuple().exponent))
        if (digits := scale + max(number.adjusted() + 1, 0)) <= WIDE_DECIMAL_DIGITS:
            return types.decimal_type(scale, max(digits, DECIMAL_DIGITS))
    return types.DOUBLE
