"""The functions and aggregates of the language: what each accepts, and what the kernel runs for it."""

from collections.abc import Callable
from functools import partial

from tickplant.query.coercion import Literal, Operand, as_expression, as_type, common_type, wide_decimal
from tickplant.query.kernel.arithmetic import Magnitude
from tickplant.query.kernel.expression import Case, Expression, IsNull, Not
from tickplant.query.kernel.extremes import Extreme
from tickplant.query.kernel.grouping import Accumulator
from tickplant.query.kernel.sums import Count, DoubleSum, IntegerSum
from tickplant.query.syntax import PlacedError, Term
from tickplant.tuples import types
from tickplant.tuples.types import Type


def _only(call: Term, operands: list[Operand]) -> Expression:
    if len(operands) != 1:
        raise PlacedError(f"{call.value}() takes one argument, not {len(operands)}", call.at)
    return as_expression(operands[0], call.at)


def _only_number(call: Term, operands: list[Operand]) -> Expression:
    operand = _only(call, operands)
    if not operand.type.is_number:
        raise PlacedError(f"{call.value}() takes a number, not a {operand.type}", call.at)
    return operand


def _cast(target: Type, call: Term, operands: list[Operand]) -> Expression:
    if operands == [Literal(None)]:
        return as_type(operands[0], target, call.at)
    operand = _only(call, operands)
    if not (operand.type.is_number or operand.type in (types.BOOL, types.TIMESTAMP)):
        raise PlacedError(f"cannot cast {operand.type} to {target}", call.at)
    return as_type(operand, target, call.at)


def _coalesce(call: Term, operands: list[Operand]) -> Expression:
    if not operands:
        raise PlacedError("coalesce() takes at least one argument", call.at)
    type_ = common_type(operands, call.at)
    return Case(type_, [(None, as_type(each, type_, call.at)) for each in operands])


def _sum(mean: bool, call: Term, operands: list[Operand]) -> Accumulator:
    operand = _only_number(call, operands)
    if operand.type == types.DOUBLE:
        return DoubleSum(operand, mean)
    exact = wide_decimal(operand.type.scale, call.at) if operand.type.is_decimal else types.LONG
    return IntegerSum(types.DOUBLE if mean else exact, operand)


def _extreme(greatest: bool, call: Term, operands: list[Operand]) -> Accumulator:
    return Extreme(ordered(_only(call, operands), call.at), greatest)


def ordered(operand: Expression, at: int) -> Expression:
    if operand.type.is_nested:
        raise PlacedError(f"values of {operand.type} have no order", at)
    return operand


FUNCTIONS: dict[str, Callable[[Term, list[Operand]], Expression]] = {
    "abs": lambda call, operands: Magnitude(_only_number(call, operands)),
    "coalesce": _coalesce,
    "double": partial(_cast, types.DOUBLE),
    "int": partial(_cast, types.INT),
    "isnull": lambda call, operands: IsNull(_only(call, operands)),
    "long": partial(_cast, types.LONG),
    "notnull": lambda call, operands: Not(IsNull(_only(call, operands))),
}

AGGREGATES: dict[str, Callable[[Term, list[Operand]], Accumulator]] = {
    "avg": partial(_sum, True),
    "count": lambda call, operands: Count(_only(call, operands) if operands else None),
    "max": partial(_extreme, True),
    "min": partial(_extreme, False),
    "sum": partial(_sum, False),
}


def is_aggregate(term: Term) -> bool:
    return term.kind == "call" and term.value in AGGREGATES
