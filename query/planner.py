"""A `Select` to operators: join, filter, window, group, filter again, keep the first rows, project."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tickplant.query.binder import Binder
from tickplant.query.coercion import Literal, constant_of
from tickplant.query.equalities import Equalities, split_equalities
from tickplant.query.functions import AGGREGATES, is_aggregate, ordered
from tickplant.query.joining import PlannedJoin, plan_join
from tickplant.query.kernel.expression import Case, Expression, Reference
from tickplant.query.kernel.extremes import Extreme
from tickplant.query.kernel.grouping import Accumulator, Grouping
from tickplant.query.kernel.pipeline import Operator, Pipeline
from tickplant.query.kernel.store import Store
from tickplant.query.kernel.subsets import Top
from tickplant.query.layout import Layout, Relation
from tickplant.query.names import Names
from tickplant.query.spelling import spell_out
from tickplant.query.syntax import PlacedError, Select, Term, conjuncts
from tickplant.query.timing import Clock, scan_terms
from tickplant.tuples.types import LONG, Field


@dataclass
class Plan:
    joins: list[PlannedJoin]
    # Those of the pipeline's operators that keep state.
    stateful: list[Operator]
    pipeline: Pipeline
    layout: Layout
    outputs: list[Expression]
    clock: Clock
    # For a snapshot of one append-only stream: how to ask for no more of the log than it needs.
    scan: dict[str, Any]
    equalities: Equalities

    @property
    def grouping(self) -> Grouping | None:
        return next((each for each in self.stateful if isinstance(each, Grouping)), None)


def plan(
    select: Select,
    parameters: Mapping[str, Any],
    inputs: Sequence[tuple[Relation, Store]],
    clock: Clock,
    *,
    as_table: bool = False,
    written_at: Callable[[int], int] | None = None,
) -> Plan:
    """Raises PlacedError. `as_table` ends the result with a sequence number, so that other queries can read it."""
    (relation, source), names = inputs[0], Names()
    names.add(select.source, relation.layout)
    joins = []
    for clause, (other, store) in zip(select.joins, inputs[1:], strict=True):
        joins.append(plan_join(clause, names, other.layout, source, store, parameters))
        source = joins[-1].join.store
    select = spell_out(select, names)
    now = None if clock.is_running else clock.now
    rows = binder = Binder(_RowScope(names.fields), parameters, now)
    sequence: Expression = Reference(LONG, len(relation.layout.fields) - 1)

    conditions = conjuncts(select.where, select.when)
    equalities, equal, others = split_equalities(conditions, rows)
    # These come first, so that a row which an index would pass over cannot make another condition fail.
    operators = clock.filter(equal, rows) + clock.filter(others, rows)
    if select.hold is not None:
        operators.append(clock.hold(select.hold, rows, source, sequence, None if joins else written_at))
    operators += clock.windows(conditions, rows, _last_store(operators, source))

    groups = None
    if is_grouped(select):
        groups = _GroupScope(select.group_by, rows, sequence, names.fields)
        binder = Binder(groups, parameters, now)
    outputs = [binder.expression(item.term) for item in select.items]
    order = [(ordered(binder.expression(term), term.at), descending) for term, descending in select.order_by]

    if groups is None:
        key = [Reference(source.types[index], index) for index in relation.layout.key]
        given = [(Reference(source.types[index], index), descending) for index, descending in relation.layout.order]
        # Rows that tie are in the order of their last writes. Rows given no order are in their table's.
        order += [(sequence, False)] if order else given or [(each, False) for each in key]
    else:
        conditions_on_groups = conjuncts(select.having)
        for term in conditions_on_groups:
            binder.with_clock(clock.now).condition(term)  # So that its aggregates are among those gathered.
        sequence = groups.last_write() if as_table else sequence
        operators.append(grouping := Grouping(_last_store(operators, source), groups.keys, groups.accumulators))
        operators += clock.filter(conditions_on_groups, binder)
        operators += clock.windows(conditions_on_groups, binder, grouping.store)
        key = [Reference(grouping.store.types[index], index) for index in grouping.store.key]
        order += [(each, False) for each in key]
    if select.limit is not None:
        by, descending = [each for each, _ in order], [descending for _, descending in order]
        last = _last_store(operators, source)
        only_grows = relation.is_append_only and last is inputs[0][1]
        operators.append(Top(last, by, descending, _limit(rows, select.limit), only_grows))

    layout = _complete(select, outputs, key, order, sequence if as_table else None)
    is_scan = relation.is_append_only and not joins and not clock.is_running
    clock.set(0)
    return Plan(
        joins,
        [each for each in operators if each.store is not None],
        Pipeline(source, operators, outputs, layout.key),
        layout,
        outputs,
        clock,
        scan_terms(conditions, rows, relation) if is_scan else {},
        equalities,
    )


def is_grouped(select: Select) -> bool:
    terms = [item.term for item in select.items] + [term for term, _ in select.order_by]
    by_clause = select.group_by or select.having or select.pivot or select.is_distinct
    return bool(by_clause) or any(term.contains(is_aggregate) for term in terms)


@dataclass
class _RowScope:
    fields: list[Field]

    def __call__(self, term: Term) -> Expression | None:
        if is_aggregate(term):
            raise PlacedError(
                f"{term.value}() belongs in SELECT, HAVING or ORDER BY, outside other aggregates", term.at
            )
        if term.kind == "column":
            raise PlacedError("expected a constant", term.at)
        return Reference(self.fields[term.value].type, term.value) if term.kind == "input" else None


class _GroupScope:
    """Gathers the aggregates as the binder meets them."""

    def __init__(self, group_by: tuple[Term, ...], rows: Binder, sequence: Expression, fields: list[Field]) -> None:
        self._rows, self._sequence, self._fields = rows, sequence, fields
        terms = list(dict.fromkeys(group_by))
        self.keys = [rows.expression(term) for term in terms]
        self.accumulators: list[Accumulator] = []
        self._columns = {term: Reference(self.keys[index].type, index) for index, term in enumerate(terms)}

    def __call__(self, term: Term) -> Expression | None:
        if term not in self._columns and is_aggregate(term):
            self._columns[term] = self._add(AGGREGATES[term.value](self._rows.invocation(term), self._sequence))
        if term not in self._columns and term.kind == "input":
            name = self._fields[term.value].name
            raise PlacedError(f"{name} must be in GROUP BY, or inside an aggregate such as lastval()", term.at)
        return self._columns.get(term)

    def last_write(self) -> Expression:
        """A group's sequence number is that of its newest row."""
        newest = self._add(Extreme([self._sequence], True))
        return newest if self.keys else Case(LONG, [(None, newest), (None, constant_of(-1, LONG))])

    def _add(self, accumulator: Accumulator) -> Reference:
        self.accumulators.append(accumulator)
        return Reference(accumulator.type, max(len(self.keys), 1) + len(self.accumulators) - 1)


