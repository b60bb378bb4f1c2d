from libc.stdint cimport uint32_t, uint64_t

from tickplant.query.kernel.ordering cimport Entry, Order
from tickplant.tuples.column cimport Indices

cdef struct Heap:
    Entry* entries
    uint32_t size
    uint32_t capacity


cdef class Heaps:
    cdef Heap* heaps
    cdef Py_ssize_t count
    cdef Indices places  # by slot: its index in its heap plus one, or zero
    cdef Order ties
    cdef int tie_sign
    cdef int cover(self, Py_ssize_t heaps, Py_ssize_t slots) except -1
    cdef int put(self, Py_ssize_t heap, uint32_t slot, uint64_t rank) except -1
    cdef void discard(self, Py_ssize_t heap, uint32_t slot) noexcept
