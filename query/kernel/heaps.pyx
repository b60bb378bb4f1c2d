"""Heaps of slots, lowest rank on top, from which any slot can be taken in logarithmic time."""

cimport cython
from libc.stdlib cimport free
from libc.string cimport memset

from tickplant.tuples.column cimport new_indices, reallocate

# With many children to a node most entries are leaves, and most updates move nothing.
cdef enum:
    CHILDREN = 8


@cython.final
cdef class Heaps:
    """A slot is in at most one of the heaps. Its row in `ties` may change only just before it is `put`."""

    def __init__(self, Order ties, bint reverse_ties=False):
        self.places, self.ties, self.tie_sign = new_indices(0), ties, -1 if reverse_ties else 1

    def __dealloc__(self):
        cdef Py_ssize_t heap
        for heap in range(self.count):
            free(self.heaps[heap].entries)
        free(self.heaps)

    cdef int cover(self, Py_ssize_t heaps, Py_ssize_t slots) except -1:
        if heaps > self.count:
            heaps += self.count // 8
            self.heaps = <Heap*>reallocate(self.heaps, heaps * sizeof(Heap))
            memset(self.heaps + self.count, 0, (heaps - self.count) * sizeof(Heap))
            self.count = heaps
        return self.places.cover(slots)

    cdef int put(self, Py_ssize_t heap, uint32_t slot, uint64_t rank) except -1:
        """Adds the slot, or moves it if it is there."""
        cdef Heap* target = self.heaps + heap
        cdef size_t place = self.places.items[slot], capacity
        if not place:
            if target.size == target.capacity:
                capacity = target.capacity + target.capacity // 2 + 2
                target.entries = <Entry*>reallocate(target.entries, capacity * sizeof(Entry))
                target.capacity = capacity
            place = target.size = target.size + 1
        settle(self, target, place - 1, Entry(rank, slot))
        return 0

    cdef void discard(self, Py_ssize_t heap, uint32_t slot) noexcept:
        cdef Heap* target = self.heaps + heap
        cdef size_t place = self.places.items[slot]
        if not place:
            return
        self.places.items[slot] = 0
        target.size -= 1
        if place <= target.size:
            settle(self, target, place - 1, target.entries[target.size])
        elif target.size == 0:
            free(target.entries)
            target.entries, target.capacity = NULL, 0


cdef inline bint precedes(Heaps heaps, Entry left, Entry right) noexcept:
    if left.rank != right.rank or heaps.ties is None:
        return left.rank < right.rank
    return heaps.ties.compare(left.row, right.row) * heaps.tie_sign < 0


cdef inline size_t first_of(Heaps heaps, const Entry* entries, size_t start, size_t stop) noexcept:
    """By rank, with no branch to mispredict; and only if two ranks were equal, again with care."""
    cdef size_t at, first = start
    cdef uint64_t rank, lowest = entries[start].rank
    cdef bint is_tied = False
    for at in range(start + 1, stop):
        rank = entries[at].rank
        is_tied |= rank == lowest
        first ^= (first ^ at) & -<size_t>(rank < lowest)
        lowest = min(lowest, rank)
    for at in range(first + 1, stop if is_tied and heaps.ties is not None else 0):
        if precedes(heaps, entries[at], entries[first]):
            first = at
    return first


cdef inline void settle(Heaps heaps, Heap* heap, size_t hole, Entry entry) noexcept:
    """Fills the hole with the entry, first moving the hole up or down to where the entry belongs."""
    cdef Entry* entries = heap.entries
    cdef uint32_t* places = heaps.places.items
    cdef size_t other, start = hole, size = heap.size
    while hole and precedes(heaps, entry, entries[(hole - 1) // CHILDREN]):
        other = (hole - 1) // CHILDREN
        entries[hole] = entries[other]
        places[entries[hole].row] = hole + 1
        hole = other
    if hole == start:
        while CHILDREN * hole + 1 < size:
            other = first_of(heaps, entries, CHILDREN * hole + 1, min(CHILDREN * (hole + 1) + 1, size))
            if not precedes(heaps, entries[other], entry):
                break
            entries[hole] = entries[other]
            places[entries[hole].row] = hole + 1
            hole = other
    entries[hole] = entry
    places[entry.row] = hole + 1
