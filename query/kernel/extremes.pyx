"""min, max, and the aggregates that pick one row's value. Every candidate is in a heap, so a loss costs no rescan."""

cimport cython
from libc.stdint cimport uint32_t, uint64_t

from tickplant.query.kernel.delta cimport Selection
from tickplant.query.kernel.expression cimport Expression, evaluate_all
from tickplant.query.kernel.grouping cimport Accumulator, Movement, overwrite, take_all
from tickplant.query.kernel.heaps cimport Heap, Heaps, lowest_rank, put
from tickplant.query.kernel.keys cimport Keys, has_null
from tickplant.query.kernel.ordering cimport Order, cell_of_rank, rank_is_exact, ranks_of
from tickplant.tuples.column cimport BOOL, IS_NULL, Column, Indices, copy_cell, new_column

# Looking at each row of a group this small costs less than keeping them in order.
cdef size_t SMALL_GROUP = 16


@cython.final
cdef class Extreme(Accumulator):
    """The last of the keys, from the row whose keys are least or greatest. A row with a null key takes no part."""

    cdef list keys
    cdef Expression value
    cdef bint greatest
    cdef Heaps heaps
    cdef Order held  # by slot; None if a rank holds all there is to a row
    cdef Order best  # by group, of the settled rows
    cdef Column has_best

    def __init__(self, list keys not None, bint greatest):
        self.value = keys[len(keys) - 1]
        self.type, self.keys, self.greatest = self.value.type, keys, greatest
        self.best, self.has_best = self.new_order(), new_column(BOOL, 0, 0)
        self.held = None if len(keys) == 1 and rank_is_exact(self.value.kind) else self.new_order()
        self.heaps = Heaps(self.held, False, SMALL_GROUP if self.held is None else 0)

    cdef Order new_order(self):
        return Order([(<Expression?>key).blank(0) for key in self.keys], [self.greatest] * len(self.keys))

    cdef int apply(self, Movement movement) except -1:
        cdef Keys given = Keys(evaluate_all(self.keys, movement.added))
        cdef Column ranks = ranks_of(given.columns[0], self.greatest)
        cdef Py_ssize_t i, row
        cdef uint32_t slot
        self.heaps.cover(movement.group_extent, movement.slot_extent)
        if self.held is not None:
            self.held.prepare(given.columns, movement.slot_extent)
        for i in range(movement.leaving.size):
            row = movement.leaving.items[i]
            self.drop(movement.removed_groups.items[row], movement.removed.slots.items[row])
        if self.held is None and not given.cells[0].states:
            return self.heaps.put_all(movement.added_groups, movement.added.slots, <uint64_t*>ranks.cells.low)
        for row in range(ranks.size):
            slot = movement.added.slots.items[row]
            if has_null(given, row):
                self.drop(movement.added_groups.items[row], slot)
                continue
            if self.held is not None:
                self.held.copy_row(slot, given, row)
            put(self.heaps, movement.added_groups.items[row], slot, ranks.cells.low[row])
        return 0

    cdef void drop(self, uint32_t group, uint32_t slot) noexcept:
        self.heaps.discard(group, slot)
        if self.held is not None:
            self.held.clear_row(slot)

    cdef int settle(self, Selection rows, Indices groups, Py_ssize_t group_extent) except -1:
        cdef Keys given = Keys(evaluate_all(self.keys, rows))
        cdef Py_ssize_t row
        cdef uint32_t group
        self.heaps.cover(group_extent, 0)
        self.best.prepare(given.columns, group_extent)
        self.has_best.cover(group_extent)
        for row in range(rows.size):
            group = groups.items[row]
            if has_null(given, row) or (self.has_best.cells.low[group] and self.best.compare_with(group, given, row) <= 0):
                continue
            self.best.copy_row(group, given, row)
            self.has_best.cells.low[group] = True
        return 0

    cdef Column result(self, Indices groups):
        cdef Column result = self.value.blank(groups.size)
        cdef Keys leaders = self.held.keys if self.held is not None else Keys([result]) if self.has_best.size else None
        cdef Py_ssize_t i, last = len(self.keys) - 1
        cdef uint32_t group, leader = 0
        cdef Heap* heap
        for i in range(groups.size):
            group = groups.items[i]
            heap = self.heaps.heaps + group
            if heap.size and self.held is None:
                leader, result.cells.low[i] = i, cell_of_rank(lowest_rank(heap), result.kind, self.greatest)
            elif heap.size:
                leader = heap.entries[0].row
                copy_cell(&result.cells, i, leaders.cells[last], leader)
            if group < self.has_best.size and self.has_best.cells.low[group]:
                if not heap.size or self.best.compare_with(group, leaders, leader) < 0:
                    copy_cell(&result.cells, i, self.best.keys.cells[last], group)
            elif not heap.size:
                result.set_state(i, IS_NULL)
        return result

    cdef list save(self, Indices groups):
        return take_all([self.has_best, *self.best.keys.columns], groups)

    cdef int load(self, Indices groups, list saved) except -1:
        return overwrite([self.has_best, *self.best.keys.columns], groups, saved)
