"""Values as text, JSON and CSV. Timestamps are ISO 8601 in UTC, and every digit of a number is kept.

The functions for one value say what the text is. Those for columns give the same text, many times as fast.
"""

import base64
import json
import math
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from json.encoder import encode_basestring
from typing import Any

from tickplant.tuples.column import Column
from tickplant.tuples.convert import to_buffer, to_values
from tickplant.tuples.files.formulas import guard
from tickplant.tuples.times import format_timestamp
from tickplant.tuples.types import Field, Kind, Type

Row = Mapping[str, Any]

# Other separators too: a spreadsheet that splits at one would find an unguarded formula after it.
_NEEDS_QUOTES = re.compile(r'[",;|\t\r\n]|\A\s|\s\Z|\A\Z')
_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
_BEYOND_A_DOUBLE = (Kind.LONG, Kind.DECIMAL, Kind.WIDE_DECIMAL)


def as_text(value: Any, type_: Type) -> str:
    if value is None:
        return ""
    if isinstance(value, bool) or type_.is_nested:
        return as_json(value, type_)
    if type_.kind is Kind.TIMESTAMP:
        return format_timestamp(value)
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return _NOT_FINITE.get(repr(value), repr(value)) if isinstance(value, float) else str(value)


def as_json(value: Any, type_: Type, quote_numbers: bool = False) -> str:
    """Written by hand because the json module cannot write a Decimal as a number.

    With `quote_numbers`, longs and decimals are strings, for readers that would make doubles of them.
    """
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    if type_.kind is Kind.LIST:
        return f"[{', '.join(as_json(each, type_.members[0].type, quote_numbers) for each in value)}]"
    if type_.kind is Kind.TUPLE:
        return row_as_json(value, type_.members, quote_numbers)
    is_number = type_.is_number and (not isinstance(value, float) or math.isfinite(value))
    is_bare = is_number and not (quote_numbers and type_.kind in _BEYOND_A_DOUBLE)
    return as_text(value, type_) if is_bare else json.dumps(as_text(value, type_), ensure_ascii=False)


def row_as_json(row: Row, fields: Sequence[Field], quote_numbers: bool = False) -> str:
    pairs = (
        f"{json.dumps(f.name, ensure_ascii=False)}: {as_json(row[f.name], f.type, quote_numbers)}"
        for f in fields
        if f.name in row
    )
    return f"{{{', '.join(pairs)}}}"


def as_csv(value: Any, type_: Type, guard_formulas: bool = True) -> str:
    """Quoted by hand because the csv module writes an empty string and a null alike."""
    if value is None or type_.kind < Kind.STRING:
        return as_text(value, type_)
    text = guard(as_text(value, type_)) if guard_formulas else as_text(value, type_)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def json_cells(column: Column, type_: Type, quote_numbers: bool = False) -> list[str]:
    if type_.kind is Kind.STRING:
        return ["null" if each is None else encode_basestring(each) for each in to_values(column, type_)]
    if (cells := _plain_cells(column, type_)) is None:
        return [as_json(each, type_, quote_numbers) for each in to_values(column, type_)]
    if type_.kind is Kind.TIMESTAMP or (quote_numbers and type_.kind in _BEYOND_A_DOUBLE):
        cells = [f'"{each}"' for each in cells]
    return _with_nulls(cells, column, "null")


def json_rows(columns: Sequence[Column], fields: Sequence[Field], quote_numbers: bool = False) -> str:
    """An object for each row, with commas between them. Columns beyond the fields are left out."""
    template = "{" + ",".join(f"{encode_basestring(each.name).replace('%', '%%')}:%s" for each in fields) + "}"
    cells = [json_cells(column, each.type, quote_numbers) for column, each in zip(columns, fields, strict=False)]
    return ",".join(map(template.__mod__, zip(*cells, strict=True)))


def csv_rows(columns: Sequence[Column], fields: Sequence[Field], guard_formulas: bool = True) -> str:
    def cells_of(column: Column, type_: Type) -> list[str]:
        if (cells := _plain_cells(column, type_)) is not None:
            return _with_nulls(cells, column, "")
        values = to_values(column, type_)
        if type_.kind is not Kind.STRING:
            return [as_csv(each, type_, guard_formulas) for each in values]
        return list(map({each: as_csv(each, type_, guard_formulas) for each in set(values)}.__getitem__, values))

    cells = [cells_of(column, each.type) for column, each in zip(columns, fields, strict=False)]
    return "".join([(line or '""') + "\n" for line in map(",".join, zip(*cells, strict=True))])


def _plain_cells(column: Column, type_: Type) -> list[str] | None:
    """As `as_text`, but with anything in place of a null. None if the cells must go one by one."""
    if type_.kind is Kind.WIDE_DECIMAL or type_.kind >= Kind.STRING:
        return None
    if type_.kind is Kind.DOUBLE:
        doubles = memoryview(to_buffer(column)).cast("d").tolist()
        return list(map(repr, doubles)) if math.isfinite(sum(doubles)) else None
    words = memoryview(to_buffer(column)).cast("q").tolist()
    if type_.kind is Kind.BOOL:
        return ["true" if each else "false" for each in words]
    if type_.kind is Kind.TIMESTAMP:
        return _timestamps(words)
    if not type_.scale:
        return list(map(str, words))
    unit, above, below = 10**type_.scale, f"%d.%0{type_.scale}d", f"-%d.%0{type_.scale}d"
    return [above % divmod(each, unit) if each >= 0 else below % divmod(-each, unit) for each in words]


def _timestamps(words: list[int]) -> list[str]:
    parts = [divmod(each, 1_000_000_000) for each in words]
    wholes = {second: format_timestamp(second * 1_000_000_000)[:-1] for second in {second for second, _ in parts}}
    return [
        f"{wholes[second]}.{ns:09}Z"
        if ns % 1000
        else f"{wholes[second]}.{ns // 1000:06}Z"
        if ns % 1_000_000
        else f"{wholes[second]}.{ns // 1_000_000:03}Z"
        if ns
        else f"{wholes[second]}Z"
        for second, ns in parts
    ]


def _with_nulls(cells: list[str], column: Column, null: str) -> list[str]:
    states = column.states()
    return cells if states is None else [null if state else cell for cell, state in zip(cells, states, strict=True)]
