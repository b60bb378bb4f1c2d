"""The fast part of rendering.py: rows as UTF-8, with no Python object for a cell."""

from json.encoder import encode_basestring

cimport cython
from cpython.conversion cimport Py_DTSF_ADD_DOT_0, PyOS_double_to_string
from cpython.mem cimport PyMem_Free
from libc.math cimport fabs, isinf, isnan, rint
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, strlen

from tickplant.tuples.column cimport (
    BOOL, DECIMAL, DOUBLE, INT, LONG, PRESENT, STRING, TIMESTAMP, Column, double_at, state_at
)
from tickplant.tuples.text cimport text_data, text_size


def join_rows(list columns not None, list before not None, bytes after, bytes between, bint is_json, bint quote_numbers):
    """A column may be a list of its cells as bytes, and must be if it is wide, a blob, nested, or text in CSV."""
    if not columns:
        raise ValueError("a batch has at least one column")
    cdef Py_ssize_t row, at, size = len(columns[0]) if isinstance(columns[0], list) else columns[0].size
    cdef Output out = Output()
    for each, _ in zip(columns, before, strict=True):
        if (len(each) if isinstance(each, list) else (<Column?>each).size) != size:
            raise ValueError("a batch is a list of columns of one size")
    for row in range(size):
        if row:
            out.add(between)
        for at in range(len(columns)):
            out.add(before[at])
            if isinstance(columns[at], list):
                out.add((<list>columns[at])[row])
            else:
                write_cell(out, <Column>columns[at], row, is_json, quote_numbers)
        out.add(after)
    return out.data[:out.size]


@cython.final
cdef class Output:
    cdef bytearray held
    cdef char* data
    cdef Py_ssize_t size, capacity

    def __cinit__(self):
        self.data = self.held = bytearray()

    cdef inline int put(self, const char* text, Py_ssize_t size) except -1:
        if self.size + size > self.capacity:
            self.held += bytes(self.capacity + size + 256)
            self.data, self.capacity = self.held, len(self.held)
        memcpy(self.data + self.size, text, size)
        self.size += size
        return 0

    cdef inline int add(self, bytes text) except -1:
        return self.put(text, len(text))

    cdef int digits(self, uint64_t number, int width) except -1:
        """With zeros in front, up to the width."""
        cdef char text[20]
        cdef int at = 20
        while at and (number or 20 - at < width):
            at -= 1
            text[at] = c"0" + number % 10
            number //= 10
        return self.put(text + at, 20 - at)


cdef int write_cell(Output out, Column column, Py_ssize_t row, bint is_json, bint quote_numbers) except -1:
    cdef int64_t cell = column.cells.low[row]
    cdef int kind = column.kind
    cdef bint is_quoted = is_json and (kind in (STRING, TIMESTAMP) or (quote_numbers and kind in (LONG, DECIMAL)))
    if state_at(&column.cells, row) != PRESENT:
        return out.put("null", 4 * is_json)
    out.put('"', is_quoted)
    if kind == BOOL:
        out.add(b"true" if cell else b"false")
    elif kind in (INT, LONG, DECIMAL):
        write_scaled(out, cell, column.scale)
    elif kind == DOUBLE:
        write_double(out, double_at(&column.cells, row), is_json)
    elif kind == TIMESTAMP:
        write_timestamp(out, cell)
    elif kind == STRING and is_json:
        write_escaped(out, text_data(cell), text_size(cell))
    else:
        raise TypeError("this column's cells must be given as bytes")
    return out.put('"', is_quoted)


cdef int write_scaled(Output out, int64_t scaled, int places) except -1:
    cdef uint64_t unit = 1, size = 0 - <uint64_t>scaled if scaled < 0 else <uint64_t>scaled
    for _ in range(places):
        unit *= 10
    out.put("-", scaled < 0)
    out.digits(size // unit, 1)
    out.put(".", places > 0)
    return out.digits(size % unit, places)


cdef int write_double(Output out, double value, bint is_json) except -1:
    cdef double scaled = rint(value * 1e8)
    cdef char* text
    # Most prices. Of numbers with up to 15 digits only one rounds to a given double, so this is its shortest text.
    if 1e-4 <= fabs(value) < 1e7 and scaled / 1e8 == value:
        write_scaled(out, <int64_t>scaled, 8)
        while out.data[out.size - 1] == c"0" and out.data[out.size - 2] != c".":
            out.size -= 1
    elif isnan(value) or isinf(value):
        out.put('"', is_json)
        out.add(b"NaN" if isnan(value) else b"Infinity" if value > 0 else b"-Infinity")
        out.put('"', is_json)
    else:
        text = PyOS_double_to_string(value, c"r", 0, Py_DTSF_ADD_DOT_0, NULL)
        try:
            out.put(text, strlen(text))
        finally:
            PyMem_Free(text)
    return 0


cdef int write_timestamp(Output out, int64_t ns) except -1:
    cdef int64_t fraction = ns % 1_000_000_000, seconds = ns // 1_000_000_000 - (fraction < 0)
    fraction += 1_000_000_000 * (fraction < 0)
    # From 1 March of the year 0, so that a leap day is the last of its year. An era is 400 years.
    seconds += <int64_t>719_468 * 86_400
    cdef int64_t era = seconds // 86_400 // 146_097, day = seconds // 86_400 % 146_097
    cdef int64_t year = (day - day // 1460 + day // 36_524 - day // 146_096) // 365
    day -= 365 * year + year // 4 - year // 100
    cdef int64_t month = (5 * day + 2) // 153
    cdef int64_t[5] parts = [
        (month + 2) % 12 + 1, day - (153 * month + 2) // 5 + 1, seconds // 3600 % 24, seconds // 60 % 60, seconds % 60
    ]
    cdef const char* marks = "--T::"
    cdef int at, places = 9
    out.digits(400 * era + year + (month >= 10), 4)
    for at in range(5):
        out.put(marks + at, 1)
        out.digits(parts[at], 2)
    while places and fraction % 1000 == 0:
        fraction, places = fraction // 1000, places - 3
    out.put(".", places > 0)
    out.digits(fraction, places)
    return out.put("Z", 1)


cdef int write_escaped(Output out, const char* text, Py_ssize_t size) except -1:
    cdef Py_ssize_t at, start = 0
    for at in range(size):
        if <uint8_t>text[at] < 32 or text[at] == c'"' or text[at] == c"\\":
            out.put(text + start, at - start)
            out.add(ESCAPES[<int>text[at]])
            start = at + 1
    return out.put(text + start, size - start)


cdef list ESCAPES = [encode_basestring(chr(code))[1:].removesuffix('"').encode() for code in range(128)]
