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
from tickplant.tuples.convert import to_values
from tickplant.tuples.files.formulas import guard
from tickplant.tuples.lines import join_rows
from tickplant.tuples.times import format_timestamp
from tickplant.tuples.types import Field, Kind, Type

Row = Mapping[str, Any]

# Other separators too: a spreadsheet that splits at one would find an unguarded formula after it.
_NEEDS_QUOTES = re.compile(r'[",;|\t\r\n]|\A\s|\s\Z|\A\Z')
_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
_ONE_BY_ONE = (Kind.WIDE_DECIMAL, Kind.BLOB, Kind.LIST, Kind.TUPLE)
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


def json_rows(columns: Sequence[Column], fields: Sequence[Field], quote_numbers: bool = False) -> bytes:
    """An object for each row, with commas between them. Columns beyond the fields are left out."""
    before = [f"{',' if at else '{'}{encode_basestring(each.name)}:".encode() for at, each in enumerate(fields)]
    return join_rows(_for_json(columns, fields, quote_numbers), before, b"}", b",", True, quote_numbers)


def json_keys(columns: Sequence[Column], fields: Sequence[Field]) -> bytes:
    """A string for each row, with commas between them. Rows that differ get strings that differ."""
    lines = join_rows(_for_json(columns, fields, False), _commas(fields), b"", b"\n", True, False)
    return b'"' + lines.replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b'","') + b'"'


def csv_rows(columns: Sequence[Column], fields: Sequence[Field], guard_formulas: bool = True) -> bytes:
    def cells_of(column: Column, type_: Type) -> Column | list[bytes]:
        # A line with nothing on it is no row.
        null = b'""' if len(fields) == 1 and column.states() is not None else b""
        if type_.kind not in (*_ONE_BY_ONE, Kind.STRING) and not null:
            return column
        values = to_values(column, type_)
        if type_.kind is not Kind.STRING:
            return [as_csv(each, type_, guard_formulas).encode() or null for each in values]
        distinct = {each: as_csv(each, type_, guard_formulas).encode() or null for each in set(values)}
        return list(map(distinct.__getitem__, values))

    cells = [cells_of(column, each.type) for column, each in zip(columns, fields, strict=False)]
    return join_rows(cells, _commas(fields), b"\n", b"", False, False)


def _for_json(columns: Sequence[Column], fields: Sequence[Field], quote_numbers: bool) -> list[Column | list[bytes]]:
    return [
        [as_json(value, field.type, quote_numbers).encode() for value in to_values(column, field.type)]
        if field.type.kind in _ONE_BY_ONE
        else column
        for column, field in zip(columns, fields, strict=False)
    ]


def _commas(fields: Sequence[Field]) -> list[bytes]:
    return [b""] + [b","] * (len(fields) - 1)
