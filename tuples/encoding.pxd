from libc.stdint cimport uint32_t

from tickplant.tuples.column cimport BOOL, INT, WIDE_DECIMAL

cdef extern from *:
    """
    #if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
    #error "tickplant's batches are little-endian, and are copied as they lie in memory"
    #endif
    """

cdef enum:
    COLUMNAR_LAYOUT = 1
    BATCH_HEADER_BYTES = 8
    COLUMN_HEADER_BYTES = 3

# Which of a column's cells have a value.
cdef enum:
    ALL_PRESENT = 0
    STATES_FOLLOW = 1
    ALL_OMITTED = 2

cpdef bytes encode(list columns, Py_ssize_t start=*, Py_ssize_t stop=*)
cpdef Py_ssize_t weigh(list columns, Py_ssize_t start=*, Py_ssize_t stop=*) except -1
cdef Py_ssize_t batch_size(list columns) except -1

cdef inline int value_width(int kind) noexcept:
    return 1 if kind == BOOL else 4 if kind == INT else 16 if kind == WIDE_DECIMAL else 8

cdef inline int code_width(uint32_t distinct) noexcept:
    return 1 if distinct < 1 << 8 else 2 if distinct < 1 << 16 else 4
