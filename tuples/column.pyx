"""Columns of 8-byte cells, and lists of row numbers into them. A batch is a list of columns of one size.

The `cdef` methods trust their caller for bounds and kinds. Whatever Python can call checks them.
"""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy, memset


cdef void* reallocate(void* memory, size_t size) except NULL:
    memory = realloc(memory, size if size else 1)
    if not memory:
        raise MemoryError
    return memory


cdef void* enlarge(void* memory, size_t size, const void* few, size_t few_size) except NULL:
    """As `reallocate`, for memory that may still be the few bytes within its object."""
    return memcpy(reallocate(NULL, size), few, few_size) if memory == few else reallocate(memory, size)


cdef int128[39] POWERS_OF_TEN
POWERS_OF_TEN[0] = 1
cdef int _exponent
for _exponent in range(1, 39):
    POWERS_OF_TEN[_exponent] = POWERS_OF_TEN[_exponent - 1] * 10


cdef int128 power_of_ten(int exponent) noexcept:
    return POWERS_OF_TEN[exponent]


@cython.final
@cython.freelist(32)
cdef class Indices:
    def __cinit__(self):
        self.items, self.capacity = self.few, FEW_INDICES

    def __dealloc__(self):
        if self.items != self.few:
            free(self.items)

    cdef int reserve(self, Py_ssize_t capacity) except -1:
        if capacity > self.capacity:
            capacity = max(capacity, 2 * self.capacity)
            self.items = <uint32_t*>enlarge(self.items, capacity * 4, self.few, sizeof(self.few))
            self.capacity = capacity
        return 0

    cdef int cover(self, Py_ssize_t size) except -1:
        """Grows with zeros to at least this size."""
        if size > self.size:
            self.reserve(size)
            memset(self.items + self.size, 0, (size - self.size) * 4)
            self.size = size
        return 0

    cdef Indices take(self, Indices rows):
        cdef Indices taken = new_indices(rows.size)
        cdef Py_ssize_t i
        for i in range(rows.size):
            taken.items[i] = self.items[rows.items[i]]
        taken.size = rows.size
        return taken


cdef Indices new_indices(Py_ssize_t capacity):
    cdef Indices indices = Indices.__new__(Indices)
    indices.reserve(capacity)
    return indices


cdef Indices index_range(Py_ssize_t start, Py_ssize_t stop):
    cdef Indices indices = new_indices(stop - start)
    cdef Py_ssize_t i
    for i in range(stop - start):
        indices.items[i] = start + i
    indices.size = stop - start
    return indices


