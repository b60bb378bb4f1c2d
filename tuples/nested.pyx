"""Lists and tuples to and from the columns of their members, one level at a time.

A list or tuple is a msgpack array, always in its shortest form, so that equal values are equal cells. values.py writes
the same bytes for one Python value.
"""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport INT32_MAX, INT32_MIN, int8_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcmp, memcpy

from tickplant.tuples.column cimport (
    BLOB, BOOL, DECIMAL, DOUBLE, INT, IS_NULL, LIST, PRESENT, STRING, TUPLE, WIDE_DECIMAL,
    Column, new_column, power_of_ten, reallocate, state_at,
)
from tickplant.tuples.text cimport intern, text_data, text_size

cdef enum:
    NIL = 0xC0
    MAX_HEAD_BYTES = 9


cdef inline int put_tagged(uint8_t* out, uint8_t tag, int64_t value, int width) noexcept:
    cdef int at
    out[0] = tag
    for at in range(width):
        out[width - at] = <uint8_t>(value >> 8 * at)
    return 1 + width


cdef int put_head(uint8_t* out, int kind, int64_t value) noexcept:
    """A scalar, or the length of what follows. Returns how many bytes that took."""
    cdef uint64_t size = <uint64_t>value if value >= 0 else <uint64_t>~value << 1
    cdef int step = (size >> 8 != 0) + (size >> 16 != 0) + (size >> 32 != 0)
    if kind == BOOL:
        return put_tagged(out, 0xC2 + (value != 0), 0, 0)
    if kind == DOUBLE:
        return put_tagged(out, 0xCB, value, 8)
    if kind >= LIST:
        return put_tagged(out, 0x90 | value, 0, 0) if value < 16 else put_tagged(out, 0xDC + (step > 1), value, 2 << (step > 1))
    if kind == BLOB:
        return put_tagged(out, 0xC4 + step, value, 1 << step)
    if kind == STRING or kind == WIDE_DECIMAL:
        return put_tagged(out, 0xA0 | value, 0, 0) if value < 32 else put_tagged(out, 0xD9 + step, value, 1 << step)
    if -32 <= value < 128:
        return put_tagged(out, <uint8_t>value, 0, 0)
    return put_tagged(out, (0xCC if value >= 0 else 0xD0) + step, value, 1 << step)


@cython.final
cdef class Packer:
    cdef uint8_t* data
    cdef Py_ssize_t size, capacity

    def __dealloc__(self):
        free(self.data)

    cdef uint8_t* room(self, Py_ssize_t more) except NULL:
        if self.size + more >= self.capacity:
            self.data = <uint8_t*>reallocate(self.data, 2 * (self.size + more) + 1)
            self.capacity = 2 * (self.size + more) + 1
        return self.data + self.size

    cdef int head(self, int kind, int64_t value) except -1:
        self.size += put_head(self.room(MAX_HEAD_BYTES), kind, value)
        return 0

    cdef int raw(self, const char* data, Py_ssize_t size) except -1:
        memcpy(self.room(size), data, size)
        self.size += size
        return 0

    cdef int cell(self, Column column, Py_ssize_t row) except -1:
        cdef int64_t cell = column.cells.low[row]
        cdef bytes digits
        if state_at(&column.cells, row) != PRESENT:
            return self.raw(b"\xc0", 1)
        if column.kind == WIDE_DECIMAL:
            digits = b"%d" % ((<object>column.cells.high[row] << 64) + <object><uint64_t>cell)
            self.head(STRING, len(digits))
            return self.raw(digits, len(digits))
        if not column.cells.is_text:
            return self.head(column.kind, cell)
        if column.kind < LIST:
            self.head(column.kind, text_size(cell))
        return self.raw(text_data(cell), text_size(cell))


