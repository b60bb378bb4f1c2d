from tickplant.query.kernel.delta cimport Selection
from tickplant.query.kernel.expression cimport Expression
from tickplant.query.kernel.grouping cimport Accumulator
from tickplant.tuples.column cimport Column, Indices


cdef class Count(Accumulator):
    cdef Expression operand
    cdef Column counts
    cdef list state  # the columns that have a row for each group
    cdef list exact_sums
    cdef int take_in(self, Selection rows, Indices groups, int sign) except -1
    cdef int cover(self, Py_ssize_t groups) except -1
    cdef int add(self, Column values, Indices groups, int sign) except -1
