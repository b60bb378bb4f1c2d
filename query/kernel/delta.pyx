"""What operators hand to each other: the rows that a step took away, and those that it put in."""

cimport cython
from libc.stdint cimport uint32_t

from tickplant.tuples.column cimport index_range, new_indices

# One mark per slot, all zero between calls.
cdef Indices marks = new_indices(0)


@cython.final
@cython.no_gc
@cython.freelist(16)
cdef class Selection:
    """Some rows of some columns, each with the slot that stands for it in its store.

    A selection over a store's own columns is good until that store is next written.
    """

    def __init__(self):
        raise TypeError("selections come from a store")

    cdef Column column(self, Py_ssize_t index):
        """Gathered once, however many queries ask. The caller must not change it."""
        cdef Column column = <Column>self.columns[index]
        if self.rows is None and column is not None:
            return column
        if self.gathered is None:
            self.gathered = [None] * len(self.columns)
        if self.gathered[index] is None:
            self.gathered[index] = (<Column>self.stored[index]).take(self.slots) if column is None else column.take(self.rows)
        return <Column>self.gathered[index]

    cdef Selection take(self, Indices picked):
        """`picked` is in rising order."""
        if picked.size == self.size:
            return self
        cdef Indices slots = self.slots.take(picked)
        cdef Indices rows = slots if self.rows is self.slots else picked if self.rows is None else self.rows.take(picked)
        cdef Selection taken = new_selection(self.columns, rows, slots)
        taken.stored = self.stored
        return taken

    cpdef list batch(self):
        return [self.column(index) for index in range(len(self.columns))]


cdef Selection new_selection(list columns, Indices rows, Indices slots):
    cdef Selection selection = Selection.__new__(Selection)
    selection.columns, selection.rows, selection.slots, selection.size = columns, rows, slots, slots.size
    return selection


cpdef Selection selection_of(list columns):
    """The rows of a batch that is in no store."""
    cdef Py_ssize_t size = (<Column?>columns[0]).size
    if not all([isinstance(column, Column) and (<Column>column).size == size for column in columns]):
        raise ValueError("a batch is a list of columns of one size")
    return new_selection(columns, None, index_range(0, size))


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class Delta:
    """A slot is at most once on each side. On both, it is one key that was updated."""

    def __init__(self):
        raise TypeError("deltas come from a store")

    cdef bint is_empty(self) noexcept:
        return self.removed.size == 0 and self.added.size == 0

    cpdef Selection gone(self):
        """The removed rows that nothing replaced."""
        if not self.removed.size or not self.added.size:
            return self.removed
        if self.known_gone is None:
            self.known_gone = self.removed.take(rows_among(self.removed.slots, self.added.slots, False))
        return self.known_gone

    def inserted(self):
        return self.added.take(rows_among(self.added.slots, self.removed.slots, False))

    def updated(self):
        return self.added.take(rows_among(self.added.slots, self.removed.slots, True))

    cdef Delta below(self, Py_ssize_t slot):
        return new_delta(rows_below(self.removed, slot), rows_below(self.added, slot))


cdef Delta new_delta(Selection removed, Selection added):
    cdef Delta delta = Delta.__new__(Delta)
    delta.removed, delta.added = removed, added
    return delta


cdef Indices rows_among(Indices slots, Indices others, bint wanted):
    """The rows whose slot is, or is not, one of the others."""
    cdef Indices rows = new_indices(slots.size)
    cdef Py_ssize_t i, count = 0
    cdef uint32_t slot, highest = 0
    for i in range(others.size):
        highest = max(highest, others.items[i])
    marks.cover(highest // 32 + 1)
    cdef uint32_t* bits = marks.items
    for i in range(others.size):
        bits[others.items[i] >> 5] |= 1u << (others.items[i] & 31)
    for i in range(slots.size):
        slot = slots.items[i]
        rows.items[count] = i
        count += <bint>(slot <= highest and bits[slot >> 5] >> (slot & 31) & 1) == wanted
    for i in range(others.size):
        bits[others.items[i] >> 5] = 0
    rows.size = count
    return rows


cdef Selection rows_below(Selection selection, Py_ssize_t slot):
    cdef Indices rows = new_indices(selection.size)
    cdef Py_ssize_t i
    for i in range(selection.size):
        rows.items[rows.size] = i
        rows.size += selection.slots.items[i] < slot
    return selection.take(rows)
