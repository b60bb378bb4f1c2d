"""Columns to and from Python values and flat buffers."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.dict cimport PyDict_GetItemWithError
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.object cimport PyObject
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport INT32_MAX, INT32_MIN, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from tickplant.tuples.column cimport (
    BLOB, BOOL, DECIMAL, DOUBLE, INT, IS_NULL, LONG, OMITTED, PRESENT, STRING, TIMESTAMP, WIDE_DECIMAL,
    Column, Indices, clear_cell, double_at, int128, new_column, new_indices, power_of_ten, set_wide, state_at,
)
from tickplant.tuples.encoding cimport batch_size, weigh
from tickplant.tuples.text cimport intern, text_data, text_size, text_to_str

from collections.abc import Mapping

from tickplant.tuples.errors import RowError, suggest
from tickplant.tuples.values import to_cell, unpack_nested, unscale


def from_rows(list rows not None, tuple fields not None, passed_over=()):
    """Rows are dicts, which may omit fields and have the names in `passed_over`, or sequences with a value for each."""
    cdef tuple fixed = tuple(rows)
    cdef list columns = [new_column(field.type.kind, field.type.scale, len(fixed)) for field in fields]
    fill(columns, 0, fixed, fields, passed_over)
    return columns


def append_rows(list columns not None, list rows not None, tuple fields not None, tuple key not None, Py_ssize_t room):
    """Adds rows to a batch of these fields, and returns their weight.

    If one is bad or has no key, or they weigh more than the room, it adds none and returns None.
    """
    cdef tuple fixed = tuple(rows)
    cdef Py_ssize_t row, weight = -1, start = batch_size(columns), stop = start + len(fixed)
    cdef Column column
    if len(columns) != len(fields):
        return None
    try:
        for column in columns:
            column.cover(stop)
        fill(columns, start, fixed, fields, ())
        for index in key:
            column = columns[index]
            for row in range(start, stop if column.cells.states else start):
                if column.cells.states[row] != PRESENT:
                    return None
        weight = weigh(columns, start, stop)
    except RowError:
        pass
    finally:
        if not 0 <= weight <= room:
            for column in columns:
                for row in range(start, column.size):
                    clear_cell(&column.cells, row)
                column.size = start
    return weight if 0 <= weight <= room else None


cdef int fill(list columns, Py_ssize_t start, tuple rows, tuple fields, passed_over) except -1:
    cdef Py_ssize_t row, index, found, width = len(fields)
    cdef list names = None
    cdef PyObject* value
    cdef set known = None
    for row in range(start, start + len(rows)):
        given = rows[row - start]
        if type(given) is not dict and type(given) is not tuple:
            given = plain_row(given, row)
        if type(given) is tuple:
            if len(<tuple>given) != width:
                listed = ", ".join([field.name for field in fields])
                raise RowError(f"expected {width} values ({listed}), got {len(given)}", row)
            for index in range(width):
                store(<Column>columns[index], row, (<tuple>given)[index], fields[index])
            continue
        found, names = 0, names or [field.name for field in fields]
        for index in range(width):
            value = PyDict_GetItemWithError(given, names[index])
            if value:
                found += 1
                store(<Column>columns[index], row, <object>value, fields[index])
            else:
                (<Column>columns[index]).set_state(row, OMITTED)
        if found != len(<dict>given):
            known = known or {*names, *passed_over}
            for name in given:
                if name not in known:
                    raise RowError(f"there is no such column{suggest(name, names)}", row, name)
    return 0


cdef object plain_row(given, Py_ssize_t row):
    if isinstance(given, Mapping):
        return dict(given)
    if isinstance(given, (tuple, list)):
        return tuple([value for value in given])
    raise RowError(f"a row is a dict or a tuple, not {type(given).__name__}", row)


def from_values(values, field):
    cdef tuple fixed = tuple(values)
    cdef Column column = new_column(field.type.kind, field.type.scale, len(fixed))
    cdef Py_ssize_t row
    for row in range(len(fixed)):
        store(column, row, fixed[row], field)
    return column


cdef int store(Column column, Py_ssize_t row, value, field) except -1:
    try:
        if not store_common(column, row, value):
            store_cell(column, row, to_cell(value, field.type))
    except ValueError as error:
        raise RowError(str(error), row, field.name) from None
    return 0


cdef inline bint store_common(Column column, Py_ssize_t row, value) except -1:
    cdef int overflowed = 0
    cdef int64_t number
    cdef Py_ssize_t size
    cdef const char* data
    if type(value) is float and column.kind == DOUBLE:
        (<double*>column.cells.low)[row] = <double>value
    elif type(value) is str and column.kind == STRING:
        data = PyUnicode_AsUTF8AndSize(value, &size)
        column.cells.low[row] = intern(data, size)
    elif type(value) is int and column.kind in (INT, LONG, TIMESTAMP):
        number = PyLong_AsLongLongAndOverflow(value, &overflowed)
        if overflowed or (column.kind == INT and not INT32_MIN <= number <= INT32_MAX):
            return False
        column.cells.low[row] = number
    elif type(value) is bool and column.kind == BOOL:
        column.cells.low[row] = value is True
    elif value is None:
        column.set_state(row, IS_NULL)
    else:
        return False
    return True


cdef int store_cell(Column column, Py_ssize_t row, cell) except -1:
    if cell is None:
        column.set_state(row, IS_NULL)
    elif column.cells.is_text:
        column.cells.low[row] = intern(<bytes?>cell, len(cell))
    elif column.kind == DOUBLE:
        (<double*>column.cells.low)[row] = cell
    elif column.kind == WIDE_DECIMAL:
        column.cells.low[row] = <int64_t><uint64_t>(cell & 0xFFFFFFFFFFFFFFFF)
        column.cells.high[row] = cell >> 64
    else:
        column.cells.low[row] = cell
    return 0


def from_buffer(const int64_t[::1] words not None, const uint8_t[::1] nulls, type_):
    """Cells that are already in range: a word each, or for a wide decimal its low word and then its high."""
    cdef bint wide = type_.kind == WIDE_DECIMAL
    cdef Py_ssize_t row
    if type_.kind >= STRING:
        raise TypeError(f"{type_} is not held in words")
    cdef Column column = new_column(type_.kind, type_.scale, words.shape[0] // (1 + wide))
    if wide:
        for row in range(column.size):
            column.cells.low[row], column.cells.high[row] = words[2 * row], words[2 * row + 1]
    elif column.size:
        memcpy(column.cells.low, &words[0], column.size * 8)
    return with_nulls(column, nulls)


def from_texts(const int64_t[::1] offsets not None, const char[::1] data not None, const uint8_t[::1] nulls, type_):
    """Strings or blobs laid end to end, as Arrow holds them."""
    cdef Py_ssize_t row
    if type_.kind not in (STRING, BLOB):
        raise TypeError(f"{type_} is not held as plain text")
    cdef Column column = new_column(type_.kind, 0, max(offsets.shape[0] - 1, 0))
    for row in range(column.size):
        if not 0 <= offsets[row] <= offsets[row + 1] <= data.shape[0]:
            raise ValueError("an offset lies outside the data")
        if offsets[row] < offsets[row + 1]:
            column.cells.low[row] = intern(&data[offsets[row]], offsets[row + 1] - offsets[row])
    return with_nulls(column, nulls)


def spell_out(Column dictionary not None, Column codes not None):
    """The entry for each code. A null code gives a null."""
    cdef Indices entries = new_indices(codes.size)
    cdef Py_ssize_t row
    for row in range(codes.size):
        if not 0 <= codes.cells.low[row] < dictionary.size:
            raise ValueError("a code lies outside its dictionary")
        entries.items[row] = codes.cells.low[row]
    entries.size = codes.size
    return with_nulls(dictionary.take(entries), codes.states())


cdef Column with_nulls(Column column, const uint8_t[::1] nulls):
    cdef Py_ssize_t row
    if nulls is not None:
        for row in range(min(column.size, nulls.shape[0])):
            if nulls[row]:
                column.set_state(row, IS_NULL)
    return column


def omit(Column column not None, const uint8_t[::1] is_omitted not None):
    cdef Py_ssize_t row
    for row in range(min(column.size, is_omitted.shape[0])):
        if is_omitted[row]:
            column.set_state(row, OMITTED)


def widen(Column column not None, type_):
    """The same cells in a type that `holds` the column's."""
    cdef int kind = type_.kind, places = type_.scale - column.scale
    if kind == column.kind and places == 0:
        return column
    if not (
        (column.kind == INT and kind in (LONG, DOUBLE))
        or (column.kind == DECIMAL and kind == WIDE_DECIMAL and 0 <= places <= 20)
    ):
        raise TypeError(f"the column cannot be widened to {type_}")
    cdef Column wider = new_column(kind, type_.scale, column.size)
    cdef int128 factor = power_of_ten(places)
    cdef Py_ssize_t row
    for row in range(column.size):
        if kind == DOUBLE:
            (<double*>wider.cells.low)[row] = column.cells.low[row]
        else:
            set_wide(&wider.cells, row, column.cells.low[row] * factor)
    if column.cells.states:
        wider.allow_nulls()
        memcpy(wider.cells.states, column.cells.states, column.size)
    return wider


