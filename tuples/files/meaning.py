"""From a column as the file has it to a column of one type, which is either given or shown by its values."""

import threading
from functools import cached_property
from shlex import quote

import pyarrow as pa
import pyarrow.compute as pc

from tickplant.tuples.arrow import type_of
from tickplant.tuples.errors import DefinitionError
from tickplant.tuples.files import formats, formulas, jsonl, numbers, stamps
from tickplant.tuples.files.cells import (
    NOT_AVAILABLE,
    Cells,
    Misfit,
    Origin,
    Sheet,
    conform,
    flags,
    is_mostly,
    present,
    refuse,
)
from tickplant.tuples.files.settings import Settings
from tickplant.tuples.types import BOOL, DOUBLE, STRING, TIMESTAMP, Kind, Type

_TRUE, _FALSE = ["true", "t", "yes", "y", "1"], ["false", "f", "no", "n", "0"]


class Meaning:
    """`given` has every column to be read, with its type or None."""

    def __init__(
        self,
        sheet: Sheet,
        given: dict[Cells, Type | None],
        time: Cells | None,
        settings: Settings,
    ) -> None:
        self._sheet, self._given, self._time, self._settings = sheet, given, time, settings
        self._format = settings.time_format and formats.checked_format(settings.time_format)
        self._searching = threading.Lock()  # The file's readers share one position.
        self._rough_types = {cells: type_ or self._guess(cells) for cells, type_ in given.items()}
        if self._format and not any(map(self._takes_format, given)) and sheet.columns[0].extents:
            raise DefinitionError("--time-format fits no column; name the column with --time")

    def read(self, cells: Cells) -> tuple[Cells, Type]:
        """It may run for several columns at once."""
        type_, is_guess = self._rough_types[cells], self._given[cells] is None
        is_number = type_.is_number and _is_text(cells)
        mark = self._marks[cells.origin is Origin.JSON_SCALARS] if is_number else "."
        if is_guess and is_number and len(cells.sample):
            type_ = numbers.number_type(cells, mark)
        try:
            return self._convert(cells, type_, mark), type_
        except Misfit as misfit:
            if is_guess:
                misfit.reason += "" if "; " in misfit.reason else "; correct it"
                misfit.reason += f". To keep the column as text, pass --type {quote(f'{cells.name}=string')}"
            raise

    def _guess(self, cells: Cells) -> Type:
        """Any column of numbers is a double for now."""
        if cells.origin is Origin.TYPED:
            try:
                return type_of(cells.type)
            except DefinitionError as error:
                raise DefinitionError(f"column {cells.name!r}: {error}; leave it out with --columns") from None
        if cells.origin is Origin.JSON_NESTED:
            return jsonl.nested_type(cells)
        sample, is_quoted = cells.sample, cells.origin is Origin.JSON_STRINGS
        is_number = is_mostly(sample, numbers.NUMBER)
        if is_mostly(sample, formats.TIME) or (self._format and not is_number and stamps.fits(cells, self._format)):
            return TIMESTAMP
        if is_quoted:
            return STRING
        if not len(sample):
            return DOUBLE if cells.first("|".join(NOT_AVAILABLE)) else STRING
        return DOUBLE if is_number else BOOL if is_mostly(sample, "(?i:true|false)") else STRING

    @cached_property
    def _marks(self) -> dict[bool, str]:
        """By whether the numbers are JSON's own, which have a decimal point whatever the quoted ones have."""
        numeric = [cells for cells, type_ in self._rough_types.items() if type_.is_number and _is_text(cells)]
        bare = [cells for cells in numeric if cells.origin is Origin.JSON_SCALARS]
        if self._settings.decimal_comma is None:
            mark = numbers.decimal_mark([cells for cells in numeric if cells not in bare], self._sheet.separator)
        else:
            mark = "," if self._settings.decimal_comma else "."
        for cells in bare:
            if ord(",") in cells.alphabet and (found := cells.first(".*,.*")):
                raise found.misfit("is not a JSON number; correct it")
        return {False: mark, True: "."}

    def _takes_format(self, cells: Cells) -> bool:
        if not self._format or self._rough_types[cells] != TIMESTAMP or _is_temporal(cells):
            return False
        return cells is self._time or stamps.fits(as_text(cells), self._format)

    def _convert(self, cells: Cells, type_: Type, mark: str) -> Cells:
        zone = self._settings.zone
        if type_.kind is Kind.TIMESTAMP:
            if _is_temporal(cells):
                return stamps.localize(cells, zone)
            format_ = self._format if self._takes_format(cells) else None
            return stamps.TimeReader(as_text(cells), format_, zone).read()
        if type_.kind is Kind.STRING:
            return self._read_texts(cells) if cells.origin is Origin.CSV else as_text(cells)
        if not _is_text(cells):
            return cells.map(lambda piece: conform(piece, type_))
        if type_.is_number:
            return numbers.read_numbers(cells, type_, mark)
        return cells.map(_read_bools if type_.kind is Kind.BOOL else lambda piece: jsonl.read_nested(piece, type_))

    def _read_texts(self, cells: Cells) -> Cells:
        """`AAPL ` and `AAPL` must be one symbol, unless the file takes care to say otherwise."""
        keeps_spaces = None

        def read(piece: pa.Array) -> pa.Array:
            nonlocal keeps_spaces
            trimmed = pc.utf8_trim_whitespace(piece)
            if not keeps_spaces and not trimmed.equals(piece):
                is_padded = flags(pc.not_equal(trimmed, piece))
                if keeps_spaces is None:
                    with self._searching:
                        keeps_spaces = self._sheet.protects(piece[int(is_padded.argmax())].as_py())
                if not keeps_spaces:
                    piece = pc.if_else(is_padded & flags(pc.equal(trimmed, "")), None, trimmed)
            is_guarded = pc.any(pc.starts_with(piece, "'")).as_py()
            return (
                pc.replace_substring_regex(piece, formulas.GUARDED, r"\1", max_replacements=1) if is_guarded else piece
            )

        return cells.map(read)


def as_text(cells: Cells) -> Cells:
    if _is_text(cells):
        return cells
    try:
        return cells.map(lambda piece: piece.cast(pa.string()))
    except pa.ArrowException:
        raise DefinitionError(
            f"column {cells.name!r} holds {cells.type}, which cannot be read as text or a time"
        ) from None


def _is_text(cells: Cells) -> bool:
    return bool(cells.type == pa.string())


def _is_temporal(cells: Cells) -> bool:
    return bool(pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type))


def _read_bools(piece: pa.Array) -> pa.Array:
    texts = present(piece)
    is_true, is_false = (flags(pc.is_in(pc.ascii_lower(texts), pa.array(words))) for words in (_TRUE, _FALSE))
    refuse(flags(texts.is_valid()) & ~is_true & ~is_false, texts, "is neither true nor false")
    return pa.array(is_true, mask=flags(texts.is_null()))
