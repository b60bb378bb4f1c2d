"""Recipes for a schema that comes with none, going by its fields' types and names."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from tickplant.project.simulation import recipes
from tickplant.tuples.types import Field, Kind, Type

INSTRUMENTS, ENTITIES = 8, 32
_SYMBOLS = ("AAPL", "AMZN", "GOOG", "IBM", "META", "MSFT", "NVDA", "TSLA")
_MIDNIGHT, _DAY = 1_704_067_200 * 10**9, 86_400 * 10**9


def for_row(fields: Sequence[Field], key: Sequence[str] = (), symbol: str | None = None) -> recipes.Record:
    """The symbol, or else the key's first column, is the instrument. The rest of the key has four values for each."""
    symbols = [each.name for each in fields if each.type.kind is Kind.STRING and _is_symbol(each.name)]
    symbols = [symbol] if symbol else symbols
    instrument = next(iter([name for name in symbols if name in key] or key or symbols), None)

    def recipe(field: Field) -> recipes.Recipe:
        if field.name != instrument and field.name not in key:
            return recipes.OfEntity(_SYMBOLS) if field.name in symbols else for_field(field)
        count, every = (INSTRUMENTS, 1) if field.name == instrument else (ENTITIES // INSTRUMENTS, INSTRUMENTS)
        name = "symbol" if field.name in symbols else field.name
        return recipes.OfEntity(tuple(_nth(name, field.type, n) for n in range(count)), every)

    return recipes.Record(tuple((field, recipe(field)) for field in fields))


def for_field(field: Field, depth: int = 0) -> recipes.Recipe:
    type_, words = field.type, _words(field.name)
    match type_.kind:
        case Kind.BOOL | Kind.STRING:
            return recipes.Choice(tuple(dict.fromkeys(_nth(field.name, type_, n) for n in range(INSTRUMENTS))))
        case Kind.BLOB:
            return recipes.Letters(8, 8)
        case Kind.TIMESTAMP:
            return recipes.Now()
        case Kind.LIST:
            # Or lists of lists would grow with the power of their depth.
            return recipes.ListOf(
                for_field(Field(field.name, type_.members[0].type), depth + 1), 1, 3 if depth < 2 else 1
            )
        case Kind.TUPLE:
            return recipes.Record(tuple((member, for_field(member, depth)) for member in type_.members))
        case Kind.INT | Kind.LONG if words & {"id", "seq", "sequence"}:
            return recipes.Counter(1, largest(type_), 1)
    if type_.is_integer or words & {"size", "qty", "quantity", "amount", "volume"}:
        return recipes.Uniform(min(1, largest(type_) // 2), min(1000, largest(type_)))
    return recipes.Price(bool(words & {"ask", "offer", "high"}) - bool(words & {"bid", "low"}))


def largest(type_: Type) -> recipes.Number:
    """Of the numbers that are made up for a type."""
    if type_.is_decimal:
        whole_digits = (18 if type_.kind is Kind.DECIMAL else 38) - type_.scale
        return int(10 ** min(whole_digits, 15)) - 1 or 0.9
    return {Kind.INT: 2**31 - 1, Kind.LONG: 2**63 - 1}.get(type_.kind, 1e300)


def _nth(name: str, type_: Type, n: int) -> Any:
    match type_.kind:
        case Kind.BOOL:
            return bool(n % 2)
        case Kind.STRING if "side" in _words(name):
            return ("buy", "sell")[n % 2]
        case Kind.STRING:
            return _SYMBOLS[n] if _is_symbol(name) else f"{name}-{n + 1}"
        case Kind.BLOB:
            return f"{name}-{n + 1}".encode()
        case Kind.TIMESTAMP:
            return _MIDNIGHT + n * _DAY
        case Kind.LIST:
            return [_nth(name, type_.members[0].type, n)]
        case Kind.TUPLE:
            return {member.name: _nth(member.name, member.type, n) for member in type_.members}
    return n + 1 if largest(type_) > INSTRUMENTS else Decimal(n + 1) / 10


def _is_symbol(name: str) -> bool:
    return bool(_words(name) & {"symbol", "sym", "ticker", "instrument"})


def _words(name: str) -> set[str]:
    return {word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}
