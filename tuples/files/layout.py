"""Where the table lies in a CSV file, judged from its first lines: the separator, the header and what is above it.

DuckDB's sniffer would skip lines until the rest looks regular, and those can be ticks. Here a line is skipped only if
it stands above the first row of data and could not be one.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from tickplant.tuples.files.cells import MISSING
from tickplant.tuples.files.formats import TIME
from tickplant.tuples.files.formulas import unguard
from tickplant.tuples.files.numbers import NUMBER

# On a tie the earlier wins, since a comma may also be a decimal mark.
_SEPARATORS = "\t;|,"


class _Shape(Enum):
    TIME = auto()
    FRACTION = auto()
    WHOLE = auto()
    WORD = auto()


_PATTERNS = {
    _Shape.TIME: re.compile(rf"{TIME}|\d\d?:\d\d.*"),
    _Shape.WHOLE: re.compile(r"-?\d+|(?i:true|false)"),
    _Shape.FRACTION: re.compile(NUMBER),
}


class Record(NamedTuple):
    # Counted from 1. Quoted text may run over several lines.
    first_line: int
    last_line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)

    @property
    def used(self) -> int:
        """How many cells it has, empty ones at the end aside."""
        return max((at for at, cell in enumerate(self.cells, 1) if cell.strip()), default=0)


@dataclass(frozen=True)
class Layout:
    separator: str
    width: int
    header: list[str] | None
    lines_above_data: int
    # Then "" is no different from an empty cell, and quotes say nothing of the spaces inside them.
    quotes_everything: bool


def records(lines: Iterable[str], separator: str, lines_before: int = 0) -> Iterator[Record]:
    reader, last = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " "), lines_before
    for cells in reader:
        first, last = last + 1, lines_before + reader.line_num
        yield Record(first, last, cells)


def find_layout(head: list[str], names: list[str]) -> Layout | None:
    """`names` are those that the user gave. None if the lines hold nothing."""
    hint = re.fullmatch(r'"?sep=(.)"?\s*', head[0], re.IGNORECASE) if head else None
    separator = hint[1] if hint and hint[1].isascii() and hint[1] != '"' else _find_separator(head, len(names))
    rows = [row for row in records(head[bool(hint) :], separator, bool(hint)) if row.filled]
    if not rows:
        return None
    width = _usual_width(rows)[0]
    shapes = [
        _usual_shape(column) for column in zip(*(row.cells for row in rows if len(row.cells) == width), strict=True)
    ]
    header, first = _find_header(rows, shapes, names)
    if header is not None:
        width = max(header.used, min(width, len(header.cells)))
    top = header or first
    is_quoted = re.match(f'"[^"{re.escape(separator)}\r\n]*"', head[top.first_line - 1])
    return Layout(
        separator,
        width,
        header and [unguard(cell.strip()) for cell in header.cells[:width]],
        header.last_line if header else first.first_line - 1,
        bool(is_quoted),
    )


def _find_separator(head: list[str], wanted_width: int) -> str:
    scores: dict[str, tuple[bool, int]] = {}
    for separator in _SEPARATORS + " ":
        if rows := [row for row in records(head, separator) if row.filled]:
            width, count = _usual_width(rows)
            # Spaces are in titles, names and timestamps too, so they must explain every line.
            if width > 1 and (separator != " " or (count == len(rows) > 1 and not scores)):
                scores[separator] = (width == wanted_width, count)
    return max(scores, key=scores.__getitem__, default=",")


def _usual_width(rows: list[Record]) -> tuple[int, int]:
    return max(Counter(len(row.cells) for row in rows).items(), key=lambda pair: pair[::-1])


def _shape(cell: str) -> _Shape | None:
    if (cell := cell.strip()) in MISSING:
        return None
    return next((shape for shape, pattern in _PATTERNS.items() if pattern.fullmatch(cell)), _Shape.WORD)


def _usual_shape(column: Iterable[str]) -> _Shape:
    counts = Counter(map(_shape, column))
    if counts[_Shape.WORD] > counts[_Shape.TIME] + counts[_Shape.FRACTION] + counts[_Shape.WHOLE]:
        return _Shape.WORD
    if counts[_Shape.TIME] > counts[_Shape.FRACTION] + counts[_Shape.WHOLE]:
        return _Shape.TIME
    return _Shape.FRACTION if counts[_Shape.FRACTION] else _Shape.WHOLE if counts[_Shape.WHOLE] else _Shape.WORD


def _find_header(rows: list[Record], shapes: list[_Shape], names: list[str]) -> tuple[Record | None, Record]:
    """The header if there is one, and else the first row to read."""
    start = next((at for at, row in enumerate(rows) if _is_data(row, shapes)), None)
    if start is None:
        # With nothing but words, only the names that a user gave can say that there is no header.
        top = next(row for row in rows if len(row.cells) == len(shapes) or 2 * row.filled > len(shapes))
        is_header = not names or [cell.strip().casefold() for cell in top.cells] == [name.casefold() for name in names]
        return top if is_header else None, top
    above = rows[:start]
    candidates = [row for row in above if _could_be_header(row, shapes) and (not names or 2 * row.filled > len(shapes))]
    if candidates:
        # The uppermost is taken, so that a row of units or a bad row is refused and not mistaken for the names.
        complete = (row for row in candidates if _names_every_value(row, shapes))
        header = next(complete, max(candidates, key=lambda row: row.filled))
        if not any(_is_damaged_data(row, shapes) for row in above[: above.index(header)]):
            return header, header
    return None, next((row for row in above if not _could_be_header(row, shapes)), rows[start])


def _is_data(row: Record, shapes: list[_Shape]) -> bool:
    """Whether it has a number or a time, and those in their places."""
    pairs = [(_shape(cell), usual) for cell, usual in zip(row.cells, shapes, strict=False) if usual is not _Shape.WORD]
    return (
        len(row.cells) >= len(shapes)
        and any(shape for shape, _ in pairs)
        and all(_is_alike(shape, usual) for shape, usual in pairs if shape)
    )


def _is_damaged_data(row: Record, shapes: list[_Shape]) -> bool:
    pairs = zip(map(_shape, row.cells), shapes, strict=False)
    return sum(_is_alike(shape, usual) for shape, usual in pairs if shape and usual is not _Shape.WORD) > 1


def _names_every_value(row: Record, shapes: list[_Shape]) -> bool:
    pairs = zip(row.cells, shapes, strict=False)
    is_full = len(row.cells) >= len(shapes) and 2 * row.filled > len(shapes)
    return is_full and all(cell.strip() for cell, usual in pairs if usual is not _Shape.WORD)


def _is_alike(shape: _Shape, usual: _Shape) -> bool:
    return shape is not _Shape.WORD and (shape is _Shape.TIME) == (usual is _Shape.TIME)


def _could_be_header(row: Record, shapes: list[_Shape]) -> bool:
    """A whole number may name a column of fractions, as the tenors of a curve do."""
    found = [_shape(cell) for cell in row.cells]
    over_values = [shape for shape, usual in zip(found, shapes, strict=False) if usual is not _Shape.WORD]
    # A row as wide as the rest, with words only where they have words, is a tick whose prices are missing.
    return _Shape.WORD in (found if len(found) < len(shapes) else over_values) and all(
        shape in (None, _Shape.WORD) or (shape is _Shape.WHOLE and usual is _Shape.FRACTION and at > 0)
        for at, (shape, usual) in enumerate(zip(found, shapes, strict=False))
    )
