"""CSV files, split into texts by DuckDB. Python's csv module goes over one only to find the line of a fault."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from typing import IO

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from tickplant.tuples.errors import RowError
from tickplant.tuples.files import engine
from tickplant.tuples.files.cells import Cells, Origin, Progress, Sheet, flags, rows_per_piece
from tickplant.tuples.files.layout import Layout, Record, find_layout, records
from tickplant.tuples.files.source import NOT_UTF8, Source, is_utf8
from tickplant.tuples.limits import MAX_FIELDS, MAX_ROW_BYTES
from tickplant.tuples.wording import counted

HEAD_LINES = 200
_HEAD_BYTES = 1 << 20
# Room for the largest row in base64.
_MAX_LINE_BYTES = MAX_ROW_BYTES * 3 // 2
_MAX_REJECTS = 1000
BAD_QUOTE = "a quote is not closed, or has text after it; correct it"
TOTALS = "it is a row of totals; remove it"
_TOTAL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)
_READ = f"""FROM read_csv($path, auto_detect = false, header = false, compression = 'none', columns = $columns,
    delim = $separator, quote = '"', escape = '"', new_line = $line_end, skip = $skip, parallel = $parallel,
    allow_quoted_nulls = $quoted_nulls, max_line_size = {_MAX_LINE_BYTES}, buffer_size = {_MAX_LINE_BYTES + (4 << 20)},
    store_rejects = true, rejects_limit = {_MAX_REJECTS})"""


def read_csv(source: Source, names: list[str], spool: IO[bytes], progress: Progress) -> Sheet:
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_LINE_BYTES))
    try:
        return _CsvFile(source, names, spool, progress).read()
    except csv.Error as error:
        raise RowError(f"{source.name} is not CSV: {error}") from None


class _CsvFile:
    def __init__(self, source: Source, names: list[str], spool: IO[bytes], progress: Progress) -> None:
        self._source, self._spool, self._progress = source, spool, progress
        with source.lines() as lines:
            self._head: list[str] = []
            size = 0
            for line in islice(self._within_limit(lines), HEAD_LINES):
                self._head.append(line)
                if (size := size + len(line)) > _HEAD_BYTES and len(self._head) >= 3:
                    break
        for number, line in enumerate(self._head, 1):
            if not is_utf8(line) or (number == 1 and "\0" in line):
                raise self._fault(number, NOT_UTF8)
        if (layout := find_layout(self._head, names)) is None:
            raise RowError(
                f"{source.name} is empty"
                if len(self._head) < HEAD_LINES
                else f"{source.name} begins with {HEAD_LINES} empty lines; remove them"
            )
        if layout.width > MAX_FIELDS:
            raise RowError(f"{source.name} has {layout.width:,} columns, and the limit is {MAX_FIELDS:,}")
        self._layout: Layout = layout

    def read(self) -> Sheet:
        layout = self._layout
        last_above = self._head[max(layout.lines_above_data - 1, 0)]
        try:
            columns = self._split(last_above[len(last_above.rstrip("\r\n")) :] or "\n", is_parallel=True)
        except duckdb.Error:
            # DuckDB takes one kind of line end in a file, and cannot always share out one with line ends in quotes.
            self._source.rewrite(errors="surrogateescape")
            try:
                columns = self._split("\n", is_parallel=False)
            except duckdb.Error as error:
                self._find_fault()
                raise RowError(f"cannot read {self._source.name}: {str(error).splitlines()[0]}") from None
        if (row := row_of_totals(columns)) is not None:
            raise RowError(f"{self._source.name}, {self._place(row)}: {TOTALS}")
        return Sheet(columns, self._place, layout.header is not None, layout.separator, self._protects)

    def _split(self, line_end: str, is_parallel: bool) -> list[Cells]:
        layout, done = self._layout, 0
        columns = [Cells(self._spool, name, Origin.CSV) for name in layout.header or [""] * layout.width]
        parameters = {
            "path": self._source.path_for_duckdb(),
            "columns": {f"c{at}": "VARCHAR" for at in range(layout.width)},
            "separator": layout.separator,
            "line_end": repr(line_end)[1:-1],
            # DuckDB counts quoted text as one line, however many it has.
            "skip": sum(1 for _ in records(self._head[: layout.lines_above_data], layout.separator)),
            "parallel": is_parallel,
            "quoted_nulls": layout.quotes_everything,
        }
        with engine.connect() as database:
            for batch in engine.batches(database, _READ, parameters, rows_per_piece(layout.width)):
                done += batch.nbytes - 3 * batch.num_rows * layout.width
                self._progress("Reading", done / self._source.size)
                if (batch := without_empty_rows(batch)).num_rows:
                    for cells, piece in zip(columns, batch.columns, strict=True):
                        cells.append(piece)
            rejects = database.sql("SELECT line, csv_line, error_type FROM reject_errors ORDER BY line").fetchall()
        # A line of spaces has too few cells, and is no fault.
        faults = [(line, kind) for line, text, kind in rejects if text.replace(layout.separator, "").strip()]
        if faults or len(rejects) >= _MAX_REJECTS:
            self._find_fault()
        for line, kind in faults:
            raise self._fault(line, f"it is not CSV ({kind.lower()}); correct it")
        return columns

    def _records(self) -> Iterator[Record]:
        above = self._layout.lines_above_data
        with self._source.lines() as lines:
            yield from (
                row
                for row in records(islice(lines, above, None), self._layout.separator, above)
                if any(map(str.strip, row.cells))
            )

    def _place(self, row: int) -> str:
        return f"line {next(islice(self._records(), row, None)).first_line}"

    def _find_fault(self) -> None:
        layout, last = self._layout, self._layout.lines_above_data
        with self._source.lines() as lines:
            reader = csv.reader(
                islice(self._within_limit(lines), last, None),
                delimiter=layout.separator,
                skipinitialspace=layout.separator != " ",
                strict=True,
            )
            try:
                for cells in reader:
                    row = Record(last + 1, last := layout.lines_above_data + reader.line_num, cells)
                    if not is_utf8("".join(cells)):
                        raise self._fault(row.first_line, NOT_UTF8)
                    if len(cells) != layout.width and row.filled and not row.used <= layout.width < len(cells):
                        raise self._fault(row.first_line, wrong_width(layout, len(cells)))
            except csv.Error:
                raise self._fault(last + 1, BAD_QUOTE) from None

    def _within_limit(self, file: IO[str]) -> Iterator[str]:
        """Its lines, without ever holding all of one that is too long."""
        for number, line in enumerate(iter(lambda: file.readline(_MAX_LINE_BYTES + 1), ""), 1):
            if len(line) > _MAX_LINE_BYTES // 4 and len(line.encode(errors="replace")) > _MAX_LINE_BYTES:
                raise self._fault(number, f"a line has at most {_MAX_LINE_BYTES >> 20} MiB; shorten it")
            yield line

    def _protects(self, text: str) -> bool:
        if self._layout.quotes_everything:
            return False
        quoted, window = b'"%s"' % text.replace('"', '""').encode(), b""
        with self._source.open("rb") as file:
            while block := file.read(1 << 20):
                if quoted in (window := window[-len(quoted) :] + block):
                    return True
        return False

    def _fault(self, line: int, reason: str) -> RowError:
        return RowError(f"{self._source.name}, line {line}: {reason}")


def wrong_width(layout: Layout, count: int) -> str:
    others = "the other rows have" if layout.header is None else "the header has"
    advice = "correct or remove it"
    if count > layout.width:
        advice = f"put quotes round a value that has {layout.separator!r} in it, or remove the line"
    return f"it has {counted(count, 'value')}, and {others} {layout.width}; {advice}"


def row_of_totals(columns: list[Cells]) -> int | None:
    """Under a column of symbols, nothing else would stop a row of totals from becoming a trade."""
    if not columns[0].extents:
        return None
    word, *rest = ((cells[-1][-1].as_py() or "").strip() for cells in columns)
    if _TOTAL.fullmatch(word) and ("" in rest or not word.isupper()):
        found = columns[0].first(re.escape(word))
        if found and found.row == sum(map(len, columns[0])) - 1:
            return found.row
    return None


def without_empty_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    is_empty = True
    for piece in batch.columns:
        is_empty &= flags(pc.equal(pc.binary_length(pc.utf8_trim_whitespace(piece)).fill_null(0), 0))
        if not is_empty.any():
            return batch
    return batch.filter(~is_empty)
