"""A hash index from key to slot. The keys themselves stay in their store's columns."""

cimport cython
from libc.math cimport NAN
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport calloc, free

from tickplant.tuples.column cimport DOUBLE, IS_NULL, Column, copy_cell, new_column, new_indices, reallocate
from tickplant.tuples.text cimport hash_seed, mix

cdef uint64_t SEED = hash_seed()
cdef size_t SPARSE_UP_TO = (1 << 16) - 1


@cython.final
cdef class Keys:
    def __cinit__(self, list columns not None):
        cdef Py_ssize_t index
        self.columns, self.width = columns, len(columns)
        self.cells = <Cells**>reallocate(NULL, self.width * sizeof(Cells*))
        for index in range(self.width):
            self.cells[index] = &(<Column?>columns[index]).cells

    def __dealloc__(self):
        free(self.cells)


cdef inline uint32_t hash_row(Keys keys, Py_ssize_t row) noexcept:
    cdef uint64_t state = SEED
    cdef Py_ssize_t column
    for column in range(keys.width):
        state = mix(state ^ <uint64_t>keys.cells[column].low[row], SEED)
    return <uint32_t>mix(state, 0)


cdef Column canonical(Column column):
    """Keys are compared by their bits, so the two zeros must be one key, as must all NaNs, and null and omitted."""
    if column.kind != DOUBLE and not column.cells.states:
        return column
    cdef Column copy = new_column(column.kind, column.scale, 0)
    copy.extend(column)
    cdef double* values = <double*>copy.cells.low
    cdef Py_ssize_t row
    for row in range(copy.size if copy.kind == DOUBLE else 0):
        values[row] = NAN if values[row] != values[row] else values[row] + 0.0
    for row in range(copy.size if copy.cells.states else 0):
        copy.cells.states[row] = min(copy.cells.states[row], IS_NULL)
    return copy


@cython.final
cdef class KeyIndex:
    def __cinit__(self, list columns not None):
        self.stored = Keys(columns)
        rebuild(self, 15)

    def __dealloc__(self):
        free(self.table)

    cdef Keys probe(self, list columns):
        """Readies key columns for `find` and `insert`."""
        cdef Keys keys = Keys([canonical(column) for column in columns])
        cdef Py_ssize_t row, index, size = (<Column>columns[0]).size
        for index in range(keys.width):
            if keys.cells[index].states:
                (<Column>self.stored.columns[index]).allow_nulls()
        keys.hashes = new_indices(size)
        keys.hashes.size = size
        keys.is_plain = True
        for index in range(keys.width):
            keys.is_plain &= not (self.stored.cells[index].states or self.stored.cells[index].high)
        for row in range(size):
            keys.hashes.items[row] = hash_row(keys, row)
        return keys

    cdef Py_ssize_t find_run(self, Keys probe, Py_ssize_t row, uint32_t* slots) noexcept:
        """Writes the slots of the rows from this one on, and returns the first row whose key is not there."""
        cdef Py_ssize_t slot, size = probe.hashes.size, last = probe.width - 1
        cdef const uint32_t* hashes = probe.hashes.items
        cdef const uint32_t* table = self.table
        cdef const int64_t* given_first = probe.cells[0].low
        cdef const int64_t* given_last = probe.cells[last].low
        cdef const int64_t* stored_first = self.stored.cells[0].low
        cdef const int64_t* stored_last = self.stored.cells[last].low
        cdef size_t mask = self.mask
        cdef bint is_simple = probe.is_plain and last <= 1
        while row < size:
            if row + 32 < size and mask > SPARSE_UP_TO:
                prefetch(table + (hashes[row + 32] & mask))
                prefetch(stored_first + table[hashes[row + 16] & mask])
                prefetch(stored_last + table[hashes[row + 16] & mask])
            # Most keys are one or two plain columns, and are found at the first try.
            slot = <Py_ssize_t>table[hashes[row] & mask] - 1
            if not (is_simple and slot >= 0 and given_first[row] == stored_first[slot] and given_last[row] == stored_last[slot]):
                slot = find(self, probe, row)
                if slot < 0:
                    break
            slots[row] = slot
            row += 1
        return row

    cdef int insert(self, Keys probe, Py_ssize_t row, uint32_t slot) except -1:
        """Writes a key that is not yet there into the slot."""
        cdef Py_ssize_t column
        # Collisions cost more than a table that is mostly empty, for as long as it fits in the cache.
        if self.count * (8 if self.mask < SPARSE_UP_TO else 2) >= self.mask:
            rebuild(self, self.mask * 2 + 1)
        for column in range(probe.width):
            copy_cell(self.stored.cells[column], slot, probe.cells[column], row)
        place(self.table, self.mask, probe.hashes.items[row], slot)
        self.count += 1
        return 0

    cdef void remove(self, uint32_t slot) noexcept:
        cdef size_t hole = hash_row(self.stored, slot) & self.mask, at
        while self.table[hole] != slot + 1:
            hole = (hole + 1) & self.mask
        # Later entries of the run move back into the hole, so that lookups need no tombstones.
        at = (hole + 1) & self.mask
        while self.table[at]:
            if (at - hash_row(self.stored, self.table[at] - 1)) & self.mask >= (at - hole) & self.mask:
                self.table[hole] = self.table[at]
                hole = at
            at = (at + 1) & self.mask
        self.table[hole] = 0
        self.count -= 1


cdef inline void place(uint32_t* table, size_t mask, size_t hashed, uint32_t slot) noexcept:
    while table[hashed & mask]:
        hashed += 1
    table[hashed & mask] = slot + 1


cdef int rebuild(KeyIndex index, size_t mask) except -1:
    cdef uint32_t* table = <uint32_t*>calloc(mask + 1, 4)
    cdef size_t at
    if not table:
        raise MemoryError
    for at in range(index.mask + 1 if index.table else 0):
        if index.table[at]:
            place(table, mask, hash_row(index.stored, index.table[at] - 1), index.table[at] - 1)
    free(index.table)
    index.table, index.mask = table, mask
    return 0
