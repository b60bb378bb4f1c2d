from tickplant.query.kernel.delta cimport Delta
from tickplant.query.kernel.store cimport Store


cdef class Operator:
    cdef readonly Store store
    cdef Delta apply(self, Delta delta)
