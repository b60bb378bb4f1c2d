"""The process's pool of strings, blobs and packed lists.

A cell holds the address of its text, so equal texts are equal cells. Zero is the empty text, which makes zeroed
memory a valid column. Every cell owns one reference, and a text is freed with its last. The GIL guards the pool.
"""

import os

from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport uint8_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcmp, memcpy

cdef Text** table = NULL
cdef size_t mask = 0
cdef size_t count = 0
cdef size_t SPARSE_UP_TO = (1 << 14) - 1
# Random, so that a feed cannot choose values that collide.
cdef uint64_t seed = int.from_bytes(os.urandom(8), "little")


def pool_size():
    return count


cdef uint64_t hash_seed() noexcept:
    return seed


cdef inline uint64_t last_word(const char* data, Py_ssize_t size) noexcept:
    """The last eight bytes, or as many as there are, in loads that may overlap. Most symbols are all in it."""
    cdef const uint8_t* given = <const uint8_t*>data
    cdef uint64_t word
    cdef uint32_t first, last
    if size >= 8:
        memcpy(&word, data + size - 8, 8)
        return word
    if size < 4:
        return given[0] | given[size >> 1] << 8 | given[size - 1] << 16
    memcpy(&first, data, 4)
    memcpy(&last, data + size - 4, 4)
    return first | <uint64_t>last << 32


cdef inline uint32_t hash_bytes(const char* data, Py_ssize_t size, uint64_t last) noexcept:
    cdef uint64_t state = mix(seed, size), word
    cdef Py_ssize_t at = 0
    while at + 8 < size:
        memcpy(&word, data + at, 8)
        state = mix(state ^ word, seed)
        at += 8
    return <uint32_t>mix(mix(state ^ last, seed), 0)


cdef int grow() except -1:
    global table, mask
    cdef size_t larger_mask = mask * 2 + 1 if mask else 1023, old, at
    cdef Text** larger = <Text**>calloc(larger_mask + 1, sizeof(Text*))
    if not larger:
        raise MemoryError
    for old in range(mask + 1 if mask else 0):
        if table[old]:
            at = table[old].hash & larger_mask
            while larger[at]:
                at = (at + 1) & larger_mask
            larger[at] = table[old]
    free(table)
    table, mask = larger, larger_mask
    return 0


cdef int64_t intern(const char* data, Py_ssize_t size) except -1:
    """The cell for these bytes, with one reference that the caller owns."""
    global count
    if size == 0:
        return 0
    if size >> 31:
        raise MemoryError("a text is larger than 2 GiB")
    # Collisions cost more than a table that is mostly empty, for as long as it fits in the cache.
    if count * (8 if mask < SPARSE_UP_TO else 2) >= mask:
        grow()
    cdef uint64_t last = last_word(data, size)
    cdef uint32_t hashed = hash_bytes(data, size, last)
    cdef size_t at = hashed & mask
    cdef Text* text
    while table[at]:
        text = table[at]
        if text.hash == hashed and text.size == size and (
            last_word(text.data, size) == last if size <= 8 else memcmp(text.data, data, size) == 0
        ):
            text.references += 1
            return <int64_t>text
        at = (at + 1) & mask
    text = <Text*>malloc(sizeof(Text) + size)
    if not text:
        raise MemoryError
    text.references, text.as_str, text.numbered_in, text.hash, text.size = 1, NULL, 0, hashed, size
    memcpy(text.data, data, size)
    table[at] = text
    count += 1
    return <int64_t>text


cdef void forget(Text* text) noexcept:
    global count
    cdef size_t hole = text.hash & mask, at
    while table[hole] != text:
        hole = (hole + 1) & mask
    # Later entries of the run move back into the hole, so that lookups need no tombstones.
    at = (hole + 1) & mask
    while table[at]:
        if (at - table[at].hash) & mask >= (at - hole) & mask:
            table[hole] = table[at]
            hole = at
        at = (at + 1) & mask
    table[hole] = NULL
    count -= 1
    Py_XDECREF(text.as_str)
    free(text)


cdef int compare_texts(int64_t left, int64_t right) noexcept:
    """Byte order, which for UTF-8 is code point order."""
    if left == right:
        return 0
    cdef int order = memcmp(text_data(left), text_data(right), min(text_size(left), text_size(right)))
    if order == 0:
        return -1 if text_size(left) < text_size(right) else 1
    return -1 if order < 0 else 1


cdef str text_to_str(int64_t cell):
    if not cell:
        return ""
    cdef Text* text = <Text*>cell
    if not text.as_str:
        decoded = text.data[:text.size].decode("utf-8")
        Py_INCREF(decoded)
        text.as_str = <PyObject*>decoded
    return <str>text.as_str