def _last_store(operators: list[Operator], source: Store) -> Store:
    return next((each.store for each in reversed(operators) if each.store is not None), source)


def _complete(
    select: Select,
    outputs: list[Expression],
    key: Sequence[Expression],
    order: list[tuple[Expression, bool]],
    last: Expression | None,
) -> Layout:
    """Adds to the outputs the hidden columns that the key and the order need."""

    def same(one: Expression, other: Expression | None) -> bool:
        return one is other or (
            isinstance(one, Reference) and isinstance(other, Reference) and one.index == other.index
        )

    def place(expression: Expression) -> int:
        return next(index for index, output in enumerate(outputs) if same(expression, output))

    for expression in [*key, *(each for each, _ in order)]:
        if not any(same(expression, output) for output in [*outputs, last]):
            outputs.append(expression)
    outputs += [] if last is None else [last]
    names = [item.name for item in select.items] + [""] * (len(outputs) - len(select.items))
    fields = tuple(Field(name, output.type) for name, output in zip(names, outputs, strict=True))
    return Layout(fields, len(select.items), tuple(map(place, key)), tuple((place(each), down) for each, down in order))


def _limit(binder: Binder, term: Term) -> int:
    limit = binder.operand(term)
    if not isinstance(limit, Literal) or type(limit.value) is not int or limit.value < 0:
        raise PlacedError("LIMIT takes a whole number of rows", term.at)
    return min(limit.value, 1 << 31)
