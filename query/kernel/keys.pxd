from libc.stdint cimport uint32_t

from tickplant.tuples.column cimport Cells, Indices, same_cell, state_at

cdef extern from *:
    void prefetch "__builtin_prefetch" (const void* address) noexcept nogil


cdef class Keys:
    cdef list columns
    cdef Cells** cells
    cdef Py_ssize_t width
    cdef Indices hashes
    cdef bint is_plain  # whether a probe's cells, and those stored, are one word each and never null


cdef class KeyIndex:
    cdef Keys stored
    cdef uint32_t* table  # a slot plus one, or zero
    cdef size_t mask
    cdef size_t count
    cdef Keys probe(self, list columns)
    cdef Py_ssize_t find_run(self, Keys probe, Py_ssize_t row, uint32_t* slots) noexcept
    cdef int insert(self, Keys probe, Py_ssize_t row, uint32_t slot) except -1
    cdef void remove(self, uint32_t slot) noexcept


cdef inline bint has_null(Keys keys, Py_ssize_t row) noexcept:
    cdef Py_ssize_t index
    for index in range(keys.width):
        if state_at(keys.cells[index], row):
            return True
    return False


cdef inline Py_ssize_t find(KeyIndex index, Keys probe, Py_ssize_t row) noexcept:
    """The slot that holds the key of this row of the probe, or -1."""
    cdef size_t at = probe.hashes.items[row] & index.mask
    cdef Py_ssize_t column, slot
    if row + 8 < probe.hashes.size:
        prefetch(index.table + (probe.hashes.items[row + 8] & index.mask))
    while index.table[at]:
        slot = index.table[at] - 1
        for column in range(probe.width):
            if probe.cells[column].low[row] != index.stored.cells[column].low[slot]:
                break
            if not probe.is_plain and not same_cell(probe.cells[column], row, index.stored.cells[column], slot):
                break
        else:
            return slot
        at = (at + 1) & index.mask
    return -1
