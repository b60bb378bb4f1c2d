from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint32_t, uint64_t

cdef extern from *:
    """
    static inline uint64_t tp_mix(uint64_t a, uint64_t b) {
        unsigned __int128 product = (unsigned __int128)(a ^ 0x9E3779B97F4A7C15ULL) * (b ^ 0xD1B54A32D192ED03ULL);
        return (uint64_t)product ^ (uint64_t)(product >> 64);
    }
    """
    uint64_t mix "tp_mix" (uint64_t a, uint64_t b) noexcept nogil

cdef struct Text:
    Py_ssize_t references
    PyObject* as_str
    # The encoder numbers the distinct texts of a column here, which spares it a hash table of its own.
    uint64_t numbered_in
    uint32_t number
    uint32_t hash
    uint32_t size
    char data[1]

cdef uint64_t hash_seed() noexcept
cdef int64_t intern(const char* data, Py_ssize_t size) except -1
cdef void forget(Text* text) noexcept
cdef int compare_texts(int64_t left, int64_t right) noexcept
cdef str text_to_str(int64_t cell)

cdef inline void retain(int64_t cell) noexcept:
    if cell:
        (<Text*>cell).references += 1

cdef inline void release(int64_t cell) noexcept:
    if cell:
        (<Text*>cell).references -= 1
        if (<Text*>cell).references == 0:
            forget(<Text*>cell)

cdef inline Py_ssize_t text_size(int64_t cell) noexcept:
    return (<Text*>cell).size if cell else 0

cdef inline const char* text_data(int64_t cell) noexcept:
    if cell:
        return (<Text*>cell).data
    return ""
