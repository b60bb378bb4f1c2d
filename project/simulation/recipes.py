"""How each made-up value is to be drawn. actors/simulation/generating.py does the drawing."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from tickplant.tuples.types import Field

Number = int | float


@dataclass(frozen=True)
class Choice:
    values: tuple[Any, ...]
    weights: tuple[float, ...] | None = None


@dataclass(frozen=True)
class Pool:
    """One of the first few values that another recipe gives."""

    of: Recipe
    size: int


@dataclass(frozen=True)
class Counter:
    """After `high` it goes on from `low`, unless the simulation ends there."""

    low: Number
    high: Number
    start: Number
    ends: bool = False

    @property
    def first_run(self) -> int:
        return min(int(self.high - self.start) + 1, 1 << 62)


@dataclass(frozen=True)
class Uniform:
    low: Number
    high: Number


@dataclass(frozen=True)
class Walk:
    low: Number
    high: Number
    start: Number


@dataclass(frozen=True)
class Letters:
    fewest: int
    most: int


@dataclass(frozen=True)
class Now:
    pass


@dataclass(frozen=True)
class Price:
    """Each instrument has one path. `side` is -1 below it, as a bid is, 1 above it, or 0."""

    side: int


@dataclass(frozen=True)
class OfEntity:
    """Each row is about one of a few entities, which gives it `values[entity // every % len(values)]`."""

    values: tuple[Any, ...]
    every: int = 1


@dataclass(frozen=True)
class Conditional:
    """The first case whose values the row's other fields have. With none, it is null."""

    cases: tuple[tuple[dict[str, Any], Recipe], ...]


@dataclass(frozen=True)
class ListOf:
    element: Recipe
    fewest: int
    most: int


@dataclass(frozen=True)
class Record:
    """A row or a tuple. Each member comes after those that it depends on."""

    members: tuple[tuple[Field, Recipe], ...]


Recipe = Choice | Pool | Counter | Uniform | Walk | Letters | Now | Price | OfEntity | Conditional | ListOf | Record


def weight(recipe: Recipe) -> int:
    """About the most 8-byte cells that one value takes."""
    match recipe:
        case Choice(values) | OfEntity(values):
            return 1 + max(len(str(value)) for value in values) // 64
        case Pool(of):
            return weight(of)
        case Letters(_, most):
            return 1 + most
        case Conditional(cases):
            return max(weight(each) for _, each in cases)
        case ListOf(element, _, most):
            return 1 + most * weight(element)
        case Record(members):
            return sum(weight(each) for _, each in members)
    return 1


def row_count(record: Record) -> int | None:
    """None if its rows never run out."""
    counts = [
        row_count(each) if isinstance(each, Record) else each.first_run
        for _, each in record.members
        if isinstance(each, Record) or (isinstance(each, Counter) and each.ends)
    ]
    return min(filter(None, counts), default=None)
