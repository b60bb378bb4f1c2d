from tickplant.query.kernel.delta cimport Delta, Selection
from tickplant.query.kernel.store cimport Store
from tickplant.tuples.column cimport Indices


cdef class Operator:
    cdef readonly Store store
    cdef Delta apply(self, Delta delta)
    cdef Delta settle(self, Selection rows)


cdef class Pipeline:
    cdef Store source
    cdef readonly Store last_store
    cdef list operators, after_last_store, outputs, key_outputs
    cdef Py_ssize_t filled, extent_seen
    cdef public bint is_filled
    # How many of the source's rows it has read or been given.
    cdef readonly Py_ssize_t rows_visited
    cdef object find_candidates
    # If it is filled from some slots alone, `filled` counts these.
    cdef Indices to_fill
    cpdef tuple apply(self, Delta delta)
    cdef tuple project(self, Delta delta)
    cdef Delta read(self, Store store, Py_ssize_t start, Py_ssize_t stop, Indices candidates)
    cdef Selection not_to_come(self, Selection rows)
