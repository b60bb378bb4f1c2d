"""Text as records, and records as the loader's sheet. What the values mean is the loader's business."""

import re
from collections.abc import Iterator
from typing import IO, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tickplant.tuples.files import delimited, jsonl
from tickplant.tuples.files.cells import Cells, Misfit, Origin, Sheet
from tickplant.tuples.files.layout import Layout
from tickplant.tuples.files.source import NOT_UTF8, is_utf8

# Until a quote is closed, the lines after it wait. A stray one must not hold them up for long.
MAX_QUOTED_LINES = 100
LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)")


class Record(NamedTuple):
    raw: str
    # As `sheet` takes it. It is empty for an empty row, and for a bad one.
    plain: str = ""
    fault: str = ""


class JsonLines:
    def is_plain(self, text: str) -> bool:
        return True

    def records(self, text: str, is_all: bool) -> Iterator[Record]:
        for line in LINE.findall(text):
            try:
                yield Record(line, line if not line.isspace() and jsonl.parse_object(line) else "")
            except (ValueError, RecursionError) as error:
                yield Record(line, fault=str(error))

    def sheet(self, text: str, spool: IO[bytes]) -> Sheet:
        rows = [row for line in LINE.findall(text) if not line.isspace() and (row := jsonl.parse_object(line))]
        return Sheet(jsonl.split_objects([rows], "it", spool), str)


class Csv:
    """Arrow splits the text, since DuckDB wants a file and a database for it. It is given only what is well formed."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        mark, pad = rf"\x{ord(layout.separator):02x}", "" if layout.separator == " " else " *+"
        inside = r'(?:[^"\n]++|"")*+'
        opened = rf'"{inside}(?:\n{inside}){{0,{MAX_QUOTED_LINES - 1}}}+'
        cell = rf'(?:{pad}{opened}"{pad}|(?!{pad}")[^{mark}\r\n]*+)'
        self._cell = re.compile(rf"({cell})[{mark}\r\n]")
        self._record = re.compile(rf"(?:{cell}{mark})*+{cell}(?:\r\n?|\n)")
        self._unfinished = re.compile(rf"(?:{cell}{mark})*+{pad}{opened}\Z")
        self._plain = rf'^(?:(?:"(?:[^"\r\n]|"")*"|[^"{mark}\r\n]*)[{mark}\r\n])*$'
        names = [str(at) for at in range(layout.width)]
        self._options = (
            pyarrow.csv.ReadOptions(use_threads=False, block_size=1 << 24, column_names=names),
            pyarrow.csv.ParseOptions(delimiter=layout.separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=layout.quotes_everything,
            ),
        )

    def is_plain(self, text: str) -> bool:
        """Whether each of its lines is a record that `sheet` either splits rightly or refuses."""
        return '"' not in text or (is_utf8(text) and pc.match_substring_regex(text, self._plain).as_py())

    def records(self, text: str, is_all: bool) -> Iterator[Record]:
        """Stops at one that more text could complete, unless this is all."""
        at = 0
        while at < len(text):
            if found := self._record.match(text, at):
                yield self._checked(found[0])
            elif not is_all and self._unfinished.match(text, at):
                return
            else:
                found = LINE.match(text, at)
                assert found
                yield Record(found[0], fault=delimited.BAD_QUOTE)
            at = found.end()

    def _checked(self, raw: str) -> Record:
        layout, body, plain = self._layout, raw.rstrip("\r\n"), raw
        if not is_utf8(raw):
            return Record(raw, fault=NOT_UTF8)
        if '"' in body:
            cells = [
                cell.strip(" ") if cell.lstrip(" ")[:1] == '"' else cell for cell in self._cell.findall(f"{body}\n")
            ]
            values = [cell[1:-1] if cell[:1] == '"' else cell for cell in cells]
        else:
            values = cells = body.split(layout.separator)
        if not "".join(values).strip():
            return Record(raw)
        if len(cells) < layout.width or "".join(values[layout.width :]).strip():
            return Record(raw, fault=delimited.wrong_width(layout, len(cells)))
        if '"' in body or len(cells) > layout.width:
            plain = layout.separator.join(cells[: layout.width]) + "\n"
        return Record(raw, plain)

    def sheet(self, text: str, spool: IO[bytes]) -> Sheet:
        layout = self._layout
        columns = [Cells(spool, name, Origin.CSV) for name in layout.header or [""] * layout.width]
        if text:
            table = pyarrow.csv.read_csv(pa.BufferReader(text.encode()), *self._options)
            for batch in map(delimited.without_empty_rows, table.combine_chunks().to_batches()):
                for cells, piece in zip(columns, batch.columns if batch.num_rows else (), strict=False):
                    cells.append(piece)
        if (row := delimited.row_of_totals(columns)) is not None:
            raise Misfit(row, delimited.TOTALS)

        def protects(value: str) -> bool:
            return not layout.quotes_everything and '"{}"'.format(value.replace('"', '""')) in text

        return Sheet(columns, str, layout.header is not None, layout.separator, protects)
