"""Other names for a source's classes and fields."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

from tickplant.tuples.errors import DefinitionError
from tickplant.tuples.schema import CLASS_COLUMN, MessageClass, Schema
from tickplant.tuples.types import Field

_FORMS = "write [Stream,]Class,SourceClass,TargetClass or [Stream,]Field,SourceClass.field,TargetClass.field"


class Rule(NamedTuple):
    # Empty if it is for every stream.
    stream: str
    kind: str
    source: str
    target: str

    def __str__(self) -> str:
        return ",".join(filter(None, self))


def parse_rule(cells: Sequence[str]) -> Rule:
    if len(cells) not in (3, 4) or cells[-3].lower() not in ("class", "field") or not all(cells[-2:]):
        raise DefinitionError(f"{','.join(cells)[:120]!r} is not a mapping; {_FORMS}")
    rule = Rule(cells[0] if len(cells) == 4 else "", cells[-3].capitalize(), cells[-2], cells[-1])
    if rule.kind == "Field" and not all(rule.source.rpartition(".")):
        raise DefinitionError(f"the field {rule.source[:120]!r} has no class before it; {_FORMS}")
    return rule


def parse_rules(lines: Sequence[str]) -> list[Rule]:
    rules: dict[tuple[str, ...], Rule] = {}
    for line in lines:
        rule = parse_rule([cell.strip() for cell in line.split(",")])
        if (earlier := rules.setdefault(rule[:3], rule)) != rule:
            raise DefinitionError(f"{rule.source} is mapped both to {earlier.target} and to {rule.target}; keep one")
    return list(rules.values())


class Mapping:
    """For one stream. Its own lines win over those for all, and a Class line over the class in a Field line."""

    def __init__(self, lines: Sequence[str], stream: str) -> None:
        rules = sorted(
            (each for each in parse_rules(lines) if each.stream in ("", stream)), key=lambda each: each.stream
        )
        self._classes: dict[str, str] = {}
        self._fields: dict[tuple[str, str], str] = {}
        for rule in rules:
            if rule.kind == "Field":
                (owner, _, field), (new_owner, _, new_field) = rule.source.rpartition("."), rule.target.rpartition(".")
                self._fields[owner, field] = new_field
                if new_owner not in ("", owner):
                    self._classes[owner] = new_owner
        self._classes |= {rule.source: rule.target for rule in rules if rule.kind == "Class"}

    def rename(self, source: MessageClass) -> MessageClass:
        """Its fields keep their places, so a batch of the one is a batch of the other."""
        fields = tuple(Field(self._field(source, each.name), each.type) for each in source.fields)
        names = [each.name for each in fields]
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise DefinitionError(f"it would give {source.name} two fields called {twice}")
        return MessageClass(self._classes.get(source.name, source.name), fields)

    def apply(self, source: Schema) -> Schema:
        """Classes that are given one name become one."""
        by_class = source.has_several_classes and CLASS_COLUMN in source.key
        try:
            roles: dict[str, Any] = {
                role: self._in_every_class(source, name)
                for role in ("time", "symbol", "instrument_type")
                if (name := getattr(source, role)) is not None
            }
            key = tuple(self._in_every_class(source, name) for name in source.key)
            stored_key = tuple(name for name in key if not (by_class and name == CLASS_COLUMN))
            alone = [replace(source, classes=(self.rename(each),), key=stored_key, **roles) for each in source.classes]
            mapped = reduce(Schema.joined_with, alone)
            if by_class and len(mapped.classes) < len(alone):
                raise DefinitionError("the class is part of the key, so two classes cannot become one")
            return replace(mapped, key=key)
        except DefinitionError as error:
            raise DefinitionError(f"the type mapping does not fit the source: {error}") from None

    def fit_to(self, source: Schema, target: Schema, target_stream: str) -> None:
        """A target that was defined by its fields has a class of its own name, which takes the source's first."""
        theirs = {self._classes.get(each.name, each.name) for each in source.classes}
        first = self._classes.get(source.classes[0].name, source.classes[0].name)
        ours = [each.name for each in target.classes]
        if ours[0] == target_stream and ours[0] not in theirs and first not in ours:
            self._classes |= {
                each.name: target_stream for each in source.classes if self._classes.get(each.name, each.name) == first
            }

    def idle_names(self, source: Schema) -> list[str]:
        """Fields that a class of the source lacks, and classes that it has only in another letter case."""
        fields = {each.name: {field.name for field in each.fields} for each in source.classes}
        folded, classes = set(map(str.casefold, fields)), {*self._classes, *(owner for owner, _ in self._fields)}
        return [
            *sorted(each for each in classes if each not in fields and each.casefold() in folded),
            *(f"{owner}.{field}" for owner, field in self._fields if field not in fields.get(owner, (field,))),
        ]

    def _field(self, owner: MessageClass, name: str) -> str:
        return self._fields.get((owner.name, name), name)

    def _in_every_class(self, source: Schema, name: str) -> str:
        if len(names := {self._field(each, name) for each in source.classes}) > 1:
            raise DefinitionError(
                f"{name} must have one name in every class, and would be {' and '.join(sorted(names))}"
            )
        return names.pop()
