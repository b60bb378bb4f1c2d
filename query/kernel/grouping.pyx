"""GROUP BY: which rows enter and leave which group. The accumulators do the arithmetic."""

cimport cython
from libc.stdint cimport UINT32_MAX, uint32_t

from tickplant.query.kernel.delta cimport Delta
from tickplant.query.kernel.expression cimport evaluate_all
from tickplant.query.kernel.pipeline cimport Operator
from tickplant.query.kernel.store cimport Store
from tickplant.tuples.column cimport BOOL, new_column, new_indices, push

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
    cdef Indices group_of, members, has_settled

    def __init__(self, Store source not None, list keys not None, list accumulators not None):
        key_types = [key.type for key in keys] or [types.BOOL]
        self.store = Store(key_types + [each.type for each in accumulators], tuple(range(len(key_types))))
        self.source, self.keys, self.accumulators = source, keys, accumulators
        self.group_of, self.members, self.has_settled = new_indices(0), new_indices(0), new_indices(0)

    cdef Delta apply(self, Delta delta):
        cdef Store store = self.store
        if not self.keys and not store.size:
            store.touch(store.locate([new_column(BOOL, 0, 1)]))
        elif delta.is_empty():
            return store.commit()
        cdef Movement movement = self.move(delta)
        store.touch(movement.removed_groups)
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
        if self.keys:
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
        for accumulator in self.accumulators:
            (<Column>store.columns[column]).scatter(store.touched, (<Accumulator>accumulator).result(store.touched))
            column += 1
        for i in range(store.touched.size):
            group = store.touched.items[i]
            store.set_live(group, self.members.items[group] > 0 or self.has_settled.items[group] or not self.keys)
        return store.commit(True)

    cdef Movement move(self, Delta delta):
        cdef Movement movement = Movement.__new__(Movement)
        cdef Indices removed = delta.removed.slots, added = delta.added.slots, leaving = new_indices(removed.size)
        cdef Py_ssize_t i
        self.group_of.cover(self.source.extent)
        movement.removed, movement.added, movement.leaving = delta.removed, delta.added, leaving
        movement.removed_groups = self.group_of.take(removed)
        movement.added_groups = self.locate(delta.added)
        movement.group_extent, movement.slot_extent = self.store.extent, self.source.extent

        cdef uint32_t* group_of = self.group_of.items
        cdef uint32_t* members = self.members.items
        cdef uint32_t* leaving_rows = leaving.items
        cdef const uint32_t* removed_slots = removed.items
        cdef const uint32_t* added_slots = added.items
        cdef const uint32_t* removed_groups = movement.removed_groups.items
        cdef const uint32_t* added_groups = movement.added_groups.items
        cdef Py_ssize_t count = 0
        for i in range(removed.size):
            members[removed_groups[i]] -= 1
            group_of[removed_slots[i]] = UINT32_MAX
        for i in range(added.size):
            members[added_groups[i]] += 1
            group_of[added_slots[i]] = added_groups[i]
        for i in range(removed.size):
            leaving_rows[count] = i
            count += group_of[removed_slots[i]] != removed_groups[i]
        leaving.size = count
        return movement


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
