from libc.stdint cimport int16_t, int64_t

from tickplant.tuples.column cimport int128

cdef struct ExactSum:
    int128* limbs
    int16_t first
    int16_t count


cdef class ExactSums:
    cdef ExactSum* sums
    cdef Py_ssize_t size
    cdef int cover(self, Py_ssize_t size) except -1
    cdef int add(self, Py_ssize_t group, int64_t bits, int sign) except -1
    cdef void reset(self, Py_ssize_t group) noexcept
    cdef double rounded(self, Py_ssize_t group) noexcept
