"""Loading a file into a table or stream, exactly once.

A load is a producer named after the file's content. Its cursor travels with each batch and says how many of the file's
rows are stored, so the same file goes on from there, whatever it is called and wherever it is loaded from.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator
from itertools import repeat
from typing import TYPE_CHECKING, NamedTuple

import msgpack

from tickplant.client.writer import Writer
from tickplant.project.specs import check_name
from tickplant.tuples.classes import Run
from tickplant.tuples.column import Column
from tickplant.tuples.controls import runs
from tickplant.tuples.encoding import page_end
from tickplant.tuples.errors import DefinitionError, FencedError, NotFoundError, WriteError
from tickplant.tuples.files import reading
from tickplant.tuples.files.cells import Progress
from tickplant.tuples.files.naming import Target
from tickplant.tuples.files.settings import Settings
from tickplant.tuples.files.source import Source
from tickplant.tuples.inputs import Converted
from tickplant.tuples.limits import MAX_PUBLISHERS_WITH_CURSOR
from tickplant.tuples.reshaping import Shape
from tickplant.tuples.schema import field_objections
from tickplant.tuples.types import parse_fields

if TYPE_CHECKING:
    from tickplant.client.plant import Plant


class Outcome(NamedTuple):
    added: int
    stored_before: int
    was_newest_first: bool = False


class _Cursor(NamedTuple):
    """Kept in streams' logs. Add to it only at the end."""

    stored: int
    size: int
    # Of the settings that change what the values mean.
    fingerprint: bytes
    is_backwards: bool


def load(
    plant: Plant,
    path: str | os.PathLike[str],
    into: str,
    settings: Settings,
    again: bool,
    progress: Progress = lambda step, share: None,
) -> Outcome:
    target, stream = _find_target(plant, into, settings)
    with reading.scratch() as stack:
        source = Source(path, settings.encoding, stack)
        producer, fingerprint = f"load/{source.digest[:32]}", _fingerprint(settings)
        contents = reading.read(source, settings, target, stack, progress)
        if target is None:
            plant.create_table(into, [str(field) for field in contents.fields], contents.key, time=contents.time)
        with plant.writer(stream, producer=producer) as writer:
            start = _Cursor(0, contents.size, fingerprint, contents.is_newest_first)
            if writer.cursor is not None:
                earlier = _Cursor(*msgpack.unpackb(writer.cursor)[: len(_Cursor._fields)])
                is_alike = (earlier.size, earlier.fingerprint) == (start.size, fingerprint)
                if not is_alike and not again:
                    raise DefinitionError(
                        f"{earlier.stored:,} rows of {source.name} are in {into} already, read with other settings; "
                        "use those, or drop the table, or pass --again to add all the rows as they are read now"
                    )
                if is_alike and not (again and earlier.stored == earlier.size):
                    start = earlier
            _send(contents, writer, start, progress)
    return Outcome(contents.size - start.stored, start.stored, start.is_backwards)


def _find_target(plant: Plant, into: str, settings: Settings) -> tuple[Target | None, str]:
    """What exists under that name, and the stream that takes its rows."""
    try:
        found = plant.describe(check_name(into))
    except NotFoundError:
        return None, into
    if found.get("query"):
        raise DefinitionError(f"{into} is computed by a query; load into a table or stream that it reads")
    target = Target(into, parse_fields(found["fields"]), found["key"], found["time"])
    target.check(settings)
    return target, found.get("stream", into)


def _fingerprint(settings: Settings) -> bytes:
    zone = settings.zone and settings.zone.key
    meaning = [settings.columns, settings.time_format, zone, bool(settings.decimal_comma), settings.encoding]
    return hashlib.sha256(msgpack.packb(meaning)).digest()[:8]


def _batches(contents: reading.Contents, writer: Writer, start: _Cursor) -> Iterator[Run]:
    """In the writer's fields, which may have changed while the file was read. Each is of one class and one kind."""
    schema, classes = writer._schema, writer._batcher.classes
    if field_objections(contents.fields, schema.fields):
        raise WriteError("the stream's fields were changing while the file was read")
    shape, width, done = Shape(contents.fields), len(contents.fields), start.stored
    for columns in contents.batches(start.stored, start.is_backwards):
        columns = shape.convert(columns[:width], schema.fields) + columns[width:]
        for number, rows in [(0, columns)] if classes is None else classes.split(columns, done):
            has_controls = len(columns) > len(schema.fields)
            yield from zip(repeat(number), _by_controls(rows) if has_controls else [rows])
        done += columns[0].size


def _by_controls(columns: list[Column]) -> Iterator[list[Column]]:
    for _, run in runs(columns):
        # So few rows that each could have a publisher of its own.
        for row in range(0, run[0].size, MAX_PUBLISHERS_WITH_CURSOR):
            yield _rows_of(run, row, min(row + MAX_PUBLISHERS_WITH_CURSOR, run[0].size))


def _rows_of(columns: list[Column], start: int, stop: int) -> list[Column]:
    return [column.slice(start, stop) for column in columns]


def _send(contents: reading.Contents, writer: Writer, start: _Cursor, progress: Progress) -> None:
    done = start.stored
    try:
        for class_index, columns in _batches(contents, writer, start):
            row = 0
            while row < columns[0].size:
                stop = page_end(columns, row)
                done += stop - row
                page = Converted(_rows_of(columns, row, stop), class_index)
                writer.write(page, cursor=msgpack.packb(start._replace(stored=done)))
                progress("Storing", (start.stored + writer.rows_stored) / start.size)
                row = stop
        writer.flush()
    except WriteError as error:
        is_rival = isinstance(error, FencedError)
        advice = "Another load of this file has taken over" if is_rival else "Load the file again to add the rest"
        error.args = (f"{error}. {advice}",)
        raise
