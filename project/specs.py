"""Streams and tables as users define them. Each spec has one normal form, so equal definitions compare equal."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Any

from tickplant.tuples.errors import DefinitionError
from tickplant.tuples.schema import MessageClass, Schema
from tickplant.tuples.types import parse_fields

MIN_RETAIN_BYTES = 64 << 10
# After the name of a table with a lateness, this names its list of late rows.
LATE_SUFFIX = ".late"

_NAME = re.compile(r"\w[\w.-]{0,99}")


def check_name(name: Any) -> str:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise DefinitionError(f"a name is 1 to 100 letters, digits, '_', '.' and '-'; got {name!r}")
    return name


def column_names(names: Sequence[str] | str | None) -> list[str]:
    """From a list, or from one text with commas."""
    if isinstance(names, str):
        return [name.strip() for name in names.split(",") if name.strip()]
    return list(names or ())


def to_seconds(setting: str, given: object, may_be_zero: bool = False) -> float | None:
    span = given.total_seconds() if isinstance(given, timedelta) else given
    if span is None:
        return None
    if not isinstance(span, int | float) or isinstance(span, bool) or not 0 <= span < 9e9 or not (span or may_be_zero):
        raise DefinitionError(f"{setting} is a timedelta, or a positive number of seconds; got {span!r}")
    return span


def _nanoseconds(seconds: float | None) -> int | None:
    return None if seconds is None else int(Decimal(repr(seconds)).scaleb(9))


def _check_keep_rows(rows: object) -> None:
    if rows is not None and not (type(rows) is int and 0 < rows < 1 << 31):
        raise DefinitionError(f"keep_rows is a positive whole number; got {rows!r}")


@dataclass
class StreamSpec:
    name: str
    fields: list[str]
    key: list[str]
    time: str | None = None
    symbol: str | None = None
    fsync: bool = True
    # In seconds.
    retain_for: float | None = None
    retain_bytes: int | None = None

    def __post_init__(self) -> None:
        check_name(self.name)
        if not isinstance(self.fields, str | list | tuple):
            raise DefinitionError(f"fields are a list such as ['symbol string', 'price double']; got {self.fields!r}")
        self.fields = [str(field) for field in parse_fields(self.fields)]
        self.key = column_names(self.key)
        self.schema()
        if not isinstance(self.fsync, bool):
            raise DefinitionError(f"fsync is true or false; got {self.fsync!r}")
        self.retain_for = to_seconds("retain_for", self.retain_for)
        if self.retain_bytes is not None and not (
            type(self.retain_bytes) is int and self.retain_bytes >= MIN_RETAIN_BYTES
        ):
            raise DefinitionError(
                f"retain_bytes is a whole number from {MIN_RETAIN_BYTES:,}; got {self.retain_bytes!r}"
            )

    def schema(self) -> Schema:
        return Schema((MessageClass(self.name, parse_fields(self.fields)),), tuple(self.key), self.time, self.symbol)


@dataclass
class TableSpec:
    name: str
    stream: str
    key: list[str]
    # Whether the stream was made for it, and so is dropped with it.
    owns_stream: bool = False
    keep_rows: int | None = None
    keep_for: float | None = None

    def __post_init__(self) -> None:
        check_name(self.name)
        self.key = column_names(self.key)
        _check_keep_rows(self.keep_rows)
        self.keep_for = to_seconds("keep_for", self.keep_for)

    @property
    def inputs(self) -> list[str]:
        return [f"stream/{self.stream}"]

    def settings(self) -> dict[str, Any]:
        return {"keep_rows": self.keep_rows, "keep_for": _nanoseconds(self.keep_for)}


@dataclass
class DerivedSpec:
    name: str
    query: str
    # The names in the query, and the actors that they meant when the table was made.
    sources: list[str]
    inputs: list[str]
    keep_rows: int | None = None
    keep_for: float | None = None
    time: str | None = None
    lateness: float | None = None

    def __post_init__(self) -> None:
        check_name(self.name)
        _check_keep_rows(self.keep_rows)
        self.keep_for = to_seconds("keep_for", self.keep_for)
        self.lateness = to_seconds("lateness", self.lateness, may_be_zero=True)

    def settings(self) -> dict[str, Any]:
        spans = {"keep_for": _nanoseconds(self.keep_for), "lateness": _nanoseconds(self.lateness)}
        return {"sql": self.query, "keep_rows": self.keep_rows, "time": self.time, **spans}