def to_buffer(Column column not None):
    """The inverse of `from_buffer`."""
    cdef Py_ssize_t row
    if column.cells.is_text:
        raise TypeError("texts are not held in words")
    if not column.cells.high:
        return PyBytes_FromStringAndSize(<char*>column.cells.low, column.size * 8)
    cdef bytes buffer = PyBytes_FromStringAndSize(NULL, column.size * 16)
    cdef int64_t* words = <int64_t*>PyBytes_AS_STRING(buffer)
    for row in range(column.size):
        words[2 * row], words[2 * row + 1] = column.cells.low[row], column.cells.high[row]
    return buffer


def to_texts(Column column not None):
    """The inverse of `from_texts`: the offsets, and the data."""
    cdef Py_ssize_t row
    if not column.cells.is_text:
        raise TypeError("the column does not hold texts")
    cdef bytes packed_offsets = PyBytes_FromStringAndSize(NULL, (column.size + 1) * 8)
    cdef int64_t* offsets = <int64_t*>PyBytes_AS_STRING(packed_offsets)
    offsets[0] = 0
    for row in range(column.size):
        offsets[row + 1] = offsets[row] + text_size(column.cells.low[row])
    cdef bytes data = PyBytes_FromStringAndSize(NULL, offsets[column.size])
    cdef char* out = PyBytes_AS_STRING(data)
    for row in range(column.size):
        memcpy(out + offsets[row], text_data(column.cells.low[row]), offsets[row + 1] - offsets[row])
    return packed_offsets, data


