"""One Python value to and from the content of a cell. convert.pyx handles the common cases without coming here.

A cell holds an int (also for bools, timestamps and scaled decimals), a float or bytes. A list or tuple is msgpack.
"""

import math
import reprlib
from collections.abc import Mapping
from datetime import date, datetime
from decimal import Context, Decimal, DecimalException, Inexact, InvalidOperation
from typing import Any

import msgpack

from tickplant.tuples.errors import suggest
from tickplant.tuples.times import datetime_to_ns, parse_timestamp
from tickplant.tuples.types import DECIMAL_DIGITS, WIDE_DECIMAL_DIGITS, Kind, Type

_EXACT = Context(prec=2 * WIDE_DECIMAL_DIGITS, traps=[Inexact, InvalidOperation])
_INTEGER_BITS = {Kind.INT: 32, Kind.LONG: 64, Kind.TIMESTAMP: 64}
_PANDAS_NULLS = ("NAType", "NaTType")


def to_cell(value: Any, type_: Type) -> int | float | bytes | None:
    """Raises ValueError, with the reason, unless the type holds the value without loss."""
    plain = _to_plain(value, type_)
    if plain is None:
        return None
    if type_.is_nested:
        return bytes(msgpack.packb(plain))
    if type_.kind is Kind.STRING:
        return str(plain).encode()
    return int(plain) if type_.kind is Kind.WIDE_DECIMAL else plain


def unscale(scaled: int, scale: int) -> Decimal:
    return Decimal(scaled).scaleb(-scale, _EXACT)


def unpack_nested(packed: bytes, type_: Type) -> Any:
    return _from_plain(msgpack.unpackb(packed), type_)


def _to_plain(value: Any, type_: Type) -> Any:
    """The value as msgpack holds it inside a list or tuple."""
    if type(value).__module__.startswith("numpy"):
        value = _from_numpy(value, type_)
    if value is None or type(value).__name__ in _PANDAS_NULLS:
        return None
    is_number = isinstance(value, int | float | Decimal) and not isinstance(value, bool)
    match type_.kind:
        case Kind.BOOL if isinstance(value, bool):
            return value
        case Kind.INT | Kind.LONG if is_number:
            return _to_integer(value, type_)
        case Kind.DOUBLE if is_number:
            return _to_double(value)
        case Kind.DECIMAL if is_number or isinstance(value, str):
            return _to_scaled(value, type_, DECIMAL_DIGITS)
        case Kind.WIDE_DECIMAL if is_number or isinstance(value, str):
            return str(_to_scaled(value, type_, WIDE_DECIMAL_DIGITS))  # msgpack's integers stop at 64 bits
        case Kind.TIMESTAMP if is_number and isinstance(value, int):
            return _to_integer(value, type_)
        case Kind.TIMESTAMP if isinstance(value, datetime):
            return _to_integer(datetime_to_ns(value), type_)
        case Kind.TIMESTAMP if isinstance(value, date):
            return _to_integer(parse_timestamp(value.isoformat()), type_)
        case Kind.TIMESTAMP if isinstance(value, str):
            return _to_integer(parse_timestamp(value), type_)
        case Kind.STRING if isinstance(value, str):
            return str.__str__(value)
        case Kind.BLOB if isinstance(value, bytes | bytearray | memoryview):
            return bytes(value)
        case Kind.LIST if isinstance(value, list | tuple):
            return [_to_plain(element, type_.members[0].type) for element in value]
        case Kind.TUPLE if isinstance(value, Mapping | list | tuple):
            return _to_members(value, type_)
    hint = " (whole nanoseconds, ISO text or a datetime with a zone)" if type_.kind is Kind.TIMESTAMP else ""
    raise ValueError(f"expected {type_}{hint}, got {type(value).__name__} {reprlib.repr(value)}")


