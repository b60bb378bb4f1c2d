"""Timestamps are nanoseconds since 1970 in UTC. Nothing here goes through a float."""

import re
from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
# fromisoformat alone would take the epoch 1701011200000 for a day in 1701, and 10:30.5 for half a second past 10:30.
_ISO = re.compile(
    r"\d{4}-?\d\d-?\d\d(?:[Tt ]\d\d(?::?\d\d(?::?\d\d(?:[.,](?P<fraction>\d+))?)?)?"
    r" ?(?:Z|[-+]\d\d(?::?[0-5]\d){0,2})?)?",
    re.ASCII,
)


def datetime_to_ns(moment: datetime) -> int:
    if moment.utcoffset() is None:
        raise ValueError(f"{moment} has no time zone; give it one, such as tzinfo=datetime.UTC")
    # A pandas Timestamp is a datetime with three more digits.
    nanoseconds: int = getattr(moment, "nanosecond", 0)
    return (moment - _EPOCH) // _MICROSECOND * 1000 + nanoseconds


def parse_timestamp(text: str) -> int:
    """ISO 8601 text. With no offset it is UTC."""
    try:
        if (parts := _ISO.fullmatch(text.strip())) is None:
            raise ValueError
        moment = datetime.fromisoformat(parts[0])
    except ValueError:
        raise ValueError(f"{text[:60]!r} is not an ISO 8601 time, such as 2024-03-01T14:30:00.25Z") from None
    digits = (parts["fraction"] or "").rstrip("0")
    if len(digits) > 9:
        raise ValueError(f"{text[:60]!r} is finer than a nanosecond")
    return datetime_to_ns(moment if moment.tzinfo else moment.replace(tzinfo=UTC)) + int(digits[6:].ljust(3, "0"))


def format_timestamp(ns: int) -> str:
    """ISO 8601 in UTC, with as many groups of three digits as it takes to keep them all."""
    seconds, fraction = divmod(ns, 1_000_000_000)
    digits = f".{fraction:09}".removesuffix("000").removesuffix("000").removesuffix(".000")
    return f"{_EPOCH + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%S}{digits}Z"
