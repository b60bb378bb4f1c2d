"""Streams and tables as users define them. Each spec has one normal form, so equal definitions compare equal."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from tickplant.tuples.errors import DefinitionError
from tickplant.tuples.schema import MessageClass, Schema
from tickplant.tuples.types import parse_fields

MIN_RETAIN_BYTES = 64 << 10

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
        given: object = self.retain_for
        age = given.total_seconds() if isinstance(given, timedelta) else given
        if age is not None and not (isinstance(age, int | float) and 0 < age < 1e10):
            raise DefinitionError(f"retain_for is a timedelta, or a positive number of seconds; got {age!r}")
        self.retain_for = age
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

    def __post_init__(self) -> None:
        check_name(self.name)
        self.key = column_names(self.key)
