"""Times as files hold them, to nanoseconds in UTC. Nothing here goes through a float."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tickplant.tuples.errors import DefinitionError
from tickplant.tuples.files import engine, formats
from tickplant.tuples.files.cells import (
    DIGITS,
    Cells,
    Misfit,
    conform,
    flags,
    matches,
    present,
    refuse,
    show,
    text_bytes,
)
from tickplant.tuples.files.formats import EPOCH_UNITS
from tickplant.tuples.types import TIMESTAMP

_UTC = pa.timestamp("ns", "UTC")
_LATEST = 2**63 - 1
_OUT_OF_RANGE = "is outside the years 1678 to 2261"
_EPOCH = r"(?P<whole>-?\d{1,19})(?:[.,](?P<fraction>\d{1,9})0*)?"
_DATE = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
# As epochs, numbers of these lengths would lie before 1973 or after 2262.
_COMPACT = r"(?:19|20)\d{6}(?:\d{6}(?:(?:\d{3}){1,3}|[.,]\d+)?)?"
_COMPACT_OR_EPOCH = rf"{_DATE}(?:[01]\d|2[0-3])(?:[0-5]\d)?"
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ][\d:.]+(?P<zone>Z|[-+][\d:]+)?)?")
_ABOVE_TWELVE = r"(?:1[3-9]|2\d|3[01])"


def join_date_and_time(dates: Cells, clocks: Cells) -> Cells:
    # A spreadsheet saves 093000 as 93000. The longest shows how many digits there were.
    is_digits = len(clocks.sample) and matches(clocks.sample, r"\d+").all()
    width = max(pc.max(pc.binary_length(present(piece))).as_py() or 0 for piece in clocks) if is_digits else 0

    def join(date: pa.Array, clock: pa.Array) -> pa.Array:
        date, clock = present(date), present(clock)
        if (is_half := flags(date.is_null()) != flags(clock.is_null())).any():
            raise Misfit(int(is_half.argmax()), f"it has only one of {dates.name!r} and {clocks.name!r}")
        return pc.binary_join_element_wise(date, pc.ascii_lpad(clock, width, "0") if width in (4, 6, 9) else clock, " ")

    return dates.map(join, clocks)


def fits(cells: Cells, format_: str) -> bool:
    pattern = _EPOCH if format_ in EPOCH_UNITS else "|".join(map(formats.pattern_of, _variants(format_)))
    return bool(matches(_with_offsets(cells.sample, format_), pattern).any())


def localize(cells: Cells, zone: ZoneInfo | None) -> Cells:
    """For Parquet's dates and timestamps."""
    is_aware = getattr(cells.type, "tz", None) is not None
    return cells.map(lambda piece: _to_utc(conform(piece, TIMESTAMP), None if is_aware else zone))


