"""Rows as text. Timestamps are ISO 8601 in UTC, and every digit of a number is kept."""

import base64
import json
import math
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any, TextIO

from rich.cells import cell_len
from rich.table import Table
from rich.text import Text

from tickplant.cli.options import Format
from tickplant.tuples.files.formulas import guard
from tickplant.tuples.times import format_timestamp
from tickplant.tuples.types import STRING, Field, Kind, Type

Row = Mapping[str, Any]

# Other separators too: a spreadsheet that splits at one would find an unguarded formula after it.
_NEEDS_QUOTES = re.compile(r'[",;|\t\r\n]|\A\s|\s\Z|\A\Z')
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


def _aligned_cell(value: Any, type_: Type) -> str:
    return _printable(as_text(value, type_))


def as_rich_table(rows: Iterable[Row], fields: Sequence[Field], **style: Any) -> Table:
    table = Table(**style)
    for field in fields:
        table.add_column(
            Text(_printable(field.name)), justify="right" if field.type.is_number else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(_aligned_cell(row.get(field.name), field.type)) for field in fields))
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
            cell = self._csv_cell if self._format is Format.CSV else _aligned_cell
            lines = [] if self._has_header else [[cell(field.name, STRING) for field in self._fields]]
            lines += [[cell(row.get(field.name), field.type) for field in self._fields] for row in rows]
            self._has_header = True
            if self._format is Format.CSV:
                self._out.writelines((",".join(line) or '""') + "\n" for line in lines)
            else:
                self._print_aligned(lines)
        self._out.flush()

    def _csv_cell(self, value: Any, type_: Type) -> str:
        """Quoted by hand because the csv module writes an empty string and a null alike."""
        if value is None or type_.kind < Kind.STRING:
            return as_text(value, type_)
        text = guard(as_text(value, type_)) if self._guard_formulas else as_text(value, type_)
        return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text

    def _print_aligned(self, lines: list[list[str]]) -> None:
        for line in lines:
            self._widths = [max(width, min(cell_len(cell), 60)) for width, cell in zip(self._widths, line, strict=True)]
        for line in lines:
            padded = []
            for cell, width, field in zip(line, self._widths, self._fields, strict=True):
                padding = " " * (width - cell_len(cell))
                padded.append(padding + cell if field.type.is_number else cell + padding)
            self._out.write("  ".join(padded).rstrip() + "\n")
