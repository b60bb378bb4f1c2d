"""The CSV of MIM's file loader, which a spool writes too: RELATION, COLUMN, MM/DD/YYYY [HH:MM], VALUE[, "description"].

It has no header, its rows differ in width, and it has comments, so the reader of ordinary CSV does not serve.
"""

import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from tickplant.tuples.errors import DefinitionError, RowError
from tickplant.tuples.files import formats
from tickplant.tuples.files.cells import MISSING, Cells, Origin, Progress, Sheet, matches, refuse, rows_per_piece
from tickplant.tuples.files.naming import Target
from tickplant.tuples.files.numbers import NUMBER
from tickplant.tuples.files.quoting import split_cells
from tickplant.tuples.files.settings import Settings
from tickplant.tuples.files.source import NOT_UTF8, Source, is_utf8
from tickplant.tuples.types import DOUBLE, STRING, TIMESTAMP

_KEY = ["relation", "column", "date"]
_NAMES = [*_KEY, "value", "description"]
_DELETED = "DELETED"
_FORM = 'RELATION, COLUMN, MM/DD/YYYY [HH:MM], VALUE[, "description"]'
_DATE = r"\d\d?/\d\d?/\d{4}"
_SPLIT_NUMBER = re.compile(r"[-+]?[\d.]+,[\d.]+")
_HEAD_ROWS = 10
_LONGEST_RECORD = 1 << 20

log = logging.getLogger(__name__)

Record = tuple[int, list[str]]


class LoaderFile:
    def __init__(self, source: Source, separator: str, first_line: int) -> None:
        self._source, self._separator, self._first_line = source, separator, first_line
        # True where a row deletes its fact, if any does.
        self.deletions: Cells | None = None

    @staticmethod
    def recognise(source: Source, settings: Settings, target: Target | None) -> "LoaderFile | None":
        """By its first fact, above which there may be comments and a title, and no header."""
        given = [name.lower() for name in settings.columns]
        fields = set() if target is None else {field.name.lower() for field in target.fields}
        if (given and given not in (_NAMES, _NAMES[:4])) or (target and not fields >= set(_NAMES[:4])):
            return None
        if not {name.lower() for name in (*settings.key, *settings.time, *settings.types)} <= {*_NAMES, *fields}:
            return None
        is_expected = bool(given or target or source.is_from_a_spool)
        for separator in ",;\t":
            try:
                for line, cells in islice(LoaderFile(source, separator, 1)._records(), _HEAD_ROWS):
                    if _is_fact(cells, is_expected):
                        return LoaderFile(source, separator, line)
                    if any(cells[2:]) or re.search(rf"{_DATE}.*\d", " ".join(cells)):
                        break
            except RowError:
                continue
        return None

    def read(self, target: Target | None, spool: IO[bytes], progress: Progress) -> Sheet:
        columns = [Cells(spool, name, Origin.CSV) for name in _NAMES]
        deletions, omitted = (Cells(spool, "", Origin.TYPED) for _ in range(2))
        records, has_deletions, has_descriptions, done = self._records(), False, False, 0
        while piece := list(islice(records, rows_per_piece(len(_NAMES)))):
            for line, cells in piece:
                # A number in the description's place is the rest of a value such as 1,234.5.
                if not 4 <= len(cells) <= 5 or (len(cells) == 5 and _SPLIT_NUMBER.fullmatch(f"{cells[3]},{cells[4]}")):
                    advice = "put quotes round one that has a separator in it" if len(cells) > 4 else "correct it"
                    raise self._fault(line, f"it has {len(cells)} values, and a line is {_FORM}; {advice}")
                cells += [""] * (5 - len(cells))
            texts = [pa.array(each, pa.string()) for each in zip(*(cells for _, cells in piece), strict=True)]
            deletions.append(is_deleted := pc.equal(pc.ascii_upper(texts[3]), _DELETED))
            omitted.append(is_plain := pc.equal(texts[4], ""))
            texts[3:] = pc.if_else(is_deleted, None, texts[3]), pc.if_else(is_plain, None, texts[4])
            for column, each in zip(columns, texts, strict=True):
                column.append(each)
            has_deletions, has_descriptions = (
                has_deletions or is_deleted.true_count,
                has_descriptions or is_plain.false_count,
            )
            progress("Reading", (done := done + sum(each.nbytes - 3 * len(each) for each in texts)) / self._source.size)
        columns[4].omitted, self.deletions = omitted, deletions if has_deletions else None
        if not has_descriptions or (target and "description" not in [each.name.lower() for each in target.fields]):
            columns.pop()
        return Sheet(columns, self._place, separator=self._separator)

    def interpret(self, sheet: Sheet, settings: Settings, target: Target | None) -> Settings:
        """Makes the sheet's dates plain, and returns the settings that its form implies. Raises Misfit."""
        if settings.time_format is None:
            if target is None and not settings.columns and not sheet.columns[2].first(r"\d\d?/(?:1[3-9]|[23]\d)/.*"):
                log.warning(
                    "%s is read as MIM's loader CSV, month first; if it is not, pass --columns", self._source.name
                )
            sheet.columns[2] = sheet.columns[2].map(lambda texts: _year_first(texts, settings.zone is not None))
        if target is not None:
            if self.deletions is not None and not target.key:
                raise DefinitionError(
                    f"{self._source.name} deletes facts, and {target.name} has no key; load it into a new table"
                )
            return replace(settings, columns=[])
        types = dict(zip(_NAMES[: len(sheet.columns)], (STRING, STRING, TIMESTAMP, DOUBLE, STRING), strict=False))
        given = {name.lower(): type_ for name, type_ in settings.types.items()}
        return replace(settings, columns=[], key=settings.key or _KEY, types=types | given)

    def _records(self) -> Iterator[Record]:
        """Each with the number of its first line, and without the empty cells after its value."""
        with self._source.lines() as text:
            lines = islice(enumerate(text, 1), self._first_line - 1, None)
            for number, line in lines:
                if line.lstrip().startswith("#"):
                    continue
                while (cells := split_cells(line, self._separator)) is None:
                    if len(line) > _LONGEST_RECORD or not (more := _up_to_a_quote(lines)):
                        raise self._fault(number, "a quote is not closed, or has text after it; correct it")
                    line += more
                if not line.isascii() and not is_utf8(line):
                    raise self._fault(number, NOT_UTF8)
                while len(cells) > 4 and not cells[-1]:
                    cells.pop()
                # After a space, a spreadsheet takes a description's quotes for text, and cuts it at its commas.
                if len(cells) > 4 and cells[4].startswith(' "') and cells[-1].endswith('"'):
                    cells[4:] = [",".join(cells[4:])[2:-1].replace('""', '"')]
                # It may put the space after a comma inside quotes too. Only a spool's files mean such a space.
                if '" ' in line and not self._source.is_from_a_spool:
                    cells[:4] = map(str.strip, cells[:4])
                # A spreadsheet puts quotes round a comment that has a separator in it.
                if not any(cells) or (cells[0].startswith("#") and not any(cells[2:])):
                    continue
                if any(cells[2:]) and not (cells[0] and cells[1]) and '""' not in line:
                    raise self._fault(number, "it has no relation, or no column; correct it")
                yield number, cells

    def _place(self, row: int) -> str:
        return f"line {next(islice(self._records(), row, None))[0]}"

    def _fault(self, line: int, reason: str) -> RowError:
        return RowError(f"{self._source.name}, line {line}: {reason}")