class TimeReader:
    """Reads one column of texts. Without a format, each text must show its own."""

    def __init__(self, cells: Cells, format_: str | None, zone: ZoneInfo | None) -> None:
        self._cells, self._format, self._zone = cells, format_, zone

    def read(self) -> Cells:
        sample, format_ = self._cells.sample, self._format
        if format_ in EPOCH_UNITS:
            return self._cells.map(lambda piece: _from_epochs(piece, EPOCH_UNITS[format_]))
        if format_ is not None or not len(sample):
            return self._cells.map(self._from_formats)
        if matches(sample, _COMPACT_OR_EPOCH).all() and (found := self._cells.first(_COMPACT_OR_EPOCH)):
            stamp, unit = ("%Y%m%d%H", "s") if len(found.text) == 10 else ("%Y%m%d%H%M", "ms")
            raise found.misfit(f"could be a date or an epoch; pass --time-format {stamp} or --time-format {unit}")
        first = sample[0].as_py()
        if re.fullmatch(r"-?\d+([.,]\d+)?", first) and not re.fullmatch(_COMPACT, first):
            return self._cells.map(lambda piece: _from_epochs(piece, None))
        if iso := _ISO.fullmatch(first):
            return self._cells.map(lambda piece: self._from_iso(piece, iso["zone"] is not None))
        return self._cells.map(self._from_formats)

    def _from_iso(self, piece: pa.Array, is_aware: bool) -> pa.Array:
        with suppress(pa.ArrowInvalid):
            return piece.cast(_UTC) if is_aware else _to_utc(piece.cast(pa.timestamp("ns")), self._zone)
        return self._from_formats(piece)

    def _from_formats(self, piece: pa.Array) -> pa.Array:
        """One format at a time, since a column may mix a few: whole seconds often lack their fraction."""
        texts = _with_offsets(present(piece), self._format or "")
        times, is_local = np.zeros(len(texts), np.int64), np.zeros(len(texts), bool)
        rows = np.flatnonzero(flags(texts.is_valid()))
        while len(rows):
            rest = texts.take(rows) if len(rows) < len(texts) else texts
            try:
                format_ = self._format_for(rest[0].as_py())
                is_match = matches(rest, formats.pattern_of(format_))
                refuse(~is_match[:1], rest, "is not a time that exists")
            except Misfit as misfit:
                raise Misfit(int(rows[0]), misfit.reason) from None
            try:
                times[rows[is_match]] = self._parse(rest.filter(is_match), format_)
            except Misfit as misfit:
                raise Misfit(int(rows[is_match][misfit.row]), misfit.reason) from None
            is_local[rows[is_match]] = not formats.names_its_zone(format_)
            rows = rows[~is_match]
        if self._zone is not None:
            times -= _offsets(times, is_local, self._zone)
        return pa.array(times, _UTC, mask=flags(texts.is_null()))

    def _format_for(self, text: str) -> str:
        if self._format is not None:
            for format_ in _variants(self._format):
                if re.fullmatch(formats.pattern_of(format_), text, re.ASCII):
                    return format_
            raise Misfit(0, f"{show(text)} does not fit --time-format")
        if (found := formats.format_of(text)) is None:
            raise Misfit(0, f"{show(text)} is not a time in a known format; correct it, or pass --time-format")
        if "%y" in found or ("<" in found and self._is_day_first is None):
            choices = dict.fromkeys(formats.in_order(found, each).replace("%n", "%f") for each in (True, False))
            doubt = (
                "has no four-digit year to show its order" if "%y" in found else "could have its day or its month first"
            )
            raise Misfit(0, f"{show(text)} {doubt}; pass --time-format {' or '.join(map(repr, choices))}")
        return formats.in_order(found, bool(self._is_day_first)) if "<" in found else found

    @cached_property
    def _is_day_first(self) -> bool | None:
        """None if the column shows neither order, or both."""
        day = self._cells.first(rf"{_ABOVE_TWELVE}[-/.]\d\d?[-/.]\d{{4}}.*")
        month = self._cells.first(rf"\d\d?[-/.]{_ABOVE_TWELVE}[-/.]\d{{4}}.*")
        return None if bool(day) == bool(month) else bool(day)

    def _parse(self, texts: pa.Array, format_: str) -> Any:
        call = duckdb.FunctionExpression(
            "try_strptime", duckdb.ColumnExpression("text"), duckdb.ConstantExpression(format_)
        )
        try:
            with engine.borrow() as database:
                parsed = database.from_arrow(pa.table({"text": texts})).project(call).to_arrow_table().column(0)
        except duckdb.InvalidInputException as error:
            raise DefinitionError(f"--time-format cannot be used: {error}") from None
        refuse(flags(parsed.combine_chunks().is_null()), texts, "is not a time that exists in the years 1678 to 2261")
        unit, counts = EPOCH_UNITS[parsed.type.unit], parsed.cast(pa.int64()).to_numpy()
        refuse(np.abs(counts) > _LATEST // unit, texts, _OUT_OF_RANGE)
        return counts * unit


def _variants(format_: str) -> list[str]:
    return list(dict.fromkeys([format_, re.sub("[.,]%n", "", format_)]))


def _with_offsets(texts: pa.Array, format_: str) -> pa.Array:
    """Python's %z takes a Z, and DuckDB's does not."""
    return pc.replace_substring_regex(texts, "Z$", "+00") if format_.endswith("%z") else texts


def _from_epochs(piece: pa.Array, unit: int | None) -> pa.Array:
    """Each number tells its own unit, because a vendor may change it in the middle of a file."""
    texts, fractions = piece, None
    if text_bytes(piece).translate(None, DIGITS) or pc.min(pc.binary_length(piece)).as_py() == 0:
        texts = present(piece)
        refuse(flags(texts.is_valid()) & ~matches(texts, _EPOCH), texts, "is not an epoch with all its digits")
        parts = pc.extract_regex(texts, f"^{_EPOCH}$")
        piece = pc.struct_field(parts, "whole")
        fractions = pc.ascii_rpad(pc.struct_field(parts, "fraction"), 9, "0").cast(pa.int64()).fill_null(0).to_numpy()
    try:
        counts = piece.cast(pa.int64()).fill_null(0).to_numpy()
    except pa.ArrowInvalid:
        is_huge = np.array([len(each or "") > 20 or abs(int(each or 0)) > _LATEST for each in piece.to_pylist()])
        refuse(is_huge, texts, _OUT_OF_RANGE)
        raise
    is_null = flags(texts.is_null())
    units = (
        np.select([counts < 10**11, counts < 10**14, counts < 10**17], [10**9, 10**6, 10**3], 1)
        if unit is None
        else unit
    )
    is_outside = (counts > _LATEST // units - (fractions is not None)) | (counts < -(_LATEST // units))
    if unit is None:
        advice = "is not an epoch between 1973 and 2262 in any unit; correct it, or pass --time-format with its unit"
        refuse((is_outside | (counts < 10**8)) & ~is_null, texts, advice)
    refuse(is_outside, texts, _OUT_OF_RANGE)
    times = counts * units
    if fractions is not None:
        refuse(fractions % (10**9 // units) != 0, texts, "is finer than a nanosecond")
        times = times + fractions // (10**9 // units) * np.where(flags(pc.starts_with(texts, "-")), -1, 1)
    return pa.array(times, _UTC, mask=is_null)


def _to_utc(times: pa.Array, zone: ZoneInfo | None) -> pa.Array:
    if zone is None:
        return times.cast(_UTC)
    local, is_valid = times.cast(pa.int64()).fill_null(0).to_numpy(), flags(times.is_valid())
    return pa.array(local - _offsets(local, is_valid, zone), _UTC, mask=~is_valid)


def _offsets(local: Any, is_local: Any, zone: ZoneInfo) -> Any:
    """Asks zoneinfo once for each distinct minute. Arrow's own rules know no summer time after 2037."""
    rows = np.flatnonzero(is_local)
    encoded = pc.dictionary_encode(local[rows] // (60 * 10**9))
    codes, seconds = encoded.indices.to_numpy(), []
    for code, minute in enumerate(encoded.dictionary.to_pylist()):
        moment = datetime(1970, 1, 1) + timedelta(minutes=minute)
        before, after = zone.utcoffset(moment), zone.utcoffset(moment.replace(fold=1))
        assert before is not None and after is not None
        if before != after or not 1677 < moment.year < 2262:
            reason = (
                _OUT_OF_RANGE
                if before == after
                else (
                    f"{'came twice' if before > after else 'never came'} in {zone}, as the clocks changed; "
                    "add offsets to such rows, or pass a --tz without summer time, such as Etc/GMT+5"
                )
            )
            raise Misfit(int(rows[(codes == code).argmax()]), f"{moment:%Y-%m-%d %H:%M} {reason}")
        seconds.append(before // timedelta(seconds=1))
    offsets = np.zeros(len(local), np.int64)
    offsets[rows] = np.array(seconds, np.int64)[codes] * 10**9
    return offsets
