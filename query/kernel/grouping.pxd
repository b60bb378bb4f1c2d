from tickplant.query.kernel.delta cimport Selection
from tickplant.tuples.column cimport Column, Indices


cdef class Movement:
    cdef Selection removed
    cdef Selection added
    cdef Indices removed_groups
    cdef Indices added_groups
    cdef Indices leaving  # the removed rows that are not added back to the same group
    cdef Py_ssize_t group_extent
    cdef Py_ssize_t slot_extent


cdef class Accumulator:
    cdef readonly object type
    cdef int apply(self, Movement movement) except -1
    cdef Column result(self, Indices groups)
