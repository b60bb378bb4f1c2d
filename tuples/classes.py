"""Rows of several classes, as the runs of one class that a stream stores."""

import re
from collections.abc import Iterator
from itertools import repeat
from typing import Any

from tickplant.tuples.column import Column
from tickplant.tuples.convert import to_values
from tickplant.tuples.errors import RowError, suggest
from tickplant.tuples.inputs import Converted, naming_tuples, only_keys, to_key_pieces, to_pieces
from tickplant.tuples.schema import CLASS_COLUMN, Schema
from tickplant.tuples.types import STRING

# The number of a class, and some rows as its columns.
Run = tuple[int, list[Column]]

_OMITTED = 2
# From a cell's state to whether it has a value.
_HAS_VALUE = b"\1" + bytes(255)
_RUN = re.compile(rb"(.)\1*+", re.DOTALL)


class Classes:
    """For a schema with several. Rows come in as its `fields`, and perhaps the control fields after those."""

    def __init__(self, schema: Schema) -> None:
        self._schema, self._fields, self._key = schema, schema.fields, schema.key_columns()
        self._numbers = {each.name: at for at, each in enumerate(schema.classes)}
        places = {field.name: at for at, field in enumerate(self._fields)}
        self._places = [[places[field.name] for field in each.fields] for each in schema.classes]
        # For each field that a class lacks, a table from a class's number to whether it is such a class.
        owned = list(map(set, self._places))
        lacks = {at: bytes(at not in own for own in owned) for at in range(len(self._fields) - 1)}
        self._lacks = {at: table.ljust(256, b"\0") for at, table in lacks.items() if any(table)}

    def to_runs(self, rows: Any, is_delete: bool) -> Iterator[Run]:
        """A piece of the input is checked whole before its first run is given."""
        if isinstance(rows, Converted):
            fields, key, _ = self._schema.roles[rows.class_index]
            yield from zip(repeat(rows.class_index), (to_key_pieces if is_delete else to_pieces)(rows, fields, key))
            return
        short = self._schema.key if is_delete else [field.name for field in self._schema.classes[0].fields]
        done = 0
        for columns in to_pieces(naming_tuples(rows, list(short)), self._fields, self._key):
            if is_delete:
                columns = only_keys(columns, self._fields, (*self._key, len(self._fields) - 1))
            size = columns[0].size  # Taken now, since a writer may add to the columns that it is given.
            yield from self.split(columns, done)
            done += size

    def split(self, columns: list[Column], first_row: int) -> Iterator[Run]:
        """An error counts the rows from `first_row`."""
        numbers = self._numbers_in(columns[len(self._fields) - 1], first_row)
        self._refuse_strays(columns, numbers, first_row)
        controls = columns[len(self._fields) :]
        of_class = {number: [columns[at] for at in self._places[number]] + controls for number in set(numbers)}
        if len(of_class) == 1:
            yield of_class.popitem()
            return
        for run in _RUN.finditer(numbers):
            start, stop = run.span()
            yield numbers[start], [column.slice(start, stop) for column in of_class[numbers[start]]]

    def _numbers_in(self, column: Column, first_row: int) -> bytes:
        # So that a program that wrote to the stream while it had one class goes on working.
        if (column.states() or b"").count(_OMITTED) == column.size:
            return bytes(column.size)
        names = to_values(column, STRING)
        try:
            return bytes(map(self._numbers.__getitem__, names))
        except KeyError as error:
            name = error.args[0]
        reason = "the row names no class" if name is None else f"there is no class {name!r:.300}"
        raise RowError(reason + suggest(name or "", self._numbers), first_row + names.index(name), CLASS_COLUMN)

    def _refuse_strays(self, columns: list[Column], numbers: bytes, first_row: int) -> None:
        """A value in a field that its row's class lacks. The masks have a byte a row, and are compared as integers."""
        size, strays = len(numbers), []
        for at, lacks in self._lacks.items():
            has_value = (columns[at].states() or bytes(size)).translate(_HAS_VALUE)
            if both := int.from_bytes(has_value) & int.from_bytes(numbers.translate(lacks)):
                strays.append((both.to_bytes(size).index(1), at))
        if strays:
            row, at = min(strays)
            name = self._schema.classes[numbers[row]].name
            reason = f"the class {name} has no such field; leave it null, or name the row's class in {CLASS_COLUMN}"
            raise RowError(reason, first_row + row, self._fields[at].name)
