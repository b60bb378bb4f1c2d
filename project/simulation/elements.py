"""The elements and attributes of an .sbfs file: which are known, and their values."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any

from tickplant.project.files import FileError
from tickplant.tuples.errors import suggest

_TYPED = "Distribution Schema DataType ElementType"
# By element, its attributes and its children.
_KNOWN = {
    "Simulation": ("version Description", "SimStreams"),
    "SimStreams": ("Name Description", "ProcessingOptions Schema"),
    "ProcessingOptions": (
        "DataGenerationMethod DataRatePerSecond DataGenRateMethod MaxTuples TimeStampColumn LoopOnTupleBuffer",
        "DataSource",
    ),
    "DataSource": ("Name DataSourceURI QuoteChar TimestampFormat SkipLineCount", ""),
    "Schema": ("ColumnMappingMethod", "Fields"),
    "Fields": ("Name Description DataTypeName", f"DataSourceMapping {_TYPED}"),
    "DataType": ("DataTypeName", _TYPED),
    "ElementType": ("DataTypeName", _TYPED),
    "DataSourceMapping": ("DestFieldNum DestFieldName", ""),
    "Distribution": (
        "GenerationMethod MinValue MaxValue StartValue Cycle ConstantValue UseRandomSize BlobMinSize "
        "NumRandomEnumValues EnumeratedDistMethod",
        "EnumeratedDist ConditionalCases",
    ),
    "EnumeratedDist": ("value weight", ""),
    "ConditionalCases": ("", "FieldDependedOn Cases"),
    "FieldDependedOn": ("", ""),
    "Cases": ("", "NamesAndValues Distribution"),
    "NamesAndValues": ("Name Value MatchAnyValue", ""),
}
_NO_EFFECT = {
    "LogToInput": "`tickplant tail` shows what was sent",
    "PrefillTupleBuffer": "a data file is always read before it is played",
    "TimeSynchronized": "a file's streams start together, and each then keeps its own pace",
}


@dataclass(frozen=True)
class Node:
    element: Any
    path: Path

    @property
    def tag(self) -> str:
        return _local(self.element.tag)

    @property
    def place(self) -> str:
        return f"{self.path}:{self.element.line}"

    def fault(self, reason: str) -> FileError:
        return FileError(reason, self.path, self.element.line)

    def children(self, tag: str) -> list[Node]:
        return [Node(each, self.path) for each in self.element if _local(each.tag) == tag]

    def child(self, tag: str) -> Node | None:
        if len(found := self.children(tag)) > 1:
            raise found[1].fault(f"{self.tag} has more than one {tag}; remove one")
        return found[0] if found else None

    def required(self, tag: str) -> Node:
        if (found := self.child(tag)) is None:
            raise self.fault(f"{self.tag} lacks its {tag} element; add one")
        return found

    def text(self, name: str, default: str = "") -> str:
        return str(self.element.get(name, default))

    def name(self, attribute: str = "Name") -> str:
        if not (text := self.text(attribute)):
            raise self.fault(f"{self.tag} lacks its {attribute}; add one")
        return text

    def one_of(self, name: str, default: str, *others: str) -> str:
        choices = {each.lower(): each for each in (default, *others)}
        if (given := self.text(name, default)).lower() not in choices:
            raise self.fault(f"{name} {given[:60]!r} cannot be played{suggest(given, choices.values())}")
        return choices[given.lower()]

    def flag(self, name: str) -> bool:
        return self.one_of(name, "false", "true") == "true"

    def number(self, name: str) -> Decimal | None:
        if not (text := self.text(name).strip()):
            return None
        try:
            if (number := Decimal(text)).is_finite() and abs(number.adjusted()) < 400:
                return number
        except InvalidOperation:
            pass
        raise self.fault(f"{name} is a number; got {text[:60]!r}")

    def whole(self, name: str, default: int, least: int, most: int) -> int:
        if (number := self.number(name)) is None:
            return default
        if not least <= number <= most or number != int(number):
            raise self.fault(f"{name} is a whole number from {least:,} to {most:,}; got {self.text(name)[:60]!r}")
        return int(number)

    def unheeded(self) -> Iterator[str]:
        """A warning for each thing in it that has no effect here."""
        attributes, children = (names.split() for names in _KNOWN[self.tag])
        for full_name, value in self.element.items():
            if (name := _local(full_name)) in _NO_EFFECT:
                if value != "false":
                    yield f"{self.place}: {name} has no effect; {_NO_EFFECT[name]}"
            elif name not in attributes:
                yield f"{self.place}: the attribute {name} is not known, and has no effect{suggest(name, attributes)}"
        for child in (Node(each, self.path) for each in self.element):
            if child.tag in children:
                yield from child.unheeded()
            else:
                hint = suggest(child.tag, children)
                yield f"{child.place}: the element {child.tag} is not known, and has no effect{hint}"


def _local(name: str) -> str:
    return name.rpartition("}")[2]
