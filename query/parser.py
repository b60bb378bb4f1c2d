"""Query text to a `Select`. BETWEEN, IF and the like become the plainer terms that they stand for."""

import re
from decimal import Decimal
from importlib.resources import files
from typing import Any

from lark import Lark, Token, UnexpectedInput, UnexpectedToken, v_args
from lark.exceptions import VisitError
from lark.tree import Meta
from lark.visitors import Transformer_NonRecursive

from tickplant.query.syntax import (
    MAX_JOINS,
    MAX_QUERY_LENGTH,
    MAX_TERMS,
    Item,
    JoinClause,
    Pivot,
    PlacedError,
    Select,
    Source,
    Term,
    call,
)
from tickplant.tuples.errors import QueryError, suggest

_GRAMMAR = files(__package__).joinpath("grammar.lark").read_text("utf-8")
_PARSER = Lark(_GRAMMAR, parser="lalr", start=["start", "rule"], propagate_positions=True)
_SAME_OPERATOR = {"==": "=", "<>": "!="}
_UNITS = ("nanoseconds", "microseconds", "milliseconds", "seconds", "minutes", "hours", "days", "weeks")
_SHORT_UNITS = dict(zip(("ns", "us", "ms", "s", "min", "h", "d"), _UNITS, strict=False))
# Taken for an alias, these would make an inner join of what follows.
_OTHER_JOINS = ("right", "full", "cross", "natural", "semi", "anti", "outer")
_NOT_THERE = {
    r"\(\s*select\b|^\s*with\b": "there are no subqueries; make a table of the inner query",
    r"\bover\s*\(": "there are no window functions; group by time_bucket(), or use WHEN or ASOF JOIN",
    r"\boffset\b": "there is no OFFSET; use WHERE",
    r"\bnulls\b": "nulls come last; order by isnull(x) DESC to put them first",
    r"^\s*(delete|insert|update)\b": "a query is a SELECT; publish rows, or give a SELECT to delete_where",
}
_EXPECTED = {
    "_SELECT": "SELECT",
    "NUMBER": "an expression",
    "RPAR": "')'",
    "RSQB": "']'",
    "_BY": "BY",
    "_THEN": "THEN",
    "_END": "END",
    "_FROM": "',', AS or FROM",
    "_ON": "ON or USING",
    "_VALUES": "VALUES",
    "_WHERE": "WHERE, GROUP BY, HAVING, ORDER BY, LIMIT or the end",
    "_JOIN": "JOIN",
    "QUOTED_NAME": "a name",
}


def parse(sql: str) -> Select:
    if len(sql) > MAX_QUERY_LENGTH:
        raise QueryError(f"a query has at most {MAX_QUERY_LENGTH:,} characters; pass long lists as parameters")
    select: Select = _parse(sql, "start")
    return select


def parse_rule(text: str) -> Term:
    if len(text) > MAX_QUERY_LENGTH:
        raise QueryError(f"a rule has at most {MAX_QUERY_LENGTH:,} characters")
    term: Term = _parse(text, "rule")
    return term


def _parse(sql: str, start: str) -> Any:
    try:
        return _Builder(sql).transform(_PARSER.parse(sql, start))
    except UnexpectedInput as error:
        raise _describe(error, sql, start == "rule").pointing_into(sql) from None
    except VisitError as error:
        if isinstance(error.orig_exc, PlacedError):
            raise error.orig_exc.pointing_into(sql) from None
        raise


def _describe(error: UnexpectedInput, sql: str, is_rule: bool) -> PlacedError:
    at = error.pos_in_stream or 0
    if not isinstance(error, UnexpectedToken):
        if sql[at] == "?" and not is_rule:
            return PlacedError("unexpected '?'; a parameter has a name, as in $symbol", at)
        return PlacedError("this quote is never closed" if sql[at] in "'\"`" else f"unexpected {sql[at]!r}", at)
    hint = next((f"; expected {words}" for name, words in _EXPECTED.items() if name in error.accepts), "")
    if error.token.value.startswith('"'):
        hint = "; a name that needs quoting goes in backticks"
    for pattern, advice in _NOT_THERE.items():
        if re.search(pattern, sql[max(at - 20, 0) : at + len(error.token.value) + 8], re.IGNORECASE):
            hint = f"; {advice}"
    if error.token.type == "$END":
        return PlacedError(f"the {'rule' if is_rule else 'query'} ends too soon{hint}", len(sql.rstrip()))
    return PlacedError(f"unexpected {error.token.value[:40]!r}{hint}", at)


