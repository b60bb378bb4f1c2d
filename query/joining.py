"""A JOIN clause to the kernel's join: which terms are its keys, and which its times."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tickplant.query.binder import Binder
from tickplant.query.coercion import as_type, common_type, constant_of
from tickplant.query.kernel.expression import Expression, Reference
from tickplant.query.kernel.join import Join, Side
from tickplant.query.kernel.store import Store
from tickplant.query.layout import Layout
from tickplant.query.names import Names
from tickplant.query.syntax import MIRRORED, JoinClause, PlacedError, Term, conjuncts
from tickplant.tuples import types

_AS_OF_FORM = "an ASOF JOIN compares one time on each side, as in ON t.symbol = q.symbol AND t.time >= q.time"


@dataclass
class PlannedJoin:
    join: Join
    # Each side's time, over that side's own rows. A lookup join has none.
    times: tuple[Expression, Expression] | None


def plan_join(
    clause: JoinClause, names: Names, layout: Layout, left: Store, right: Store, parameters: Mapping[str, Any]
) -> PlannedJoin:
    """Adds the joined source to the names."""
    offset, at = len(names.fields), clause.source.at
    comparisons = _comparisons(clause, names, layout)
    on_left, on_right = (Binder(_Scope(names, first), parameters, None) for first in (0, offset))

    def bind(left_term: Term, right_term: Term) -> tuple[Expression, Expression]:
        operands = on_left.operand(left_term), on_right.operand(right_term)
        type_ = common_type(operands, right_term.at)
        return as_type(operands[0], type_, at), as_type(operands[1], type_, at)

    equal = [(a, b) for a, operator, b in comparisons if operator == "="]
    unequal = [each for each in comparisons if each[1] != "="]
    keys = [bind(*pair) for pair in equal] or [(constant_of(True, types.BOOL),) * 2]
    zero = constant_of(0, types.LONG)
    times, least_age, greatest_age = None, 0, None
    if clause.is_as_of:
        if len(unequal) != 1 or unequal[0][1] not in (">=", ">"):
            raise PlacedError(_AS_OF_FORM, unequal[-1][0].at if unequal else at)
        times, least_age = bind(unequal[0][0], unequal[0][2]), int(unequal[0][1] == ">")
        if not (times[0].type == types.TIMESTAMP or times[0].type.is_integer):
            raise PlacedError(
                f"an ASOF JOIN goes by a timestamp or an integer, not a {times[0].type}", unequal[0][0].at
            )
        if clause.within is not None:
            if times[0].type != types.TIMESTAMP and clause.within.contains(lambda each: each.kind == "call"):
                raise PlacedError(
                    "these times are integers, so give WITHIN as a number in their unit", clause.within.at
                )
            greatest_age = on_left.constant(names.resolve(clause.within), types.LONG, "WITHIN")
            if greatest_age < 0:
                raise PlacedError("WITHIN takes an age that is not negative", clause.within.at)
    elif unequal:
        raise PlacedError(
            "JOIN matches with = alone; use ASOF JOIN for times, and WHERE for the rest", unequal[0][0].at
        )
    else:
        _check_key(clause, layout, {b.value - offset for _, b in equal if b.kind == "input"})
    for a, b in equal:
        if a.kind == b.kind == "input":
            names.merge(a.value, b.value)
    left_time, right_time = times or (zero, zero)
    sequence = Reference(types.LONG, len(layout.fields) - 1)
    sides = Side(left, [a for a, _ in keys], left_time, zero), Side(right, [b for _, b in keys], right_time, sequence)
    return PlannedJoin(Join(*sides, least_age, greatest_age, clause.keeps_unmatched), times)


@dataclass
class _Scope:
    names: Names
    first: int

    def __call__(self, term: Term) -> Expression | None:
        if term.kind == "aggregate":
            raise PlacedError("a join's condition cannot hold an aggregate", term.at)
        return Reference(self.names.fields[term.value].type, term.value - self.first) if term.kind == "input" else None


def _comparisons(clause: JoinClause, names: Names, layout: Layout) -> list[tuple[Term, str, Term]]:
    """Each is a term of the left side, an operator, and a term of the right."""
    offset = len(names.fields)
    if isinstance(clause.on, tuple):
        lefts = [names.resolve(column) for column in clause.on]
        names.add(clause.source, layout)
        owner = Term("column", clause.source.alias, at=clause.source.at)
        rights = [names.resolve(Term("field", column.value, (owner,), column.at)) for column in clause.on]
        names.merge(lefts[-1].value, rights[-1].value)
        operators = ["="] * (len(lefts) - 1) + [">=" if clause.is_as_of else "="]
        return list(zip(lefts, operators, rights, strict=True))

    def reads(term: Term, is_right: bool) -> bool:
        return term.contains(lambda each: each.kind == "input" and (each.value >= offset) == is_right)

    names.add(clause.source, layout)
    found = []
    for term in conjuncts(names.resolve(clause.on)):
        if term.kind == "binary" and term.value in MIRRORED:
            (a, b), operator = term.operands, term.value
            if reads(a, True):
                a, b, operator = b, a, MIRRORED[operator]
            if reads(b, True) and not reads(a, True) and not reads(b, False):
                found.append((a, operator, b))
                continue
        raise PlacedError(f"each part of ON compares a value of {clause.source.alias} with one from before it", term.at)
    return found


def _check_key(clause: JoinClause, layout: Layout, matched: set[int]) -> None:
    name = clause.source.name
    if any(index >= layout.visible for index in layout.key):
        raise PlacedError(f"JOIN looks a row up by key, and {name} shows none; use ASOF JOIN", clause.source.at)
    if missing := [layout.fields[index].name for index in layout.key if index not in matched]:
        raise PlacedError(f"JOIN looks a row up by key, so match {name}'s {', '.join(missing)} too", clause.source.at)
