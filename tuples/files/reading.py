"""A whole file, read and checked, and then handed out as batches."""

import errno
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from tickplant.tuples import convert
from tickplant.tuples.arrow import from_array
from tickplant.tuples.column import Column, omitted_column
from tickplant.tuples.controls import CONTROL_FIELDS, DELETE, PREDICATE
from tickplant.tuples.errors import DiskFullError, RowError
from tickplant.tuples.files.cells import Cells, Misfit, Progress, Sheet, flags, present
from tickplant.tuples.files.delimited import read_csv
from tickplant.tuples.files.jsonl import is_jsonl, read_jsonl
from tickplant.tuples.files.meaning import Meaning
from tickplant.tuples.files.mim import LoaderFile
from tickplant.tuples.files.naming import Target, plan
from tickplant.tuples.files.parquet import read_parquet
from tickplant.tuples.files.settings import Settings
from tickplant.tuples.files.source import Source
from tickplant.tuples.inputs import check_rows
from tickplant.tuples.limits import MAX_ROW_BYTES
from tickplant.tuples.types import TIMESTAMP, Field, parse_fields


@dataclass(frozen=True)
class Contents:
    """Every row here fits these fields."""

    fields: tuple[Field, ...]
    key: list[str]
    time: str | None
    is_newest_first: bool
    # By field name. A field of the target may have none.
    columns: dict[str, Cells]
    piece_sizes: list[int]

    @property
    def size(self) -> int:
        return sum(self.piece_sizes)

    @property
    def controls(self) -> dict[str, Cells]:
        """LiveView's control fields, by name. If there are any, a batch has their columns after its own."""
        names = {field.name for field in self.fields}
        return {name: cells for name, cells in self.columns.items() if name not in names}

    def batches(self, start: int = 0, backwards: bool = False) -> Iterator[list[Column]]:
        """`start` counts rows in the order in which they come."""
        pieces = list(enumerate(self.piece_sizes))
        for index, size in reversed(pieces) if backwards else pieces:
            if start < size:
                rows = np.arange(size)[:: -1 if backwards else 1][start:] if backwards or start else None
                yield self.batch(index, rows)
            start = max(start - size, 0)

    def batch(self, index: int, rows: pa.Array = None) -> list[Column]:
        def piece_of(cells: Cells) -> pa.Array:
            return cells[index] if rows is None else cells[index].take(rows)

        batch, sources = [], [(field, self.columns.get(field.name)) for field in self.fields]
        if controls := self.controls:
            sources += [(field, controls.get(field.name)) for field in CONTROL_FIELDS]
        for field, cells in sources:
            if cells is None:
                batch.append(omitted_column(field.type, self.piece_sizes[index] if rows is None else len(rows)))
                continue
            batch.append(from_array(piece_of(cells), field))
            if cells.omitted is not None:
                convert.omit(batch[-1], flags(piece_of(cells.omitted)).view(np.uint8))
        return batch

    def check(self) -> None:
        """Raises Misfit for what the writer would refuse half-way through."""
        key = tuple(at for at, field in enumerate(self.fields) if field.name in self.key)
        done = 0
        for index, size in enumerate(self.piece_sizes):
            is_heavy = sum(cells.extents[index][1] for cells in self.columns.values()) > MAX_ROW_BYTES // 2
            if is_heavy or self.controls or any(self.columns[name][index].null_count for name in self.key):
                try:
                    check_rows(self.batch(index), self.fields, key)
                except RowError as error:
                    raise Misfit(done + (error.row or 0), error.reason, error.field) from None
            done += size


@contextmanager
def scratch() -> Iterator[ExitStack]:
    """Holds the temporary files of one load."""
    try:
        with ExitStack() as stack:
            yield stack
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise DiskFullError(
            f"{tempfile.gettempdir()} has no room for a working copy of the file; set TMPDIR to a folder that has"
        ) from None


def read(source: Source, settings: Settings, target: Target | None, stack: ExitStack, progress: Progress) -> Contents:
    spool = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    facts = None
    if source.is_parquet:
        sheet = read_parquet(source, spool, progress)
    elif is_jsonl(source):
        sheet = read_jsonl(source, spool, progress)
    elif facts := LoaderFile.recognise(source, settings, target):
        sheet = facts.read(target, spool, progress)
    else:
        sheet = read_csv(source, settings.columns, spool, progress)
    source.check_unchanged()
    try:
        if facts is None:
            return understand(sheet, settings, target, progress)
        contents = understand(sheet, facts.interpret(sheet, settings, target), target, progress)
    except Misfit as misfit:
        raise RowError(f"{source.name}, {sheet.place(misfit.row)}, column {misfit.column!r}: {misfit.reason}") from None
    # A later line corrects an earlier one, whatever their dates.
    deletions = {} if facts.deletions is None else {DELETE.name: facts.deletions}
    return replace(contents, is_newest_first=False, columns=contents.columns | deletions)


def understand(sheet: Sheet, settings: Settings, target: Target | None, progress: Progress) -> Contents:
    """Raises Misfit for a bad row."""
    planned = plan(sheet, settings, target)
    columns, found = {}, []
    meaning = Meaning(sheet, planned.types, planned.time, settings)
    progress("Checking", 0)
    with ThreadPoolExecutor(min(pa.cpu_count(), 4)) as pool:
        for cells, type_ in pool.map(meaning.read, planned.types):
            columns[cells.name] = cells
            found.append(Field(cells.name, type_))
            progress("Checking", len(found) / len(planned.types))
    timestamps = [field.name for field in found if field.type == TIMESTAMP]
    time = planned.time.name if planned.time else target.time if target else None
    time = time or (timestamps[0] if len(timestamps) == 1 else None)
    fields = target.fields if target else parse_fields(map(str, found))
    controls = columns.keys() - {field.name for field in fields}
    if PREDICATE.name in controls:  # Here `null` is no text.
        columns[PREDICATE.name] = columns[PREDICATE.name].map(present)
    # A delete may have no time, and means what it does only among the rows around it.
    has_deletes = DELETE.name in controls and any(piece.true_count for piece in columns[DELETE.name])
    contents = Contents(
        fields,
        planned.key,
        time,
        time in columns and not has_deletes and _is_newest_first(columns[time]),
        columns,
        [len(piece) for piece in columns[found[0].name]],
    )
    contents.check()
    return contents


def _is_newest_first(times: Cells) -> bool:
    first = last = None
    for piece in times:
        if len(values := piece.drop_null().cast(pa.int64()).to_numpy()):
            if (values[1:] > values[:-1]).any() or (last is not None and values[0] > last):
                return False
            first, last = values[0] if first is None else first, values[-1]
    return bool(first != last)
