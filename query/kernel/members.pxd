from libc.stdint cimport UINT32_MAX, uint32_t

from tickplant.query.kernel.delta cimport Selection
from tickplant.query.kernel.store cimport Store
from tickplant.tuples.column cimport Indices


cdef class Members:
    cdef Store source
    # By group: how many rows it has, and if it is small the slot of the first. Then by slot, that of the next.
    cdef Indices counts, first, following
    cdef bint lists_rows, has_had_large
    # The rows of the groups that have just become large.
    cdef Indices outgrown, outgrown_groups
    # The rows of some small groups, and where those of each end.
    cdef Selection listed
    cdef Indices ends
    cdef int cover(self, Py_ssize_t groups) except -1
    cdef void leave(self, uint32_t group, uint32_t slot) noexcept
    cdef int enter(self, uint32_t group, uint32_t slot) except -1
    cdef int list_rows(self, Indices groups) except -1


cdef inline bint is_large(Members members, uint32_t group) noexcept:
    return members.first.items[group] == UINT32_MAX
