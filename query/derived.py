"""A table that is the live result of a query over streams and other tables.

It keeps a copy of each input, and the operators' state follows from those. But a row that nothing can take back
*settles*: it leaves its mark in the groups or the result, and is not kept.
"""

from collections.abc import Iterator

from tickplant.query.changes import Batch, Piece, Place, apply_piece, check_size
from tickplant.query.coercion import constant_of
from tickplant.query.kernel.arithmetic import Comparison
from tickplant.query.kernel.delta import Delta, selection_of
from tickplant.query.kernel.expression import IsNull, Junction
from tickplant.query.kernel.pipeline import Filter
from tickplant.query.kernel.store import Store
from tickplant.query.kernel.subsets import Subset
from tickplant.query.lateness import Lateness
from tickplant.query.recipe import Recipe, keep_of, settles
from tickplant.query.saving import Batches, gather, to_pieces
from tickplant.query.table import Table
from tickplant.tuples.column import Column, counting_column, extend_batch
from tickplant.tuples.errors import QueryError
from tickplant.tuples.types import LONG, TIMESTAMP

# What is no longer needed is looked for once state has doubled, which costs a constant time per row.
SWEEP_FROM = 4096


class DerivedEngine:
    def __init__(self, recipe: Recipe, now: int) -> None:
        self._recipe, self._now = recipe, now
        self._stores = [relation.new_store() for relation in recipe.relations]
        self._plan = plan = recipe.plan(self._stores, now)
        self._settles = settles(recipe, plan)
        self.scan = plan.scan
        self.lateness = None
        if recipe.lateness is not None and (times := plan.joins[0].times):
            self.lateness = Lateness(recipe.lateness, [each.name for each in recipe.select.sources], times)
        self._result = Store([field.type for field in plan.layout.fields], plan.layout.key)
        self.table = Table(plan.layout, self._result, keep_of(recipe, plan), indices=recipe.indices)
        self._to_settle: Batch = None
        self._restored: Batches = {}
        self._must_start_over = False
        # How many more rows the last commit joined again than came in.
        self.excess_repairs = 0
        self._rows_after_sweep = self._groups_after_sweep = 0

    @property
    def rows_held(self) -> int:
        return len(self.table) + sum(store.size for store in self._stores)

    @property
    def needs_clock(self) -> bool:
        return self._plan.clock.is_needed

    def append(self, source: int, columns: list[Column], first_row: int, commit_time: int, is_delete: bool) -> None:
        relation, keeper = self._recipe.relations[source], self.table.keeper
        if is_delete:
            self._stores[source].delete([columns[index] for index in relation.layout.key])
            return
        rows = [*columns, counting_column(LONG, first_row, 1, columns[0].size)]
        if self.lateness is not None:
            rows = self.lateness.admit(source, rows, commit_time)
            if keeper is not None:
                keeper.progress.newest = self.lateness.progress[0].newest
        elif keeper is not None and relation.time is not None:
            keeper.progress.advance(columns[relation.time], commit_time)
        if not self._settles or self.lateness is not None:
            self._stores[source].upsert(rows)
        elif self._to_settle is None:
            self._to_settle = rows
        else:
            extend_batch(self._to_settle, rows)

    def receive(self, source: int, piece: Piece) -> None:
        """Takes a piece of another table's rows."""
        apply_piece(piece, self._stores[source], self._recipe.relations[source].layout)

    def warm_up(self, now: int) -> None:
        """A commit that no reader sees. A failure may be down to a row that was since corrected, and so must wait."""
        if self._must_start_over:
            for store in self._stores:
                store.commit()
            return
        try:
            self.commit(self.table.position, now)
        except QueryError:
            if self._settles:
                raise
            self._must_start_over = True

    def commit(self, position: Place, now: int) -> None:
        self._now = max(self._now, now)
        if self._must_start_over:
            self._must_start_over = False
            self._result.clear()
            for store in self._stores:
                store.commit()
            self.table.write(*self._start_over())
        self._plan.clock.set(now)
        self.excess_repairs = self._evaluate()
        if self._to_settle is not None:
            rows, self._to_settle = self._to_settle, None
            self.table.write(*self._plan.pipeline.settle(selection_of(rows)))
        if sum(store.size for store in self._stores) >= 2 * self._rows_after_sweep + SWEEP_FROM:
            self._sweep_rows()
        grouping = self._plan.grouping
        if self.table.keeper is not None:
            self.table.keeper.trim()
            if grouping is not None and grouping.store.size >= 2 * self._groups_after_sweep + SWEEP_FROM:
                self._sweep_groups()
        check_size(max(len(self.table), 0 if grouping is None else grouping.store.size), self._recipe.max_rows)
        self.table.commit(position, now, skip_unchanged=True)
        if self.lateness is not None:
            self.lateness.commit(position, now)

    def save(self) -> Iterator[Piece]:
        """Other tables' rows are left out, since those tables send them anew."""
        pairs = enumerate(zip(self._recipe.relations, self._stores, strict=True))
        batches = {f"input {at}": store.rows().batch() for at, (relation, store) in pairs if relation.is_stream}
        note: dict[str, object] = {"newest": self.table.keeper and self.table.keeper.progress.save()}
        note["inputs"] = [relation.declarations for relation in self._recipe.relations]
        if self._settles and self._plan.grouping is None:
            batches["result"] = self._result.rows().batch()
        elif self._settles:
            batches |= {f"groups {at}": columns for at, columns in enumerate(self._save_groups())}
        if self.lateness is not None:
            batches["late"] = self.lateness.store.rows().batch()
            note |= {"late": self.lateness.count, "progress": [each.save() for each in self.lateness.progress]}
        return to_pieces(batches, note, self.table.position)

    def restore(self, piece: Piece) -> None:
        """A commit must follow before the table serves."""
        if (note := gather(piece, self._restored)) is None:
            return
        batches, self._restored = self._restored, {}
        for at, store in enumerate(self._stores):
            if f"input {at}" in batches:
                store.upsert(batches.pop(f"input {at}"))
        if self.table.keeper is not None:
            self.table.keeper.progress.load(note["newest"])
        if self.lateness is not None:
            self.lateness.table.write(None, batches.pop("late"))
            self.lateness.count = note["late"]
            for progress, newest in zip(self.lateness.progress, note["progress"], strict=True):
                progress.load(newest)
        if "result" in batches:
            self.table.write(None, batches.pop("result"))
            self._evaluate()
        elif (grouping := self._plan.grouping) is not None and self._settles:
            self._evaluate()
            self.table.write(*self._plan.pipeline.resume(grouping, grouping.load(list(batches.values()))))
        self.table.position = piece.position

    def _evaluate(self) -> int:
        joined = self._join(deltas := [store.commit(True) for store in self._stores])
        self.table.write(*self._plan.pipeline.apply(joined))
        return joined.added.size - sum(delta.added.size for delta in deltas)

    def _join(self, deltas: list[Delta]) -> Delta:
        delta = deltas[0]
        for planned, other in zip(self._plan.joins, deltas[1:], strict=True):
            delta = planned.join.apply(delta, other)
        return delta

    def _sweep_rows(self) -> None:
        plan = self._plan
        if self.lateness is not None:
            join, (left_from, right_from) = plan.joins[0].join, map(self.lateness.earliest_to_come, (0, 1))
            slots, rows = join.final_rows(right_from)
            self._stores[0].remove(slots)
            self._stores[1].remove(join.spent_slots(min(left_from, right_from)))
            self._evaluate()
            self.table.write(*plan.pipeline.settle(selection_of(rows)))
        elif self._recipe.relations[0].is_append_only and not plan.joins and isinstance(plan.stateful[0], Subset):
            self._stores[0].remove(plan.stateful[0].spent_slots())
            self._evaluate()
        self._rows_after_sweep = sum(store.size for store in self._stores)

    def _sweep_groups(self) -> None:
        """Starts the operators anew with only the groups that are kept, which leaves the result as it is."""
        saved = self._save_groups()
        self._start_over()
        grouping = self._plan.grouping
        assert grouping is not None
        grouping.load(saved)
        self._groups_after_sweep = grouping.store.size

    def _start_over(self) -> tuple[Batch, Batch]:
        self._plan = self._recipe.plan(self._stores, self._now)
        return self._plan.pipeline.apply(self._join([store.everything() for store in self._stores]))

    def _save_groups(self) -> list[list[Column]]:
        grouping, keeper = self._plan.grouping, self.table.keeper
        assert grouping is not None
        groups = grouping.store.rows()
        if keeper is not None and keeper.keep.time is not None:
            time = self._plan.outputs[keeper.keep.time]
            is_recent = Comparison(">=", time, constant_of(keeper.horizon, TIMESTAMP))
            groups = Filter(Junction([is_recent, IsNull(time)], True)).keep(groups)
        return grouping.save(groups)
