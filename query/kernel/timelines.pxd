from libc.stdint cimport int64_t, uint32_t

from tickplant.tuples.column cimport Indices

# Links hold a slot plus one, or zero.
cdef struct Node:
    int64_t time
    int64_t sequence
    uint32_t[2] children


cdef class Timelines:
    cdef Node* nodes
    cdef Py_ssize_t capacity
    cdef Indices roots
    cdef Indices line_of  # by slot: its line plus one, or zero
    cdef int cover(self, Py_ssize_t lines, Py_ssize_t slots) except -1
    cdef void insert(self, uint32_t line, uint32_t slot, int64_t time, int64_t sequence) noexcept
    cdef void remove(self, uint32_t slot) noexcept
    cdef Py_ssize_t last_until(self, uint32_t line, int64_t time) noexcept
    cdef Py_ssize_t next_after(self, uint32_t slot) noexcept
    cdef int collect(self, uint32_t link, int64_t first, int64_t last, Indices found) except -1
