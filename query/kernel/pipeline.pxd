from tickplant.query.kernel.delta cimport Delta, Selection
from tickplant.query.kernel.store cimport Store


cdef class Operator:
    cdef readonly Store store
    cdef Delta apply(self, Delta delta)
    cdef Delta settle(self, Selection rows)
