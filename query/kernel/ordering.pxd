from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from tickplant.query.kernel.keys cimport Keys
from tickplant.tuples.column cimport Column

cdef packed struct Entry:
    uint64_t rank
    uint32_t row


cdef class Order:
    cdef Keys keys
    cdef bytes descending
    cdef bytes kinds
    cdef int compare(self, uint32_t left, uint32_t right) noexcept
    cdef int compare_rows(self, Keys lefts, uint32_t left, Keys rights, uint32_t right) noexcept
    cdef void clear_row(self, uint32_t row) noexcept
    cdef int prepare(self, list sources, Py_ssize_t extent) except -1
    cdef void copy_row(self, uint32_t to, Keys sources, Py_ssize_t row) noexcept


cdef Column ranks_of(Column column, bint descending)
cdef bint rank_is_exact(int kind) noexcept
cdef int64_t cell_of_rank(uint64_t rank, int kind, bint descending) noexcept
