"""min, max and the first N rows. All keep every candidate in a heap, so losing the leader costs no rescan."""

cimport cython
from libc.stdint cimport uint32_t, uint64_t

from tickplant.query.kernel.delta cimport Delta
from tickplant.query.kernel.expression cimport Expression, evaluate_all
from tickplant.query.kernel.grouping cimport Accumulator, Movement
from tickplant.query.kernel.heaps cimport Heap, Heaps
from tickplant.query.kernel.keys cimport Keys
from tickplant.query.kernel.ordering cimport Entry, Order, cell_of_rank, rank_is_exact, ranks_of
from tickplant.query.kernel.pipeline cimport Operator
from tickplant.query.kernel.store cimport Store
from tickplant.tuples.column cimport (
    IS_NULL, LONG, PRESENT, Column, Indices, clear_cell, copy_cell, new_column, new_indices, push, state_at,
)

from tickplant.tuples import types


@cython.final
cdef class Extreme(Accumulator):
    cdef Expression operand
    cdef bint greatest
    cdef Heaps heaps
    cdef Column values  # by slot; only if a rank does not hold the whole value

    def __init__(self, Expression operand not None, bint greatest):
        self.type, self.operand, self.greatest = operand.type, operand, greatest
        self.values = None if rank_is_exact(operand.kind) else operand.blank(0)
        self.heaps = Heaps(None if self.values is None else Order([self.values], [greatest]))

    cdef int apply(self, Movement movement) except -1:
        cdef Column given = self.operand.evaluate(movement.added), ranks = ranks_of(given, self.greatest)
        cdef Py_ssize_t i, row
        cdef uint32_t slot
        self.heaps.cover(movement.group_extent, movement.slot_extent)
        if self.values is not None:
            self.values.cover(movement.slot_extent)
        for i in range(movement.leaving.size):
            row = movement.leaving.items[i]
            self.drop(movement.removed_groups.items[row], movement.removed.slots.items[row])
        for row in range(given.size):
            slot = movement.added.slots.items[row]
            if state_at(&given.cells, row) != PRESENT:
                self.drop(movement.added_groups.items[row], slot)
                continue
            if self.values is not None:
                copy_cell(&self.values.cells, slot, &given.cells, row)
            self.heaps.put(movement.added_groups.items[row], slot, ranks.cells.low[row])
        return 0

    cdef void drop(self, uint32_t group, uint32_t slot) noexcept:
        self.heaps.discard(group, slot)
        if self.values is not None:
            clear_cell(&self.values.cells, slot)

    cdef Column result(self, Indices groups):
        cdef Column result = self.operand.blank(groups.size)
        cdef Py_ssize_t i
        cdef Heap* heap
        for i in range(groups.size):
            heap = self.heaps.heaps + groups.items[i]
            if heap.size == 0:
                result.set_state(i, IS_NULL)
            elif self.values is None:
                result.cells.low[i] = cell_of_rank(heap.entries[0].rank, result.kind, self.greatest)
            else:
                copy_cell(&result.cells, i, &self.values.cells, heap.entries[0].row)
        return result


@cython.final
cdef class Top(Operator):
    """The first rows in an order that has no ties. Its rows are the source's, with the source's slot as their key."""

    cdef Store source
    cdef list keys
    cdef Py_ssize_t limit
    cdef Order order
    # The worst row inside and the best outside are on top, to be exchanged. Ranks inside are complemented.
    cdef Heaps inside, outside

    def __init__(self, Store source not None, list keys not None, list descending not None, Py_ssize_t limit):
        self.store = Store([*source.types, types.LONG], (len(source.types),))
        self.source, self.keys, self.limit = source, keys, limit
        self.order = Order([(<Expression?>key).blank(0) for key in keys], descending)
        self.inside, self.outside = Heaps(self.order, True), Heaps(self.order)

    cdef Delta apply(self, Delta delta):
        cdef Indices affected = new_indices(0)
        if not delta.is_empty():
            self.inside.cover(1, self.source.extent)
            self.outside.cover(1, self.source.extent)
            self.take_away(delta.gone().slots, affected)
            self.take_in(delta, affected)
            self.exchange(affected)
        if affected.size:
            self.publish(affected)
        return self.store.commit()

    cdef int take_away(self, Indices slots, Indices affected) except -1:
        cdef Py_ssize_t i
        for i in range(slots.size):
            if self.inside.places.items[slots.items[i]]:
                push(affected, slots.items[i])
            self.inside.discard(0, slots.items[i])
            self.outside.discard(0, slots.items[i])
        return 0

    cdef int take_in(self, Delta delta, Indices affected) except -1:
        cdef Keys keys = Keys(evaluate_all(self.keys, delta.added))
        cdef Column ranks = ranks_of(keys.columns[0], self.order.descending[0])
        cdef Py_ssize_t row
        cdef uint32_t slot
        self.order.prepare(keys.columns, self.source.extent)
        for row in range(ranks.size):
            slot = delta.added.slots.items[row]
            self.order.copy_row(slot, keys, row)
            if self.inside.places.items[slot]:
                self.inside.put(0, slot, ~<uint64_t>ranks.cells.low[row])
                push(affected, slot)
            else:
                self.outside.put(0, slot, ranks.cells.low[row])
        return 0

    cdef int exchange(self, Indices affected) except -1:
        cdef Entry best, worst
        while self.outside.heaps.size and self.limit:
            best = self.outside.heaps.entries[0]
            if self.inside.heaps.size == self.limit:
                worst = self.inside.heaps.entries[0]
                if self.order.compare(best.row, worst.row) >= 0:
                    break
                self.inside.discard(0, worst.row)
                self.outside.put(0, worst.row, ~worst.rank)
                push(affected, worst.row)
            self.outside.discard(0, best.row)
            self.inside.put(0, best.row, ~best.rank)
            push(affected, best.row)
        return 0

    cdef int publish(self, Indices affected) except -1:
        cdef Indices entered = new_indices(affected.size), left = new_indices(affected.size)
        cdef Py_ssize_t i
        for i in range(affected.size):
            push(entered if self.inside.places.items[affected.items[i]] else left, affected.items[i])
        self.store.delete([slot_column(left)])
        return self.store.upsert([(<Column>column).take(entered) for column in self.source.columns] + [slot_column(entered)])


cdef Column slot_column(Indices slots):
    cdef Column column = new_column(LONG, 0, slots.size)
    cdef Py_ssize_t i
    for i in range(slots.size):
        column.cells.low[i] = slots.items[i]
    return column
