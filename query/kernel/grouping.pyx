"""GROUP BY: which rows enter and leave which group. The accumulators do the arithmetic."""

cimport cython
from libc.stdint cimport UINT32_MAX, uint32_t

from tickplant.query.kernel.delta cimport Delta
from tickplant.query.kernel.expression cimport evaluate_all
from tickplant.query.kernel.pipeline cimport Operator
from tickplant.query.kernel.store cimport Store
from tickplant.tuples.column cimport BOOL, index_range, new_column, new_indices, push

from tickplant.query.kernel.expression import Reference
from tickplant.tuples import types
from tickplant.tuples.errors import DamageError


@cython.final
@cython.freelist(2)
cdef class Movement:
    """A delta, with each row's group."""


cdef class Accumulator:
    """One aggregate's state for every group. A group that loses all its rows is left as if new."""

    cdef int apply(self, Movement movement) except -1:
        raise NotImplementedError

    cdef int settle(self, Selection rows, Indices groups, Py_ssize_t group_extent) except -1:
        raise NotImplementedError

    cdef Column result(self, Indices groups):
        raise NotImplementedError

    cdef list save(self, Indices groups):
        """Columns that hold at least what the settled rows have left. They are a stored format, and may differ in size."""
        raise NotImplementedError

    cdef int load(self, Indices groups, list saved) except -1:
        """The rows that had not settled are in place again, and whatever was saved overwrites their share."""
        raise NotImplementedError


