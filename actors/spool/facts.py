"""A source's rows as facts: an Arrow batch of relation, column, date, and the value as the end of its line."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tickplant.project.spool.mapping import Mapping
from tickplant.tuples.arrow import to_array
from tickplant.tuples.column import Column
from tickplant.tuples.rendering import csv_rows
from tickplant.tuples.types import Field

FACTS_PER_PAGE = 1 << 16
TEXT = pa.large_string()
FACTS = pa.schema([("relation", TEXT), ("column", TEXT), ("date", pa.int64()), ("value", TEXT)])
NO_VALUE, DELETED = pa.scalar("\n", TEXT), pa.scalar("DELETED\n", TEXT)

_PRESENT, _OMITTED = 0, 2


def rows_per_page(mapping: Mapping) -> int:
    return max(FACTS_PER_PAGE // len(mapping.values), 1)


def facts_of(columns: list[Column], mapping: Mapping, is_deleted: Any = None) -> tuple[pa.RecordBatch, int]:
    """From the mapping's fields, in the rows' order. It also counts the rows that lack a relation, column or date.

    Rows from a log come with flags that say which are deletes, and give only the facts that they change.
    """
    size, width, named = columns[0].size, len(mapping.values), len(mapping.identifying)
    relations, dates, *names = (to_array(*each) for each in zip(columns, (f.type for f in mapping.identifying)))  # noqa: B905
    is_whole = np.logical_and.reduce([_states(each) == _PRESENT for each in columns[:named]])
    is_fact = np.repeat(is_whole[:, None], width, axis=1)
    if is_deleted is not None:
        for at, column in enumerate(columns[named:]):
            is_fact[:, at] &= np.where(is_deleted, mapping.deletions, _is_change(_states(column), mapping))
    rows, places = np.nonzero(is_fact)
    values = pa.concat_arrays([_texts(*each) for each in zip(columns[named:], mapping.values, strict=True)])
    values = values.take(places * size + rows)
    if is_deleted is not None and is_deleted.any():
        values = pc.if_else(is_deleted[rows], DELETED, values)
    column_names = names[0].take(rows) if names else pa.array(mapping.column_names, TEXT).take(places)
    arrays = [relations.take(rows), column_names, dates.cast(pa.int64()).take(rows), values]
    return pa.record_batch(arrays, schema=FACTS), size - int(is_whole.sum())


def _is_change(states: Any, mapping: Mapping) -> Any:
    if mapping.null_keeps_value or (mapping.column is None and not mapping.is_keyed):
        return states == _PRESENT
    return states != _OMITTED if mapping.is_keyed else True


def _states(column: Column) -> Any:
    return np.frombuffer(column.states() or bytes(column.size), np.uint8)


def _texts(column: Column, field: Field) -> pa.Array:
    # Alone on a line, a null is written as a pair of quotes.
    text = csv_rows([column], [field]).replace(b'"', b"")
    offsets = np.concatenate([[0], np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")) + 1]).astype(np.int64)
    return pa.Array.from_buffers(TEXT, column.size, [None, pa.py_buffer(offsets), pa.py_buffer(text)])
