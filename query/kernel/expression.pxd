from tickplant.query.kernel.delta cimport Selection
from tickplant.tuples.column cimport Column, Indices


cdef class Expression:
    cdef readonly object type
    cdef int kind
    cdef int scale
    cdef Column evaluate(self, Selection rows)
    cdef Column blank(self, Py_ssize_t size)


cpdef list evaluate_all(list expressions, Selection rows)
cdef int inherit_nulls(Column result, Column operand) except -1
cdef Indices rows_where(Column condition, bint wanted)
