"""Query text to a `Select`. BETWEEN, IF and the like become the plainer terms that they stand for."""

from decimal import Decimal
from functools import lru_cache
from importlib.resources import files
from typing import Any

from lark import Lark, Token, UnexpectedInput, UnexpectedToken, v_args
from lark.exceptions import VisitError
from lark.tree import Meta
from lark.visitors import Transformer_NonRecursive

from tickplant.query.syntax import MAX_QUERY_LENGTH, Item, PlacedError, Select, Term
from tickplant.tuples.errors import QueryError

_PARSER = Lark(files(__package__).joinpath("grammar.lark").read_text("utf-8"), parser="lalr", propagate_positions=True)
_SAME_OPERATOR = {"==": "=", "<>": "!="}
_EXPECTED = {
    "_SELECT": "SELECT",
    "NUMBER": "an expression",
    "QUOTED_NAME": "a name",
    "RPAR": "')'",
    "RSQB": "']'",
    "_BY": "BY",
    "_THEN": "THEN",
    "_END": "END",
    "_FROM": "',', AS or FROM",
    "_WHERE": "WHERE, GROUP BY, HAVING, ORDER BY, LIMIT or the end",
}


@lru_cache(maxsize=256)
def parse(sql: str) -> Select:
    if len(sql) > MAX_QUERY_LENGTH:
        raise QueryError(f"a query has at most {MAX_QUERY_LENGTH:,} characters; pass long lists as parameters")
    try:
        select: Select = _Builder(sql).transform(_PARSER.parse(sql))
    except UnexpectedInput as error:
        raise _describe(error, sql).pointing_into(sql) from None
    except VisitError as error:
        if isinstance(error.orig_exc, PlacedError):
            raise error.orig_exc.pointing_into(sql) from None
        raise
    return select


def _describe(error: UnexpectedInput, sql: str) -> PlacedError:
    at = error.pos_in_stream or 0
    if not isinstance(error, UnexpectedToken):
        return PlacedError("this quote is never closed" if sql[at] in "'\"`" else f"unexpected {sql[at]!r}", at)
    hint = next((f"; expected {words}" for name, words in _EXPECTED.items() if name in error.accepts), "")
    if error.token.type == "$END":
        return PlacedError(f"the query ends too soon{hint}", len(sql.rstrip()))
    return PlacedError(f"unexpected {error.token.value[:40]!r}{hint}", at)


def _unquote(text: str) -> str:
    return text[1:-1].replace(text[0] * 2, text[0])


def _term(meta: Meta, kind: str, *operands: Term, value: Any = None) -> Term:
    return Term(kind, value, operands, meta.start_pos)


def _negated(meta: Meta, term: Term, negate: Token | None) -> Term:
    return term if negate is None else _term(meta, "not", term)


@v_args(meta=True)
class _Builder(Transformer_NonRecursive[Token, Any]):
    """A method for each rule of grammar.lark."""

    def __init__(self, sql: str) -> None:
        super().__init__()
        self._sql = sql

    def start(self, meta: Meta, parts: list[Any]) -> Select:
        items = tuple(part for part in parts if isinstance(part, Item))
        clauses: dict[str, Any] = {}
        for clause, content, at in parts[len(items) + 1 :]:
            if clause in clauses:
                raise PlacedError(f"{clause.upper().replace('_', ' ')} is given twice", at)
            clauses[clause] = content
        return Select(items, parts[len(items)], **clauses)

    def item(self, meta: Meta, parts: list[Any]) -> Item:
        term, *alias = parts
        if isinstance(term, Token):
            return Item(_term(meta, "star"), "*")
        spelling = term.value if term.kind == "column" else " ".join(self._sql[meta.start_pos : meta.end_pos].split())
        return Item(term, alias[0] if alias else spelling[:120])

    def where(self, meta: Meta, parts: list[Term]) -> tuple[str, Any, int]:
        return "where", parts[0], meta.start_pos

    def group_by(self, meta: Meta, parts: list[Term]) -> tuple[str, Any, int]:
        return "group_by", tuple(parts), meta.start_pos

    def having(self, meta: Meta, parts: list[Term]) -> tuple[str, Any, int]:
        return "having", parts[0], meta.start_pos

    def order_by(self, meta: Meta, parts: list[Any]) -> tuple[str, Any, int]:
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

    def number(self, meta: Meta, parts: list[Token]) -> Term:
        text = parts[0].value
        if len(text) > 400 or len(text.lower().partition("e")[2]) > 5:
            raise PlacedError("this number is out of range", meta.start_pos)
        return _term(meta, "integer", value=int(text)) if text.isdigit() else _term(meta, "fraction", value=text)

    def string(self, meta: Meta, parts: list[Token]) -> Term:
        return _term(meta, "string", value=_unquote(parts[0].value))

    def boolean(self, meta: Meta, parts: list[Token]) -> Term:
        return _term(meta, "boolean", value=parts[0].lower() == "true")

    def null(self, meta: Meta, parts: list[Token]) -> Term:
        return _term(meta, "null")

    def parameter(self, meta: Meta, parts: list[Token]) -> Term:
        return _term(meta, "parameter", value=parts[0].value[1:])

    def column(self, meta: Meta, parts: list[str]) -> Term:
        return _term(meta, "column", value=parts[0])

    def call(self, meta: Meta, parts: list[Any]) -> Term:
        return _term(meta, "call", *parts[1:], value=parts[0].lower())

    def name(self, meta: Meta, parts: list[Token]) -> str:
        return _unquote(parts[0].value) if parts[0].type == "QUOTED_NAME" else str(parts[0].value)
