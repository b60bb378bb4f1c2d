from tickplant.query.kernel.delta cimport Selection
from tickplant.query.kernel.members cimport Members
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
    cdef bint reads_members
    cdef Members members
    cdef int apply(self, Movement movement) except -1
    cdef int settle(self, Selection rows, Indices groups, Py_ssize_t group_extent) except -1
    cdef Column result(self, Indices groups)
    cdef list save(self, Indices groups)
    cdef int load(self, Indices groups, list saved) except -1


cdef int check_saved(list saved, list models, Py_ssize_t size) except -1
cdef list take_all(list columns, Indices rows)
cdef int overwrite(list columns, Indices groups, list saved) except -1
