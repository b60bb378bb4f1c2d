"""The one order of values: nulls last in both directions, and NaN above every number.

A rank is 64 bits that order as the value does. It settles most comparisons, and `Order` settles the rest.
"""

cimport cython
from libc.stdint cimport INT64_MAX, INT64_MIN, UINT64_MAX
from libc.stdlib cimport free

from tickplant.tuples.column cimport (
    DOUBLE, LONG, PRESENT, STRING, WIDE_DECIMAL,
    Cells, Indices, clear_cell, copy_cell, int128, new_column, new_indices, reallocate, state_at, wide_at,
)
from tickplant.tuples.text cimport compare_texts, text_data, text_size

cdef uint64_t SIGN = 1ULL << 63
cdef int64_t INFINITY_BITS = 0x7FF0000000000000LL, NAN_BITS = 0x7FF8000000000000LL


cdef inline int64_t ordered_double(int64_t bits) noexcept:
    cdef int64_t magnitude = bits & INT64_MAX
    return NAN_BITS if magnitude > INFINITY_BITS else -magnitude if bits < 0 else magnitude


cdef inline uint64_t text_prefix(int64_t cell) noexcept:
    cdef uint64_t prefix = 0
    cdef Py_ssize_t at
    for at in range(min(text_size(cell), 8)):
        prefix |= <uint64_t><uint8_t>text_data(cell)[at] << (56 - 8 * at)
    return prefix


cdef Column ranks_of(Column column, bint descending):
    cdef Column ranks = new_column(LONG, 0, column.size)
    cdef uint64_t* out = <uint64_t*>ranks.cells.low
    cdef const int64_t* cells = column.cells.low
    cdef uint64_t flip = UINT64_MAX if descending else 0
    cdef Py_ssize_t row
    cdef int128 wide
    if column.cells.is_text:
        for row in range(column.size):
            out[row] = text_prefix(cells[row]) ^ flip
    elif column.kind == DOUBLE:
        for row in range(column.size):
            out[row] = <uint64_t>ordered_double(cells[row]) ^ SIGN ^ flip
    elif column.kind == WIDE_DECIMAL:
        for row in range(column.size):
            wide = wide_at(&column.cells, row)
            out[row] = <uint64_t>(INT64_MAX if wide > INT64_MAX else INT64_MIN if wide < INT64_MIN else wide) ^ SIGN ^ flip
    else:
        for row in range(column.size):
            out[row] = <uint64_t>cells[row] ^ SIGN ^ flip
    for row in range(column.size if column.cells.states else 0):
        if column.cells.states[row] != PRESENT:
            out[row] = UINT64_MAX
    return ranks


cdef bint rank_is_exact(int kind) noexcept:
    return kind < STRING and kind != WIDE_DECIMAL


cdef int64_t cell_of_rank(uint64_t rank, int kind, bint descending) noexcept:
    cdef int64_t ordered = <int64_t>((~rank if descending else rank) ^ SIGN)
    return <int64_t>(<uint64_t>-ordered | SIGN) if kind == DOUBLE and ordered < 0 else ordered


@cython.final
cdef class Order:
    """Compares the rows of some columns."""

    def __init__(self, list columns not None, list descending not None):
        self.keys = Keys(columns)
        self.descending = bytes([flag for flag, _ in zip(descending, columns, strict=True)])
        self.kinds = bytes([column.kind for column in columns])

    cdef int compare(self, uint32_t left, uint32_t right) noexcept:
        return self.compare_rows(self.keys, left, self.keys, right)

    cdef int compare_rows(self, Keys lefts, uint32_t left, Keys rights, uint32_t right) noexcept:
        """Of any columns of the same kinds as its own."""
        cdef Py_ssize_t index
        cdef Cells* cells
        cdef Cells* other
        cdef int128 a, b
        cdef int order
        for index in range(self.keys.width):
            cells, other = lefts.cells[index], rights.cells[index]
            if state_at(cells, left) != state_at(other, right):
                return -1 if state_at(cells, left) == PRESENT else 1
            if cells.is_text:
                order = compare_texts(cells.low[left], other.low[right])
            else:
                a, b = wide_at(cells, left), wide_at(other, right)
                if (<const char*>self.kinds)[index] == DOUBLE:
                    a, b = ordered_double(cells.low[left]), ordered_double(other.low[right])
                order = (a > b) - (a < b)
            if order:
                return -order if (<const char*>self.descending)[index] else order
        return 0

    cdef int prepare(self, list sources, Py_ssize_t extent) except -1:
        """Makes room for `copy_row` from these columns to any row below the extent."""
        cdef Column column, source
        for column, source in zip(self.keys.columns, sources):
            column.cover(extent)
            if source.cells.states:
                column.allow_nulls()
        return 0

    cdef void copy_row(self, uint32_t to, Keys sources, Py_ssize_t row) noexcept:
        cdef Py_ssize_t index
        for index in range(self.keys.width):
            copy_cell(self.keys.cells[index], to, sources.cells[index], row)

    cdef void clear_row(self, uint32_t row) noexcept:
        cdef Py_ssize_t index
        for index in range(self.keys.width):
            clear_cell(self.keys.cells[index], row)


cdef extern from "stdlib.h":
    # Declared anew, for a comparison that needs the GIL.
    void qsort(void* base, size_t count, size_t size, int (*compare)(const void*, const void*) noexcept)

# qsort passes no context. The GIL is held throughout a sort.
cdef Order sorting


cdef int compare_entries(const void* left, const void* right) noexcept:
    if (<Entry*>left).rank != (<Entry*>right).rank:
        return -1 if (<Entry*>left).rank < (<Entry*>right).rank else 1
    return sorting.compare((<Entry*>left).row, (<Entry*>right).row)


def sort_batch(list columns not None, order):
    """`order` is pairs of a column's index and whether it descends."""
    global sorting
    cdef list keys = [columns[index] for index, _ in order], directions = [descending for _, descending in order]
    cdef Py_ssize_t row, size = (<Column?>keys[0]).size
    if not all([(<Column?>column).size == size for column in columns]):
        raise ValueError("a batch is a list of columns of one size")
    cdef Order by = Order(keys, directions)
    for row in range(1, size):
        if by.compare(row - 1, row) > 0:
            break
    else:
        return columns
    cdef Column ranks = ranks_of(keys[0], directions[0])
    cdef Indices rows = new_indices(size)
    cdef Entry* entries = <Entry*>reallocate(NULL, size * sizeof(Entry))
    for row in range(size):
        entries[row].rank, entries[row].row = ranks.cells.low[row], row
    sorting = by
    qsort(entries, size, sizeof(Entry), compare_entries)
    sorting = None
    for row in range(size):
        rows.items[row] = entries[row].row
    rows.size = size
    free(entries)
    return [(<Column>column).take(rows) for column in columns]
