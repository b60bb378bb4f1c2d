"""Columns to the bytes of a batch, as it travels and as it is stored. docs/architecture.md gives the layout."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from tickplant.tuples.column cimport OMITTED, PRESENT, Column, Indices, new_indices
from tickplant.tuples.text cimport Text, text_size

from tickplant.tuples import limits

cdef Py_ssize_t PAGE_BYTES = limits.PAGE_BYTES
# The most that a cell takes besides its text: its state, then a value or a dictionary's code and end.
cdef Py_ssize_t CELL_BYTES = 9
cdef uint64_t numbering = 0


cpdef bytes encode(list columns, Py_ssize_t start=0, Py_ssize_t stop=-1):
    cdef Py_ssize_t size = batch_size(columns)
    if stop < 0:
        stop = size
    if not 0 <= start <= stop <= size:
        raise IndexError(f"rows {start} to {stop} of {size}")
    cdef Part part
    cdef list parts = [part_of(<Column>column, start, stop - start) for column in columns]
    cdef Py_ssize_t length = BATCH_HEADER_BYTES
    for part in parts:
        length += part.length
    cdef bytes encoded = PyBytes_FromStringAndSize(NULL, length)
    cdef uint32_t[2] header = [COLUMNAR_LAYOUT | len(columns) << 16, stop - start]
    cdef char* out = append(PyBytes_AS_STRING(encoded), header, BATCH_HEADER_BYTES)
    for part in parts:
        write_part(part, out)
        out += part.length
    return encoded


cpdef Py_ssize_t weigh(list columns, Py_ssize_t start=0, Py_ssize_t stop=-1) except -1:
    """No fewer than the bytes that these rows take when encoded, headers aside."""
    cdef Py_ssize_t row, weight = 0, size = batch_size(columns)
    cdef Column column
    start, stop = max(start, 0), size if stop < 0 else min(stop, size)
    for column in columns:
        weight += (stop - start) * (CELL_BYTES + 8 if column.cells.high else CELL_BYTES)
        if column.cells.is_text:
            for row in range(start, stop):
                weight += text_size(column.cells.low[row])
    return weight


cpdef Py_ssize_t page_end(list columns, Py_ssize_t start) except -1:
    """Where to cut so that the rows from `start` fill at most a page. A row larger than that goes alone."""
    cdef Py_ssize_t weight, count = min(batch_size(columns) - start, PAGE_BYTES // (CELL_BYTES * max(len(columns), 1)))
    while count > 1:
        weight = weigh(columns, start, start + count)
        if weight <= PAGE_BYTES:
            break
        count = max(count * 9 // 10 * PAGE_BYTES // weight, count // 8, 1)
    return start + count


cdef Py_ssize_t batch_size(list columns) except -1:
    cdef Py_ssize_t size = (<Column?>columns[0]).size if columns else 0
    for column in columns:
        if not isinstance(column, Column) or (<Column>column).size != size:
            raise ValueError("a batch is a list of columns of one size")
    return size


@cython.final
@cython.no_gc
@cython.freelist(32)
cdef class Part:
    """Some rows of a column, measured, so that a batch can be written into one allocation."""

    cdef Column column
    cdef Py_ssize_t start, count, length
    cdef uint8_t presence
    # Texts go as a dictionary of the distinct ones, numbered from 1, and a code for each row. 0 is the empty text.
    cdef Indices codes, first_rows


cdef Part part_of(Column column, Py_ssize_t start, Py_ssize_t count):
    cdef Part part = Part.__new__(Part)
    part.column, part.start, part.count, part.presence = column, start, count, presence_of(column, start, count)
    part.length = COLUMN_HEADER_BYTES + count * (part.presence == STATES_FOLLOW)
    if part.presence != ALL_OMITTED:
        part.length += number_texts(part) if column.cells.is_text else count * value_width(column.kind)
    return part


cdef uint8_t presence_of(Column column, Py_ssize_t start, Py_ssize_t count) noexcept:
    cdef Py_ssize_t row
    cdef uint8_t any_state = PRESENT, every_state = OMITTED
    if not column.cells.states:
        return ALL_PRESENT
    for row in range(start, start + count):
        any_state |= column.cells.states[row]
        every_state &= column.cells.states[row]
    return ALL_PRESENT if any_state == PRESENT else ALL_OMITTED if every_state == OMITTED else STATES_FOLLOW


cdef Py_ssize_t number_texts(Part part) except -1:
    """Returns the bytes that the dictionary and the codes take."""
    global numbering
    part.codes, part.first_rows = new_indices(part.count), new_indices(part.count)
    numbering += 1
    cdef const int64_t* cells = part.column.cells.low + part.start
    cdef uint32_t* codes = part.codes.items
    cdef uint32_t* first_rows = part.first_rows.items
    cdef Py_ssize_t row, text_bytes = 0
    cdef uint32_t distinct = 0
    cdef uint64_t this_numbering = numbering
    cdef Text* text
    for row in range(part.count):
        text = <Text*>cells[row]
        if text and text.numbered_in != this_numbering:
            first_rows[distinct] = row
            distinct += 1
            text.numbered_in, text.number = this_numbering, distinct
            text_bytes += text.size
        codes[row] = text.number if text else 0
    if text_bytes >> 31:
        raise MemoryError("a batch holds more than 2 GiB of text")
    part.first_rows.size = distinct
    return 4 + 4 * <Py_ssize_t>distinct + text_bytes + part.count * code_width(distinct)


cdef inline char* append(char* out, const void* source, size_t size) noexcept:
    memcpy(out, source, size)
    return out + size


cdef void write_part(Part part, char* out) noexcept:
    cdef Column column = part.column
    cdef const int64_t* cells = column.cells.low + part.start
    cdef Py_ssize_t row, count = part.count
    cdef uint8_t[3] header = [column.kind, column.scale, part.presence]
    out = append(out, header, COLUMN_HEADER_BYTES)
    if part.presence == ALL_OMITTED:
        return
    if part.presence == STATES_FOLLOW:
        out = append(out, column.cells.states + part.start, count)
    if column.cells.is_text:
        write_texts(part, out)
    elif column.kind == BOOL:
        for row in range(count):
            out[row] = <char>cells[row]
    elif column.kind == INT:
        for row in range(count):
            memcpy(out + 4 * row, cells + row, 4)
    else:
        out = append(out, cells, count * 8)
        if column.kind == WIDE_DECIMAL:
            memcpy(out, column.cells.high + part.start, count * 8)


cdef void write_texts(Part part, char* out) noexcept:
    cdef const int64_t* cells = part.column.cells.low + part.start
    cdef const uint32_t* codes = part.codes.items
    cdef uint32_t distinct = part.first_rows.size, end = 0
    cdef Py_ssize_t row, entry, count = part.count
    cdef char* ends = append(out, &distinct, 4)
    cdef Text* text
    out = ends + 4 * <Py_ssize_t>distinct
    for entry in range(distinct):
        text = <Text*>cells[part.first_rows.items[entry]]
        out, end = append(out, text.data, text.size), end + text.size
        memcpy(ends + 4 * entry, &end, 4)
    if code_width(distinct) == 1:
        for row in range(count):
            out[row] = <char>codes[row]
    elif code_width(distinct) == 2:
        for row in range(count):
            memcpy(out + 2 * row, codes + row, 2)
    else:
        memcpy(out, codes, count * 4)
