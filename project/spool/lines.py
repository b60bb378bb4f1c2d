"""The lines of cfg and group files, as editors and spreadsheets save them."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

import re2

from tickplant.project.files import FileError, read_text
from tickplant.tuples.files.formulas import unguard
from tickplant.tuples.files.quoting import split_cells

ALL_COLUMNS = "[[all]]"
MAX_LINE_LENGTH = 100_000
# Longer than all the time that a timestamp can span.
_EVER = 1_000_000

_SEPARATORS = ",;\t"
_HINT = re.compile(r'"?sep=.?"?', re.IGNORECASE)
_REMARK = re.compile(r"\s+#(?:\s.*)?$")
_DAYS = re.compile(r"\+?0*([0-9]+?)(?:[.,]0{1,2})?")
# A group may have many thousands of these, and they need none of the care that other lines do.
_USUAL_WISH = re.compile(r"([\w.:]+), ?(?:(\w+)|\[\[all\]\])")
_CFG_HEADER = re.compile(r"groups?\b[^,]*,low[^,]*,high[^,]*", re.IGNORECASE)
_GROUP_HEADER = re.compile("relation,column", re.IGNORECASE)

Parsed = TypeVar("Parsed")


class Bands(NamedTuple):
    group: str
    low: int
    high: int


class Wish(NamedTuple):
    # A name, a path, `/pattern` or `//pattern`.
    relation: str
    # None is every column.
    column: str | None

    @property
    def pattern(self) -> str | None:
        return self.relation[1 + self.is_on_path :] if self.relation.startswith("/") else None

    @property
    def is_on_path(self) -> bool:
        return self.relation.startswith("//")


def pattern_options() -> re2.Options:
    options = re2.Options()
    options.log_errors, options.never_capture = False, True
    return options


def read_cfg(path: Path) -> Iterator[tuple[int, Bands]]:
    return _read(path, _CFG_HEADER, _bands)


def read_group(path: Path) -> Iterator[tuple[int, Wish]]:
    return _read(path, _GROUP_HEADER, _wish)


def _read(path: Path, header: re.Pattern[str], parse: Callable[[str], Parsed]) -> Iterator[tuple[int, Parsed]]:
    """Each with its line's number. What is above a header, and is no record, is a title."""
    text = read_text(path)
    if "\0" in text:
        raise FileError("it is not UTF-8 text, or is only half written; save it as UTF-8", path)
    lines = [(number, line) for number, raw in enumerate(text.split("\n"), 1) if (line := _trimmed(raw))]
    if not lines:
        raise FileError("it is empty, as a half-saved file is; if that is meant, put a # comment in it", path)
    lines = [each for each in lines if not each[1].startswith(("#", '"#')) and not _HINT.fullmatch(each[1])]
    headers = (n for n, line in lines[:10] if any(header.fullmatch(",".join(each)) for each in _readings(line)))
    header_at = next(headers, 0)
    for number, line in lines:
        try:
            if len(line) > MAX_LINE_LENGTH:
                raise ValueError(f"a line has at most {MAX_LINE_LENGTH:,} characters")
            if number != header_at:
                yield number, parse(_REMARK.sub("", line) if "#" in line and not line.endswith('"') else line)
        except ValueError as error:
            if number > header_at:
                raise FileError(str(error), path, number) from None


def _trimmed(line: str) -> str:
    """Without the empty cells that a spreadsheet puts on either side."""
    edges = _SEPARATORS + " \u00a0\ufeff"
    line = line.strip().strip(edges)
    while line.endswith('""') and line[-3:-2] in _SEPARATORS:
        line = line[:-2].rstrip(edges)
    while line.startswith('""') and line[2:3] in _SEPARATORS:
        line = line[2:].lstrip(edges)
    return line


def _readings(line: str) -> Iterator[list[str]]:
    """Its cells by each separator that it has."""
    for separator in _SEPARATORS:
        if separator in line and (cells := split_cells(line, separator)):
            if len(cells) > 1:
                # A spreadsheet may put the space after a comma inside the quotes.
                cells = [cell.strip() for cell in cells if cell or separator != "\t"]
                yield [unguard(cell) if cell[:1] == "'" else cell for cell in cells]
            elif separator == "," and line.startswith('"'):
                # A spreadsheet that splits at semicolons takes the whole line for one cell.
                yield from _readings(cells[0])


def _bands(line: str) -> Bands:
    readings = [cells for cells in _readings(line) if len(cells) == 3]
    if not readings:
        raise ValueError(f"a line is GROUP, LOW, HIGH, such as 'O_NET_ALL, 7, 30'; got {line[:80]!r}")
    group, *days = min(readings, key=lambda cells: not all(map(_DAYS.fullmatch, cells[1:])))
    counts = []
    for band, text in zip(("low", "high"), days, strict=True):
        if (found := _DAYS.fullmatch(text)) is None:
            raise ValueError(f"the {band} band is a whole number of days, from 0; got {text[:40]!r}")
        counts.append(min(int(found[1][:8]), _EVER))
    return Bands(group, *counts)


def _wish(line: str) -> Wish:
    if usual := _USUAL_WISH.fullmatch(line):
        return Wish(*usual.groups())
    for *parts, column in _readings(line):
        is_quoted = line.endswith('"')
        if not (parts and parts[0] and column) or (not is_quoted and any(each in column for each in _SEPARATORS)):
            continue
        if len(parts) == 1:
            relation = parts[0]
        elif not parts[0].startswith("/"):
            continue
        elif line.startswith("/") and line.removesuffix(column).rstrip().endswith(","):
            relation = line.rpartition(",")[0].strip()
        else:
            # A spreadsheet has cut the pattern at its commas.
            relation = ",".join(parts)
        return _checked(Wish(relation, None if column.lower() == ALL_COLUMNS else column))
    raise ValueError(f"a line is RELATION, COLUMN, such as 'INTC, Close' or '/^NG_, {ALL_COLUMNS}'; got {line[:80]!r}")


def _checked(wish: Wish) -> Wish:
    if wish.column and wish.column[0] == "[" and wish.column.strip("[] ").lower() == "all":
        raise ValueError(f"every column is written {ALL_COLUMNS}; got {wish.column!r}")
    if (pattern := wish.pattern) is None:
        return wish
    if not pattern:
        raise ValueError("the pattern is empty; for every relation, write /.*")
    if re.search(r"(?<!\\)\{\d+$", pattern) and re.match(r"\d*\}", wish.column or ""):
        raise ValueError(f"the pattern has no column after it; add one, or {ALL_COLUMNS}")
    try:
        re2.compile(pattern, pattern_options())
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")[:200]
        raise ValueError(f"the pattern is not valid in RE2's syntax ({reason}); correct it") from None
    return wish
