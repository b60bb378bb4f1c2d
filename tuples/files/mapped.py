"""A CSV file whose columns a feed simulation file assigns to fields."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain, islice

import pyarrow as pa
import pyarrow.compute as pc

from tickplant.tuples.errors import RowError, suggest
from tickplant.tuples.files.cells import Cells, Misfit, Sheet, is_mostly, present, show
from tickplant.tuples.files.delimited import read_csv
from tickplant.tuples.files.dialect import Dialect, dated
from tickplant.tuples.files.meaning import Meaning
from tickplant.tuples.files.reading import Contents
from tickplant.tuples.files.settings import Settings
from tickplant.tuples.files.source import Source
from tickplant.tuples.types import TIMESTAMP, Field, Kind, Type

Path = tuple[str, ...]

# Up to this many skipped lines are left as empty ones, so that a fault has its true line number.
_LINES_KEPT_EMPTY = 100
_MAX_LINE_LENGTH = 1 << 24


def read_mapped(
    source: Source, dialect: Dialect, fields: tuple[Field, ...], key: list[str], settings: Settings, stack: ExitStack
) -> tuple[Contents, Cells | None]:
    """The rows, and the times of the dialect's clock column."""
    names = [place for place in dialect.places.values() if isinstance(place, str)]
    if dialect.skip_lines or dialect.quote != '"':
        source.become(_as_usual_csv(source, dialect, names))
    if dialect.skip_lines > _LINES_KEPT_EMPTY:
        source.name += f" after its first {dialect.skip_lines:,} lines"
    spool = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    # Given names, the reader takes a first row of words for data, unless they are those names.
    sheet = read_csv(source, [] if names else [path[-1] for path in dialect.places], spool, lambda step, share: None)
    source.check_unchanged()
    header = [cells.name for cells in sheet.columns]
    if (
        sheet.has_names
        and not names
        and not {*map(str.casefold, header)} & {path[-1].casefold() for path in dialect.places}
    ):
        raise RowError(
            f"{source.name}: {show(sheet.separator.join(header))} is a bad row or a header; "
            "correct it, or count it in SkipLineCount"
        )
    try:
        reader = _Reader(source.name, sheet, dialect, fields, settings)
        columns = {field.name: reader.read((field.name,), field.type) for field in fields}
        sizes = [len(piece) for piece in sheet.columns[0]]
        contents = Contents(fields, [name for name in key if name in columns], reader.time(), False, columns, sizes)
        contents.check()
        return contents, reader.clock(columns)
    except Misfit as misfit:
        reason = misfit.reason.replace("--time-format", "TimestampFormat")
        raise RowError(f"{source.name}, {sheet.place(misfit.row)}, column {misfit.column!r}: {reason}") from None


def _as_usual_csv(source: Source, dialect: Dialect, names: list[str]) -> Iterator[bytes]:
    """Another quote changes places with the usual one, until the values are split."""
    quote = dialect.quote.encode()
    swap = bytes.maketrans(b'"' + quote, quote + b'"')
    with source.lines() as file:
        kept = []
        for line in islice(iter(lambda: file.readline(_MAX_LINE_LENGTH), ""), dialect.skip_lines):
            # Some files count the header among the lines to skip, and some do not.
            if names and all(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", line, re.IGNORECASE) for name in names):
                kept.append(line)
                names = []
            elif dialect.skip_lines <= _LINES_KEPT_EMPTY:
                kept.append(line[len(line.rstrip("\r\n")) :])
        for text in chain(kept, iter(lambda: file.read(1 << 20), "")):
            yield text.encode(errors="surrogateescape").translate(swap)


class _Reader:
    def __init__(
        self, name: str, sheet: Sheet, dialect: Dialect, fields: tuple[Field, ...], settings: Settings
    ) -> None:
        self._name, self._sheet, self._dialect, self._fields = name, sheet, dialect, fields
        self._settings = replace(settings, time_format=None)
        types = dict(_leaves(fields))
        self._cells = {path: self._column(dialect.places[path], ".".join(path)) for path in types}
        # Read together, since any column of numbers may be the one that shows the decimal mark.
        self._meaning = Meaning(sheet, {self._cells[path]: types[path] for path in types}, None, self._settings)

    def read(self, path: Path, type_: Type) -> Cells:
        if type_.kind is Kind.TUPLE:
            first, *rest = (self.read((*path, member.name), member.type) for member in type_.members)
            names = [member.name for member in type_.members]
            return first.map(lambda *pieces: pa.StructArray.from_arrays(pieces, names), *rest)
        if type_.kind is Kind.TIMESTAMP:
            return self._times(self._cells[path], self._dialect.time_format)
        return self._meaning.read(self._cells[path])[0]

    def time(self) -> str | None:
        """The field that the clock column fills, or else the only timestamp."""
        names = [field.name for field in self._fields if field.type == TIMESTAMP]
        if self._dialect.clock is not None:
            names = [
                name for name in names if self._index(self._dialect.places[name,], name) == self._dialect.clock - 1
            ]
        return names[0] if len(names) == 1 else None

    def clock(self, columns: dict[str, Cells]) -> Cells | None:
        if self._dialect.clock is None:
            return None
        if (name := self.time()) is not None:
            return columns[name]
        cells = self._column(self._dialect.clock, "TimeStampColumn")
        # Numbers too small for epochs are seconds from the start of a recording.
        is_seconds = self._dialect.time_format is None and is_mostly(cells.sample, r"\d{1,8}(?:\.\d+)?")
        return self._times(cells, "s" if is_seconds else self._dialect.time_format)

    def _times(self, cells: Cells, format_: str | None) -> Cells:
        if format_ is not None and dated(format_) != format_:
            cells = cells.map(lambda piece: pc.binary_join_element_wise("1970-01-01", present(piece), " "))
        format_ = format_ and dated(format_)
        # A column with no value fits any format.
        settings = replace(self._settings, time_format=format_ if len(cells.sample) else None)
        return Meaning(self._sheet, {cells: TIMESTAMP}, cells, settings).read(cells)[0]

    def _index(self, place: str | int, field: str) -> int:
        names = [cells.name for cells in self._sheet.columns]
        if isinstance(place, int):
            if place > len(names):
                raise RowError(f"{self._name} has {len(names)} columns, and {field} is to come from column {place}")
            return place - 1
        if not self._sheet.has_names:
            raise RowError(f"{self._name} has no header, and its columns are mapped by NAME; add one")
        alike = [at for at, name in enumerate(names) if name.casefold() == place.strip().casefold()]
        if len(found := [at for at in alike if names[at] == place] or alike) != 1:
            count = f"{len(found)} columns" if found else "no column"
            raise RowError(f"{self._name} has {count} named {place!r}{'' if found else suggest(place, names)}")
        return found[0]

    def _column(self, place: str | int, field: str) -> Cells:
        """A copy, since several fields may come from one column."""
        quote = self._dialect.quote
        swap = str.maketrans(f'"{quote}', f'{quote}"')

        def restore(piece: pa.Array) -> pa.Array:
            if quote == '"' or not pc.any(pc.match_substring_regex(piece, f'["\\x{ord(quote):02x}]')).as_py():
                return piece
            return pa.array([text and text.translate(swap) for text in piece.to_pylist()], pa.string())

        cells = self._sheet.columns[self._index(place, field)].map(restore)
        cells.name = field
        return cells


def _leaves(fields: tuple[Field, ...], *above: str) -> Iterator[tuple[Path, Type]]:
    for field in fields:
        if field.type.kind is Kind.TUPLE:
            yield from _leaves(field.type.members, *above, field.name)
        else:
            yield (*above, field.name), field.type
