"""LiveView's control fields: columns beside a row's own that say who publishes it, and whether it is a delete.

Rows that were given any are held as their own columns and then one for each of CONTROL_FIELDS.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from tickplant.tuples.column import Column
from tickplant.tuples.convert import to_values
from tickplant.tuples.errors import RowError
from tickplant.tuples.limits import MAX_NAME_LENGTH
from tickplant.tuples.types import BOOL, LONG, STRING, Field

CONTROL_FIELDS = PUBLISHER, SEQUENCE, PREDICATE, DELETE = (
    Field("PublisherID", STRING),
    Field("PublisherSN", LONG),
    Field("CQSDataUpdatePredicate", STRING),
    Field("CQSDelete", BOOL),
)
_BY_LOWER_CASE = {field.name.lower(): field.name for field in CONTROL_FIELDS}

# For each publisher in a batch: its name, its last sequence number there or None, and how many rows are its.
Tally = list[tuple[str, int | None, int]]


def is_control(name: Any) -> bool:
    """For a name that is no field of the stream. Those beyond CONTROL_FIELDS are dropped, but not a slip of case."""
    if not isinstance(name, str):
        return False
    return name == _BY_LOWER_CASE[name.lower()] if name.lower() in _BY_LOWER_CASE else name.startswith("CQS")


def check_controls(controls: list[Column], has_key: bool) -> None:
    publishers, _, predicates, deletes = controls
    names = to_values(publishers, STRING)
    for name in dict.fromkeys(names):
        if name and len(name) > MAX_NAME_LENGTH:
            reason = f"a publisher's name has at most {MAX_NAME_LENGTH} characters"
            raise RowError(reason, names.index(name), PUBLISHER.name)
    if (row := _first_set(predicates, PREDICATE)) is not None:
        reason = "updates by predicate are not supported; leave it null, and publish each row by its key"
        raise RowError(reason, row, PREDICATE.name)
    if not has_key and (row := _first_set(deletes, DELETE)) is not None:
        raise RowError("the stream has no key, so rows cannot be deleted; create it with key=", row, DELETE.name)


def runs(columns: list[Column]) -> Iterator[tuple[bool, list[Column]]]:
    """Cuts rows with control columns where upserts and deletes alternate. Says which each run is."""
    start = 0
    for is_delete, run in groupby(to_values(columns[-1], BOOL), bool):
        stop = start + len(list(run))
        yield is_delete, columns if stop - start == columns[0].size else [each.slice(start, stop) for each in columns]
        start = stop


def tally(controls: list[Column], start: int, stop: int) -> Tally:
    names = to_values(controls[0].slice(start, stop), STRING)
    pairs = zip(names, to_values(controls[1].slice(start, stop), LONG), strict=True)
    last = {name: sequence for name, sequence in pairs if sequence is not None}
    return [(name, last.get(name), rows) for name, rows in Counter(names).items() if name]


def _first_set(column: Column, field: Field) -> int | None:
    values = to_values(column, field.type)
    return next(row for row, value in enumerate(values) if value) if any(values) else None
