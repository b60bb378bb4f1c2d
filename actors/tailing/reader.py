"""One file's bytes as whole lines, from its mark on."""

import codecs
import csv
import zlib
from collections.abc import Iterator
from itertools import islice
from typing import IO

from tickplant.actors.tailing.formats import LINE, Csv, JsonLines
from tickplant.actors.tailing.marks import SAMPLE_BYTES, File, Mark
from tickplant.actors.tailing.rows import Rows
from tickplant.tuples.column import Column
from tickplant.tuples.errors import DefinitionError
from tickplant.tuples.files.delimited import HEAD_LINES
from tickplant.tuples.files.jsonl import begins_as_jsonl
from tickplant.tuples.files.layout import find_layout
from tickplant.tuples.files.naming import Target
from tickplant.tuples.files.settings import Settings
from tickplant.tuples.files.source import NOT_UTF8
from tickplant.tuples.limits import MAX_FIELDS
from tickplant.tuples.types import STRING

# Also how much is read at once.
MAX_LINE_BYTES = 1 << 20
_TOO_LONG = f"a line has at most {MAX_LINE_BYTES >> 20} MiB"

# Good rows, and each bad record with its fault.
Step = tuple[list[Column] | None, list[tuple[str, str]]]


class Changed(Exception):
    """The file no longer holds what was read from it."""


class NoRows(Exception):
    """Until there is a row, a header cannot be told from a title."""


