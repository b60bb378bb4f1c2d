from libc.stdint cimport int16_t, int64_t

from tickplant.tuples.column cimport Column, Indices, int128, uint128

cdef struct ExactSum:
    int128* limbs
    int16_t first
    int16_t count


cdef class ExactSums:
    cdef ExactSum* sums
    cdef Py_ssize_t size
    cdef int cover(self, Py_ssize_t size) except -1
    cdef int add(self, Py_ssize_t group, int64_t bits, int sign) except -1
    cdef int add_shifted(self, Py_ssize_t group, uint128 magnitude, int shift, int sign) except -1
    cdef int add_undefined(self, Py_ssize_t group, int sign) except -1
    cdef object whole(self, Py_ssize_t group)
    cdef Column save(self, Indices groups)
    cdef int load(self, Indices groups, Column saved) except -1
    cdef void reset(self, Py_ssize_t group) noexcept
    cdef double rounded(self, Py_ssize_t group) noexcept
