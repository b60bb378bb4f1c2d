from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from tickplant.tuples.text cimport release, retain

cdef extern from *:
    ctypedef long long int128 "__int128"
    ctypedef unsigned long long uint128 "unsigned __int128"

# The numbers of types.Kind. Those from STRING on are held as texts.
cdef enum:
    BOOL = 1
    INT = 2
    LONG = 3
    DOUBLE = 4
    DECIMAL = 5
    WIDE_DECIMAL = 6
    TIMESTAMP = 7
    STRING = 8
    BLOB = 9
    LIST = 10
    TUPLE = 11

# A cell's state. Only published rows have omitted cells. A cell with no value is all zeros.
cdef enum:
    PRESENT = 0
    IS_NULL = 1
    OMITTED = 2

# A change is often a row or two, which lie within their object and so need no allocation.
cdef enum:
    FEW_INDICES = 8
    FEW_CELLS = 4

cdef struct Cells:
    int64_t* low
    int64_t* high     # only in a wide decimal
    uint8_t* states   # only once some cell has had no value
    bint is_text


cdef class Indices:
    cdef uint32_t* items
    cdef readonly Py_ssize_t size
    cdef Py_ssize_t capacity
    cdef uint32_t[FEW_INDICES] few
    cdef int reserve(self, Py_ssize_t capacity) except -1
    cdef int cover(self, Py_ssize_t size) except -1
    cdef Indices take(self, Indices rows)


cdef class Column:
    cdef Cells cells
    cdef readonly int kind
    cdef readonly int scale
    cdef readonly Py_ssize_t size
    cdef Py_ssize_t capacity
    cdef int64_t[FEW_CELLS] few
    cdef int reserve(self, Py_ssize_t capacity) except -1
    cdef int cover(self, Py_ssize_t size) except -1
    cdef int allow_nulls(self) except -1
    cdef int set_state(self, Py_ssize_t row, uint8_t state) except -1
    cdef int gather(self, Column source, const uint32_t* rows, Py_ssize_t count) except -1
    cdef int scatter(self, Indices rows, Column source) except -1
    cdef Column take(self, Indices rows)
    cpdef int extend(self, Column source) except -1


cdef Indices new_indices(Py_ssize_t capacity)
cdef Indices index_range(Py_ssize_t start, Py_ssize_t stop)
cdef Column new_column(int kind, int scale, Py_ssize_t size)
cdef Column filled_column(int kind, int scale, Py_ssize_t size, uint8_t state)
cdef void* reallocate(void* memory, size_t size) except NULL
cdef int128 power_of_ten(int exponent) noexcept


cdef inline int push(Indices indices, uint32_t item) except -1:
    if indices.size == indices.capacity:
        indices.reserve(indices.size + 1)
    indices.items[indices.size] = item
    indices.size += 1
    return 0

cdef inline uint8_t state_at(const Cells* cells, Py_ssize_t row) noexcept:
    return cells.states[row] if cells.states else PRESENT

cdef inline double double_at(const Cells* cells, Py_ssize_t row) noexcept:
    return (<double*>cells.low)[row]

cdef inline int128 wide_at(const Cells* cells, Py_ssize_t row) noexcept:
    """Any integer or decimal cell."""
    if not cells.high:
        return cells.low[row]
    return <int128>(<uint128><uint64_t>cells.high[row] << 64 | <uint64_t>cells.low[row])

cdef inline void set_wide(Cells* cells, Py_ssize_t row, int128 value) noexcept:
    cells.low[row] = <int64_t>value
    if cells.high:
        cells.high[row] = <int64_t>(value >> 64)

cdef inline void clear_cell(Cells* cells, Py_ssize_t row) noexcept:
    if cells.is_text:
        release(cells.low[row])
    set_wide(cells, row, 0)

cdef inline void copy_cell(Cells* target, Py_ssize_t to, const Cells* source, Py_ssize_t row) noexcept:
    """The target must allow nulls if the source does."""
    if target.is_text:
        retain(source.low[row])
        release(target.low[to])
    target.low[to] = source.low[row]
    if target.high:
        target.high[to] = source.high[row]
    if target.states:
        target.states[to] = state_at(source, row)

cdef inline bint same_cell(const Cells* left, Py_ssize_t i, const Cells* right, Py_ssize_t j) noexcept:
    return (
        left.low[i] == right.low[j]
        and state_at(left, i) == state_at(right, j)
        and (not left.high or left.high[i] == right.high[j])
    )
