"""Maths. Rounding keeps integers and decimals exact; the other functions work on doubles."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_UP, Context, Decimal
from functools import partial

from tickplant.query.coercion import constant_of, wide_decimal
from tickplant.query.functions.invocation import Function, Invocation
from tickplant.query.kernel.arithmetic import Comparison, Magnitude
from tickplant.query.kernel.calls import UNARY_NAMES, Hash, Maths
from tickplant.query.kernel.expression import Expression, Member, Not
from tickplant.tuples import types
from tickplant.tuples.convert import from_values

_ROOMY = Context(prec=400)
_MAX_PLACES = 38


def round_decimal(value: Decimal | int, places: int, rounding: str = ROUND_HALF_UP) -> Decimal:
    return Decimal(value).quantize(Decimal(1).scaleb(-places), rounding, _ROOMY)


def _on_doubles(name: str, count: int, call: Invocation) -> Expression:
    return Maths(name, [call.expect(count).typed(index, types.DOUBLE) for index in range(count)])


def _round_exactly(call: Invocation, operand: Expression, places: int, rounding: str) -> Expression:
    if places >= operand.type.scale:
        return operand
    type_ = wide_decimal(max(places, 0), call.at) if operand.type.is_decimal else types.LONG
    return call.apply(type_, partial(round_decimal, places=places, rounding=rounding), operand)


def _round(call: Invocation) -> Expression:
    operand = call.expect(1, 2).number(0)
    places = call.constant(1, types.LONG) if call.operands[1:] else 0
    if abs(places) > _MAX_PLACES:
        raise call.error(f"takes at most {_MAX_PLACES} places", 1)
    if operand.type == types.DOUBLE:
        return Maths("round", [operand, constant_of(places, types.DOUBLE)])
    return _round_exactly(call, operand, places, ROUND_HALF_UP)


def _to_whole(name: str, rounding: str, call: Invocation) -> Expression:
    operand = call.expect(1).number(0)
    return Maths(name, [operand]) if operand.type == types.DOUBLE else _round_exactly(call, operand, 0, rounding)


def _is_nan(call: Invocation) -> Expression:
    nan = from_values([math.nan], types.Field("", types.DOUBLE))
    return Member(call.expect(1).typed(0, types.DOUBLE), nan)


def _is_infinite(call: Invocation) -> Expression:
    return Comparison("=", Magnitude(call.expect(1).typed(0, types.DOUBLE)), constant_of(math.inf, types.DOUBLE))


def _sign(call: Invocation) -> Expression:
    return call.apply(types.LONG, lambda value: (value > 0) - (value < 0), call.expect(1).number(0))


FUNCTIONS: dict[str, Function] = {
    **{name: partial(_on_doubles, name, 1) for name in UNARY_NAMES},
    "abs": lambda call: Magnitude(call.expect(1).number(0)),
    "ceil": partial(_to_whole, "ceil", ROUND_CEILING),
    "floor": partial(_to_whole, "floor", ROUND_FLOOR),
    "hash": lambda call: Hash(call.expect(1).any(0)),
    "isinf": _is_infinite,
    "isnan": _is_nan,
    "notnan": lambda call: Not(_is_nan(call)),
    "pow": partial(_on_doubles, "pow", 2),
    "power": partial(_on_doubles, "pow", 2),
    "round": _round,
    "sign": _sign,
}
