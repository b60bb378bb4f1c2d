"""Terms to the kernel's expressions, with their types checked."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from decimal import Decimal
from difflib import get_close_matches
from typing import Any

from tickplant.query.coercion import (
    Literal,
    Operand,
    Untyped,
    as_condition,
    as_expression,
    as_scale,
    as_type,
    common_type,
    literal_column,
    types_of,
    wide_decimal,
)
from tickplant.query.functions import AGGREGATES, FUNCTIONS, Invocation, nested, ordered
from tickplant.query.kernel.arithmetic import Arithmetic, Comparison
from tickplant.query.kernel.expression import Case, Expression, Junction, Member, Not
from tickplant.query.syntax import LITERALS, PlacedError, Term, is_now
from tickplant.tuples import types
from tickplant.tuples.types import Type

# Gives the expression for a term that stands for an input column, and None for any other.
Scope = Callable[[Term], Expression | None]


# Where the nearest name would give a wrong number.
_INSTEAD = {
    "date": "use time_bucket(days(1), t)",
    "date_trunc": "use time_bucket(minutes(1), t)",
    "first": "use firstval(x), or arg_min(x, time)",
    "ifnull": "use coalesce",
    "last": "use lastval(x), or arg_max(x, time)",
    "log": "use ln or log10",
    "mean": "use avg",
    "nvl": "use coalesce",
}
_NOW_IS_FOR_BOUNDS = (
    "in a live query or a table, the clock can only bound a time, as in WHEN t BETWEEN now() - minutes(5) AND now(), "
    "with AND between that and other conditions"
)


class Binder:
    def __init__(self, scope: Scope, parameters: Mapping[str, Any], now: Expression | None) -> None:
        """`now` is None where the result would have to change with every tick of the clock."""
        self._scope, self._parameters, self._now = scope, parameters, now

    def with_clock(self, now: Expression) -> Binder:
        return Binder(self._scope, self._parameters, now)

    def invocation(self, term: Term) -> Invocation:
        return Invocation(term, [self.operand(each) for each in term.operands])

    def constant(self, term: Term, type_: Type, role: str) -> Any:
        return Invocation(Term("call", role, (term,), term.at), [self.operand(term)]).constant(0, type_)

    def expression(self, term: Term) -> Expression:
        return as_expression(self.operand(term), term.at)

    def condition(self, term: Term) -> Expression:
        return as_condition(self.operand(term), term.at)

    def operand(self, term: Term) -> Operand:
        if term.kind in LITERALS:
            return Literal(Decimal(term.value) if term.kind == "fraction" else term.value)
        if term.kind == "parameter":
            return self._parameter(term)
        if (column := self._scope(term)) is not None:
            return column
        if is_now(term):
            if self._now is None or term.operands:
                raise PlacedError(_NOW_IS_FOR_BOUNDS if self._now is None else "now() takes no arguments", term.at)
            return self._now
        match term.kind:
            case "star":
                raise PlacedError("* stands alone in SELECT", term.at)
            case "field" | "element":
                return (nested.field if term.kind == "field" else nested.element)(self.invocation(term))
            case "not":
                return Not(self.condition(term.operands[0]))
            case "junction":
                return Junction([self.condition(each) for each in term.operands], term.value == "OR")
            case "case":
                return self._case(term)
        operands = [self.operand(each) for each in term.operands]
        if term.kind == "member":
            return _member(operands[0], operands[1:], term.at)
        if term.kind == "binary":
            if term.value == "+" and types_of(operands, term.at) == [types.STRING] * 2:
                return FUNCTIONS["concat"](Invocation(term, operands))
            combine = _arithmetic if term.value in "+-*/%" else _comparison
            return combine(term.value, operands, term.at)
        if term.value not in FUNCTIONS:
            near = get_close_matches(term.value, [*FUNCTIONS, *AGGREGATES, "now", "today", "nullif"], 1, 0.8)
            hint = _INSTEAD.get(term.value) or (f"did you mean {near[0]!r}?" if near else "docs/queries.md lists them")
            raise PlacedError(f"there is no function {term.value!r}; {hint}", term.at)
        return FUNCTIONS[term.value](Invocation(term, operands))

    def _parameter(self, term: Term) -> Literal:
        if term.value not in self._parameters:
            raise PlacedError(f"no value was given for ${term.value}", term.at)
        return _given(self._parameters[term.value])

    def _case(self, term: Term) -> Expression:
        conditions = [self.condition(each) for each in term.operands[::2]]
        values = [self.operand(each) for each in term.operands[1::2]]
        type_ = common_type(values, term.at)
        return Case(
            type_, [(when, as_type(then, type_, term.at)) for when, then in zip(conditions, values, strict=True)]
        )


def _given(value: Any) -> Literal:
    if isinstance(value, Untyped):
        return Literal(value.guess(), text=value.text)
    return Literal(value, exact=isinstance(value, Decimal))


def _comparison(operator: str, operands: list[Operand], at: int) -> Expression:
    type_ = common_type(operands, at)
    left, right = (as_scale(each, type_, at) for each in operands)
    return Comparison(operator, left if operator in ("=", "!=") else ordered(left, at), right)


def _arithmetic(operator: str, operands: list[Operand], at: int) -> Expression:
    left, right = found = types_of(operands, at)
    if types.TIMESTAMP in found and operator in "+-":
        if operator == "-" and left == right:
            result = types.LONG
        elif right.is_integer or (left.is_integer and operator == "+"):
            result = types.TIMESTAMP
        else:
            raise PlacedError(f"cannot apply {operator!r} to {left} and {right}; use whole nanoseconds", at)
    elif not (left.is_number and right.is_number):
        raise PlacedError(f"cannot apply {operator!r} to {left} and {right}", at)
    elif operator == "/" or types.DOUBLE in found:
        result = types.DOUBLE
        found = [result, result]
    elif left.is_integer and right.is_integer:
        result = types.LONG
    elif operator == "*":
        result = wide_decimal(left.scale + right.scale, at)
    else:
        result = wide_decimal(max(left.scale, right.scale), at)
        found = [result, result]
    return Arithmetic(result, operator, as_scale(operands[0], found[0], at), as_scale(operands[1], found[1], at))


def members_of(given: list[Operand]) -> list[Operand]:
    """What follows IN, with its lists spread out."""
    members: list[Operand] = []
    if len(given) == 1 and isinstance(given[0], Literal) and given[0].text is not None:
        given = [Literal(Untyped(given[0].text).split())]
    for each in given:
        is_list = isinstance(each, Literal) and isinstance(each.value, list | tuple | set)
        members += map(_given, each.value) if isinstance(each, Literal) and is_list else [each]
    return members


def _member(operand: Operand, given: list[Operand], at: int) -> Expression:
    members = members_of(given)
    literals = [each for each in members if isinstance(each, Literal) and each.value is not None]
    type_ = common_type([operand, *literals], at)
    values = literal_column([each for each in literals if each.value == each.value], type_, at)
    others = [each for each in members if not isinstance(each, Literal)] + [Literal(None)] * (Literal(None) in members)
    tests = [Member(as_type(operand, type_, at), values), *(_comparison("=", [operand, each], at) for each in others)]
    return Junction(tests, True) if others else tests[0]
