"""Runs of whole row records, which a reader verifies and a replica stores with no Python step for each.

The offsets are those of a record's header, in docs/architecture.md.
"""

from cpython.buffer cimport PyBUF_READ
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.memoryview cimport PyMemoryView_FromMemory
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

from zlib_ng.zlib_ng import crc32

from tickplant.tuples.decoding import check
from tickplant.tuples.errors import ProtocolError


cdef packed struct Header:
    char magic[4]
    uint32_t checksum, body_checksum, meta_size, payload_size
    uint16_t kind, class_index
    uint32_t rows, events
    uint64_t first_row
    int64_t commit_time
    uint64_t synced
    int64_t least_time, greatest_time

cdef enum:
    UPSERT = 1
    DELETE = 2
    FIRST_EVENT_KIND = 16
    # The header's own checksum covers what follows it.
    CHECKED_FROM = 8


cdef inline object view_of(const uint8_t* start, Py_ssize_t size):
    return PyMemoryView_FromMemory(<char*>start, size, PyBUF_READ)


cdef inline Py_ssize_t read_header(const uint8_t[::1] data, Py_ssize_t at, Header* header) noexcept:
    """The record's size, or 0 unless all of it is there."""
    if data.shape[0] - at < <Py_ssize_t>sizeof(Header):
        return 0
    memcpy(header, &data[at], sizeof(Header))
    cdef Py_ssize_t size = sizeof(Header) + <Py_ssize_t>header.meta_size + header.payload_size
    return size if size <= data.shape[0] - at and not memcmp(header.magic, b"TPRC", 4) else 0


cdef inline uint32_t checksum_of(Header* header, salt) except? 0:
    return crc32(view_of(<uint8_t*>header + CHECKED_FROM, sizeof(Header) - CHECKED_FROM), salt)


cdef inline void store_big_endian(uint8_t* at, uint64_t value) noexcept:
    cdef int byte
    for byte in range(8):
        at[byte] = <uint8_t>(value >> (56 - 8 * byte))


def sound_rows(const uint8_t[::1] data, salt, uint64_t row):
    """Verifies records that go on from this row, up to an event or to anything else that needs a closer look.

    Returns the spans of those that hold rows, how far it came, and the row there.
    """
    cdef Header header
    cdef Py_ssize_t at = 0, start = 0, size
    spans = []
    while True:
        size = read_header(data, at, &header)
        if not size or header.kind >= FIRST_EVENT_KIND or header.first_row != row:
            break
        if header.checksum != checksum_of(&header, salt):
            break
        if header.body_checksum != <uint32_t>crc32(view_of(&data[at] + sizeof(Header), size - sizeof(Header))):
            break
        if not header.rows:
            if start < at:
                spans.append((start, at))
            start = at + size
        at, row = at + size, row + header.rows
    if start < at:
        spans.append((start, at))
    return spans, at, row


def leading_run(const uint8_t[::1] data, uint64_t row, int64_t before_time, uint64_t until_row):
    """The records at the start that hold rows from this one on, within both bounds.

    Returns their size, their number, the row after them and the first one's commit time.
    """
    cdef Header header
    cdef Py_ssize_t at = 0, count = 0, size
    cdef int64_t commit_time = 0
    while True:
        size = read_header(data, at, &header)
        if not size or header.kind > DELETE or not header.rows or header.first_row != row:
            break
        if header.greatest_time >= before_time or row + header.rows > until_row:
            break
        if not count:
            commit_time = header.commit_time
        at, row, count = at + size, row + header.rows, count + 1
    return at, count, row, commit_time


def check_run(const uint8_t[::1] data, list roles, Py_ssize_t skipped, Py_ssize_t max_batch_bytes):
    """Raises an error unless every record is a batch that fits the schema, and is what its header says.

    Of those after the skipped ones, returns the offset, the number, the rows, and the least and greatest time.
    """
    cdef Header header
    cdef Py_ssize_t at = 0, start = 0, count = 0, size
    cdef uint64_t rows = 0
    cdef int64_t least = INT64_MAX, greatest = INT64_MIN
    while at < data.shape[0]:
        size = read_header(data, at, &header)
        if not size or header.kind not in (UPSERT, DELETE) or header.class_index >= len(roles):
            raise ProtocolError("a run holds something other than whole records of rows")
        at += size
        if skipped > 0:
            skipped, start = skipped - 1, at
            continue
        fields, key, time_column = roles[header.class_index]
        if header.payload_size > max_batch_bytes or (header.kind == DELETE and not key):
            raise ProtocolError("a run holds a batch that the stream does not take")
        found = check(view_of(&data[0] + at - header.payload_size, header.payload_size), fields, key, time_column)
        if found != (header.rows, header.least_time, header.greatest_time):
            raise ProtocolError("a record of a run is not what its header says")
        count, rows = count + 1, rows + header.rows
        least, greatest = min(least, header.least_time), max(greatest, header.greatest_time)
    return start, count, rows, least, greatest


def restamp(
    const uint8_t[::1] data, bytes meta, Py_ssize_t number_at, uint64_t number, salt,
    uint64_t row, uint32_t events, int64_t commit_time, uint64_t synced,
):
    """A run as records of another log. Each gets the meta, with its own number and, at the end, its old end row."""
    cdef Header header
    cdef Py_ssize_t at = 0, total = 0, size, meta_size = len(meta)
    if not 0 <= number_at <= meta_size - 16:
        raise ValueError("the meta has no room for a number and a row")
    while at < data.shape[0]:
        size = read_header(data, at, &header)
        if not size:
            raise ValueError("the run is not whole records")
        at, total = at + size, total + size - header.meta_size + meta_size
    stamped = PyBytes_FromStringAndSize(NULL, total)
    cdef uint8_t* out = <uint8_t*>PyBytes_AS_STRING(stamped)
    cdef uint8_t* body
    at = 0
    while at < data.shape[0]:
        at += read_header(data, at, &header)
        body, size = out + sizeof(Header), meta_size + header.payload_size
        memcpy(body, <char*>meta, meta_size)
        store_big_endian(body + number_at, number)
        store_big_endian(body + meta_size - 8, header.first_row + header.rows)
        memcpy(body + meta_size, &data[0] + at - header.payload_size, header.payload_size)
        header.meta_size, header.first_row, header.events = meta_size, row, events
        header.commit_time, header.synced = commit_time, synced
        header.body_checksum = crc32(view_of(body, size))
        header.checksum = checksum_of(&header, salt)
        memcpy(out, &header, sizeof(Header))
        out, row, number = body + size, row + header.rows, number + 1
    return stamped
