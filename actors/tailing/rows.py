"""Whole lines of one file to checked columns, by the loader's rules, with the bad lines set aside."""

from collections.abc import Iterator
from typing import IO, NamedTuple

from tickplant.actors.tailing.formats import Csv, JsonLines, Record
from tickplant.actors.tailing.wording import as_settings
from tickplant.tuples.column import Column
from tickplant.tuples.errors import DefinitionError, RowError
from tickplant.tuples.files.cells import Misfit
from tickplant.tuples.files.naming import Target, plan
from tickplant.tuples.files.reading import understand
from tickplant.tuples.files.settings import Settings

_MAX_CELLS = 1 << 19
_FIRST_ROWS, _FIRST_CHARACTERS = 100, 1 << 15
# Each bad row costs another reading of the rows around it, and holds up the adapter's loop.
_RETRIED_ROWS = 64


class Piece(NamedTuple):
    text: str
    columns: list[Column] | None
    # Where each bad record begins in the text, the record, and its fault.
    faults: list[tuple[int, str, str]]


class Rows:
    """The first good rows are read again before each piece, as they may show its decimal mark or order of dates."""

    def __init__(self, format_: Csv | JsonLines, settings: Settings, target: Target, spool: IO[bytes]) -> None:
        self._format, self._settings, self._target, self._spool = format_, settings, target, spool
        self._first, self._first_rows = "", 0

    @property
    def has_first_rows(self) -> bool:
        return self._first_rows >= _FIRST_ROWS or len(self._first) >= _FIRST_CHARACTERS

    def check_header(self) -> None:
        planned = plan(self._format.sheet("", self._spool), self._settings, self._target)
        self._refuse_controls({cells.name for cells in planned.types})

    def read(self, text: str, is_all: bool) -> Iterator[Piece]:
        """The pieces' texts add up to all of it, or all but an unfinished record."""
        most = max(_MAX_CELLS // len(self._target.fields), 1)
        if self.has_first_rows and max(text.count("\n"), text.count("\r")) <= most and self._format.is_plain(text):
            try:
                columns = self._convert(text)
            except (Misfit, ValueError, RecursionError):
                pass
            else:
                yield Piece(text, columns, [])
                return
        records = list(self._format.records(text, is_all))
        for start in range(0, len(records), most):
            yield from self._sift(records[start : start + most])

    def _sift(self, records: list[Record]) -> Iterator[Piece]:
        columns = None
        while good := [at for at, record in enumerate(records) if record.plain]:
            try:
                columns = self._convert("".join(records[at].plain for at in good))
                break
            except Misfit as misfit:
                if len(good) == 1 or misfit.row >= 0:
                    at, column = good[max(misfit.row, 0)], f"column {misfit.column!r}: " * bool(misfit.column)
                    records[at] = Record(records[at].raw, fault=column + as_settings(misfit.reason))
                if len(good) > (1 if misfit.row < 0 else _RETRIED_ROWS):
                    yield from self._sift(records[: len(records) // 2])
                    yield from self._sift(records[len(records) // 2 :])
                    return
        faults, start = [], 0
        for record in records:
            if record.fault:
                faults.append((start, record.raw, record.fault))
            elif record.plain and not self.has_first_rows:
                self._first, self._first_rows = self._first + record.plain, self._first_rows + 1
            start += len(record.raw)
        yield Piece("".join(record.raw for record in records), columns, faults)

    def _convert(self, text: str) -> list[Column] | None:
        """A Misfit's row is negative if it is not known which of these rows is at fault."""
        self._spool.seek(0)
        try:
            sheet = self._format.sheet(self._first + text, self._spool)
            contents = understand(sheet, self._settings, self._target, lambda step, share: None)
            self._refuse_controls(set(contents.columns))
            return next(contents.batches(self._first_rows), None)
        except Misfit as misfit:
            raise Misfit(misfit.row - self._first_rows, misfit.reason, misfit.column) from None
        except (DefinitionError, RowError) as error:
            raise Misfit(-1, str(error)) from None

    def _refuse_controls(self, names: set[str]) -> None:
        for name in sorted(names - {field.name for field in self._target.fields}):
            raise DefinitionError(
                f"{name} is a control field, which a growing file cannot have; leave it out with --columns"
            )