def _unquote(text: str) -> str:
    return text[1:-1].replace(text[0] * 2, text[0])


def _term(meta: Meta, kind: str, *operands: Term, value: Any = None) -> Term:
    return Term(kind, value, operands, meta.start_pos)


def _negated(meta: Meta, term: Term, negate: Token | None) -> Term:
    return term if negate is None else _term(meta, "not", term)


def _check_weight(terms: list[Term]) -> None:
    if sum(term.weight for term in terms) > MAX_TERMS:
        raise PlacedError(f"a query has at most {MAX_TERMS:,} terms", terms[0].at)


def _interval(amount: Term, unit: str, at: int) -> Term:
    if (plural := _SHORT_UNITS.get(unit.lower()) or unit.lower().removesuffix("s") + "s") not in _UNITS:
        raise PlacedError(f"there is no unit {str(unit)!r}{suggest(unit, _UNITS)}", at)
    return call(plural, amount, at=at)


@v_args(meta=True)
class _Builder(Transformer_NonRecursive[Token, Any]):
    """A method for each rule of grammar.lark."""

    def __init__(self, sql: str) -> None:
        super().__init__()
        self._sql = sql
        self._uses_clock = False

    def start(self, meta: Meta, parts: list[Any]) -> Select:
        distinct, items, source, joins, *given = parts
        clauses: dict[str, Any] = {}
        for clause, content, at in given:
            if clause in clauses:
                raise PlacedError("this clause is given twice", at)
            clauses[clause] = content
        return Select(
            items, source, joins, distinct is not None, uses_clock=self._uses_clock or "hold" in clauses, **clauses
        )

    def rule(self, meta: Meta, parts: list[Term]) -> Term:
        return parts[0]

    def items(self, meta: Meta, parts: list[Any]) -> tuple[Any, ...]:
        _check_weight([item.term for item in parts])
        return tuple(parts)

    def dotted(self, meta: Meta, parts: list[str]) -> str:
        return ".".join(parts)

    def source(self, meta: Meta, parts: list[Any]) -> Source:
        name, alias = parts
        if alias is not None and alias.lower() in _OTHER_JOINS:
            raise PlacedError("the joins are JOIN, LEFT JOIN and ASOF JOIN", meta.end_pos - len(alias))
        return Source(name, alias or name, meta.start_pos)

    def joins(self, meta: Meta, parts: list[JoinClause]) -> tuple[JoinClause, ...]:
        if len(parts) > MAX_JOINS:
            raise PlacedError(f"a query has at most {MAX_JOINS} joins", parts[MAX_JOINS].source.at)
        return tuple(parts)

    def join(self, meta: Meta, parts: list[Any]) -> JoinClause:
        kinds, source, on, within, units = parts
        if {"LEFT", "INNER"} <= kinds:
            raise PlacedError("a join is LEFT or INNER, not both", meta.start_pos)
        if units is not None:
            if within is None:
                raise PlacedError(f"unexpected {str(units)!r}", units.start_pos)
            within = _interval(within, units, within.at)
        if within is not None and "ASOF" not in kinds:
            raise PlacedError("WITHIN belongs to an ASOF JOIN", within.at)
        return JoinClause(source, "ASOF" in kinds, bool(kinds) and "INNER" not in kinds, on, within)

    def join_kind(self, meta: Meta, parts: list[Token]) -> set[str]:
        return {each.type for each in parts}

    def grouping(self, meta: Meta, parts: list[Any]) -> Any:
        """LiveQL allows an alias here, to no effect."""
        return parts[0]

    def columns(self, meta: Meta, parts: list[str]) -> tuple[Term, ...]:
        return tuple(_term(meta, "column", value=name) for name in parts)

    def item(self, meta: Meta, parts: list[Any]) -> Item:
        term, *alias = parts
        if isinstance(term, Token):
            return Item(_term(meta, "star"), "*")
        if alias and alias[0].lower() in ("isnull", "notnull"):
            raise PlacedError("write IS NULL or IS NOT NULL", meta.end_pos - len(alias[0]))
        is_named = term.kind in ("column", "field", "string", "quoted")
        spelling = term.value if is_named and term.value else " ".join(self._sql[meta.start_pos : meta.end_pos].split())
        return Item(term, alias[0] if alias else spelling[:120], bool(alias))

    def where(self, meta: Meta, parts: list[Term]) -> tuple[str, Any, int]:
        return "where", parts[0], meta.start_pos

    def when(self, meta: Meta, parts: list[Term]) -> tuple[str, Any, int]:
        return "when", parts[0], meta.start_pos

    def hold(self, meta: Meta, parts: list[Any]) -> tuple[str, Any, int]:
        amount = self.number(meta, parts[:1]) if isinstance(parts[0], Token) else parts[0]
        return "hold", _interval(amount, parts[1], parts[1].start_pos), meta.start_pos

    def pivot(self, meta: Meta, parts: list[Any]) -> tuple[str, Any, int]:
        return "pivot", Pivot(*parts), meta.start_pos

    def group_by(self, meta: Meta, parts: list[Term]) -> tuple[str, Any, int]:
        _check_weight(parts)
        return "group_by", tuple(parts), meta.start_pos

    def having(self, meta: Meta, parts: list[Term]) -> tuple[str, Any, int]:
        return "having", parts[0], meta.start_pos

    def order_by(self, meta: Meta, parts: list[Any]) -> tuple[str, Any, int]:
        _check_weight([term for term, _ in parts])
        return "order_by", tuple(parts), meta.start_pos

    def ordering(self, meta: Meta, parts: list[Any]) -> tuple[Term, bool]:
        return parts[0], len(parts) > 1 and parts[1].type == "DESC"

    def limit(self, meta: Meta, parts: list[Term]) -> tuple[str, Any, int]:
        return "limit", parts[0], meta.start_pos

    def if_else(self, meta: Meta, parts: list[Term]) -> Term:
        # Unlike CASE, a null condition gives null.
        condition, then, otherwise = parts
        return _term(meta, "case", condition, then, _term(meta, "not", condition), otherwise)

    def case(self, meta: Meta, parts: list[Any]) -> Term:
        subject, *branches, otherwise = parts
        if subject is not None:
            branches[::2] = [Term("binary", "=", (subject, value), value.at) for value in branches[::2]]
        return _term(meta, "case", *branches, *([] if otherwise is None else [Term("boolean", True), otherwise]))

    def disjunction(self, meta: Meta, parts: list[Term]) -> Term:
        return _term(meta, "junction", *parts, value="OR")

    def conjunction(self, meta: Meta, parts: list[Term]) -> Term:
        return _term(meta, "junction", *parts, value="AND")

    def not_(self, meta: Meta, parts: list[Term]) -> Term:
        return _term(meta, "not", *parts)

    def binary(self, meta: Meta, parts: list[Any]) -> Term:
        left, operator, right = parts
        return Term("binary", _SAME_OPERATOR.get(operator.value, operator.value), (left, right), operator.start_pos)

    def is_null(self, meta: Meta, parts: list[Any]) -> Term:
        return _negated(meta, _term(meta, "call", parts[0], value="isnull"), parts[1])

    def between(self, meta: Meta, parts: list[Any]) -> Term:
        operand, negate, low, high = parts
        bounds = Term("binary", ">=", (operand, low), low.at), Term("binary", "<=", (operand, high), high.at)
        return _negated(meta, _term(meta, "junction", *bounds, value="AND"), negate)

    def like(self, meta: Meta, parts: list[Any]) -> Term:
        operand, negate, keyword, pattern = parts
        return _negated(meta, call(keyword.lower(), operand, pattern, at=keyword.start_pos), negate)

    def member(self, meta: Meta, parts: list[Any]) -> Term:
        return _negated(meta, _term(meta, "member", parts[0], *parts[2]), parts[1])

    def members(self, meta: Meta, parts: list[Term]) -> list[Term]:
        return parts

    bound_members = members

    def negative(self, meta: Meta, parts: list[Any]) -> Term:
        operand: Term = parts[1]
        if operand.kind == "integer":
            return _term(meta, "integer", value=-operand.value)
        if operand.kind == "fraction":
            return _term(meta, "fraction", value=str(Decimal(operand.value).copy_negate()))
        return _term(meta, "binary", operand, _term(meta, "integer", value=-1), value="*")

    def positive(self, meta: Meta, parts: list[Any]) -> Any:
        return parts[1]

    def number(self, meta: Meta, parts: list[str]) -> Term:
        text = str(parts[0])
        if len(text) > 400 or len(text.lower().partition("e")[2]) > 5:
            raise PlacedError("this number is out of range", meta.start_pos)
        return _term(meta, "integer", value=int(text)) if text.isdigit() else _term(meta, "fraction", value=text)

    def string(self, meta: Meta, parts: list[Token]) -> Term:
        return _term(meta, "quoted" if parts[0][0] == '"' else "string", value=_unquote(parts[0].value))

    def boolean(self, meta: Meta, parts: list[Token]) -> Term:
        return _term(meta, "boolean", value=parts[0].lower() == "true")

    def null(self, meta: Meta, parts: list[Token]) -> Term:
        return _term(meta, "null")

    def parameter(self, meta: Meta, parts: list[Token]) -> Term:
        return _term(meta, "parameter", value=parts[0].value[1:])

    def column(self, meta: Meta, parts: list[str]) -> Term:
        if parts[0].lower() == "current_timestamp":
            return self.call(meta, ["now"])
        return _term(meta, "column", value=parts[0])

    def call(self, meta: Meta, parts: list[Any]) -> Term:
        name, at = parts[0].lower(), meta.start_pos
        self._uses_clock |= name in ("now", "today")
        if name == "today":
            return call("time_bucket", call("days", Term("integer", 1), at=at), call("now", at=at), *parts[1:], at=at)
        return call(name, *parts[1:], at=at)

    def distinct_call(self, meta: Meta, parts: list[Any]) -> Term:
        if parts[0].lower() != "count":
            raise PlacedError("of the aggregates, only count() takes DISTINCT", parts[1].start_pos)
        return call("count_distinct", parts[2], at=meta.start_pos)

    def field(self, meta: Meta, parts: list[Any]) -> Term:
        return (
            _term(meta, "star", parts[0])
            if isinstance(parts[1], Token)
            else _term(meta, "field", parts[0], value=parts[1])
        )

    def element(self, meta: Meta, parts: list[Term]) -> Term:
        return _term(meta, "element", *parts)

    def cast(self, meta: Meta, parts: list[Any]) -> Term:
        return call(parts[0].lower(), *parts[1:], at=meta.start_pos)

    def postfix_cast(self, meta: Meta, parts: list[Term]) -> Term:
        return call("cast", *parts, at=meta.start_pos)

    def type(self, meta: Meta, parts: list[Any]) -> Term:
        given = ", ".join(each for each in parts[1:] if each is not None)
        return _term(meta, "string", value=parts[0].lower() + (given and f"({given})"))

    def filtered(self, meta: Meta, parts: list[Term]) -> Term:
        return Term("filtered", None, tuple(parts), parts[1].at)

    def is_truth(self, meta: Meta, parts: list[Any]) -> Term:
        operand, negate, truth = parts
        equal = _term(meta, "binary", operand, self.boolean(meta, [truth]), value="=")
        return _negated(meta, call("coalesce", equal, Term("boolean", False), at=meta.start_pos), negate)

    def interval(self, meta: Meta, parts: list[Token]) -> Term:
        found = re.fullmatch(r"\s*([0-9]+\.?[0-9]*)\s*(\w+)\s*", parts[0].replace("'", ""))
        if found is None:
            raise PlacedError("an interval is a number and a unit, as in INTERVAL '5 minutes'", meta.start_pos)
        return _interval(self.number(meta, [found[1]]), found[2], meta.start_pos)

    def timestamp(self, meta: Meta, parts: list[Token]) -> Term:
        return call("timestamp", self.string(meta, parts), at=meta.start_pos)

    def name(self, meta: Meta, parts: list[Token]) -> str:
        return _unquote(parts[0].value) if parts[0].type == "QUOTED_NAME" else str(parts[0].value)
