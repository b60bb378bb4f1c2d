"""Columns to and from Arrow, which is also the way to and from pandas and polars.

values.py has the rules for what a type accepts. Here whole arrays are cast only where that gives the same result, and
the rest goes value by value, which also finds the row to blame.
"""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tickplant.tuples import convert, nested
from tickplant.tuples.column import Column
from tickplant.tuples.errors import DefinitionError, RowError
from tickplant.tuples.types import (
    BLOB,
    BOOL,
    DECIMAL_DIGITS,
    DOUBLE,
    INT,
    LONG,
    STRING,
    TIMESTAMP,
    WIDE_DECIMAL_DIGITS,
    Field,
    Kind,
    Type,
    decimal_type,
    list_of,
)

_PLAIN_TYPES = {
    Kind.BOOL: pa.bool_(),
    Kind.INT: pa.int32(),
    Kind.LONG: pa.int64(),
    Kind.DOUBLE: pa.float64(),
    Kind.TIMESTAMP: pa.timestamp("ns", "UTC"),
    Kind.STRING: pa.large_string(),
    Kind.BLOB: pa.large_binary(),
}
# A cast takes longer than reading a thousand rows, even if it changes nothing.
_READ_AS_THEY_LIE = {
    Kind.LONG: (pa.int64(),),
    Kind.DOUBLE: (pa.float64(),),
    Kind.TIMESTAMP: (pa.timestamp("ns", "UTC"), pa.timestamp("ns"), pa.int64()),
    Kind.STRING: (pa.string(), pa.large_string()),
}
_SHORT_OFFSETS = pa.string()
_TEXTS = (pa.string(), pa.large_string(), pa.string_view())
_BINARIES = (pa.binary(), pa.large_binary(), pa.binary_view())
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)
_is = pa.types


def arrow_type(type_: Type) -> pa.DataType:
    if type_.is_decimal:
        return pa.decimal128(_digits(type_), type_.scale)
    if type_.kind is Kind.LIST:
        return pa.list_(arrow_type(type_.members[0].type))
    if type_.kind is Kind.TUPLE:
        return pa.struct([(member.name, arrow_type(member.type)) for member in type_.members])
    return _PLAIN_TYPES[type_.kind]


def type_of(source: pa.DataType) -> Type:
    """The type of a new field for such values."""
    if _is.is_dictionary(source):
        return type_of(source.value_type)
    if _is.is_integer(source):
        return INT if source.bit_width <= 16 or _is.is_int32(source) else LONG
    if _is.is_decimal(source):
        return decimal_type(source.scale, source.precision)
    if isinstance(source, _LISTS) and not _is.is_map(source):
        return list_of(type_of(source.value_type))
    if _is.is_struct(source) and source.num_fields:
        return Type(Kind.TUPLE, members=tuple(Field(member.name, type_of(member.type)) for member in source))
    for type_, holds in (
        (BOOL, _is.is_boolean(source)),
        (DOUBLE, _is.is_floating(source)),
        (TIMESTAMP, _is.is_timestamp(source) or _is.is_date(source)),
        (STRING, source in _TEXTS or _is.is_null(source)),
        (BLOB, source in _BINARIES or _is.is_fixed_size_binary(source)),
    ):
        if holds:
            return type_
    raise DefinitionError(f"no type holds Arrow's {source}")


def plain_array(array: Any) -> pa.Array:
    """In one chunk, with its values spelled out."""
    if isinstance(array, pa.ChunkedArray):
        chunks = [plain_array(chunk) for chunk in array.chunks or [pa.nulls(0, array.type)]]
        return chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks)
    if isinstance(array, pa.ExtensionArray):
        return array.storage.cast(pa.bool_()) if array.type.extension_name == "arrow.bool8" else array.storage
    if _is.is_dictionary(array.type):
        words = array.dictionary
        return (words.cast(pa.large_string()) if words.type == pa.string_view() else words).take(array.indices)
    return pc.run_end_decode(array) if _is.is_run_end_encoded(array.type) else array


