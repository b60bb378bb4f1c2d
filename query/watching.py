"""Which rows enter and leave a query's result, after every write. A live query nets its changes, and this does not.

The clock is each record's commit time, so going through a log again gives the same steps.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from tickplant.query.binder import Binder
from tickplant.query.changes import Piece, Place
from tickplant.query.derived import DerivedEngine
from tickplant.query.kernel.delta import Delta, selection_of
from tickplant.query.kernel.runs import run_ends
from tickplant.query.kernel.store import Store
from tickplant.query.kernel.subsets import Window
from tickplant.query.names import Names
from tickplant.query.plain import PlainEngine
from tickplant.query.planner import is_grouped, plan
from tickplant.query.recipe import Recipe
from tickplant.query.spelling import spell_out
from tickplant.query.timing import Clock
from tickplant.tuples.column import Column, counting_column
from tickplant.tuples.types import LONG

# How far it has come: the next row, the time, and whether the table has dropped what it does not keep.
Mark = tuple[int, int, bool]

_LONGEST_RUN = 4096


class Watch:
    """A step takes a run of rows that cannot affect each other, or moves the clock."""

    # For how long after a restore FOR may hold back rows that it had let through.
    forgotten_hold = 0

    def __init__(self, recipe: Recipe) -> None:
        self.row = self.now = 0
        self.on_step: Callable[[Delta | None, Mark], None] = lambda change, mark: None
        # Until this is set, a record is one step.
        self.sees_every_write = False
        # A step ends at this row, however the runs fall.
        self.break_at = 0
        self._apart = () if recipe.select.joins else _columns_that_keep_rows_apart(recipe)

    @property
    def needs_clock(self) -> bool:
        raise NotImplementedError

    def append(self, columns: list[Column], first_row: int, commit_time: int, is_delete: bool) -> None:
        raise NotImplementedError

    def advance(self, now: int) -> None:
        raise NotImplementedError

    def rows(self) -> list[Column]:
        raise NotImplementedError

    def save(self, position: Place) -> tuple[Iterator[Piece], Any]:
        raise NotImplementedError

    def restore(self, pieces: Iterable[Piece], more: Any) -> None:
        """`advance` must follow."""
        raise NotImplementedError

    def _runs(self, columns: list[Column], first_row: int, singly: bool = False) -> Iterator[list[Column]]:
        """`row` is past each by the time that it is given."""
        size, start = columns[0].size, 0
        if not self.sees_every_write or size == 1:
            ends: Iterable[int] = [size]
        elif singly or not self._apart:
            ends = range(1, size + 1)
        else:
            # A row's own number may be the key, and is not yet among the columns.
            keys = [columns[at] if at < len(columns) else counting_column(LONG, 0, 1, size) for at in self._apart]
            ends = run_ends(keys, _LONGEST_RUN)
            if 0 < self.break_at - first_row < size:
                ends = sorted({*ends, self.break_at - first_row})
        for stop in ends:
            self.row = first_row + stop
            yield columns if stop - start == size else [column.slice(start, stop) for column in columns]
            start = stop


class TableWatch(Watch):
    """Of a table over a stream, of which it keeps a copy; or of a stream with a key."""

    def __init__(self, recipe: Recipe, table: PlainEngine) -> None:
        super().__init__(recipe)
        self._engine, self._store, self._clock = table, table.table.store, Clock(0, True)
        # By row number, since when a restored row has matched. With None, that is its last write.
        self._held_since: Mapping[int, int] | None = {}
        inputs = [(table.table.relation, self._store)]
        planned = plan(recipe.select, {}, inputs, self._clock, as_table=True, written_at=self._since)
        self._pipeline, planned.pipeline.is_filled = planned.pipeline, True
        self._hold = planned.stateful[0] if recipe.select.hold is not None else None
        self._result = Store([field.type for field in planned.layout.fields], planned.layout.key)
        self._unseen: Delta | None = None

    @property
    def needs_clock(self) -> bool:
        return self._clock.is_needed

    def append(self, columns: list[Column], first_row: int, commit_time: int, is_delete: bool) -> None:
        engine, size = self._engine, columns[0].size
        self.advance(commit_time)
        if is_delete:
            for run in self._runs(columns, first_row):
                engine.append(0, run, 0, commit_time, True)
                self._step(self._store.commit())
            return
        # With rules, a table drops what it does not keep after each row, and otherwise after each record.
        keeper = engine.table.keeper
        singly = engine.rules is not None and keeper is not None and not keeper.has_room_for(size)
        for run in self._runs([*columns, counting_column(LONG, first_row, 1, size)], first_row, singly):
            engine.upsert(run, self.row - run[0].size, commit_time)
            self._step(self._store.commit())
        if keeper is not None:
            engine.end_record(columns, commit_time)
            self._step(self._store.commit(), is_trim=True)

    def advance(self, now: int) -> None:
        self.now = max(self.now, now)
        self._clock.set(self.now)
        unseen, self._unseen = self._unseen, None
        self._step(unseen or self._store.commit())
        self._held_since = {}

    def rows(self) -> list[Column]:
        return self._result.rows().batch()

    def save(self, position: Place) -> tuple[Iterator[Piece], Any]:
        self._engine.table.position = position
        return self._engine.save(), self._hold.times() if isinstance(self._hold, Window) else []

    def restore(self, pieces: Iterable[Piece], more: Any) -> None:
        for piece in pieces:
            self._engine.restore(piece)
        self._held_since, self._unseen = None if more is None else dict(more), self._store.everything()

    def _since(self, row: int) -> int:
        return self._engine.written_at(row) if self._held_since is None else self._held_since.get(row, self.now)

    def _step(self, delta: Delta, is_trim: bool = False) -> None:
        deleted, rows = self._pipeline.apply(delta)
        if deleted:
            self._result.delete(deleted)
        if rows:
            self._result.upsert(rows)
        self.on_step(self._result.commit() if deleted or rows else None, (self.row, self.now, is_trim))


class DerivedWatch(Watch):
    """Of a stream with no key; and of joins and other tables' changes, which go to `engine`, and so are netted."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe)
        self.engine = DerivedEngine(recipe, 0)
        self.engine.table.on_commit = lambda change: self.on_step(change, (self.row, self.now, False))
        if recipe.select.hold is not None:
            self.forgotten_hold = Binder(lambda term: None, {}, None).constant(recipe.select.hold, LONG, "FOR")

    @property
    def needs_clock(self) -> bool:
        return self.engine.needs_clock

    def append(self, columns: list[Column], first_row: int, commit_time: int, is_delete: bool) -> None:
        self.advance(commit_time)
        for run in self._runs(columns, first_row):
            self.engine.append(0, run, self.row - run[0].size, commit_time, False)
            self.engine.commit((), self.now)

    def advance(self, now: int) -> None:
        self.now = max(self.now, now)
        self.engine.commit((), self.now)

    def rows(self) -> list[Column]:
        return self.engine.table.store.rows().batch()

    def save(self, position: Place) -> tuple[Iterator[Piece], Any]:
        self.engine.table.position = position
        return self.engine.save(), []

    def restore(self, pieces: Iterable[Piece], more: Any) -> None:
        for piece in pieces:
            self.engine.restore(piece)


