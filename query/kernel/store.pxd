from libc.stdint cimport uint8_t

from tickplant.query.kernel.delta cimport Delta, Selection
from tickplant.query.kernel.keys cimport KeyIndex
from tickplant.tuples.column cimport Column, Indices


cdef class Store:
    cdef list columns
    cdef readonly tuple types
    cdef readonly tuple key
    cdef readonly Py_ssize_t size
    cdef readonly Py_ssize_t extent
    cdef Py_ssize_t capacity
    cdef bint null_keeps_value
    cdef uint8_t* flags
    cdef KeyIndex index
    cdef Indices free_slots  # None if the slots are another store's
    cdef Indices touched
    cdef Indices replaced
    cdef list before  # what the replaced rows held, with None for each column of the key
    cdef Delta no_change

    cpdef Indices upsert(self, list columns)
    cdef int write(self, Indices slots, list columns) except -1
    cpdef int remove(self, Indices slots) except -1
    cdef Selection select(self, Indices slots)
    cdef bint is_live(self, Py_ssize_t slot) noexcept
    cdef int borrow_slots(self, Py_ssize_t extent) except -1
    cdef int grow(self, Py_ssize_t extent) except -1
    cpdef int delete(self, list keys) except -1
    cpdef Delta commit(self, bint skip_unchanged=*)
    cpdef Selection rows(self, Py_ssize_t start=*, Py_ssize_t stop=*)
    cdef Column contains(self, list keys)
    cdef Indices locate(self, list keys)
    cdef int touch(self, Indices slots) except -1
    cdef bint set_live(self, Py_ssize_t slot, bint live) noexcept
    cdef Py_ssize_t allocate(self) except -1
    cdef int begin(self) except -1


cdef Column slot_column(Indices slots)
