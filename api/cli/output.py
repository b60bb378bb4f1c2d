"""Rows as text. Timestamps are ISO 8601 in UTC, and every digit of a number is kept."""

import base64
import csv
import json
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any, TextIO

from rich.cells import cell_len
from rich.table import Table
from rich.text import Text

from tickplant.cli.options import Format
from tickplant.tuples.times import format_timestamp
from tickplant.tuples.types import Field, Kind, Type

Row = Mapping[str, Any]

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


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


def as_json(value: Any, type_: Type) -> str:
    """Written by hand because the json module cannot write a Decimal as a number."""
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    if type_.kind is Kind.LIST:
        return f"[{', '.join(as_json(each, type_.members[0].type) for each in value)}]"
    if type_.kind is Kind.TUPLE:
        return row_as_json(value, type_.members)
    is_number = type_.is_number and (not isinstance(value, float) or math.isfinite(value))
    return as_text(value, type_) if is_number else json.dumps(as_text(value, type_), ensure_ascii=False)


def row_as_json(row: Row, fields: Sequence[Field]) -> str:
    pairs = (
        f"{json.dumps(f.name, ensure_ascii=False)}: {as_json(row[f.name], f.type)}" for f in fields if f.name in row
    )
    return f"{{{', '.join(pairs)}}}"


def _printable(text: str) -> str:
    """Users' text must not move the cursor or recolour the terminal."""
    return text if text.isprintable() else "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def as_rich_table(rows: Iterable[Row], fields: Sequence[Field], **style: Any) -> Table:
    table = Table(**style)
    for field in fields:
        table.add_column(
            Text(_printable(field.name)), justify="right" if field.type.is_number else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(_printable(as_text(row.get(field.name), field.type))) for field in fields))
    return table


class Printer:
    """Prints batches of rows under one header."""

    def __init__(
        self, format_: Format, fields: Sequence[Field], guard_formulas: bool = True, out: TextIO | None = None
    ) -> None:
        self._format, self._fields, self._guard_formulas = format_, fields, guard_formulas
        self._out = out or sys.stdout
        self._widths = [0] * len(fields)
        self._has_header = False

    def print(self, rows: Iterable[Row]) -> None:
        if self._format is Format.JSONL:
            self._out.writelines(row_as_json(row, self._fields) + "\n" for row in rows)
        else:
            lines = [] if self._has_header else [[self._guarded(field.name) for field in self._fields]]
            lines += [[self._cell(row.get(field.name), field.type) for field in self._fields] for row in rows]
            self._has_header = True
            if self._format is Format.CSV:
                self._print_csv(lines)
            else:
                self._print_aligned([[_printable(cell) for cell in line] for line in lines])
        self._out.flush()

    def _cell(self, value: Any, type_: Type) -> str:
        return self._guarded(value) if isinstance(value, str) else as_text(value, type_)

    def _guarded(self, text: str) -> str:
        is_formula = (
            self._format is Format.CSV and self._guard_formulas and text.lstrip(" ").startswith(_FORMULA_STARTS)
        )
        return f"'{text}" if is_formula else text

    def _print_csv(self, lines: list[list[str]]) -> None:
        plain = csv.writer(self._out, lineterminator="\n")
        # With that line ending, the csv module would leave a carriage return unquoted.
        quoted = csv.writer(self._out, lineterminator="\n", quoting=csv.QUOTE_ALL)
        for line in lines:
            (quoted if any("\r" in cell for cell in line) else plain).writerow(line)

    def _print_aligned(self, lines: list[list[str]]) -> None:
        for line in lines:
            self._widths = [max(width, min(cell_len(cell), 60)) for width, cell in zip(self._widths, line, strict=True)]
        for line in lines:
            padded = []
            for cell, width, field in zip(line, self._widths, self._fields, strict=True):
                padding = " " * (width - cell_len(cell))
                padded.append(padding + cell if field.type.is_number else cell + padding)
            self._out.write("  ".join(padded).rstrip() + "\n")
