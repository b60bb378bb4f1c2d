"""The bytes of a batch, checked against a schema or turned into columns. Every length in them is distrusted."""

cimport cython
from libc.stdint cimport INT64_MAX, INT64_MIN, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

from tickplant.tuples.column cimport (
    BLOB, BOOL, DECIMAL, INT, LIST, OMITTED, PRESENT, STRING, WIDE_DECIMAL,
    Column, clear_cell, filled_column, int128, new_column, power_of_ten, uint128,
)
from tickplant.tuples.encoding cimport (
    ALL_OMITTED, BATCH_HEADER_BYTES, COLUMN_HEADER_BYTES, COLUMNAR_LAYOUT, STATES_FOLLOW, code_width, value_width,
)
from tickplant.tuples.text cimport intern, retain

from tickplant.tuples import limits
from tickplant.tuples.errors import RowError
from tickplant.tuples.nested import check_nested

cdef Py_ssize_t MAX_CELLS = limits.MAX_BATCH_CELLS

# One encoded column. All its pointers lie inside the batch.
cdef struct View:
    int kind
    int scale
    bint omitted
    const uint8_t* states
    const uint8_t* values  # or a text column's codes
    uint32_t distinct
    const uint8_t* ends
    const char* texts


cdef inline uint32_t load32(const uint8_t* data, Py_ssize_t index) noexcept:
    cdef uint32_t value
    memcpy(&value, data + 4 * index, 4)
    return value


cdef inline int64_t load64(const uint8_t* data, Py_ssize_t index) noexcept:
    cdef int64_t value
    memcpy(&value, data + 8 * index, 8)
    return value


cdef inline uint32_t code_at(const uint8_t* codes, int width, Py_ssize_t row) noexcept:
    cdef uint16_t short_code
    if width == 2:
        memcpy(&short_code, codes + 2 * row, 2)
        return short_code
    return codes[row] if width == 1 else load32(codes, row)


cdef inline bytes entry_of(View* view, Py_ssize_t entry):
    return view.texts[load32(view.ends, entry - 1) if entry else 0:load32(view.ends, entry)]


cdef int malformed(str reason) except -1:
    raise RowError(f"the batch is malformed: {reason}")


@cython.final
cdef class Parser:
    """Walks a batch column by column, and vouches for the structure of each."""

    cdef const uint8_t[::1] batch
    cdef Py_ssize_t at, rows, columns

    def __cinit__(self, const uint8_t[::1] batch not None, tuple fields not None):
        self.batch = batch
        cdef const uint8_t* header = self.advance(BATCH_HEADER_BYTES)
        self.columns, self.rows = load32(header, 0) >> 16, load32(header, 1)
        if load32(header, 0) & 0xFFFF != COLUMNAR_LAYOUT:
            malformed("its layout is unknown")
        if self.columns > len(fields):
            malformed(f"it has {self.columns} columns, and the schema {len(fields)}")
        if self.rows * max(len(fields), 1) > MAX_CELLS:
            malformed(f"it has more than {MAX_CELLS} cells")

    cdef const uint8_t* advance(self, Py_ssize_t size) except NULL:
        if size > self.batch.shape[0] - self.at:
            malformed("it ends early")
        self.at += size
        return &self.batch[0] + self.at - size

    cdef int finish(self) except -1:
        if self.at != self.batch.shape[0]:
            malformed("it has bytes left over")
        return 0

    cdef int next_column(self, field, View* view) except -1:
        view.kind, view.scale, view.states, view.omitted = field.type.kind, field.type.scale, NULL, True
        if self.columns == 0:  # Written before the field was added.
            return 0
        self.columns -= 1
        cdef const uint8_t* header = self.advance(COLUMN_HEADER_BYTES)
        cdef Py_ssize_t row
        if header[0] != view.kind or header[1] != view.scale:
            raise RowError(f"the batch's column is not of type {field.type}", None, field.name)
        if header[2] > ALL_OMITTED:
            malformed("a column's presence is unknown")
        view.omitted = header[2] == ALL_OMITTED
        if header[2] == STATES_FOLLOW:
            view.states = self.advance(self.rows)
            for row in range(self.rows):
                if view.states[row] > OMITTED:
                    malformed("a cell's state is unknown")
        if view.omitted:
            return 0
        if view.kind >= STRING:
            return self.read_texts(view)
        view.values = self.advance(self.rows * value_width(view.kind))
        return 0

    cdef int read_texts(self, View* view) except -1:
        cdef uint32_t end = 0, highest = 0
        cdef Py_ssize_t i
        view.distinct = load32(self.advance(4), 0)
        view.ends = self.advance(4 * <Py_ssize_t>view.distinct)
        for i in range(view.distinct):
            if load32(view.ends, i) <= end:
                malformed("a dictionary's texts overlap")
            end = load32(view.ends, i)
        view.texts = <const char*>self.advance(end)
        cdef int width = code_width(view.distinct)
        view.values = self.advance(self.rows * width)
        for i in range(self.rows):
            highest = max(highest, code_at(view.values, width, i))
        if highest > view.distinct:
            malformed("a code is outside its dictionary")
        return 0


