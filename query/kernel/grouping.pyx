"""GROUP BY: which rows enter and leave which group. The accumulators do the arithmetic."""

cimport cython
from libc.stdint cimport UINT32_MAX, uint32_t

from tickplant.query.kernel.delta cimport Delta
from tickplant.query.kernel.expression cimport evaluate_all
from tickplant.query.kernel.pipeline cimport Operator
from tickplant.query.kernel.store cimport Store
from tickplant.tuples.column cimport BOOL, new_column, new_indices

from tickplant.tuples import types


@cython.final
@cython.freelist(2)
cdef class Movement:
    """A delta, with each row's group."""


cdef class Accumulator:
    """One aggregate's state for every group. A group that loses all its rows is left as if new."""

    cdef int apply(self, Movement movement) except -1:
        raise NotImplementedError

    cdef Column result(self, Indices groups):
        raise NotImplementedError


@cython.final
cdef class Grouping(Operator):
    """Its rows are the keys and then the aggregates. With no keys there is one row, always, under a constant key."""

    cdef Store source
    cdef list keys, accumulators
    cdef Indices group_of, members

    def __init__(self, Store source not None, list keys not None, list accumulators not None):
        key_types = [key.type for key in keys] or [types.BOOL]
        self.store = Store(key_types + [each.type for each in accumulators], tuple(range(len(key_types))))
        self.source, self.keys, self.accumulators = source, keys, accumulators
        self.group_of, self.members = new_indices(0), new_indices(0)

    cdef Delta apply(self, Delta delta):
        cdef Store store = self.store
        if not self.keys and not store.size:
            store.touch(store.locate([new_column(BOOL, 0, 1)]))
        elif delta.is_empty():
            return store.commit()
        cdef Movement movement = self.move(delta)
        cdef Accumulator accumulator
        cdef Py_ssize_t i, column = len(store.key)
        store.touch(movement.removed_groups)
        store.touch(movement.added_groups)
        for accumulator in self.accumulators:
            accumulator.apply(movement)
            (<Column>store.columns[column]).scatter(store.touched, accumulator.result(store.touched))
            column += 1
        for i in range(store.touched.size):
            store.set_live(store.touched.items[i], self.members.items[store.touched.items[i]] > 0 or not self.keys)
        return store.commit(True)

    cdef Movement move(self, Delta delta):
        cdef Movement movement = Movement.__new__(Movement)
        cdef Indices removed = delta.removed.slots, added = delta.added.slots, leaving = new_indices(removed.size)
        cdef Py_ssize_t i
        self.group_of.cover(self.source.extent)
        movement.removed, movement.added, movement.leaving = delta.removed, delta.added, leaving
        movement.removed_groups = self.group_of.take(removed)
        if self.keys:
            movement.added_groups = self.store.locate(evaluate_all(self.keys, delta.added))
        else:
            movement.added_groups = new_indices(0)
            movement.added_groups.cover(added.size)
        movement.group_extent, movement.slot_extent = self.store.extent, self.source.extent
        self.members.cover(self.store.extent)

        cdef uint32_t* group_of = self.group_of.items
        for i in range(removed.size):
            self.members.items[group_of[removed.items[i]]] -= 1
            group_of[removed.items[i]] = UINT32_MAX
        for i in range(added.size):
            group_of[added.items[i]] = movement.added_groups.items[i]
            self.members.items[movement.added_groups.items[i]] += 1
        for i in range(removed.size):
            leaving.items[leaving.size] = i
            leaving.size += group_of[removed.items[i]] != movement.removed_groups.items[i]
        return movement
