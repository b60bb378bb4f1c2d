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
    """A slot is in at most one of the heaps. Its row in `ties` may change only just before it is `put`.

    A heap of up to `scanned_up_to` entries is left in no order, and is read with `lowest_rank`.
    """

    def __init__(self, Order ties, bint reverse_ties=False, size_t scanned_up_to=0):
        self.scanned_up_to = scanned_up_to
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

    cdef int place(self, Heap* heap, uint32_t slot, uint64_t rank) except -1:
        cdef size_t at = self.places.items[slot], capacity, size
        if at:
            settle(self, heap, at - 1, Entry(rank, slot))
            return 0
        if heap.size == heap.capacity:
            capacity = heap.capacity + heap.capacity // 2 + 2
            heap.entries = <Entry*>reallocate(heap.entries, capacity * sizeof(Entry))
            heap.capacity = capacity
        if not heap.is_ordered and heap.size == self.scanned_up_to:
            size, heap.is_ordered = heap.size, True
            for at in range(size):
                heap.size = at + 1
                settle(self, heap, at, heap.entries[at])
        heap.size += 1
        settle(self, heap, heap.size - 1, Entry(rank, slot))
        return 0

    cdef int put_all(self, Indices heaps, Indices slots, const uint64_t* ranks) except -1:
        """`put` for each row, with the arrays' addresses held in registers."""
        cdef const uint32_t* numbers = heaps.items
        cdef const uint32_t* items = slots.items
        cdef const uint32_t* places = self.places.items
        cdef Heap* all_heaps = self.heaps
        cdef Heap* heap
        cdef Py_ssize_t row
        for row in range(slots.size):
            heap = all_heaps + numbers[row]
            if places[items[row]] and not heap.is_ordered:
                heap.entries[places[items[row]] - 1].rank = ranks[row]
            else:
                self.place(heap, items[row], ranks[row])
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
            target.entries, target.capacity, target.is_ordered = NULL, 0, False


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
    while hole and heap.is_ordered and precedes(heaps, entry, entries[(hole - 1) // CHILDREN]):
        other = (hole - 1) // CHILDREN
        entries[hole] = entries[other]
        places[entries[hole].row] = hole + 1
        hole = other
    if hole == start and heap.is_ordered:
        while CHILDREN * hole + 1 < size:
            other = first_of(heaps, entries, CHILDREN * hole + 1, min(CHILDREN * (hole + 1) + 1, size))
            if not precedes(heaps, entries[other], entry):
                break
            entries[hole] = entries[other]
            places[entries[hole].row] = hole + 1
            hole = other
    entries[hole] = entry
    places[entry.row] = hole + 1