def decode(batch, tuple fields):
    """A column for each field. The batch must have passed `check`, or have come from `encode`."""
    cdef Parser parser = Parser(batch, fields)
    cdef View view
    cdef list columns = []
    for field in fields:
        parser.next_column(field, &view)
        columns.append(decode_column(&view, parser.rows))
    parser.finish()
    return columns


cdef Column decode_column(View* view, Py_ssize_t rows):
    if view.omitted:
        return filled_column(view.kind, view.scale, rows, OMITTED)
    cdef Column column = new_column(view.kind, view.scale, rows)
    cdef int64_t* cells = column.cells.low
    cdef Py_ssize_t row
    if view.kind >= STRING:
        decode_texts(view, rows, cells)
    elif view.kind == BOOL:
        for row in range(rows):
            cells[row] = view.values[row] != 0
    elif view.kind == INT:
        for row in range(rows):
            cells[row] = <int32_t>load32(view.values, row)
    else:
        memcpy(cells, view.values, rows * 8)
        if view.kind == WIDE_DECIMAL:
            memcpy(column.cells.high, view.values + rows * 8, rows * 8)
    if view.states:
        column.allow_nulls()
        memcpy(column.cells.states, view.states, rows)
        for row in range(rows):
            if view.states[row] != PRESENT:
                clear_cell(&column.cells, row)
    return column


cdef int decode_texts(View* view, Py_ssize_t rows, int64_t* cells) except -1:
    cdef Column dictionary = new_column(BLOB, 0, <Py_ssize_t>view.distinct + 1)
    cdef int64_t* entries = dictionary.cells.low
    cdef uint32_t start = 0, end
    cdef Py_ssize_t i
    cdef int width = code_width(view.distinct)
    for i in range(view.distinct):
        end = load32(view.ends, i)
        entries[i + 1] = intern(view.texts + start, end - start)
        start = end
    for i in range(rows):
        cells[i] = entries[code_at(view.values, width, i)]
        retain(cells[i])
    return 0


def check(batch, tuple fields, tuple key not None, time_column):
    """Raises RowError unless every follower can decode the batch.

    Returns its row count and its least and greatest time. With no times, the least is above the greatest.
    """
    cdef Parser parser = Parser(batch, fields)
    cdef View view
    cdef Py_ssize_t row, index
    cdef int64_t least = INT64_MAX, greatest = INT64_MIN
    for index, field in enumerate(fields):
        parser.next_column(field, &view)
        if index in key and (view.omitted or view.states):
            for row in range(parser.rows):
                if view.omitted or view.states[row] != PRESENT:
                    raise RowError("a key cannot be null or missing", row, field.name)
        if view.omitted:
            continue
        if view.kind == STRING:
            check_utf8(&view, field)
        elif view.kind >= LIST:
            check_packed(&view, parser.rows, field)
        elif view.kind == DECIMAL or view.kind == WIDE_DECIMAL:
            check_digits(&view, parser.rows, field)
        elif index == time_column and value_width(view.kind) == 8 and view.kind < STRING:
            for row in range(parser.rows):
                if not view.states or view.states[row] == PRESENT:
                    least = min(least, load64(view.values, row))
                    greatest = max(greatest, load64(view.values, row))
    parser.finish()
    return parser.rows, least, greatest


cdef int check_utf8(View* view, field) except -1:
    cdef uint8_t bits = 0
    cdef Py_ssize_t i
    for i in range(load32(view.ends, view.distinct - 1) if view.distinct else 0):
        bits |= <uint8_t>view.texts[i]
    if bits & 0x80:
        try:
            for i in range(view.distinct):
                entry_of(view, i).decode("utf-8")
        except UnicodeDecodeError:
            raise RowError("a string is not UTF-8", None, field.name) from None
    return 0


cdef int check_packed(View* view, Py_ssize_t rows, field) except -1:
    cdef Py_ssize_t i
    try:
        for i in range(view.distinct):
            check_nested(entry_of(view, i), field.type)
        for i in range(rows):
            if code_at(view.values, code_width(view.distinct), i) == 0 and not (view.states and view.states[i]):
                check_nested(b"", field.type)
    except ValueError as error:
        raise RowError(str(error), None, field.name) from None
    return 0


cdef int check_digits(View* view, Py_ssize_t rows, field) except -1:
    cdef int128 value, limit = power_of_ten(18 if view.kind == DECIMAL else 38)
    cdef Py_ssize_t row
    for row in range(rows):
        value = load64(view.values, row)
        if view.kind == WIDE_DECIMAL:
            value = <int128>(<uint128><uint64_t>load64(view.values, rows + row) << 64 | <uint64_t>value)
        if not -limit < value < limit:
            raise RowError(f"the value has too many digits for {field.type}", row, field.name)
    return 0


def mentions(batch, tuple fields, Py_ssize_t column, wanted):
    """Whether a string column's dictionary holds any of these encoded strings."""
    cdef Parser parser = Parser(batch, fields)
    cdef View view
    cdef Py_ssize_t i
    if not 0 <= column < len(fields):
        raise IndexError(column)
    for i in range(column + 1):
        parser.next_column(fields[i], &view)
    if view.omitted or view.kind != STRING:
        return False
    for i in range(view.distinct):
        if entry_of(&view, i) in wanted:
            return True
    return b"" in wanted