def _from_numpy(value: Any, type_: Type) -> Any:
    if not hasattr(value, "dtype"):
        return value
    if value.dtype.kind not in "mM":
        return value.tolist()
    if value.ndim:
        return list(value)
    if value != value:
        return None
    # `tolist` would drop the unit, and converting it would wrap around for dates that nanoseconds cannot reach.
    is_time = value.dtype.kind == "M" and type_.kind is Kind.TIMESTAMP
    if not is_time:
        raise ValueError(f"expected {type_}, got {value!r}")
    return str(value.astype("M8[D]") if value.dtype.str.endswith(("[Y]", "[M]")) else value)


def _to_integer(value: int | float | Decimal, type_: Type) -> int:
    limit = 1 << (_INTEGER_BITS[type_.kind] - 1)
    if not isinstance(value, int) and not math.isfinite(value):
        raise ValueError(f"expected {type_}, got {value!s:.60}")
    if not -limit <= value < limit:
        remedy = {Kind.INT: "; make the field a long", Kind.TIMESTAMP: ", which runs from 1677 to 2262"}
        raise ValueError(f"{reprlib.repr(value)} is out of range for {type_}{remedy.get(type_.kind, '')}")
    if value != int(value):
        raise ValueError(f"expected {type_}, got the fraction {value!s:.60}")
    if isinstance(value, float) and abs(value) > 2**53:
        raise ValueError(f"the float {value} has already lost digits; give an int")
    return int(value)


def _to_double(value: int | float | Decimal) -> float:
    if isinstance(value, int) and (value.bit_length() > 1023 or float(value) != value):
        raise ValueError(f"a double cannot hold {reprlib.repr(value)} exactly; make the field a long or a decimal")
    if isinstance(value, Decimal) and value.is_finite() and math.isinf(value):
        raise ValueError(f"{reprlib.repr(value)} is out of range for double")
    return float(value)


def _to_scaled(value: int | float | str | Decimal, type_: Type, digits: int) -> int:
    spellings = [float.__repr__(value) if isinstance(value, float) else value]
    # A float is sure of 15 digits, so 0.1 + 0.2 counts as 0.3, as long as that noise lies well below the last place.
    if isinstance(value, float) and abs(value) < 10.0 ** (13 - type_.scale):
        spellings.append(f"{value:.15g}")
    for spelling in spellings:
        try:
            scaled = Decimal(spelling).scaleb(type_.scale, _EXACT)
        except Inexact:
            raise ValueError(f"{reprlib.repr(value)} has too many digits for {type_}, which holds {digits}") from None
        except DecimalException:
            raise ValueError(f"expected {type_}, got {reprlib.repr(value)}") from None
        if not scaled.is_finite() or (scaled and scaled.adjusted() >= digits):
            raise ValueError(f"{reprlib.repr(value)} is out of range for {type_}, which holds {digits} digits")
        if scaled == scaled.to_integral_value():
            return int(scaled)
    raise ValueError(f"{value} has more than the {type_.scale} decimal places of {type_}; round it first")


def _to_members(value: Mapping[str, Any] | list[Any] | tuple[Any, ...], type_: Type) -> list[Any]:
    names = [member.name for member in type_.members]
    if isinstance(value, Mapping):
        for name in value.keys() - names:
            raise ValueError(f"{type_} has no field {name!r}{suggest(name, names)}")
        value = [value.get(name) for name in names]
    if len(value) != len(names):
        raise ValueError(f"expected the {len(names)} values of {type_}, got {len(value)}")
    return [_to_plain(each, member.type) for each, member in zip(value, type_.members, strict=True)]


def _from_plain(plain: Any, type_: Type) -> Any:
    if plain is None:
        return None
    if type_.is_decimal:
        return unscale(int(plain), type_.scale)
    if type_.kind is Kind.LIST:
        return [_from_plain(element, type_.members[0].type) for element in plain]
    if type_.kind is Kind.TUPLE:
        return {member.name: _from_plain(each, member.type) for each, member in zip(plain, type_.members, strict=True)}
    return plain
