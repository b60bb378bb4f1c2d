from libc.stdint cimport uint32_t, uint64_t

from tickplant.query.kernel.ordering cimport Entry, Order
from tickplant.tuples.column cimport Indices

cdef struct Heap:
    Entry* entries
    uint32_t size
    uint32_t capacity
    bint is_ordered


cdef class Heaps:
    cdef Heap* heaps
    cdef Py_ssize_t count
    cdef Indices places  # by slot: its index in its heap plus one, or zero
    cdef Order ties
    cdef int tie_sign
    cdef size_t scanned_up_to
    cdef int cover(self, Py_ssize_t heaps, Py_ssize_t slots) except -1
    cdef int place(self, Heap* heap, uint32_t slot, uint64_t rank) except -1
    cdef int put_all(self, Indices heaps, Indices slots, const uint64_t* ranks) except -1
    cdef void discard(self, Py_ssize_t heap, uint32_t slot) noexcept


cdef inline int put(Heaps heaps, Py_ssize_t number, uint32_t slot, uint64_t rank) except -1:
    """Adds the slot, or moves it if it is there."""
    cdef Heap* heap = heaps.heaps + number
    cdef size_t place = heaps.places.items[slot]
    if place and not heap.is_ordered:
        heap.entries[place - 1].rank = rank
        return 0
    return heaps.place(heap, slot, rank)


cdef inline uint64_t lowest_rank(const Heap* heap) noexcept:
    cdef uint64_t lowest = heap.entries[0].rank
    cdef size_t at, count = 1 if heap.is_ordered else heap.size
    for at in range(1, count):
        lowest = min(lowest, heap.entries[at].rank)
    return lowest