def to_values(Column column not None, type_):
    cdef Py_ssize_t row
    return [value_at(column, row, type_) for row in range(column.size)]


def to_dicts(list columns not None, tuple fields not None, bint sparse=False):
    """If sparse, a field that a published row omitted is missing from its dict. Otherwise it is null."""
    cdef Py_ssize_t row
    cdef Column column
    cdef list rows = [{} for row in range((<Column?>columns[0]).size if columns else 0)]
    for column, field in zip(columns, fields, strict=True):
        name, type_ = field.name, field.type
        for row in range(min(column.size, len(rows))):
            if not sparse or state_at(&column.cells, row) != OMITTED:
                (<dict>rows[row])[name] = value_at(column, row, type_)
    return rows


cdef object value_at(Column column, Py_ssize_t row, type_):
    cdef int64_t cell = column.cells.low[row]
    if state_at(&column.cells, row) != PRESENT:
        return None
    if column.kind == DOUBLE:
        return double_at(&column.cells, row)
    if column.kind == STRING:
        return text_to_str(cell)
    if column.kind == BOOL:
        return cell != 0
    if column.kind == DECIMAL:
        return unscale(cell, column.scale)
    if column.kind == WIDE_DECIMAL:
        return unscale((<object>column.cells.high[row] << 64) + <object><uint64_t>cell, column.scale)
    if not column.cells.is_text:
        return cell
    cdef bytes data = text_data(cell)[:text_size(cell)]
    return data if column.kind == BLOB else unpack_nested(data, type_)
