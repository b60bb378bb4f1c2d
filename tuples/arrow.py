"""Columns to and from Arrow, which is also the way to and from pandas and polars."""

from typing import Any

import numpy as np
import pyarrow as pa

from tickplant.tuples import convert
from tickplant.tuples.column import Column
from tickplant.tuples.types import DECIMAL_DIGITS, WIDE_DECIMAL_DIGITS, Field, Kind, Type

_PLAIN_TYPES = {
    Kind.BOOL: pa.bool_(),
    Kind.INT: pa.int32(),
    Kind.LONG: pa.int64(),
    Kind.DOUBLE: pa.float64(),
    Kind.TIMESTAMP: pa.timestamp("ns", "UTC"),
    Kind.STRING: pa.large_string(),
    Kind.BLOB: pa.large_binary(),
}


def arrow_type(type_: Type) -> pa.DataType:
    if type_.is_decimal:
        return pa.decimal128(DECIMAL_DIGITS if type_.kind is Kind.DECIMAL else WIDE_DECIMAL_DIGITS, type_.scale)
    if type_.kind is Kind.LIST:
        return pa.list_(arrow_type(type_.members[0].type))
    if type_.kind is Kind.TUPLE:
        return pa.struct([(member.name, arrow_type(member.type)) for member in type_.members])
    return _PLAIN_TYPES[type_.kind]


def to_table(columns: list[Column], fields: tuple[Field, ...]) -> pa.Table:
    arrays = [_to_array(column, field.type) for column, field in zip(columns, fields, strict=True)]
    return pa.Table.from_arrays(arrays, names=[field.name for field in fields])


def from_array(array: Any, field: Field) -> Column:
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if len(array) and _casts_without_reinterpreting(array.type, field.type):
        try:
            return _from_exact_array(array.cast(arrow_type(field.type)), field.type)
        except pa.ArrowInvalid:
            pass  # Going value by value finds the row to blame.
    if pa.types.is_timestamp(array.type):
        return convert.from_values(array.to_numpy(zero_copy_only=False), field)
    return convert.from_values(array.to_pylist(), field)


def _casts_without_reinterpreting(source: pa.DataType, target: Type) -> bool:
    """Arrow would also cast text to numbers and numbers to text, which rows given as dicts are not allowed."""
    kinds = pa.types
    match target.kind:
        case Kind.BOOL:
            return bool(kinds.is_boolean(source))
        case Kind.INT | Kind.LONG:
            return bool(kinds.is_integer(source))
        case Kind.DOUBLE:
            return bool(kinds.is_floating(source) or kinds.is_integer(source))
        case Kind.DECIMAL | Kind.WIDE_DECIMAL:
            return bool(kinds.is_decimal(source))
        case Kind.TIMESTAMP:
            return bool(kinds.is_timestamp(source) or kinds.is_date(source) or kinds.is_int64(source))
        case Kind.STRING:
            return source in (pa.string(), pa.large_string(), pa.string_view())
        case Kind.BLOB:
            return source in (pa.binary(), pa.large_binary(), pa.binary_view())
    return False


def _from_exact_array(array: pa.Array, type_: Type) -> Column:
    nulls = array.is_null().to_numpy(zero_copy_only=False).view(np.uint8) if array.null_count else None
    if type_.kind in (Kind.BOOL, Kind.INT):
        array = array.cast(pa.int64())
    start, stop = array.offset, array.offset + len(array)
    words = np.frombuffer(array.buffers()[1], np.int64, array.buffers()[1].size // 8)
    if type_.kind in (Kind.STRING, Kind.BLOB):
        data = np.frombuffer(array.buffers()[2] or b"", np.int8)
        return convert.from_texts(words[start : stop + 1], data, nulls, type_)
    if type_.is_decimal:
        both_words = words[2 * start : 2 * stop]
        return convert.from_buffer(both_words[::2].copy() if type_.kind is Kind.DECIMAL else both_words, nulls, type_)
    return convert.from_buffer(words[start:stop], nulls, type_)


def _to_array(column: Column, type_: Type) -> pa.Array:
    target = arrow_type(type_)
    if type_.is_nested:
        return pa.array(convert.to_values(column, type_), target)
    states = column.states()
    validity = None if states is None else np.packbits(np.frombuffer(states, np.uint8) == 0, bitorder="little")
    buffers: list[Any]
    if type_.kind in (Kind.STRING, Kind.BLOB):
        buffers = list(convert.to_texts(column))
    else:
        words = np.frombuffer(convert.to_buffer(column), np.int64)
        match type_.kind:
            case Kind.BOOL:
                buffers = [np.packbits(words != 0, bitorder="little")]
            case Kind.INT:
                buffers = [words.astype(np.int32)]
            case Kind.DECIMAL:
                buffers = [np.column_stack([words, words >> 63]).ravel()]
            case _:
                buffers = [words]
    wrapped = [None if buffer is None else pa.py_buffer(buffer) for buffer in (validity, *buffers)]
    return pa.Array.from_buffers(target, column.size, wrapped)


def to_pandas(table: pa.Table) -> Any:
    import pandas as pd

    nullable = {pa.bool_(): pd.BooleanDtype(), pa.int32(): pd.Int32Dtype(), pa.int64(): pd.Int64Dtype()}
    series = {
        name: column.to_pandas(types_mapper=nullable.get if column.null_count else None, integer_object_nulls=True)
        for name, column in zip(table.column_names, table.columns, strict=True)
    }
    return pd.DataFrame(series, copy=False)