def _up_to_a_quote(lines: Iterator[tuple[int, str]]) -> str:
    """Empty if none comes soon."""
    taken, size = [], 0
    for _, line in lines:
        taken.append(line)
        if '"' in line:
            return "".join(taken)
        if (size := size + len(line)) > _LONGEST_RECORD:
            break
    return ""


def _is_fact(cells: list[str], is_expected: bool) -> bool:
    """Unless facts are expected, it must be so like one that it is hardly anything else."""
    if not 4 <= len(cells) <= 5:
        return False
    _, column, date, value, description = [*cells, ""][:5]
    if is_expected:
        return bool(re.fullmatch(formats.TIME, date))
    is_value = value.upper() == _DELETED or value in MISSING or re.fullmatch(NUMBER, value)
    has_words = not re.fullmatch(NUMBER, column) and not re.fullmatch(NUMBER, description)
    return bool(is_value and has_words and re.fullmatch(rf"{_DATE}(?: +\d\d?:\d\d.*)?", date))


def _year_first(texts: pa.Array, has_zone: bool) -> pa.Array:
    """A date with no time is a day, and not a moment in some zone, so it is midnight in UTC."""
    advice = "does not have its month first, as MM/DD/YYYY has; correct it, or pass --time-format '%d/%m/%Y'"
    refuse(matches(texts, r"(?:1[3-9]|[2-9]\d)/\d\d?/\d{4}.*"), texts, advice)
    texts = pc.replace_substring_regex(texts, r"^(\d\d?)/(\d\d?)/(\d{4})", r"\3-\1-\2")
    return pc.replace_substring_regex(texts, r"^(\d{4}-\d\d?-\d\d?)$", r"\1 00:00Z") if has_zone else texts
