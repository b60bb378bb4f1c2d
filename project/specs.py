"""Streams and tables as users define them. Each spec has one normal form, so equal definitions compare equal."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import timedelta
from decimal import Decimal
from typing import Any

from tickplant.tuples.errors import DefinitionError, SettingError
from tickplant.tuples.schema import MessageClass, Schema, check_class_name
from tickplant.tuples.types import Field, parse_field, parse_fields

MIN_RETAIN_BYTES = 64 << 10
# After the name of a table with a lateness, this names its list of late rows.
LATE_SUFFIX = ".late"

_NAME = re.compile(r"\w[\w.-]{0,99}")


def check_name(name: Any) -> str:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise DefinitionError(f"a name is 1 to 100 letters, digits, '_', '.' and '-'; got {name!r:.120}")
    return name


def column_names(names: Sequence[str] | str | None) -> list[str]:
    """From a list, or from one text with commas."""
    if isinstance(names, str):
        return [name.strip() for name in names.split(",") if name.strip()]
    listed = list(names) if isinstance(names, Iterable) else [] if names is None else [names]
    if not all(isinstance(name, str) for name in listed):
        raise DefinitionError(f"expected a list of names; got {names!r}")
    return listed


def to_seconds(setting: str, given: object, may_be_zero: bool = False) -> float | None:
    span = given.total_seconds() if isinstance(given, timedelta) else given
    if span is None:
        return None
    if not isinstance(span, int | float) or isinstance(span, bool) or not 0 <= span < 9e9 or not (span or may_be_zero):
        raise SettingError(f"{setting} is a timedelta, or a positive number of seconds; got {span!r}", setting)
    return span


def _nanoseconds(seconds: float | None) -> int | None:
    return None if seconds is None else int(Decimal(repr(seconds)).scaleb(9))


@contextmanager
def blaming(*setting: str | int) -> Iterator[None]:
    """Says which setting an error in the block is down to."""
    try:
        yield
    except DefinitionError as error:
        raise SettingError(str(error), *setting) from None


def _check_type(setting: str, value: object, kind: Any, expected: str) -> None:
    if not isinstance(value, kind):
        raise SettingError(f"{setting} is {expected}; got {value!r}", setting)


def _texts_by_name(setting: str, given: object) -> dict[str, str]:
    _check_type(setting, given, Mapping, "a map from a field's name to a text")
    assert isinstance(given, Mapping)
    for name, text in given.items():
        if not isinstance(name, str) or not isinstance(text, str):
            raise SettingError(f"{setting} takes a text for {name}; got {text!r}", setting, name)
    return dict(given)


def parse_declared(given: Any, *setting: str) -> tuple[Field, ...]:
    """A list of fields, or one text with commas."""
    if not isinstance(given, str | list | tuple):
        expected = "a list such as ['symbol string', 'price double']"
        raise SettingError(f"{'.'.join(setting)} is {expected}; got {given!r}", *setting)
    for index, text in enumerate([] if isinstance(given, str) else given):
        with blaming(*setting, index):
            parse_field(text)
    with blaming(*setting):
        return parse_fields(given)


def parse_classes(given: Any, setting: str) -> tuple[MessageClass, ...]:
    _check_type(setting, given, Mapping, "a map from each class's name to its fields")
    for name in given:
        with blaming(setting, name):
            check_class_name(name)
    return tuple(MessageClass(name, parse_declared(fields, setting, name)) for name, fields in given.items())


def settings_of(schema: Schema) -> dict[str, Any]:
    """Those that give a stream of any name this schema."""
    settings = schema.to_wire()
    return {name: value for name, value in settings.items() if value is not None} | {
        "classes": dict(settings["classes"])
    }


@dataclass
class StreamSpec:
    name: str
    # With classes, these follow from them: they are what the stream reads as.
    fields: list[str] = field(default_factory=list)
    key: list[str] = field(default_factory=list)
    time: str | None = None
    symbol: str | None = None
    fsync: bool = True
    # In seconds.
    retain_for: float | None = None
    retain_bytes: int | None = None
    null_keeps_value: bool = False
    # Empty for one class that bears the stream's name.
    classes: dict[str, list[str]] = field(default_factory=dict)
    instrument_type: str | None = None

    def __post_init__(self) -> None:
        check_name(self.name)
        bare = self._bare_schema()
        self.fields = [str(each) for each in bare.fields]
        is_plain = [each.name for each in bare.classes] == [self.name]
        self.classes = {} if is_plain else settings_of(bare)["classes"]
        with blaming("key"):
            self.key = column_names(self.key)
            replace(bare, key=tuple(self.key))
        for setting in ("time", "symbol", "instrument_type"):
            with blaming(setting):
                replace(bare, **{setting: getattr(self, setting)})
        for setting in ("fsync", "null_keeps_value"):
            _check_type(setting, getattr(self, setting), bool, "true or false")
        self.retain_for = to_seconds("retain_for", self.retain_for)
        size = self.retain_bytes
        if size is not None and not (type(size) is int and MIN_RETAIN_BYTES <= size < 1 << 63):
            raise SettingError(
                f"retain_bytes is a whole number from {MIN_RETAIN_BYTES:,}; got {size!r}", "retain_bytes"
            )

    def schema(self) -> Schema:
        declared = self.classes or {self.name: self.fields}
        classes = tuple(MessageClass(name, parse_fields(fields)) for name, fields in declared.items())
        return Schema(classes, tuple(self.key), self.time, self.symbol, self.null_keeps_value, self.instrument_type)

    def with_schema(self, schema: Schema) -> StreamSpec:
        """It is stored as before."""
        storing = {each: getattr(self, each) for each in ("fsync", "retain_for", "retain_bytes")}
        return StreamSpec(self.name, **settings_of(schema), **storing)

    def _bare_schema(self) -> Schema:
        if self.classes == {}:
            classes = (MessageClass(self.name, parse_declared(self.fields, "fields")),)
            with blaming("fields"):
                return Schema(classes)
        named = parse_classes(self.classes, "classes")
        with blaming("classes"):
            bare = Schema(named)
        # Both are given by a spec that is read back.
        if self.fields and self.fields != [str(each) for each in bare.fields]:
            raise SettingError("give a stream its fields or its classes, not both", "fields")
        return bare


@dataclass(kw_only=True)
class _AnyTable:
    keep_rows: int | None = None
    # In seconds, like publish_interval.
    keep_for: float | None = None
    indices: list[list[str]] = field(default_factory=list)
    publish_interval: float | None = None
    # The rest are only shown. All but the first come from lvconf files alone.
    description: str | None = None
    short_description: str | None = None
    group: str | None = None
    table_space: str | None = None
    field_descriptions: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.keep_rows is not None and not (type(self.keep_rows) is int and 0 < self.keep_rows < 1 << 31):
            raise SettingError(f"keep_rows is a positive whole number; got {self.keep_rows!r}", "keep_rows")
        self.keep_for = to_seconds("keep_for", self.keep_for)
        self.publish_interval = to_seconds("publish_interval", self.publish_interval)
        _check_type("indices", self.indices, list | tuple, "a list of columns, or of lists of columns")
        with blaming("indices"):
            self.indices = [column_names(each) for each in self.indices]
        _check_type("description", self.description, str | None, "text")

    def settings(self) -> dict[str, Any]:
        """As its engine takes them, with spans in nanoseconds."""
        spans = {"keep_for": _nanoseconds(self.keep_for), "publish_interval": _nanoseconds(self.publish_interval)}
        return {"keep_rows": self.keep_rows, "indices": self.indices, **spans}


@dataclass
class TableSpec(_AnyTable):
    name: str
    stream: str
    key: list[str]
    # Whether the stream was made for it, and so is dropped with it.
    owns_stream: bool = False
    # By field, the expression that gives its value when a key first comes, and when it comes again.
    insert_rules: dict[str, str] = field(default_factory=dict)
    update_rules: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_name(self.name)
        with blaming("key"):
            self.key = column_names(self.key)
        super().__post_init__()
        self.insert_rules = _texts_by_name("insert_rules", self.insert_rules)
        self.update_rules = _texts_by_name("update_rules", self.update_rules)

    @property
    def inputs(self) -> list[str]:
        return [f"stream/{self.stream}"]

    @property
    def has_rules(self) -> bool:
        return bool(self.insert_rules or self.update_rules)

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"insert_rules": self.insert_rules, "update_rules": self.update_rules}


@dataclass
class DerivedSpec(_AnyTable):
    name: str
    query: str
    # The names in the query, and the actors that they meant when the table was made.
    sources: list[str]
    inputs: list[str]
    time: str | None = None
    lateness: float | None = None
    # Declared by an lvconf file; otherwise the query alone gives them.
    fields: list[str] | None = None

    def __post_init__(self) -> None:
        check_name(self.name)
        super().__post_init__()
        self.lateness = to_seconds("lateness", self.lateness, may_be_zero=True)

    def settings(self) -> dict[str, Any]:
        own = {"sql": self.query, "time": self.time, "lateness": _nanoseconds(self.lateness), "fields": self.fields}
        return super().settings() | own