@cython.final
cdef class Grouping(Operator):
    """Its rows are the keys and then the aggregates. With no keys there is one row, always, under a constant key."""

    cdef Store source
    cdef list keys, accumulators
    cdef Members members
    cdef Indices has_settled
    cdef Indices group_of  # by slot: its group plus one, or zero
    # Whether the keys are among the source's own, so that an update leaves a row in its group.
    cdef bint rows_stay

    def __init__(self, Store source not None, list keys not None, list accumulators not None):
        key_types = [key.type for key in keys] or [types.BOOL]
        self.store = Store(key_types + [each.type for each in accumulators], tuple(range(len(key_types))))
        self.source, self.keys, self.accumulators = source, keys, accumulators
        self.group_of, self.has_settled = new_indices(0), new_indices(0)
        self.rows_stay = all([isinstance(key, Reference) and key.index in source.key for key in keys])
        self.members = Members(source, any([(<Accumulator?>each).reads_members for each in accumulators]))
        for accumulator in accumulators:
            (<Accumulator>accumulator).members = self.members

    cdef Delta apply(self, Delta delta):
        cdef Store store = self.store
        if not self.keys and not store.size:
            store.touch(store.locate([new_column(BOOL, 0, 1)]))
        elif delta.is_empty():
            return store.commit()
        cdef Movement movement = self.move(delta)
        store.touch(movement.removed_groups.take(movement.leaving))
        store.touch(movement.added_groups)
        for accumulator in self.accumulators:
            (<Accumulator>accumulator).apply(movement)
        return self.commit()

    cdef Delta settle(self, Selection rows):
        cdef Indices groups = self.locate(rows)
        cdef Py_ssize_t i
        self.store.touch(groups)
        for i in range(groups.size):
            self.has_settled.items[groups.items[i]] = True
        for accumulator in self.accumulators:
            (<Accumulator>accumulator).settle(rows, groups, self.store.extent)
        return self.commit()

    def save(self, Selection rows not None):
        """The state of those of these groups that have settled rows: their keys, and then each accumulator's."""
        cdef Indices picked = new_indices(rows.size)
        cdef Py_ssize_t i
        for i in range(rows.size):
            if self.has_settled.items[rows.slots.items[i]]:
                push(picked, i)
        rows = rows.take(picked)
        keys = [rows.column(i) for i in self.store.key]
        return [keys] + [(<Accumulator>accumulator).save(rows.slots) for accumulator in self.accumulators]

    @cython.boundscheck(True)
    def load(self, list saved not None):
        check_saved(saved[0], self.store.index.stored.columns, (<Column?>saved[0][0]).size)
        cdef Indices groups = self.store.locate(saved[0]), nothing = new_indices(0)
        cdef Py_ssize_t i
        self.cover()
        self.store.touch(groups)
        for i in range(groups.size):
            self.has_settled.items[groups.items[i]] = True
        for accumulator, state in zip(self.accumulators, saved[1:], strict=True):
            (<Accumulator>accumulator).settle(self.source.select(nothing), nothing, self.store.extent)
            (<Accumulator>accumulator).load(groups, state)
        return self.commit()

    cdef Indices locate(self, Selection rows):
        cdef Indices groups
        if self.keys and rows.size:
            groups = self.store.locate(evaluate_all(self.keys, rows))
        else:
            groups = new_indices(0)
            groups.cover(rows.size)
        self.cover()
        return groups

    cdef int cover(self) except -1:
        self.members.cover(self.store.extent)
        return self.has_settled.cover(self.store.extent)

    cdef Delta commit(self):
        cdef Store store = self.store
        cdef Py_ssize_t i, column = len(store.key)
        cdef uint32_t group
        if self.members.lists_rows:
            self.members.list_rows(store.touched)
        for accumulator in self.accumulators:
            (<Column>store.columns[column]).scatter(store.touched, (<Accumulator>accumulator).result(store.touched))
            column += 1
        self.members.listed = self.members.ends = None
        for i in range(store.touched.size):
            group = store.touched.items[i]
            store.set_live(group, self.members.counts.items[group] > 0 or self.has_settled.items[group] or not self.keys)
        return store.commit(True)

    cdef Movement move(self, Delta delta):
        cdef Movement movement = Movement.__new__(Movement)
        self.group_of.cover(self.source.extent)
        movement.removed, movement.added = delta.removed, delta.added
        movement.removed_groups, movement.added_groups = self.groups_of(delta.removed), self.groups_of(delta.added)
        cdef Py_ssize_t i, row
        for row in range(delta.removed.size):
            if movement.removed_groups.items[row] == UINT32_MAX:
                raise AssertionError("a row was removed that had not been added")
        cdef Indices entering = self.regroup(delta.added, movement.added_groups)
        movement.group_extent, movement.slot_extent = self.store.extent, self.source.extent
        movement.leaving = new_indices(0)

        cdef Indices gone = delta.gone().slots, removed = delta.removed.slots, added = delta.added.slots
        for i in range(gone.size):
            self.group_of.items[gone.items[i]] = 0
        for i in range(entering.size):
            row = entering.items[i]
            self.group_of.items[added.items[row]] = movement.added_groups.items[row] + 1
        for row in range(removed.size if gone.size or entering.size else 0):
            if self.group_of.items[removed.items[row]] != movement.removed_groups.items[row] + 1:
                push(movement.leaving, row)
                self.members.leave(movement.removed_groups.items[row], removed.items[row])
        self.members.outgrown.size = self.members.outgrown_groups.size = 0
        for i in range(entering.size):
            row = entering.items[i]
            self.members.enter(movement.added_groups.items[row], added.items[row])
        return movement

    cdef Indices groups_of(self, Selection rows):
        """As of the last change. A row that was in none has UINT32_MAX."""
        cdef Indices groups = self.group_of.take(rows.slots)
        cdef uint32_t* items = groups.items
        cdef Py_ssize_t i
        for i in range(groups.size):
            items[i] -= 1
        return groups

    cdef Indices regroup(self, Selection rows, Indices groups):
        """Brings the rows' groups up to date, and returns the rows for which that changed anything."""
        cdef Indices doubtful = new_indices(0), changed = new_indices(0)
        cdef Py_ssize_t i, row
        if self.rows_stay:
            for row in range(rows.size):
                if groups.items[row] == UINT32_MAX:
                    push(doubtful, row)
        else:
            doubtful = index_range(0, rows.size)
        cdef Indices found = self.locate(rows.take(doubtful))
        for i in range(found.size):
            row = doubtful.items[i]
            if groups.items[row] != found.items[i]:
                groups.items[row] = found.items[i]
                push(changed, row)
        return changed


cdef int check_saved(list saved, list models, Py_ssize_t size) except -1:
    if [(each.kind, each.size) for each in saved] != [(each.kind, size) for each in models]:
        raise DamageError("the saved state of an aggregate does not fit its query")
    return 0


cdef list take_all(list columns, Indices rows):
    return [(<Column>column).take(rows) for column in columns]


cdef int overwrite(list columns, Indices groups, list saved) except -1:
    check_saved(saved, columns, groups.size)
    for column, source in zip(columns, saved):
        (<Column>column).scatter(groups, source)
    return 0
