"""Parsed messages to a port's columns, a column at a time."""

from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from operator import itemgetter
from typing import Any

import pyarrow as pa

from tickplant.actors.websocket.mapping import RECEIVED, Route, Source, find_all
from tickplant.tuples import convert
from tickplant.tuples.arrow import from_array
from tickplant.tuples.column import Column, counting_column, omitted_column
from tickplant.tuples.errors import RowError
from tickplant.tuples.inputs import check_rows
from tickplant.tuples.types import TIMESTAMP, Field, Kind, Type, decimal_type
from tickplant.tuples.values import to_cell

# From so many rows on, Arrow reads decimals and times faster than Python does.
_MANY = 16

# What gives one row, the message that it is in, and that as it came.
Item = tuple[Any, Any, Any]


class Columns:
    def __init__(self, route: Route, fields: tuple[Field, ...], key: list[str]) -> None:
        self._route, self._fields = route, fields
        self._key = tuple(at for at, field in enumerate(fields) if field.name in key)
        # Arrow's first use imports more, for some tenths of a second. That must not hold up the first burst.
        from_array(pa.array(["1"], pa.string()), Field("", decimal_type(1)))

    def of(self, items: list[Item], received: int) -> list[Column]:
        """Raises RowError."""
        columns = [
            _column(source, items)
            if (source := self._route.sources.get(field.name))
            else counting_column(field.type, received, 0, len(items))
            if field == RECEIVED
            else omitted_column(field.type, len(items))
            for field in self._fields
        ]
        check_rows(columns, self._fields, self._key)
        return columns

    def faults(self, items: list[Item], first: int = 0) -> Iterator[tuple[int, str]]:
        """Halves what fails, so that a few bad rows cost little."""
        try:
            self.of(items, 0)
        except RowError as error:
            if len(items) == 1:
                yield first, f"the field {error.field}: {error.reason}"
                return
            half = len(items) // 2
            yield from self.faults(items[:half], first)
            yield from self.faults(items[half:], first + half)

    def values(self, columns: list[Column], name: str) -> list[Any]:
        at = [field.name for field in self._fields].index(name)
        return convert.to_values(columns[at], self._fields[at].type)


def _column(source: Source, items: list[Item]) -> Column:
    field, steps, part = source.field, source.steps, int(source.is_from_top)
    values = find_all(list(map(itemgetter(part), items)), steps)
    kinds = set(map(type, values))
    if type(None) in kinds and not source.is_optional:
        raise RowError(f"the message has no {'.'.join(steps)}", None, field.name)
    kinds.discard(type(None))
    try:
        if unit := source.unit:
            values = [each * unit if type(each) is int else _nanoseconds(each, unit) for each in values]
        elif field.type == TIMESTAMP and kinds - {str}:
            raise ValueError("a time that is not ISO 8601 text needs a unit in the mapping")
        elif field.type.is_decimal or field.type == TIMESTAMP:
            if len(values) >= _MANY and kinds <= {str, int, Decimal}:
                texts = values if kinds == {str} else [each if each is None else str(each) for each in values]
                with suppress(pa.ArrowException):
                    return from_array(pa.array(texts, pa.string()), field)
        elif kinds & ({str} if field.type.is_number else {int} if field.type.kind is Kind.STRING else set()):
            values = [_respelled(each, field.type) for each in values]
        return convert.from_values(values, field)
    except (ValueError, ArithmeticError) as error:
        reason = str(error) if isinstance(error, ValueError) else "it is not a number"
        raise RowError(reason, None, field.name) from None


def _nanoseconds(value: Any, unit: int) -> Any:
    return to_cell(value, decimal_type(len(str(unit)) - 1, 38))


def _respelled(value: Any, type_: Type) -> Any:
    """Venues put numbers in quotes, and use numbers as names."""
    if type_.kind is Kind.STRING:
        return str(value) if type(value) is int else value
    return Decimal(value) if type(value) is str else value
