"""Our kernel alone: encoded batches in, encoded changes out."""

from itertools import pairwise
from time import perf_counter

import pyarrow as pa

from benchmarks.workload import FIELDS, QUERIES, Workload, check, comparable
from tickplant.query.changes import Mirror
from tickplant.query.layout import Relation, stored_layout
from tickplant.query.plain import PlainEngine
from tickplant.tuples.column import Column, extend_batch
from tickplant.tuples.convert import to_dicts
from tickplant.tuples.decoding import decode
from tickplant.tuples.encoding import encode
from tickplant.tuples.inputs import to_pieces
from tickplant.tuples.types import parse_fields

_KEY = (0, 1)
_FILLING_ROWS = 100_000


def new_table(**settings: object) -> PlainEngine:
    return PlainEngine(Relation(stored_layout(parse_fields(FIELDS), _KEY), is_stream=True), None, settings)


def encoded_batches(workload: Workload, quotes: pa.Table, batch_size: int) -> list[tuple[int, bytes]]:
    """Each with the number of its first row. The first ones fill the table."""
    whole = _join(list(to_pieces(quotes.drop_columns("k"), parse_fields(FIELDS), _KEY)))
    cuts = [*range(0, workload.keys, _FILLING_ROWS), *range(workload.keys, len(quotes), batch_size), len(quotes)]
    return [(start, encode(whole, start, stop)) for start, stop in pairwise(cuts)]


def measure(workload: Workload, quotes: pa.Table, batch_size: int) -> float:
    """Rows a second."""
    fields, batches, engine = parse_fields(FIELDS), encoded_batches(workload, quotes, batch_size), new_table()
    table = engine.table
    subscriptions = [table.subscribe(query, {}, 0) for query in QUERIES]
    mirrors = [Mirror(each.view.layout) for each in subscriptions]
    table.fill()
    seconds = 0.0
    for first_row, batch in batches:
        started = perf_counter()
        engine.append(0, decode(batch, fields), first_row, first_row * 1000, False)
        engine.commit((first_row,), 0)
        changes = [list(iter(each.next_piece, None)) for each in subscriptions]
        seconds += perf_counter() - started if first_row >= workload.keys else 0
        # Only to check the answers, and so off the clock. The peer's changes are not applied to anything either.
        for mirror, pieces in zip(mirrors, changes, strict=True):
            for piece in pieces:
                mirror.receive(piece)
            mirror.commit()
    check("tickplant", quotes, comparable([to_dicts(mirror.rows(), mirror.layout.fields) for mirror in mirrors]))
    return (len(quotes) - workload.keys) / seconds


def _join(pieces: list[list[Column]]) -> list[Column]:
    for piece in pieces[1:]:
        extend_batch(pieces[0], piece)
    return pieces[0]
