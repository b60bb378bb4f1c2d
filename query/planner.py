"""A `Select` to a pipeline of operators: filter, group, filter again, keep the first rows, project."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tickplant.query.binder import Binder
from tickplant.query.coercion import Literal
from tickplant.query.functions import AGGREGATES, is_aggregate, ordered
from tickplant.query.kernel.expression import Expression, Reference
from tickplant.query.kernel.extremes import Top
from tickplant.query.kernel.grouping import Accumulator, Grouping
from tickplant.query.kernel.pipeline import Filter, Operator, Pipeline
from tickplant.query.kernel.store import Store
from tickplant.query.layout import Layout
from tickplant.query.syntax import MAX_TERMS, Item, PlacedError, Select, Term
from tickplant.tuples import types
from tickplant.tuples.errors import suggest
from tickplant.tuples.limits import MAX_FIELDS
from tickplant.tuples.types import Field


def plan(
    select: Select, parameters: Mapping[str, Any], fields: tuple[Field, ...], source: Store
) -> tuple[Pipeline, Layout]:
    """The source's columns are the fields, and then each row's sequence number. Raises PlacedError."""
    select = _spell_out(select, [field.name for field in fields])
    rows = binder = Binder(_RowScope(select.source, fields), parameters)
    operators: list[Operator] = [] if select.where is None else [Filter(rows.condition(select.where))]

    later_terms = [item.term for item in select.items] + [term for term, _ in select.order_by]
    groups = None
    if select.group_by or select.having is not None or any(term.contains(is_aggregate) for term in later_terms):
        groups = _GroupScope(select.group_by, rows)
        binder = Binder(groups, parameters)
    outputs = [binder.expression(item.term) for item in select.items]
    order = [(ordered(binder.expression(term), term.at), descending) for term, descending in select.order_by]
    having = [] if select.having is None else [Filter(binder.condition(select.having))]

    last = source
    if groups is not None:
        operators += [grouping := Grouping(source, groups.keys, groups.accumulators), *having]
        last = grouping.store
    key = [Reference(last.types[index], index) for index in last.key or [len(fields)]]
    # Rows that tie are in the order of their last writes. Groups, and rows given no order, are in key order.
    ties = [Reference(types.LONG, len(fields))] if order and groups is None else key
    order += [(tie, False) for tie in ties]
    if select.limit is not None:
        limit = _limit(rows, select.limit)
        operators.append(Top(last, [each for each, _ in order], [descending for _, descending in order], limit))

    key_columns = tuple(_column_for(each, outputs) for each in key)
    order_columns = tuple((_column_for(each, outputs), descending) for each, descending in order)
    names = [item.name for item in select.items] + [""] * (len(outputs) - len(select.items))
    result_fields = tuple(Field(name, output.type) for name, output in zip(names, outputs, strict=True))
    layout = Layout(result_fields, len(select.items), key_columns, order_columns)
    return Pipeline(source, operators, outputs, key_columns), layout


class _RowScope:
    def __init__(self, table: str, fields: tuple[Field, ...]) -> None:
        self._table = table
        self._columns = {field.name: Reference(field.type, index) for index, field in enumerate(fields)}

    def __call__(self, term: Term) -> Expression | None:
        if is_aggregate(term):
            raise PlacedError(
                f"{term.value}() belongs in SELECT, HAVING or ORDER BY, outside other aggregates", term.at
            )
        if term.kind != "column":
            return None
        if term.value not in self._columns:
            raise PlacedError(
                f"{self._table} has no column {term.value!r}{suggest(term.value, self._columns)}", term.at
            )
        return self._columns[term.value]


class _GroupScope:
    """Gathers the aggregates as the binder meets them."""

    def __init__(self, group_by: tuple[Term, ...], rows: Binder) -> None:
        self._rows = rows
        terms = list(dict.fromkeys(group_by))
        self.keys = [rows.expression(term) for term in terms]
        self.accumulators: list[Accumulator] = []
        self._columns = {term: Reference(self.keys[index].type, index) for index, term in enumerate(terms)}

    def __call__(self, term: Term) -> Expression | None:
        if term not in self._columns and is_aggregate(term):
            accumulator = AGGREGATES[term.value](term, [self._rows.operand(each) for each in term.operands])
            self._columns[term] = Reference(accumulator.type, max(len(self.keys), 1) + len(self.accumulators))
            self.accumulators.append(accumulator)
        if term not in self._columns and term.kind == "column":
            self._rows.operand(term)
            raise PlacedError(f"{term.value} must be in GROUP BY, or inside an aggregate such as max()", term.at)
        return self._columns.get(term)


def _spell_out(select: Select, columns: list[str]) -> Select:
    """Replaces `*`, and the aliases and column numbers that other clauses use, by what they stand for."""
    items: dict[str, Item] = {}
    for given in select.items:
        star = given.term.kind == "star"
        for item in [Item(Term("column", name, at=given.term.at), name) for name in columns] if star else [given]:
            if item.name in items:
                raise PlacedError(f"two result columns are named {item.name!r}; rename one with AS", item.term.at)
            items[item.name] = item
        if len(items) > 2 * MAX_FIELDS:
            raise PlacedError(f"a result has at most {2 * MAX_FIELDS} columns", given.term.at)

    def resolve(term: Term, shadowed: set[str]) -> Term:
        def alias(inner: Term) -> Term | None:
            if inner.kind == "column" and inner.value in items and inner.value not in shadowed:
                return items[inner.value].term
            return inner if is_aggregate(inner) else None

        return term.rewritten(alias)

    def numbered(term: Term, shadowed: set[str]) -> Term:
        if term.kind != "integer":
            return resolve(term, shadowed)
        if not 0 < term.value <= len(items):
            raise PlacedError(f"the result has no column {term.value}", term.at)
        return list(items.values())[int(term.value) - 1].term

    # As in other SQL, a column hides an alias until rows are grouped; and in ORDER BY a bare alias comes first.
    in_rows = set(columns)
    group_by = tuple(numbered(term, in_rows) for term in select.group_by)
    in_groups = {term.value for term in group_by if term.kind == "column"}
    in_order = in_groups if any(item.term.contains(is_aggregate) for item in items.values()) else in_rows
    spelled = replace(
        select,
        items=tuple(items.values()),
        where=select.where and resolve(select.where, in_rows),
        group_by=group_by,
        having=select.having and resolve(select.having, in_groups),
        order_by=tuple(
            (numbered(term, set() if term.kind == "column" else in_order), down) for term, down in select.order_by
        ),
    )
    terms = [*(item.term for item in spelled.items), *group_by, *(term for term, _ in spelled.order_by)]
    if sum(term.weight for term in terms) > MAX_TERMS:
        raise PlacedError(f"a query has at most {MAX_TERMS:,} terms", 0)
    return spelled


def _column_for(expression: Expression, outputs: list[Expression]) -> int:
    """Adds a hidden column unless one already holds this."""
    for index, output in enumerate(outputs):
        if isinstance(output, Reference) and isinstance(expression, Reference) and output.index == expression.index:
            return index
    outputs.append(expression)
    return len(outputs) - 1


def _limit(binder: Binder, term: Term) -> int:
    limit = binder.operand(term)
    if not isinstance(limit, Literal) or type(limit.value) is not int or limit.value < 0:
        raise PlacedError("LIMIT takes a whole number of rows", term.at)
    return min(limit.value, 1 << 31)
