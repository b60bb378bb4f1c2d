"""What a user can say about a file. Messages spell these as the command's options."""

import codecs
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from tickplant.tuples.errors import DefinitionError
from tickplant.tuples.types import Type, parse_type

Names = Sequence[str] | str | None


@dataclass(frozen=True)
class Settings:
    key: list[str]
    # An empty name leaves its column out.
    columns: list[str]
    time: list[str]
    time_format: str | None
    # None is UTC.
    zone: ZoneInfo | None
    # None leaves it to the file to show.
    decimal_comma: bool | None
    types: dict[str, Type]
    # None is UTF-8.
    encoding: str | None

    @staticmethod
    def of(
        key: Names,
        columns: Names,
        time: Names,
        time_format: str | None,
        tz: str | None,
        decimal_comma: bool | None,
        types: Mapping[str, str] | None,
        encoding: str | None,
    ) -> "Settings":
        if len(time := _names(time, "--time")) > 2:
            raise DefinitionError("--time takes one column, or a date column and a time column")
        types = {} if types is None else types
        if not isinstance(types, Mapping) or not all(isinstance(each, str) for each in [*types, *types.values()]):
            raise DefinitionError(f"types is a dict such as {{'price': 'decimal(4)'}}; got {types!r}")
        return Settings(
            _names(key, "--key"),
            _names(columns, "--columns"),
            time,
            time_format or None,
            _zone(tz),
            decimal_comma,
            {name.strip(): parse_type(text) for name, text in types.items()},
            _encoding(encoding),
        )


def parse_type_options(options: Sequence[str] | None) -> dict[str, str]:
    types = {}
    for given in options or ():
        name, _, type_ = given.rpartition("=")
        if not name:
            raise DefinitionError(f"--type takes COL=TYPE, such as 'price=decimal(4)'; got {given!r}")
        types[name] = type_
    return types


def _names(given: Names, option: str) -> list[str]:
    names = given.split(",") if given and isinstance(given, str) else given or []
    if not isinstance(names, Sequence) or not all(isinstance(name, str) for name in names):
        raise DefinitionError(f"{option} takes the names of columns; got {given!r}")
    return [name.strip() for name in names]


def _zone(name: str | None) -> ZoneInfo | None:
    try:
        return None if name is None or str(name).upper() == "UTC" else ZoneInfo(str(name))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise DefinitionError(f"--tz takes an IANA zone, such as America/New_York; got {name!r}") from None


def _encoding(name: str | None) -> str | None:
    try:
        io.TextIOWrapper(io.BytesIO(), name or "utf-8")
    except LookupError:
        raise DefinitionError(f"--encoding takes a name such as cp1252 or utf-16; got {name!r}") from None
    return name and codecs.lookup(name).name