class Reader:
    """Raises DefinitionError if the file's first lines do not suit the stream. Reading moves the mark."""

    def __init__(
        self, file: File, mark: Mark, is_all: bool, settings: Settings, target: Target, spool: IO[bytes]
    ) -> None:
        self.file, self.mark = file, mark
        head = file.read(mark.start, mark.head_end or mark.start + MAX_LINE_BYTES)
        if not mark.begins(file) or (mark.head_end and len(head) < mark.head_end - mark.start):
            raise Changed
        self._codec = {None: "utf-8", "utf-8-sig": "utf-8"}.get(settings.encoding) or str(settings.encoding)
        if self._codec == "utf-16":
            self._codec += "-be" if head.startswith(codecs.BOM_UTF16_BE) else "-le"
        self._errors = "surrogatepass" if "16" in self._codec else "surrogateescape"
        text = self._decode(head)
        if "\0" in text[:SAMPLE_BYTES].partition("\n")[0]:
            raise DefinitionError(NOT_UTF8)
        lines = [found[0] for found in islice(LINE.finditer(_whole_lines(text)), HEAD_LINES)]
        if not lines and len(head) == MAX_LINE_BYTES:
            raise DefinitionError(_TOO_LONG)
        bare = [line.removeprefix("\ufeff") for line in lines[:1]] + lines[1:]
        self._is_json = begins_as_jsonl(text[:4096].removeprefix("\ufeff"), file.name)
        format_, above = (JsonLines(), 0) if self._is_json else _csv_of(bare, settings, target)
        first_row = _through_first_row(format_, "".join(bare[above:]), is_all or bool(mark.head_end))
        if not first_row and len(lines) < HEAD_LINES and len(head) < MAX_LINE_BYTES and not mark.head_end:
            if is_all and len(text) > len("".join(lines)) and not self._is_json:
                raise DefinitionError(f"it ends in the middle of its first row, {text[len(''.join(lines)) :][:200]!r}")
            if not (is_all and self._is_json and text.strip()):
                raise NoRows
        self._rows = Rows(format_, settings, target, spool)
        if not self._is_json:
            self._rows.check_header()
        rows_start = self._size("".join(lines[:above]) or "\ufeff" * text.startswith("\ufeff"))
        if not mark.is_begun:
            end = min(rows_start + self._size(first_row) or len(head), 8 * SAMPLE_BYTES)
            mark.first_end, mark.first_sum = mark.start + end, zlib.crc32(head[:end])
            mark.head_end = mark.start + (self._size("".join(lines)) or len(head))
            mark.offset, mark.lines = mark.start + rows_start, above
            mark.last_sum = zlib.crc32(head[mark.sample_start(mark.offset) - mark.start : rows_start])
        stored = self._decode(file.read(mark.start + rows_start, min(mark.offset, mark.start + MAX_LINE_BYTES)))
        for _ in self._rows.read(
            "".join(found[0] for found in islice(LINE.finditer(_whole_lines(stored)), HEAD_LINES)), True
        ):
            pass
        # How far the search for the end of a line that is too long has come.
        self._searched = 0
        self._unfinished = b""

    def read(self, is_all: bool) -> Iterator[Step]:
        """`is_all` says that the file will not grow."""
        mark = self.mark
        base = mark.sample_start(mark.offset)
        # In one read, so that the new bytes are sure to follow the old.
        data = self.file.read(base, min(mark.offset + MAX_LINE_BYTES, max(self.file.size, mark.offset)))
        old, new = data[: mark.offset - base], data[mark.offset - base :]
        if zlib.crc32(old) != mark.last_sum or not mark.begins(self.file):
            raise Changed
        is_full, offset = len(new) == MAX_LINE_BYTES, mark.offset
        if not new or (new == self._unfinished and not is_all and not is_full):
            return
        text = self._decode(new)
        whole = _whole_lines(text)
        # A quote that is still open after so much text is a stray one.
        for is_final in dict.fromkeys([is_all and not is_full, is_all or is_full]):
            for piece in self._rows.read(whole, is_final) if whole and mark.offset == offset else ():
                faults = [
                    (raw.rstrip("\r\n"), self._place(piece.text.count("\n", 0, at), reason))
                    for at, raw, reason in piece.faults
                ]
                self._advance(mark.offset + self._size(piece.text), piece.text.count("\n"), data, base)
                yield piece.columns, faults
        self._unfinished = new if mark.offset == offset else b""
        if whole:
            return
        if is_full:
            yield from self._pass_long_line(text, is_all)
        elif is_all:
            yield from self._end_without_line_end(text, data, base)

    def _end_without_line_end(self, text: str, data: bytes, base: int) -> Iterator[Step]:
        """A JSON object shows that it is whole. A row of CSV may lack the last digits of a price."""
        columns, reasons = None, ["the file ends in the middle of this line"] * bool(text.strip())
        if self._is_json:
            [piece] = self._rows.read(f"{text}\n", True)
            columns, reasons = piece.columns, [reason for _, _, reason in piece.faults]
        faults = [(text, self._place(0, reason)) for reason in reasons]
        self._advance(base + len(data), 0, data, base)
        yield columns, faults

    def _pass_long_line(self, text: str, is_all: bool) -> Iterator[Step]:
        mark, line_end = self.mark, "\n".encode(self._codec)
        while True:
            at = max(self._searched, mark.offset + MAX_LINE_BYTES)
            base = at - SAMPLE_BYTES
            data = self.file.read(base, at + MAX_LINE_BYTES)
            if len(data) < SAMPLE_BYTES or not mark.fits(self.file):
                raise Changed
            found = data.find(line_end, SAMPLE_BYTES)
            while found > 0 and found % len(line_end):
                found = data.find(line_end, found + 1)
            is_at_end = len(data) < SAMPLE_BYTES + MAX_LINE_BYTES
            if found > 0 or (is_all and is_at_end):
                fault = (text[:SAMPLE_BYTES], self._place(0, _TOO_LONG))
                self._advance(base + (found + len(line_end) if found > 0 else len(data)), 1, data, base)
                yield None, [fault]
                return
            self._searched = base + len(data) - len(data) % len(line_end)
            if is_at_end:
                return
            yield None, []

    def _advance(self, offset: int, lines: int, data: bytes, base: int) -> None:
        """From the bytes that were read, since the file may have been truncated since."""
        mark = self.mark
        mark.offset, mark.lines = offset, mark.lines + lines
        mark.last_sum = zlib.crc32(data[mark.sample_start(offset) - base : offset - base])

    def _place(self, lines: int, reason: str) -> str:
        return f"{self.file.name}, line {self.mark.lines + lines + 1}: {reason}"

    def _decode(self, data: bytes) -> str:
        """Bytes that are not text come through as surrogates, so that only their lines are refused."""
        return codecs.getincrementaldecoder(self._codec)(self._errors).decode(data)

    def _size(self, text: str) -> int:
        return len(text.encode(self._codec, self._errors))


def _whole_lines(text: str) -> str:
    return text[: max(text.rfind("\n"), text.rfind("\r")) + 1]


def _through_first_row(format_: Csv | JsonLines, text: str, is_all: bool) -> str:
    passed = ""
    for record in format_.records(text, is_all):
        passed += record.raw
        if record.plain or record.fault:
            return passed
    return ""


def _csv_of(lines: list[str], settings: Settings, target: Target) -> tuple[Csv, int]:
    """And how many lines lie above the rows."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    try:
        layout = find_layout(lines, settings.columns)
    except csv.Error as error:
        raise DefinitionError(f"it is not CSV: {error}") from None
    if layout is None:
        raise NoRows if len(lines) < HEAD_LINES else DefinitionError(f"it begins with {HEAD_LINES} empty lines")
    if layout.width > MAX_FIELDS:
        raise DefinitionError(f"it has {layout.width:,} columns, and the limit is {MAX_FIELDS:,}")
    # Words alone may yet prove to be a title or a header.
    is_words = layout.header is None and len(lines) < 3 and not any(map(str.isdigit, "".join(lines)))
    if is_words and any(field.type != STRING for field in target.fields):
        raise NoRows
    return Csv(layout), layout.lines_above_data
