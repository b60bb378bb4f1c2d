"""A parsed query. Two spellings of one query compare equal, which is how subscribers come to share it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from tickplant.tuples.errors import QueryError

MAX_QUERY_LENGTH = 100_000
MAX_DEPTH = 128
MAX_TERMS = 10_000
MAX_JOINS = 16

LITERALS = ("integer", "fraction", "string", "quoted", "boolean", "null")
MIRRORED = {"<": ">", "<=": ">=", "=": "=", ">=": "<=", ">": "<"}


class PlacedError(QueryError):
    """Raised where only the offset is known. `pointing_into` adds the line of the query."""

    def __init__(self, reason: str, at: int) -> None:
        super().__init__(reason)
        self.at = at

    def pointing_into(self, sql: str) -> QueryError:
        start = max(sql.rfind("\n", 0, self.at) + 1, self.at - 60)
        line = sql[start : self.at + 40].split("\n")[0].replace("\t", " ")
        return QueryError(f"{self}\n  {line}\n  {' ' * (self.at - start)}^")


@dataclass(frozen=True, slots=True)
class Term:
    """`value` is a literal's value or the name of a column, parameter, operator or function.

    The planner turns each `column` into an `input`, whose value is the column's index.
    """

    kind: str
    value: Any = None
    operands: tuple[Term, ...] = ()
    at: int = field(default=0, compare=False)
    depth: int = field(init=False, compare=False)
    weight: int = field(init=False, compare=False)

    def __post_init__(self) -> None:
        # An IN list of literals costs one lookup, however long it is.
        costly = [each for each in self.operands if self.kind != "member" or each.kind not in LITERALS]
        object.__setattr__(self, "depth", 1 + max((each.depth for each in costly), default=0))
        object.__setattr__(self, "weight", 1 + sum(each.weight for each in costly))
        if self.depth > MAX_DEPTH:
            raise PlacedError(f"an expression nests at most {MAX_DEPTH} deep", self.at)
        if self.weight > MAX_TERMS:
            raise PlacedError(f"an expression has at most {MAX_TERMS:,} terms", self.at)

    def rewritten(self, replace: Callable[[Term], Term | None]) -> Term:
        """`replace` returns None for a term whose operands it wants to see."""
        if (replacement := replace(self)) is not None:
            return replacement
        return Term(self.kind, self.value, tuple(each.rewritten(replace) for each in self.operands), self.at)

    def contains(self, wanted: Callable[[Term], bool]) -> bool:
        return wanted(self) or any(each.contains(wanted) for each in self.operands)


@dataclass(frozen=True, slots=True)
class Item:
    """One result column, or with a term of kind `star` all of the table's."""

    term: Term
    name: str
    has_alias: bool = False


@dataclass(frozen=True, slots=True)
class Source:
    name: str
    alias: str
    at: int = field(default=0, compare=False)


@dataclass(frozen=True, slots=True)
class JoinClause:
    source: Source
    is_as_of: bool
    keeps_unmatched: bool
    # A condition, or the columns that USING names.
    on: Term | tuple[Term, ...]
    within: Term | None


@dataclass(frozen=True, slots=True)
class Pivot:
    aggregates: tuple[Item, ...]
    subject: Term | None
    values: tuple[Item, ...]


@dataclass(frozen=True, slots=True)
class Select:
    items: tuple[Item, ...]
    source: Source
    joins: tuple[JoinClause, ...] = ()
    is_distinct: bool = False
    where: Term | None = None
    # How long FOR holds a row back.
    hold: Term | None = None
    when: Term | None = None
    pivot: Pivot | None = None
    group_by: tuple[Term, ...] = ()
    having: Term | None = None
    order_by: tuple[tuple[Term, bool], ...] = ()
    limit: Term | None = None
    uses_clock: bool = False

    @property
    def sources(self) -> list[Source]:
        return [self.source, *(join.source for join in self.joins)]


def conjuncts(*conditions: Term | None) -> list[Term]:
    """The terms that must all hold."""
    found: list[Term] = []
    for term in conditions:
        if term is not None:
            found += conjuncts(*term.operands) if (term.kind, term.value) == ("junction", "AND") else [term]
    return found


def call(name: str, *operands: Term, at: int) -> Term:
    return Term("call", name, operands, at)


def is_now(term: Term) -> bool:
    return term.kind == "call" and term.value == "now"
