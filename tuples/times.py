"""Timestamps are nanoseconds since 1970 in UTC. Nothing here goes through a float."""

import re
from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_FRACTION = re.compile(r"[.,]([0-9]+)")


def datetime_to_ns(moment: datetime) -> int:
    if moment.utcoffset() is None:
        raise ValueError(f"{moment} has no time zone; give it one, such as tzinfo=datetime.UTC")
    # A pandas Timestamp is a datetime with three more digits.
    nanoseconds: int = getattr(moment, "nanosecond", 0)
    return (moment - _EPOCH) // _MICROSECOND * 1000 + nanoseconds


def parse_timestamp(text: str) -> int:
    """ISO 8601 text. With no offset it is UTC."""
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        raise ValueError(f"{text[:60]!r} is not an ISO 8601 time, such as 2024-03-01T14:30:00.25Z") from None
    digits = fraction[1].rstrip("0") if (fraction := _FRACTION.search(text)) else ""
    if len(digits) > 9:
        raise ValueError(f"{text[:60]!r} is finer than a nanosecond")
    return datetime_to_ns(moment if moment.tzinfo else moment.replace(tzinfo=UTC)) + int(digits[6:].ljust(3, "0"))


def format_timestamp(ns: int) -> str:
    """ISO 8601 in UTC, with as many groups of three digits as it takes to keep them all."""
    seconds, fraction = divmod(ns, 1_000_000_000)
    digits = f".{fraction:09}".removesuffix("000").removesuffix("000").removesuffix(".000")
    return f"{_EPOCH + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%S}{digits}Z"