@cython.final
cdef class Unpacker:
    """Raises ValueError at any byte that a Packer would not have written."""

    cdef const uint8_t* at
    cdef const uint8_t* end

    cdef const uint8_t* advance(self, int64_t size) except NULL:
        if not 0 <= size <= self.end - self.at:
            raise ValueError("it ends early")
        self.at += size
        return self.at - size

    cdef int head(self, int kind, int64_t* value) except -1:
        cdef const uint8_t* start = self.advance(1)
        cdef uint8_t tag = start[0]
        cdef uint8_t[MAX_HEAD_BYTES] expected
        cdef uint64_t bits = 0
        cdef int at, width = (
            1 if tag in (0xC4, 0xCC, 0xD0, 0xD9) else
            2 if tag in (0xC5, 0xCD, 0xD1, 0xDA, 0xDC) else
            4 if tag in (0xC6, 0xCE, 0xD2, 0xDB, 0xDD) else
            8 if tag in (0xCB, 0xCF, 0xD3) else 0
        )
        self.advance(width)
        if 0xD0 <= tag <= 0xD3 and start[1] & 0x80:
            bits = ~bits
        for at in range(width):
            bits = bits << 8 | start[1 + at]
        if not width:
            bits = tag & 15 if tag >> 4 == 9 else tag & 31 if tag >> 5 == 5 else tag & 1 if kind == BOOL else <int8_t>tag
        value[0] = <int64_t>bits
        if (kind >= STRING or kind == WIDE_DECIMAL) and bits >> 31:
            raise ValueError("a length is out of range")
        if put_head(expected, kind, value[0]) != 1 + width or memcmp(expected, start, 1 + width):
            raise ValueError("a value has the wrong form")
        return 0

    cdef int value(self, type_, Column into) except -1:
        """Appends the next value to the column, or with None only checks it."""
        cdef int kind = type_.kind
        cdef const uint8_t* start = self.at
        cdef int64_t cell = 0, index
        cdef Py_ssize_t row = 0
        if into is not None:
            row = into.size
            into.cover(row + 1)
        if self.at < self.end and self.at[0] == NIL:
            self.at += 1
            return 0 if into is None else into.set_state(row, IS_NULL)
        self.head(kind, &cell)
        if kind >= LIST:
            members = type_.members
            if kind == TUPLE and cell != len(members):
                raise ValueError("a tuple has the wrong length")
            for index in range(cell):
                self.value(members[index if kind == TUPLE else 0].type, None)
        elif kind >= STRING or kind == WIDE_DECIMAL:
            start = self.advance(cell)
        if kind == WIDE_DECIMAL:
            return wide_decimal((<const char*>start)[:cell], into, row)
        if kind == STRING:
            (<const char*>start)[:cell].decode("utf-8")
        if (kind == INT and not INT32_MIN <= cell <= INT32_MAX) or (kind == DECIMAL and not -power_of_ten(18) < cell < power_of_ten(18)):
            raise ValueError("a number is out of range")
        if into is not None:
            into.cells.low[row] = intern(<const char*>start, self.at - start) if kind >= STRING else cell
        return 0


cdef int wide_decimal(bytes digits, Column into, Py_ssize_t row) except -1:
    """These are held as text, since msgpack's integers stop at 64 bits."""
    number = int(digits[:40])
    if b"%d" % number != digits or len(digits.lstrip(b"-")) > 38:
        raise ValueError("a number is out of range")
    if into is not None:
        into.cells.low[row] = <int64_t><uint64_t>(number & 0xFFFFFFFFFFFFFFFF)
        into.cells.high[row] = number >> 64
    return 0


def check_nested(bytes packed not None, type_):
    cdef Unpacker unpacker = Unpacker()
    unpacker.at = <const uint8_t*>PyBytes_AS_STRING(packed)
    unpacker.end = unpacker.at + len(packed)
    try:
        unpacker.value(type_, None)
    except ValueError:
        pass
    else:
        if unpacker.at == unpacker.end and packed != b"\xc0":
            return
    raise ValueError(f"a value is not a well-formed {type_}")


def pack(list members not None, const int64_t[::1] offsets not None, const uint8_t[::1] nulls, type_):
    """Each row holds the members' cells between two offsets: any number for a list, and one of each for a tuple."""
    cdef Column member, column = new_column(LIST if type_.kind == LIST else TUPLE, 0, max(offsets.shape[0] - 1, 0))
    cdef Packer packer = Packer()
    cdef Py_ssize_t row, at, size = min([(<Column?>each).size for each in members])
    for row in range(column.size):
        if nulls is not None and row < nulls.shape[0] and nulls[row]:
            column.set_state(row, IS_NULL)
            continue
        if not 0 <= offsets[row] <= offsets[row + 1] <= size:
            raise ValueError("an offset lies outside the data")
        packer.size = 0
        packer.head(LIST, (offsets[row + 1] - offsets[row]) * len(members))
        for at in range(offsets[row], offsets[row + 1]):
            for member in members:
                packer.cell(member, at)
        column.cells.low[row] = intern(<const char*>packer.data, packer.size)
    return column


def unpack(Column column not None, type_):
    """The inverse of `pack`: the members, and the offsets. A null tuple has a null in each member."""
    if column.kind < LIST or column.kind != type_.kind:
        raise TypeError(f"the column does not hold {type_}")
    cdef list types = [each.type for each in type_.members]
    cdef list members = [new_column(each.kind, each.scale, 0) for each in types]
    cdef bytes packed_offsets = PyBytes_FromStringAndSize(NULL, (column.size + 1) * 8)
    cdef int64_t* offsets = <int64_t*>PyBytes_AS_STRING(packed_offsets)
    cdef Unpacker unpacker = Unpacker()
    cdef Column member
    cdef int64_t count = 0, at
    cdef Py_ssize_t row
    offsets[0] = 0
    for row in range(column.size):
        if state_at(&column.cells, row) == PRESENT:
            unpacker.at = <const uint8_t*>text_data(column.cells.low[row])
            unpacker.end = unpacker.at + text_size(column.cells.low[row])
            unpacker.head(LIST, &count)
            if column.kind == TUPLE and count != len(members):
                raise ValueError("a tuple has the wrong length")
            for at in range(count):
                unpacker.value(types[at % len(types)], members[at % len(types)])
        elif column.kind == TUPLE:
            for member in members:
                member.cover(row + 1)
                member.set_state(row, IS_NULL)
        offsets[row + 1] = (<Column>members[0]).size
    return members, packed_offsets