class Sieve:
    """For a query whose rows can only enter, which therefore needs no state."""

    def __init__(self, recipe: Recipe) -> None:
        self._pipeline = recipe.plan([recipe.relations[0].new_store()], 0).pipeline

    def passing(self, columns: list[Column], first_row: int) -> list[Column] | None:
        rows = [*columns, counting_column(LONG, first_row, 1, columns[0].size)]
        return self._pipeline.settle(selection_of(rows))[1]


def only_enter(recipe: Recipe) -> bool:
    planned = recipe.plan([each.new_store() for each in recipe.relations], 0)
    return recipe.relations[0].is_append_only and not planned.joins and not planned.stateful


def _columns_that_keep_rows_apart(recipe: Recipe) -> tuple[int, ...]:
    """Writes that differ in these cannot change the same row of the result. With none, any two may."""
    relation, names = recipe.relations[0], Names()
    names.add(recipe.select.source, relation.layout)
    select = spell_out(recipe.select, names)
    if select.limit is not None:
        return ()
    if not is_grouped(select):
        return relation.layout.key
    grouped_by = [term.value for term in select.group_by if term.kind == "input"]
    # An update could take a row out of one group and into another, unless they go by its key.
    return tuple(each for each in grouped_by if relation.is_append_only or each in relation.layout.key)
