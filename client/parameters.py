"""A query's parameters, from whatever a notebook has to hand."""

from collections.abc import Iterable, Mapping
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from tickplant.query.coercion import Untyped
from tickplant.transport.values import pack_value, register
from tickplant.tuples.errors import ActorError, QueryError
from tickplant.tuples.times import format_timestamp
from tickplant.tuples.types import TIMESTAMP
from tickplant.tuples.values import to_cell

register(18, Untyped, lambda untyped: untyped.text, lambda text: Untyped(str(text)))


def pack_parameters(params: Mapping[str, Any] | None) -> bytes:
    if params is not None and not isinstance(params, Mapping):
        raise QueryError(f"params is a dict, such as {{'s': 'EURUSD'}} for $s; got a {type(params).__name__}")
    plain = {}
    for name, value in (params or {}).items():
        is_list = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
        try:
            plain[str(name)] = [_plain(each) for each in value] if is_list else _plain(value)
        except (ValueError, TypeError) as error:
            raise QueryError(f"${name}: {error}") from None
    try:
        return pack_value(plain)
    except ActorError as error:
        raise QueryError(f"params: {error}") from None


def _plain(value: Any) -> Any:
    """A time becomes ISO text and an interval nanoseconds, both of which keep every digit."""
    kind = type(value).__name__
    if kind in ("NAType", "NaTType") or (kind == "timedelta64" and value != value):
        return None
    if type(value) is datetime:
        return value
    if isinstance(value, date) or kind == "datetime64":
        cell = to_cell(value, TIMESTAMP)
        return None if cell is None else format_timestamp(int(cell))
    if isinstance(value, timedelta):
        return value // timedelta(microseconds=1) * 1000 + getattr(value, "nanoseconds", 0)
    if kind == "timedelta64":
        return int(value.astype("timedelta64[ns]").astype("int64"))
    value = value.item() if type(value).__module__ == "numpy" else value
    if value is not None and not isinstance(value, int | float | str | bytes | Decimal | Untyped):
        raise ValueError(f"a parameter is a number, text, time, interval or None, or a list of those; got a {kind}")
    return value
