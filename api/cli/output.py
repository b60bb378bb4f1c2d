"""Rows as a command prints them."""

import sys
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, TextIO

from rich.cells import cell_len
from rich.table import Table
from rich.text import Text

from tickplant.cli.options import Format
from tickplant.tuples.rendering import Row, as_csv, as_text, row_as_json
from tickplant.tuples.types import STRING, Field, Type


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
            cell = partial(as_csv, guard_formulas=self._guard_formulas) if self._format is Format.CSV else _aligned_cell
            lines = [] if self._has_header else [[cell(field.name, STRING) for field in self._fields]]
            lines += [[cell(row.get(field.name), field.type) for field in self._fields] for row in rows]
            self._has_header = True
            if self._format is Format.CSV:
                self._out.writelines((",".join(line) or '""') + "\n" for line in lines)
            else:
                self._print_aligned(lines)
        self._out.flush()

    def _print_aligned(self, lines: list[list[str]]) -> None:
        for line in lines:
            self._widths = [max(width, min(cell_len(cell), 60)) for width, cell in zip(self._widths, line, strict=True)]
        for line in lines:
            padded = []
            for cell, width, field in zip(line, self._widths, self._fields, strict=True):
                padding = " " * (width - cell_len(cell))
                padded.append(padding + cell if field.type.is_number else cell + padding)
            self._out.write("  ".join(padded).rstrip() + "\n")
