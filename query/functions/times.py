"""Functions of time. An interval is a whole number of nanoseconds, and a zone is UTC unless it is named."""

from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import partial
from zoneinfo import ZoneInfo, available_timezones

from tickplant.query.coercion import Literal, as_type, constant_of
from tickplant.query.functions.invocation import Function, Invocation
from tickplant.query.functions.numbers import round_decimal
from tickplant.query.kernel.arithmetic import Arithmetic
from tickplant.query.kernel.buckets import Bucket, TimePart
from tickplant.query.kernel.calls import Maths
from tickplant.query.kernel.expression import Expression
from tickplant.tuples.errors import suggest
from tickplant.tuples.types import DOUBLE, LONG, STRING, TIMESTAMP

_SECOND = 10**9
_DAY = 86_400 * _SECOND
_UNITS = {
    "nanoseconds": 1,
    "microseconds": 10**3,
    "milliseconds": 10**6,
    "seconds": _SECOND,
    "minutes": 60 * _SECOND,
    "hours": 3600 * _SECOND,
    "days": _DAY,
    "weeks": 7 * _DAY,
}
_WIDEST_BUCKET = 366 * _DAY
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def _zone(call: Invocation, index: int) -> tzinfo:
    if len(call.operands) <= index:
        return UTC
    name = call.constant(index, STRING)
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        city = name.rpartition("/")[2].replace(" ", "_").lower()
        known = sorted(available_timezones())
        hint = next((f"; did you mean {each!r}?" for each in known if each.lower().endswith(f"/{city}")), None)
        raise call.error(f"knows no zone {name!r}{hint or suggest(name, known)}", index) from None


def _interval(unit: int, call: Invocation) -> Expression:
    given, amount = call.expect(1).operands[0], call.number(0)
    if amount.type.is_integer:
        return Arithmetic(LONG, "*", amount, constant_of(unit, LONG))
    if isinstance(given, Literal) and abs(given.value) < 1 << 63:
        return as_type(Literal(int(round_decimal(round_decimal(given.value, 18) * unit, 0))), LONG, call.at)
    scaled = Arithmetic(DOUBLE, "*", call.typed(0, DOUBLE), constant_of(unit, DOUBLE))
    return as_type(Maths("round", [scaled, constant_of(0, DOUBLE)]), LONG, call.at)


def _bucket(call: Invocation) -> Expression:
    width = call.constant(0, LONG) if call.expect(2, 3).any(0).type.is_integer else 0
    if not 0 < width <= _WIDEST_BUCKET:
        raise call.error("takes a width such as minutes(1), of at most 366 days", 0)
    return Bucket(width, call.typed(1, TIMESTAMP), _zone(call, 2))


def _of_clock(unit: str, period: str, call: Invocation) -> Expression:
    return TimePart(call.expect(1, 2).typed(0, TIMESTAMP), _zone(call, 1), _UNITS[unit], _UNITS[period])


def _of_date(part: Callable[[date], int], call: Invocation) -> Expression:
    return TimePart(call.expect(1, 2).typed(0, TIMESTAMP), _zone(call, 1), of_date=part)


def _format(call: Invocation) -> Expression:
    time, pattern, zone = call.expect(2, 3).typed(0, TIMESTAMP), call.constant(1, STRING), _zone(call, 2)
    return call.apply(
        STRING, lambda ns: (_EPOCH + timedelta(microseconds=ns // 1000)).astimezone(zone).strftime(pattern), time
    )


def _to_seconds(call: Invocation) -> Expression:
    operand = call.expect(1).any(0)
    nanoseconds = operand if operand.type == TIMESTAMP else call.typed(0, LONG)
    return Arithmetic(DOUBLE, "/", as_type(nanoseconds, DOUBLE, call.at), constant_of(_SECOND, DOUBLE))


def _epoch(call: Invocation) -> Expression:
    call.expect(0)
    return constant_of(0, TIMESTAMP)


FUNCTIONS: dict[str, Function] = {
    **{name: partial(_interval, unit) for name, unit in _UNITS.items()},
    "day": partial(_of_date, lambda day: day.day),
    "day_of_week": partial(_of_date, date.isoweekday),
    "epoch": _epoch,
    "hour": partial(_of_clock, "hours", "days"),
    "minute": partial(_of_clock, "minutes", "hours"),
    "month": partial(_of_date, lambda day: day.month),
    "second": partial(_of_clock, "seconds", "minutes"),
    "strftime": _format,
    "time_bucket": _bucket,
    "time_of_day": partial(_of_clock, "nanoseconds", "days"),
    "to_seconds": _to_seconds,
    "year": partial(_of_date, lambda day: day.year),
}
