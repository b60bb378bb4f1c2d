"""Spells a query out: `*`, PIVOT, DISTINCT, aliases and column numbers become what they stand for."""

from dataclasses import replace

from tickplant.query.functions import is_aggregate
from tickplant.query.names import Names, narrowed
from tickplant.query.syntax import MAX_TERMS, Item, Pivot, PlacedError, Select, Term
from tickplant.tuples.limits import MAX_FIELDS

_MAX_COLUMNS = 2 * MAX_FIELDS


def spell_out(select: Select, names: Names) -> Select:
    pivoted = {} if select.pivot is None else _by_name(_pivot_columns(select.pivot))
    items = _by_name([each for given in select.items for each in _expand(given, select, names, pivoted)])
    aliases = {name: item.term for name, item in (pivoted | items).items()}

    def resolve(term: Term, shadowed: Names | set[str]) -> Term:
        def alias(inner: Term) -> Term | None:
            if inner.kind == "column" and inner.value in aliases and inner.value not in shadowed:
                return aliases[inner.value]
            return inner if is_aggregate(inner) or inner.kind == "filtered" else None

        return names.resolve(term.rewritten(alias))

    def numbered(term: Term, shadowed: Names | set[str]) -> Term:
        if term.kind in ("string", "quoted"):
            raise PlacedError(f"quotes make text; to group or order by a column, write `{term.value}`", term.at)
        if term.kind != "integer":
            return resolve(term, shadowed)
        if not 0 < term.value <= len(items):
            raise PlacedError(f"the result has no column {term.value}", term.at)
        return names.resolve(list(items.values())[term.value - 1].term)

    # As in other SQL, a column hides an alias until rows are grouped; and in ORDER BY a bare alias comes first.
    # But whoever writes `time_bucket(minutes(1), time) AS time` and groups by time means the bucket.
    group_by = tuple(numbered(term, set() if _is_reshaped(term, aliases) else names) for term in select.group_by)
    in_groups = {names.fields[term.value].name for term in group_by if term.kind == "input"}
    has_aggregates = any(term.contains(is_aggregate) for term in aliases.values())
    spelled = replace(
        select,
        items=tuple(Item(names.resolve(item.term), name) for name, item in items.items()),
        where=select.where and resolve(select.where, names),
        when=select.when and resolve(select.when, names),
        group_by=group_by,
        having=select.having and resolve(select.having, in_groups),
        order_by=tuple(
            (numbered(term, set() if term.kind == "column" else in_groups if has_aggregates else names), descending)
            for term, descending in select.order_by
        ),
    )
    terms = [*(item.term for item in spelled.items), *group_by, *(term for term, _ in spelled.order_by)]
    if sum(term.weight for term in terms) > MAX_TERMS:
        raise PlacedError(f"a query has at most {MAX_TERMS:,} terms", 0)
    return _group_distinct(spelled, has_aggregates) if select.is_distinct else spelled


def _is_reshaped(term: Term, aliases: dict[str, Term]) -> bool:
    aliased = aliases.get(term.value) if term.kind == "column" else None
    if aliased is None or aliased.contains(is_aggregate):
        return False
    return aliased.contains(lambda each: each.kind in ("column", "field") and each.value == term.value)


def _by_name(items: list[Item]) -> dict[str, Item]:
    named: dict[str, Item] = {}
    for item in items:
        if item.name in named:
            raise PlacedError(f"two result columns are named {item.name!r}; rename one with AS", item.term.at)
        if len(named) == _MAX_COLUMNS:
            raise PlacedError(f"a result has at most {_MAX_COLUMNS} columns", item.term.at)
        named[item.name] = item
    return named


def _expand(item: Item, select: Select, names: Names, pivoted: dict[str, Item]) -> list[Item]:
    def pivot_column(term: Term) -> Term | None:
        if term.kind == "column" and term.value in pivoted:
            return pivoted[term.value].term
        return term if is_aggregate(term) else None

    if item.term.kind != "star":
        return [Item(item.term.rewritten(pivot_column), item.name)]
    if select.pivot is None:
        return names.expand(item.term)
    for term in select.group_by:
        if term.kind not in ("column", "field"):
            raise PlacedError("to group a pivot by an expression, name it in SELECT in place of *", term.at)
    return [*(Item(term, term.value) for term in select.group_by), *pivoted.values()]


def _pivot_columns(pivot: Pivot) -> list[Item]:
    """For each value and aggregate, the aggregate of the rows that have the value."""
    if len(pivot.values) * len(pivot.aggregates) > _MAX_COLUMNS:
        raise PlacedError(f"a result has at most {_MAX_COLUMNS} columns", pivot.values[0].term.at)
    columns = []
    for value in pivot.values:
        at = value.term.at
        condition = value.term if pivot.subject is None else Term("binary", "=", (pivot.subject, value.term), at)

        def narrow(term: Term, condition: Term = condition) -> Term | None:
            return narrowed(term, condition) if is_aggregate(term) else None

        for aggregate in pivot.aggregates:
            if not aggregate.term.contains(is_aggregate):
                raise PlacedError("PIVOT takes aggregates, such as sum(size)", aggregate.term.at)
            is_plain = len(pivot.aggregates) == 1 and not aggregate.has_alias
            name = value.name if is_plain else f"{value.name}_{aggregate.name}"
            columns.append(Item(aggregate.term.rewritten(narrow), name))
    return columns


def _group_distinct(select: Select, has_aggregates: bool) -> Select:
    terms = tuple(item.term for item in select.items)
    if not has_aggregates and select.having is None:
        return replace(select, group_by=terms)
    for term in select.group_by:
        if term not in terms:
            raise PlacedError("with DISTINCT, select all that you group by, or make a table of the groups", term.at)
    return select
