"""min, max, and the aggregates that pick one row's value. A large group is a heap, so a loss costs no long scan."""

cimport cython
from libc.stdint cimport UINT64_MAX, uint32_t, uint64_t

from tickplant.query.kernel.delta cimport Selection
from tickplant.query.kernel.expression cimport Expression, evaluate_all
from tickplant.query.kernel.grouping cimport Accumulator, Movement, overwrite, take_all
from tickplant.query.kernel.heaps cimport Heap, Heaps
from tickplant.query.kernel.keys cimport Keys, has_null
from tickplant.query.kernel.members cimport is_large
from tickplant.query.kernel.ordering cimport Order, cell_of_rank, rank_is_exact, ranks_of
from tickplant.tuples.column cimport BOOL, IS_NULL, Column, Indices, copy_cell, new_column, new_indices, push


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
        self.heaps, self.reads_members = Heaps(self.held), True

    cdef Order new_order(self):
        return Order([(<Expression?>key).blank(0) for key in self.keys], [self.greatest] * len(self.keys))

    cdef int apply(self, Movement movement) except -1:
        if not self.members.has_had_large:
            return 0
        cdef Indices groups = movement.added_groups, large = new_indices(groups.size)
        cdef Py_ssize_t i, row
        self.heaps.cover(movement.group_extent, movement.slot_extent)
        for i in range(movement.leaving.size):
            row = movement.leaving.items[i]
            self.drop(movement.removed_groups.items[row], movement.removed.slots.items[row])
        for row in range(groups.size):
            if is_large(self.members, groups.items[row]):
                push(large, row)
        self.put(movement.added.take(large), groups.take(large))
        return self.put(self.members.source.select(self.members.outgrown), self.members.outgrown_groups)

    cdef int put(self, Selection rows, Indices groups) except -1:
        if not rows.size:
            return 0
        cdef Keys given = Keys(evaluate_all(self.keys, rows))
        cdef Column ranks = ranks_of(given.columns[0], self.greatest)
        cdef Py_ssize_t row
        cdef uint32_t slot
        if self.held is not None:
            self.held.prepare(given.columns, self.heaps.places.size)
        for row in range(rows.size):
            slot = rows.slots.items[row]
            if has_null(given, row):
                self.drop(groups.items[row], slot)
                continue
            if self.held is not None:
                self.held.copy_row(slot, given, row)
            self.heaps.put(groups.items[row], slot, ranks.cells.low[row])
        return 0

    cdef void drop(self, uint32_t group, uint32_t slot) noexcept:
        if self.heaps.places.items[slot]:
            self.heaps.discard(group, slot)
            if self.held is not None:
                self.held.clear_row(slot)

    cdef int settle(self, Selection rows, Indices groups, Py_ssize_t group_extent) except -1:
        cdef Keys given = Keys(evaluate_all(self.keys, rows))
        cdef Py_ssize_t row
        cdef uint32_t group
        self.best.prepare(given.columns, group_extent)
        self.has_best.cover(group_extent)
        for row in range(rows.size):
            group = groups.items[row]
            if has_null(given, row):
                continue
            if not self.has_best.cells.low[group] or self.best.compare_rows(given, row, self.best.keys, group) < 0:
                self.best.copy_row(group, given, row)
                self.has_best.cells.low[group] = True
        return 0

    cdef Column result(self, Indices groups):
        cdef Keys leaders = Keys([(<Expression>key).blank(groups.size) for key in self.keys])
        cdef Column result = leaders.columns[leaders.width - 1]
        cdef Keys listed = Keys(evaluate_all(self.keys, self.members.listed))
        cdef Column ranks = ranks_of(listed.columns[0], self.greatest)
        cdef const uint32_t* ends = self.members.ends.items
        cdef Py_ssize_t i
        cdef uint32_t group
        cdef bint has_leader
        for i in range(groups.size):
            group = groups.items[i]
            if is_large(self.members, group):
                has_leader = self.lead_from_heap(leaders, i, self.heaps.heaps + group)
            else:
                has_leader = self.lead_from_list(leaders, i, listed, ranks, ends[i - 1] if i else 0, ends[i])
            if group < self.has_best.size and self.has_best.cells.low[group]:
                if not has_leader or self.best.compare_rows(self.best.keys, group, leaders, i) < 0:
                    copy_present(leaders, i, self.best.keys, group)
            elif not has_leader:
                result.set_state(i, IS_NULL)
        return result

    cdef inline bint lead_from_heap(self, Keys leaders, Py_ssize_t to, const Heap* heap) noexcept:
        if heap.size and self.held is None:
            leaders.cells[0].low[to] = cell_of_rank(heap.entries[0].rank, self.value.kind, self.greatest)
        elif heap.size:
            copy_present(leaders, to, self.held.keys, heap.entries[0].row)
        return heap.size != 0

    cdef inline bint lead_from_list(
        self, Keys leaders, Py_ssize_t to, Keys listed, Column ranks, Py_ssize_t start, Py_ssize_t stop
    ) noexcept:
        cdef const uint64_t* rank = <uint64_t*>ranks.cells.low
        cdef uint64_t lowest = UINT64_MAX
        cdef Py_ssize_t row, leader = -1
        if self.held is None:
            for row in range(start, stop):
                lowest = min(lowest, rank[row])
            # A null has the last rank, but so may a value.
            if lowest != UINT64_MAX:
                leaders.cells[0].low[to] = cell_of_rank(lowest, self.value.kind, self.greatest)
                return True
        for row in range(start, stop):
            if rank[row] > lowest or has_null(listed, row):
                continue
            if leader < 0 or rank[row] < lowest or self.best.compare_rows(listed, row, listed, leader) < 0:
                leader, lowest = row, rank[row]
        if leader >= 0:
            copy_present(leaders, to, listed, leader)
        return leader >= 0

    cdef list save(self, Indices groups):
        return take_all([self.has_best, *self.best.keys.columns], groups)

    cdef int load(self, Indices groups, list saved) except -1:
        return overwrite([self.has_best, *self.best.keys.columns], groups, saved)


cdef inline void copy_present(Keys target, Py_ssize_t to, Keys source, Py_ssize_t row) noexcept:
    """A row with no null in it, so the target need not allow any."""
    cdef Py_ssize_t index
    for index in range(target.width):
        copy_cell(target.cells[index], to, source.cells[index], row)
