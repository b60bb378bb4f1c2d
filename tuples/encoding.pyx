"""Columns to the bytes of a batch, as it travels and as it is stored. docs/architecture.md gives the layout."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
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
    cdef uint32_t[2] header = [COLUMNAR_LAYOUT | len(columns) << 16, stop - start]
    cdef list parts = [PyBytes_FromStringAndSize(<char*>header, BATCH_HEADER_BYTES)]
    for column in columns:
        encode_column(<Column>column, start, stop - start, parts)
    return b"".join(parts)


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


cdef int encode_column(Column column, Py_ssize_t start, Py_ssize_t count, list parts) except -1:
    cdef uint8_t[3] header = [column.kind, column.scale, presence_of(column, start, count)]
    parts.append(PyBytes_FromStringAndSize(<char*>header, COLUMN_HEADER_BYTES))
    if header[2] == STATES_FOLLOW:
        parts.append(PyBytes_FromStringAndSize(<char*>column.cells.states + start, count))
    if header[2] != ALL_OMITTED:
        parts.append(encode_texts(column, start, count) if column.cells.is_text else encode_values(column, start, count))
    return 0


cdef uint8_t presence_of(Column column, Py_ssize_t start, Py_ssize_t count) noexcept:
    cdef Py_ssize_t row
    cdef uint8_t any_state = PRESENT, every_state = OMITTED
    if not column.cells.states:
        return ALL_PRESENT
    for row in range(start, start + count):
        any_state |= column.cells.states[row]
        every_state &= column.cells.states[row]
    return ALL_PRESENT if any_state == PRESENT else ALL_OMITTED if every_state == OMITTED else STATES_FOLLOW


cdef bytes encode_values(Column column, Py_ssize_t start, Py_ssize_t count):
    cdef bytes encoded = PyBytes_FromStringAndSize(NULL, count * value_width(column.kind))
    cdef char* out = PyBytes_AS_STRING(encoded)
    cdef const int64_t* cells = column.cells.low + start
    cdef Py_ssize_t row
    if column.kind == BOOL:
        for row in range(count):
            out[row] = <char>cells[row]
    elif column.kind == INT:
        for row in range(count):
            (<int32_t*>out)[row] = <int32_t>cells[row]
    else:
        memcpy(out, cells, count * 8)
        if column.kind == WIDE_DECIMAL:
            memcpy(out + count * 8, column.cells.high + start, count * 8)
    return encoded


cdef bytes encode_texts(Column column, Py_ssize_t start, Py_ssize_t count):
    """A dictionary of the distinct texts, numbered from 1, and a code for each row. Code 0 is the empty text."""
    global numbering
    cdef Indices codes = new_indices(count), first_rows = new_indices(count)
    cdef const int64_t* cells = column.cells.low + start
    cdef Py_ssize_t row, entry, text_bytes = 0
    cdef uint32_t distinct = 0, end = 0
    cdef Text* text
    numbering += 1
    for row in range(count):
        text = <Text*>cells[row]
        if text and text.numbered_in != numbering:
            first_rows.items[distinct] = row
            distinct += 1
            text.numbered_in, text.number = numbering, distinct
            text_bytes += text.size
        codes.items[row] = text.number if text else 0
    if text_bytes >> 31:
        raise MemoryError("a batch holds more than 2 GiB of text")

    cdef int width = code_width(distinct)
    cdef bytes encoded = PyBytes_FromStringAndSize(NULL, 4 + 4 * distinct + text_bytes + count * width)
    cdef char* out = PyBytes_AS_STRING(encoded)
    cdef char* texts = out + 4 + 4 * distinct
    memcpy(out, &distinct, 4)
    for entry in range(distinct):
        text = <Text*>cells[first_rows.items[entry]]
        memcpy(texts + end, text.data, text.size)
        end += text.size
        memcpy(out + 4 + 4 * entry, &end, 4)
    out = texts + text_bytes
    if width == 1:
        for row in range(count):
            out[row] = <char>codes.items[row]
    elif width == 2:
        for row in range(count):
            memcpy(out + 2 * row, codes.items + row, 2)
    else:
        memcpy(out, codes.items, count * 4)
    return encoded