def from_array(array: Any, field: Field) -> Column:
    type_ = field.type
    if isinstance(array, pa.ChunkedArray) and array.num_chunks == 1:
        array = array.chunk(0)
    if isinstance(array, pa.Array) and array.null_count < len(array):
        if array.type in _READ_AS_THEY_LIE.get(type_.kind, ()):
            return _from_exact_array(array, type_)
        if type_.kind is Kind.STRING and _is_short_dictionary(array):
            codes = array.indices.cast(pa.int64())
            return convert.spell_out(_from_exact_array(array.dictionary, type_), _from_exact_array(codes, LONG))
    array = plain_array(array)
    if array.null_count == len(array):
        return convert.from_values([None] * len(array), field)
    if type_.kind is Kind.LIST and isinstance(array.type, _LISTS) and not _is.is_map(array.type):
        return _from_lists(array, field)
    if type_.kind is Kind.TUPLE and _is.is_struct(array.type):
        members = dict(zip((member.name for member in array.type), array.flatten(), strict=True))
        if members.keys() <= {member.name for member in type_.members}:
            return _from_structs(array, members, field)
    if type_.kind is Kind.DECIMAL and _is.is_floating(array.type):
        return _from_floats(array, field)
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        if (exact := _cast(array, type_)) is not None:
            return _from_exact_array(exact, type_)
    if _is.is_timestamp(array.type) or _is.is_date(array.type) or _is.is_duration(array.type):
        return convert.from_values(array.to_numpy(zero_copy_only=False), field)
    return convert.from_values(array.to_pylist(), field)


def _is_short_dictionary(array: pa.Array) -> bool:
    """A slice of a categorical column keeps the whole dictionary, which may cost more to read than its rows."""
    if not isinstance(array, pa.DictionaryArray):
        return False
    return array.type.value_type in _READ_AS_THEY_LIE[Kind.STRING] and len(array.dictionary) <= len(array)


def _cast(array: pa.Array, type_: Type) -> pa.Array | None:
    """None where Arrow would reinterpret or round. It would cast text to numbers, and nearly anything to a bool."""
    source, target = array.type, arrow_type(type_)
    match type_.kind:
        case Kind.BOOL if _is.is_boolean(source):
            return array
        case Kind.INT | Kind.LONG if _is.is_integer(source) or _is.is_decimal(source):
            return array.cast(target)
        case Kind.INT | Kind.LONG if _is.is_floating(source):
            # pandas turns integers into floats when some are missing.
            return array.cast(target) if pc.max(pc.abs(array.cast(pa.float64()))).as_py() <= 2**53 else None
        case Kind.DOUBLE if _is.is_floating(source) or _is.is_integer(source):
            return array.cast(target)
        case Kind.DOUBLE if _is.is_decimal(source):
            # By way of text, which gives the nearest double. Arrow's own cast can be one off.
            return array.cast(pa.string()).cast(target)
        case Kind.DECIMAL | Kind.WIDE_DECIMAL if _is.is_integer(source):
            return _cast(array.cast(pa.decimal128(20, 0)), type_)
        case Kind.DECIMAL | Kind.WIDE_DECIMAL if _is.is_decimal(source):
            if source.precision - source.scale + type_.scale > WIDE_DECIMAL_DIGITS:
                return array.cast(pa.decimal256(76, type_.scale)).cast(target)
            return array.cast(target)
        case Kind.DECIMAL | Kind.WIDE_DECIMAL if source in _TEXTS:
            return _parse_decimals(array.cast(pa.string()), target)
        case Kind.TIMESTAMP if _is.is_date(source):
            return array.cast(pa.timestamp("ms")).cast(target)
        case Kind.TIMESTAMP if _is.is_timestamp(source):
            return array.cast(target)
        case Kind.TIMESTAMP if _is.is_integer(source):
            return array.cast(pa.int64()).cast(target)
        case Kind.TIMESTAMP if source in _TEXTS:
            texts = array.cast(pa.string())
            is_aware = pc.match_substring_regex(texts.drop_null()[:1], r":.*[-+Z]")[0].as_py()
            return texts.cast(target if is_aware else pa.timestamp("ns")).cast(target)
        case Kind.STRING if source in _TEXTS:
            return array.cast(target)
        case Kind.BLOB if source in _BINARIES or _is.is_fixed_size_binary(source):
            return array.cast(target)
    return None


def _parse_decimals(texts: pa.Array, target: pa.DataType) -> pa.Array | None:
    """Arrow's parser wraps round in silence when a number is longer than its integers."""
    length = pc.max(pc.binary_length(texts)).as_py() + target.scale
    if length > 76 or any(pc.any(pc.match_substring(texts, exponent)).as_py() for exponent in "eE"):
        return None
    return (texts if length <= WIDE_DECIMAL_DIGITS else texts.cast(pa.decimal256(76, target.scale))).cast(target)