@cython.final
@cython.freelist(64)
cdef class Column:
    def __init__(self):
        raise TypeError("make a column with `omitted_column`, or by converting values")

    def __dealloc__(self):
        cdef Py_ssize_t row
        if self.cells.is_text:
            for row in range(self.size):
                release(self.cells.low[row])
        if self.cells.low != self.few:
            free(self.cells.low)
        if self.cells.high or self.cells.states:
            free(self.cells.high)
            free(self.cells.states)

    cdef int reserve(self, Py_ssize_t capacity) except -1:
        if capacity > self.capacity:
            capacity = max(capacity, 2 * self.capacity)
            self.cells.low = <int64_t*>enlarge(self.cells.low, capacity * 8, self.few, sizeof(self.few))
            if self.kind == WIDE_DECIMAL:
                self.cells.high = <int64_t*>reallocate(self.cells.high, capacity * 8)
            if self.cells.states:
                self.cells.states = <uint8_t*>reallocate(self.cells.states, capacity)
            self.capacity = capacity
        return 0

    cdef int cover(self, Py_ssize_t size) except -1:
        """Grows with zeros to at least this size."""
        cdef Py_ssize_t added = size - self.size
        if added > 0:
            self.reserve(size)
            memset(self.cells.low + self.size, 0, added * 8)
            if self.cells.high:
                memset(self.cells.high + self.size, 0, added * 8)
            if self.cells.states:
                memset(self.cells.states + self.size, PRESENT, added)
            self.size = size
        return 0

    cdef int allow_nulls(self) except -1:
        if not self.cells.states:
            self.cells.states = <uint8_t*>reallocate(NULL, self.capacity)
            memset(self.cells.states, PRESENT, self.size)
        return 0

    cdef int set_state(self, Py_ssize_t row, uint8_t state) except -1:
        """Makes a cell null or omitted."""
        self.allow_nulls()
        clear_cell(&self.cells, row)
        self.cells.states[row] = state
        return 0

    cdef int gather(self, Column source, const uint32_t* rows, Py_ssize_t count) except -1:
        """Appends these rows of the source."""
        cdef Py_ssize_t i, start = self.size
        self.reserve(start + count)
        if source.cells.states:
            self.allow_nulls()
        cdef int64_t* target = self.cells.low + start
        cdef const int64_t* cells = source.cells.low
        for i in range(count):
            target[i] = cells[rows[i]]
        if self.cells.is_text:
            for i in range(count):
                retain(target[i])
        if self.cells.high:
            for i in range(count):
                self.cells.high[start + i] = source.cells.high[rows[i]]
        if self.cells.states:
            for i in range(count):
                self.cells.states[start + i] = state_at(&source.cells, rows[i])
        self.size += count
        return 0

    cdef int scatter(self, Indices rows, Column source) except -1:
        """Writes the source's cells to these rows, in order."""
        cdef Py_ssize_t i
        cdef int64_t* target = self.cells.low
        cdef const int64_t* cells = source.cells.low
        cdef const uint32_t* items = rows.items
        if source.cells.states:
            self.allow_nulls()
        if self.cells.is_text or self.cells.high or self.cells.states:
            for i in range(rows.size):
                copy_cell(&self.cells, items[i], &source.cells, i)
        else:
            for i in range(rows.size):
                target[items[i]] = cells[i]
        return 0

    cdef Column take(self, Indices rows):
        cdef Column taken = new_column(self.kind, self.scale, 0)
        taken.gather(self, rows.items, rows.size)
        return taken

    cpdef int extend(self, Column source) except -1:
        if source is None or source is self or source.kind != self.kind or source.scale != self.scale:
            raise TypeError("a column can be extended only by another of its type")
        cdef Py_ssize_t i, start = self.size
        self.cover(start + source.size)
        memcpy(self.cells.low + start, source.cells.low, source.size * 8)
        if self.cells.is_text:
            for i in range(source.size):
                retain(source.cells.low[i])
        if self.cells.high:
            memcpy(self.cells.high + start, source.cells.high, source.size * 8)
        if source.cells.states:
            self.allow_nulls()
            memcpy(self.cells.states + start, source.cells.states, source.size)
        return 0

    def slice(self, Py_ssize_t start, Py_ssize_t stop):
        if not 0 <= start <= stop <= self.size:
            raise IndexError(f"rows {start} to {stop} of {self.size}")
        return self.take(index_range(start, stop))

    def states(self):
        """A byte for each cell, zero where it has a value. None if they all have."""
        return PyBytes_FromStringAndSize(<char*>self.cells.states, self.size) if self.cells.states else None


cdef Column new_column(int kind, int scale, Py_ssize_t size):
    cdef Column column = Column.__new__(Column)
    column.kind, column.scale, column.cells.is_text = kind, scale, kind >= STRING
    column.cells.low, column.capacity = column.few, FEW_CELLS
    if kind == WIDE_DECIMAL:
        column.cells.high = <int64_t*>reallocate(NULL, sizeof(column.few))
    column.cover(size)
    return column


cdef Column filled_column(int kind, int scale, Py_ssize_t size, uint8_t state):
    cdef Column column = new_column(kind, scale, size)
    if size:
        column.allow_nulls()
        memset(column.cells.states, state, size)
    return column


def omitted_column(type_, size_t size):
    return filled_column(type_.kind, type_.scale, size, OMITTED)


def counting_column(type_, int64_t first, int64_t step, size_t size):
    """`first`, `first + step` and so on, in a type whose cells are integers."""
    if type_.kind not in (BOOL, LONG, TIMESTAMP):
        raise TypeError(f"cannot count in {type_}")
    cdef Column column = new_column(type_.kind, 0, size)
    cdef size_t row
    for row in range(size):
        column.cells.low[row] = first + row * step
    return column


def extend_batch(list columns not None, list more not None):
    cdef Column column
    for column, added in zip(columns, more, strict=True):
        column.extend(added)
