"""Field types, and their spelling in definitions: `price decimal(4)`, `levels list(tuple(px double, qty long))`."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum

from tickplant.tuples.errors import DefinitionError, suggest
from tickplant.tuples.limits import MAX_FIELDS, MAX_NAME_LENGTH, MAX_TYPE_DEPTH

DECIMAL_DIGITS = 18
WIDE_DECIMAL_DIGITS = 38


class Kind(IntEnum):
    """These numbers are stored in every batch. column.pxd repeats them for the compiled code."""

    BOOL = 1
    INT = 2
    LONG = 3
    DOUBLE = 4
    DECIMAL = 5
    WIDE_DECIMAL = 6
    TIMESTAMP = 7
    STRING = 8
    BLOB = 9
    LIST = 10
    TUPLE = 11


@dataclass(frozen=True, slots=True)
class Type:
    kind: Kind
    scale: int = 0
    # A tuple's fields, or a list's one element.
    members: tuple[Field, ...] = ()

    @property
    def is_integer(self) -> bool:
        return self.kind in (Kind.INT, Kind.LONG)

    @property
    def is_decimal(self) -> bool:
        return self.kind in (Kind.DECIMAL, Kind.WIDE_DECIMAL)

    @property
    def is_number(self) -> bool:
        return self.is_integer or self.is_decimal or self.kind is Kind.DOUBLE

    @property
    def is_nested(self) -> bool:
        return self.kind in (Kind.LIST, Kind.TUPLE)

    def holds(self, other: Type) -> bool:
        """Whether it is that type, or one of those to which a field of that type may be widened."""
        if (other.kind, self.kind) == (Kind.DECIMAL, Kind.WIDE_DECIMAL):
            return 0 <= self.scale - other.scale <= WIDE_DECIMAL_DIGITS - DECIMAL_DIGITS
        return self == other or (other.kind is Kind.INT and self.kind in (Kind.LONG, Kind.DOUBLE))

    def __str__(self) -> str:
        match self.kind:
            case Kind.DECIMAL:
                return f"decimal({self.scale})"
            case Kind.WIDE_DECIMAL:
                return f"decimal({WIDE_DECIMAL_DIGITS}, {self.scale})"
            case Kind.LIST:
                return f"list({self.members[0].type})"
            case Kind.TUPLE:
                return f"tuple({', '.join(map(str, self.members))})"
        return self.kind.name.lower()


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    type: Type

    def __str__(self) -> str:
        return f"{quote_name(self.name)} {self.type}"


BOOL = Type(Kind.BOOL)
INT = Type(Kind.INT)
LONG = Type(Kind.LONG)
DOUBLE = Type(Kind.DOUBLE)
TIMESTAMP = Type(Kind.TIMESTAMP)
STRING = Type(Kind.STRING)
BLOB = Type(Kind.BLOB)
_PLAIN_TYPES = {str(plain): plain for plain in (BOOL, INT, LONG, DOUBLE, TIMESTAMP, STRING, BLOB)}

_FIELD = re.compile(r"(?:`((?:[^`]|``)+)`\s*|([^\s`]+)\s+)(\S.*)", re.DOTALL)
_APPLIED_TYPE = re.compile(r"(\w+)\s*\((.*)\)", re.DOTALL)
_DECIMAL_ARGUMENTS = re.compile(r"\s*(?:([0-9]{1,3})\s*,\s*)?([0-9]{1,3})\s*")


def quote_name(name: str) -> str:
    return name if name.isidentifier() else "`" + name.replace("`", "``") + "`"


def list_of(element: Type) -> Type:
    return Type(Kind.LIST, members=(Field("item", element),))


def decimal_type(scale: int, digits: int = DECIMAL_DIGITS) -> Type:
    if not 0 <= scale <= digits <= WIDE_DECIMAL_DIGITS:
        raise DefinitionError(
            f"decimal(n) has at most {DECIMAL_DIGITS} places, and decimal({WIDE_DECIMAL_DIGITS}, n) "
            f"at most {WIDE_DECIMAL_DIGITS}; {scale} places in {digits} digits do not fit"
        )
    return Type(Kind.DECIMAL if digits <= DECIMAL_DIGITS else Kind.WIDE_DECIMAL, scale)


def parse_type(text: str, depth: int = 0) -> Type:
    text = text.strip()
    if depth > MAX_TYPE_DEPTH:
        raise DefinitionError(f"lists and tuples nest at most {MAX_TYPE_DEPTH} deep")
    if plain := _PLAIN_TYPES.get(text.lower()):
        return plain
    if applied := _APPLIED_TYPE.fullmatch(text):
        name, arguments = applied[1].lower(), applied[2]
        if name == "list":
            return list_of(parse_type(arguments, depth + 1))
        if name == "tuple":
            return Type(Kind.TUPLE, members=parse_fields(_split_members(arguments), depth + 1))
        if name == "decimal" and (numbers := _DECIMAL_ARGUMENTS.fullmatch(arguments)):
            return decimal_type(int(numbers[2]), int(numbers[1] or DECIMAL_DIGITS))
    raise DefinitionError(
        f"unknown type {text!r}; the types are {', '.join(_PLAIN_TYPES)}, decimal(PLACES), list(TYPE) "
        "and tuple(NAME TYPE, ...). A name with spaces goes in backticks"
    )


def parse_field(text: str, depth: int = 0) -> Field:
    parts = _FIELD.fullmatch(text.strip()) if isinstance(text, str) else None
    if parts is None:
        raise DefinitionError(f"a field is a name and a type, such as 'price double'; got {text!r}")
    name = parts[2] or parts[1].replace("``", "`")
    if len(name) > MAX_NAME_LENGTH:
        raise DefinitionError(f"a field's name has at most {MAX_NAME_LENGTH} characters; got {name[:40]!r}...")
    return Field(name, parse_type(parts[3], depth))


def parse_fields(texts: Iterable[str] | str, depth: int = 0) -> tuple[Field, ...]:
    """Fields from a list of definitions, or from one text with commas between them."""
    listed = _split_members(texts) if isinstance(texts, str) else list(texts)
    if not 0 < len(listed) <= MAX_FIELDS:
        raise DefinitionError(f"give between 1 and {MAX_FIELDS} fields, not {len(listed)}")
    fields = tuple(parse_field(text, depth) for text in listed)
    seen = set()
    for field in fields:
        if field.name in seen:
            raise DefinitionError(f"two fields are named {field.name!r}")
        seen.add(field.name)
    return fields


def find_field(fields: Iterable[Field], name: str, role: str) -> int:
    names = [field.name for field in fields]
    if name not in names:
        raise DefinitionError(f"the {role} {name!r} is not a field{suggest(name, names)}")
    return names.index(name)


def _split_members(text: str) -> list[str]:
    """Splits at the commas that are outside brackets and backticks."""
    members, start, depth, quoted = [], 0, 0, False
    for at, character in enumerate(text):
        if character == "`":
            quoted = not quoted
        elif not quoted:
            depth += (character == "(") - (character == ")")
            if character == "," and depth == 0:
                members.append(text[start:at])
                start = at + 1
    return [*members, text[start:]]