def _from_floats(array: pa.Array, field: Field) -> Column:
    floats, unit = array.cast(pa.float64()).fill_null(0).to_numpy(), 10.0**field.type.scale
    with np.errstate(all="ignore"):
        scaled = np.rint(floats * unit)
        # Of numbers with up to 15 digits, only one rounds to a given double.
        is_sure = (np.abs(scaled) < 1e15) & (scaled / unit == floats)
    words, doubtful = np.where(is_sure, scaled, 0).astype(np.int64), np.flatnonzero(~is_sure)
    try:
        words[doubtful] = np.frombuffer(convert.to_buffer(convert.from_values(floats[doubtful].tolist(), field)), "i8")
    except RowError as error:
        raise RowError(error.reason, int(doubtful[error.row]), field.name) from None
    return convert.from_buffer(words, _nulls(array), field.type)


def _from_lists(array: pa.Array, field: Field) -> Column:
    offsets = np.concatenate([[0], np.cumsum(pc.list_value_length(array).fill_null(0).to_numpy(), dtype=np.int64)])
    try:
        items = from_array(array.flatten(), field.type.members[0])
    except RowError as error:
        raise RowError(error.reason, int(np.searchsorted(offsets, error.row or 0, "right")) - 1, field.name) from None
    return nested.pack([items], offsets, _nulls(array), field.type)


def _from_structs(array: pa.Array, members: dict[str, pa.Array], field: Field) -> Column:
    try:
        columns = [from_array(members.get(each.name, pa.nulls(len(array))), each) for each in field.type.members]
    except RowError as error:
        raise RowError(error.reason, error.row, field.name) from None
    return nested.pack(columns, np.arange(len(array) + 1, dtype=np.int64), _nulls(array), field.type)


def _from_exact_array(array: pa.Array, type_: Type) -> Column:
    nulls = _nulls(array)
    if type_.kind in (Kind.BOOL, Kind.INT):
        array = array.cast(pa.int64())
    start, stop, buffers = array.offset, array.offset + len(array), array.buffers()
    if type_.kind in (Kind.STRING, Kind.BLOB):
        offsets = np.frombuffer(buffers[1], np.int32 if array.type == _SHORT_OFFSETS else np.int64, stop + 1)[start:]
        data = np.frombuffer(buffers[2] or b"", np.int8)
        return convert.from_texts(offsets.astype(np.int64, copy=False), data, nulls, type_)
    words = np.frombuffer(buffers[1], np.int64, buffers[1].size // 8)
    if type_.is_decimal:
        array.validate(full=True)  # A decimal array can hold more digits than its type says.
        both_words = words[2 * start : 2 * stop]
        return convert.from_buffer(both_words[::2].copy() if type_.kind is Kind.DECIMAL else both_words, nulls, type_)
    return convert.from_buffer(words[start:stop], nulls, type_)


def _nulls(array: pa.Array) -> Any:
    return array.is_null().to_numpy(zero_copy_only=False).view(np.uint8) if array.null_count else None


def _digits(type_: Type) -> int:
    return DECIMAL_DIGITS if type_.kind is Kind.DECIMAL else WIDE_DECIMAL_DIGITS


def to_table(columns: list[Column], fields: tuple[Field, ...]) -> pa.Table:
    arrays = [to_array(column, field.type) for column, field in zip(columns, fields, strict=True)]
    return pa.Table.from_arrays(arrays, names=[field.name for field in fields])


def to_array(column: Column, type_: Type) -> pa.Array:
    states = column.states()
    validity = None if states is None else np.packbits(np.frombuffer(states, np.uint8) == 0, bitorder="little")
    buffers: list[Any]
    children = None
    if type_.is_nested:
        members, offsets = nested.unpack(column, type_)
        children = [to_array(member, each.type) for member, each in zip(members, type_.members, strict=True)]
        buffers = [np.frombuffer(offsets, np.int64).astype(np.int32)] * (type_.kind is Kind.LIST)
    elif type_.kind in (Kind.STRING, Kind.BLOB):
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
    return pa.Array.from_buffers(arrow_type(type_), column.size, wrapped, children=children)


def to_pandas(table: pa.Table) -> Any:
    import pandas as pd

    nullable = {pa.bool_(): pd.BooleanDtype(), pa.int32(): pd.Int32Dtype(), pa.int64(): pd.Int64Dtype()}

    def to_series(column: pa.ChunkedArray) -> Any:
        if _is.is_nested(column.type):
            # As NumPy arrays, the members would lose their zones, and integers beside a null would become floats.
            return column.to_pandas(types_mapper=pd.ArrowDtype)
        return column.to_pandas(types_mapper=nullable.get if column.null_count else None)

    return pd.DataFrame(dict(zip(table.column_names, map(to_series, table.columns), strict=True)), copy=False)
