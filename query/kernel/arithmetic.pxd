from tickplant.tuples.column cimport int128

cdef int check_range(int128 value, int kind, str what) except -1
cdef double quotient(int128 value, int scale, long long count) noexcept
