"""count(DISTINCT x): a count for each pair of a group and a value."""

cimport cython
from libc.stdint cimport int64_t, uint32_t

from tickplant.query.kernel.delta cimport Selection
from tickplant.query.kernel.expression cimport Expression
from tickplant.query.kernel.grouping cimport check_saved, overwrite, take_all
from tickplant.query.kernel.store cimport Store, slot_column
from tickplant.query.kernel.sums cimport Count
from tickplant.tuples.column cimport LONG, PRESENT, Column, Indices, new_column, new_indices, push, state_at

from tickplant.tuples import types
from tickplant.tuples.errors import DamageError


@cython.final
cdef class CountDistinct(Count):
    cdef Store pairs
    cdef Column occurrences  # by the pair's slot

    def __init__(self, Expression operand not None):
        super().__init__(operand)
        self.pairs, self.occurrences = Store([types.LONG, operand.type], (0, 1)), new_column(LONG, 0, 0)

    cdef int take_in(self, Selection rows, Indices groups, int sign) except -1:
        cdef Column values = self.operand.evaluate(rows)
        cdef Indices slots = self.locate(groups, values)
        cdef int64_t* occurrences = self.occurrences.cells.low
        cdef Py_ssize_t row
        cdef uint32_t slot
        for row in range(rows.size):
            slot = slots.items[row]
            if state_at(&values.cells, row) == PRESENT:
                occurrences[slot] += sign
                if self.pairs.set_live(slot, occurrences[slot] > 0):
                    self.counts.cells.low[groups.items[row]] += sign
        self.pairs.commit()
        return 0

    cdef Indices locate(self, Indices groups, Column values):
        cdef Indices slots = self.pairs.locate([slot_column(groups), values])
        self.pairs.touch(slots)
        self.occurrences.cover(self.pairs.extent)
        return slots

    cdef list save(self, Indices groups):
        """The counts; and for each pair its group's place among those saved, its value and its occurrences."""
        cdef Indices places = new_indices(0), kept = new_indices(0), owners = new_indices(0)
        cdef Column owner = self.pairs.columns[0]
        cdef Py_ssize_t i
        places.cover(self.counts.size)
        for i in range(groups.size):
            places.items[groups.items[i]] = i + 1
        for i in range(self.pairs.extent):
            if self.pairs.is_live(i) and places.items[owner.cells.low[i]]:
                push(kept, i)
                push(owners, places.items[owner.cells.low[i]] - 1)
        return [self.counts.take(groups), slot_column(owners), *take_all([self.pairs.columns[1], self.occurrences], kept)]

    @cython.boundscheck(True)
    cdef int load(self, Indices groups, list saved) except -1:
        cdef Column places = saved[1]
        cdef Indices slots, owners = new_indices(places.size)
        cdef Py_ssize_t i
        overwrite([self.counts], groups, saved[:1])
        check_saved(saved[1:], [*self.pairs.columns, self.occurrences], places.size)
        for i in range(places.size):
            if not 0 <= places.cells.low[i] < groups.size:
                raise DamageError("a saved value belongs to no group")
            push(owners, groups.items[places.cells.low[i]])
        slots = self.locate(owners, saved[2])
        self.occurrences.scatter(slots, saved[3])
        for i in range(slots.size):
            self.pairs.set_live(slots.items[i], True)
        self.pairs.commit()
        return 0
