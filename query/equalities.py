"""The conditions that tie a column to a few values, by which indices and the dispatch of changes find rows."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from typing import Any

from tickplant.query.binder import Binder, members_of
from tickplant.query.coercion import Literal, as_type, common_type, literal_column, value_of
from tickplant.query.functions.invocation import reads_rows
from tickplant.query.syntax import Term, is_now
from tickplant.tuples.column import Column
from tickplant.tuples.convert import from_rows, to_values
from tickplant.tuples.errors import QueryError
from tickplant.tuples.types import DOUBLE, Field, Type
from tickplant.tuples.values import to_cell

# By column, the values outside which no row passes. None is null or NaN, and the column's type holds each.
Equalities = dict[int, list[Any]]

_EXACT_IN_A_DOUBLE = 1 << 53


def split_equalities(terms: list[Term], binder: Binder) -> tuple[Equalities, list[Term], list[Term]]:
    """Also gives the terms that are equalities, and the others."""
    found: Equalities = {}
    equal, others = [], []
    for term in terms:
        equality = None
        # A faulty term is reported when it is bound, or when it meets a row.
        with suppress(QueryError):
            equality = _equality(term, binder)
        if equality is None:
            others.append(term)
            continue
        equal.append(term)
        column, values = equality
        found[column] = min(found.get(column, values), values, key=len)
    return found, equal, others


def keys_of(equalities: Equalities, columns: Sequence[int], types: Sequence[Type]) -> list[Column]:
    """A batch with every combination of these columns' values."""
    rows = list(product(*(equalities[column] for column in columns)))
    return from_rows(rows, tuple(Field(str(at), types[column]) for at, column in enumerate(columns)))


def _equality(term: Term, binder: Binder) -> tuple[int, list[Any]] | None:
    is_list = term.kind == "member"
    if not is_list and (term.kind, term.value) != ("binary", "="):
        return None
    subject, *given = term.operands if is_list or term.operands[0].kind == "input" else reversed(term.operands)
    if subject.kind != "input" or any(each.contains(reads_rows) or each.contains(is_now) for each in given):
        return None
    column, operands = binder.expression(subject), [binder.operand(each) for each in given]
    operands = members_of(operands) if is_list else operands
    literals = [each for each in operands if isinstance(each, Literal) and each.value is not None]
    # As the binder compares them: the literals in one type, and each of the rest in its own.
    type_ = common_type([column, *literals], term.at)
    listed = literal_column([each for each in literals if each.value == each.value], type_, term.at)
    compared = [(type_, to_values(listed, type_))]
    for each in operands:
        if not isinstance(each, Literal):
            type_ = common_type([column, each], term.at)
            compared.append((type_, [value_of(as_type(each, type_, term.at))]))
    found = []
    for type_, values in compared:
        values = [value for value in values if value is not None and value == value]
        if type_ == DOUBLE != column.type and not _are_exact(values, column.type):
            return None
        found += values if type_ == column.type else [value for value in values if _holds(column.type, value)]
    return None if column.type.is_nested else (subject.value, found)


def _are_exact(doubles: list[float], type_: Type) -> bool:
    """Whether each is equal to one value of the type at most. Many decimals, or large longs, round to one double."""
    return type_.is_integer and all(abs(each) < _EXACT_IN_A_DOUBLE for each in doubles)


def _holds(type_: Type, value: Any) -> bool:
    try:
        to_cell(value, type_)
    except ValueError:
        return False
    return True
