from tickplant.tuples.column cimport Column, Indices


cdef class Selection:
    cdef list columns
    cdef Indices rows  # None for all of them
    cdef readonly Indices slots
    cdef list stored  # by slot, for any of `columns` that is None
    cdef list gathered
    cdef readonly Py_ssize_t size
    cdef Column column(self, Py_ssize_t index)
    cdef Selection take(self, Indices picked)
    cpdef list batch(self)


cdef class Delta:
    cdef readonly Selection removed
    cdef readonly Selection added
    cdef Selection known_gone
    cdef bint is_empty(self) noexcept
    cpdef Selection gone(self)
    cdef Delta below(self, Py_ssize_t slot)


cdef Selection new_selection(list columns, Indices rows, Indices slots)
cpdef Selection selection_of(list columns)
cdef Delta new_delta(Selection removed, Selection added)
