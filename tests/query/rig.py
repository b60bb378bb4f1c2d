"""Tables wired together in one process, with the clock and every commit in the test's hands."""

import math
from decimal import Decimal

import duckdb
import pyarrow as pa

from tickplant.query.changes import COMPLETE, Mirror
from tickplant.query.derived import DerivedEngine
from tickplant.query.kernel.ordering import sort_batch
from tickplant.query.layout import Relation, stored_layout
from tickplant.query.parsed import pack, select_of
from tickplant.query.plain import PlainEngine
from tickplant.query.recipe import Recipe
from tickplant.tuples.arrow import to_table
from tickplant.tuples.convert import from_rows, to_dicts
from tickplant.tuples.types import parse_fields

FAR_FUTURE = 1 << 62
DUCKDB = duckdb.connect(config={"threads": 1})


class Stream:
    """It also keeps its rows the plain way, for the reference."""

    def __init__(self, fields, key=(), time=None):
        self.fields = parse_fields(fields)
        self.names = [field.name for field in self.fields]
        self.key = key
        layout = stored_layout(self.fields, tuple(map(self.names.index, key)))
        self.relation = Relation(layout, True, time and self.names.index(time))
        self.records, self.rows, self.next_row = [], {}, 0

    def write(self, rows, is_delete=False, at=FAR_FUTURE):
        rows = [row if isinstance(row, dict) else dict(zip(self.names, row, strict=True)) for row in rows]
        self.records.append((rows, self.next_row, at, is_delete))
        for row in rows:
            key = tuple(row[name] for name in self.key) or self.next_row
            if is_delete:
                self.rows.pop(key, None)
            else:
                self.rows[key] = self.rows.get(key, dict.fromkeys(self.names)) | row | {"_row": self.next_row}
            self.next_row += 1

    def delete(self, rows):
        self.write(rows, is_delete=True)

    def to_duckdb(self, name):
        fields = self.relation.layout.fields
        table = to_table(from_rows(list(self.rows.values()), fields), fields)
        for at, field in enumerate(table.schema):
            if pa.types.is_timestamp(field.type):
                table = table.set_column(at, field.name, table[at].cast(pa.int64()))
        DUCKDB.register(name, table)


class Node:
    """A table over streams and other nodes."""

    def __init__(self, sql, *inputs, keep=None, **settings):
        self.inputs, self.now = inputs, 0
        relations = [each.relation for each in inputs]
        self._new = lambda: (
            PlainEngine(relations[0], keep, settings)
            if sql is None
            else DerivedEngine(Recipe(sql, relations, **settings), 0)
        )
        self.engine = self._new()
        self.relation = Relation(self.engine.table.layout)
        self._taken, self._subscriptions = [0] * len(inputs), {}

    def step(self, now=None):
        self.now = self.now if now is None else now
        for index, each in enumerate(self.inputs):
            if isinstance(each, Stream):
                for rows, *details in each.records[self._taken[index] :]:
                    self.engine.append(index, from_rows(rows, each.fields), *details)
                self._taken[index] = len(each.records)
                continue
            each.step(self.now)
            if self._subscriptions.get(index, (None,))[0] is not each.engine:
                self._subscriptions[index] = each.engine, each.engine.table.subscribe_to_rows()
            while piece := self._subscriptions[index][1].next_piece():
                self.engine.receive(index, piece)
        self.engine.commit((tuple(self._taken),), self.now)
        return self

    def restart(self, from_checkpoint):
        pieces = list(self.step().engine.save()) if from_checkpoint else []
        self.engine, self._subscriptions = self._new(), {}
        self._taken = self._taken if from_checkpoint else [0] * len(self.inputs)
        for piece in pieces:
            self.engine.restore(piece)

    def live(self, sql="SELECT * FROM t", params=None, **options):
        return Reader(self, sql, params or {}, options)

    def query(self, sql="SELECT * FROM t", params=None, **options):
        reader = self.step().live(sql, params, once=True, **options)
        try:
            return reader.rows()
        finally:
            self.engine.table.unsubscribe(reader.subscription)


class Reader:
    def __init__(self, node, sql, params, options):
        self._node, self._table = node, None
        parsed = pack(select_of(sql))
        self._subscribe = lambda: node.engine.table.subscribe(sql, params, node.now, parsed=parsed, **options)
        self._attach()
        self.mirror = Mirror(self.subscription.view.layout)

    def _attach(self):
        if self._table is not self._node.engine.table:
            self._table, self.subscription = self._node.engine.table, self._subscribe()

    def pull(self):
        """Takes one step, and says whether that was the last."""
        self._attach()
        self._table.fill()
        if piece := self.subscription.next_piece():
            self.mirror.receive(piece)
            if piece.flags & COMPLETE:
                self.mirror.commit()
        return piece is None and not self._table.is_filling

    def rows(self):
        while not self.pull():
            pass
        layout = self.mirror.layout
        columns = sort_batch(self.mirror.rows(), layout.order)[: layout.visible]
        self.columns = [field.name for field in layout.fields[: layout.visible]]
        return [tuple(row.values()) for row in to_dicts(columns, layout.fields[: layout.visible])]


def table_of(fields, rows=(), key=(), time=None):
    stream = Stream(fields, key, time)
    if rows:
        stream.write(rows)
    node = Node(None, stream).step()
    node.stream = stream
    return node


def assert_same(ours, theirs):
    """In order, and to the last few bits of a double."""

    def same(a, b):
        if isinstance(a, float) and isinstance(b, float | int | Decimal):
            return math.isclose(a, b, rel_tol=1e-12, abs_tol=1e-13) or (a != a and b != b)
        return a == b

    assert len(ours) == len(theirs), f"{ours} != {theirs}"
    for mine, other in zip(ours, theirs, strict=True):
        assert len(mine) == len(other) and all(map(same, mine, other)), f"{mine} != {other} in {ours} != {theirs}"
