"""An .sbfs file's fields: their types, and the recipes that their Distribution elements give."""

import math
from collections.abc import Mapping
from decimal import Decimal, InvalidOperation
from graphlib import CycleError, TopologicalSorter
from typing import Any

from tickplant.project.simulation import plausible, recipes
from tickplant.project.simulation.elements import Node
from tickplant.tuples.errors import DefinitionError, suggest
from tickplant.tuples.types import Field, Kind, Type, list_of, parse_fields, parse_type
from tickplant.tuples.values import to_cell

_DEFAULT_RANGE = 10_000
_MAX_LENGTH = 10_000
_MAX_CASES = 1000


def fields_of(schema: Node) -> tuple[Field, ...]:
    fields = [Field(each.name(), _type_of(each)) for each in schema.children("Fields")]
    try:
        return parse_fields(map(str, fields))
    except DefinitionError as error:
        raise schema.fault(str(error)) from None


def members_of(node: Node) -> Node:
    """The Schema of a tuple."""
    return node.child("Schema") or (node.child("DataType") or node).required("Schema")


def _element_of(node: Node) -> Node:
    return (node.child("DataType") or node).required("ElementType")


def _type_of(node: Node) -> Type:
    name = node.one_of("DataTypeName", "bool", "int", "long", "double", "timestamp", "string", "blob", "list", "tuple")
    if name == "list":
        return list_of(_type_of(_element_of(node)))
    return Type(Kind.TUPLE, members=fields_of(members_of(node))) if name == "tuple" else parse_type(name)


def record_of(schema: Node, fields: tuple[Field, ...]) -> recipes.Record:
    by_name, nodes = {field.name: field for field in fields}, schema.children("Fields")
    found = {field.name: _recipe(node, field, by_name) for node, field in zip(nodes, fields, strict=True)}
    try:
        order = list(TopologicalSorter({name: _needs(recipe) for name, recipe in found.items()}).static_order())
    except CycleError as error:
        raise schema.fault(f"fields depend on each other: {' -> '.join(error.args[1])}; break the circle") from None
    return recipes.Record(tuple((by_name[name], found[name]) for name in order))


def _needs(recipe: recipes.Recipe) -> list[str]:
    cases = recipe.cases if isinstance(recipe, recipes.Conditional) else ()
    return [name for values, each in cases for name in [*values, *_needs(each)]]


def _recipe(node: Node, field: Field, siblings: Mapping[str, Field], given: Node | None = None) -> recipes.Recipe:
    """`given` is a case's Distribution, in place of the field's own."""
    type_ = field.type
    given = given or node.child("Distribution") or (node.child("DataType") or node).child("Distribution")
    methods = ["ListSize"] if type_.kind is Kind.LIST else [] if type_.is_nested else ["Enumerated", "Conditional"]
    methods += ["Incremented"] * type_.is_number
    method = given.one_of("GenerationMethod", "Uniform", "Random", "Constant", *methods) if given else ""
    if given and method == "Constant":
        return recipes.Choice((_value(given, "ConstantValue", type_),))
    if given and method == "Conditional":
        return _conditional(node, field, siblings, given.required("ConditionalCases"))
    if type_.kind is Kind.TUPLE:
        return record_of(members_of(node), type_.members)
    if type_.kind is Kind.LIST:
        fewest = given.whole("MinValue", 0, 0, _MAX_LENGTH) if given else 0
        most = given.whole("MaxValue", fewest + 4, fewest, _MAX_LENGTH) if given else 4
        return recipes.ListOf(_recipe(_element_of(node), Field(field.name, type_.members[0].type), {}), fewest, most)
    if given is None:
        return plausible.for_field(field)
    return _enumerated(given, type_) if method == "Enumerated" else _drawn(given, type_, method)


def _drawn(node: Node, type_: Type, method: str) -> recipes.Recipe:
    if type_.kind in (Kind.STRING, Kind.BLOB):
        fewest = node.whole("BlobMinSize", 4, 0, _MAX_LENGTH)
        return recipes.Letters(fewest, fewest + 4 * node.flag("UseRandomSize"))
    if not type_.is_number:
        return recipes.Now() if type_.kind is Kind.TIMESTAMP else recipes.Choice((False, True))
    largest = plausible.largest(type_)

    def bound(name: str, default: recipes.Number) -> recipes.Number:
        if (number := node.number(name)) is None:
            return default
        held = max(-largest, min(largest, int(number) if type_.is_integer else float(number)))
        return held if type_.is_integer else float(held)

    low = bound("MinValue", 0)
    high = bound("MaxValue", largest if method == "Incremented" else min(largest, max(low, 0) + _DEFAULT_RANGE))
    if low > high:
        raise node.fault(f"MinValue {low} is above MaxValue {high}; correct one")
    start = max(low, min(high, bound("StartValue", 0)))
    if method == "Incremented":
        return recipes.Counter(low, high, start, ends=not node.flag("Cycle") and high < largest)
    return recipes.Walk(low, high, start) if method == "Random" else recipes.Uniform(low, high)


def _enumerated(node: Node, type_: Type) -> recipes.Recipe:
    if node.one_of("EnumeratedDistMethod", "RandomValues", "SpecifiedValues") == "RandomValues":
        return recipes.Pool(_drawn(node, type_, "Uniform"), node.whole("NumRandomEnumValues", 10, 1, 1 << 31))
    entries = node.children("EnumeratedDist")
    weights = [1.0 if (weight := each.number("weight")) is None else float(weight) for each in entries]
    if not 0 < sum(weights) < math.inf or min(weights) < 0:
        raise node.fault("Enumerated needs EnumeratedDist values, with no weight below 0 and some above it")
    return recipes.Choice(tuple(_value(each, "value", type_) for each in entries), tuple(weights))


def _conditional(node: Node, field: Field, siblings: Mapping[str, Field], cases: Node) -> recipes.Conditional:
    found = []
    for case in cases.children("Cases"):
        values = {}
        for test in case.children("NamesAndValues"):
            if (other := siblings.get(name := test.name())) is None:
                raise test.fault(f"there is no field {name!r} beside {field.name!r}{suggest(name, siblings)}")
            if not test.flag("MatchAnyValue"):
                values[name] = _value(test, "Value", other.type)
        found.append((values, _recipe(node, field, siblings, case.required("Distribution"))))
    if not 0 < len(found) <= _MAX_CASES:
        raise cases.fault(f"Conditional takes from 1 to {_MAX_CASES:,} Cases")
    # A fallback comes last, wherever it is written.
    return recipes.Conditional(tuple(sorted(found, key=lambda case: -len(case[0]))))


def _value(node: Node, attribute: str, type_: Type) -> Any:
    value: Any = node.text(attribute)
    if value == "null" or (not value and type_.kind not in (Kind.STRING, Kind.BLOB)):
        return None
    try:
        if type_.is_number:
            value = float(value) if type_.kind is Kind.DOUBLE else Decimal(value)
        elif type_.kind is Kind.BOOL:
            value = {"true": True, "false": False}.get(value.lower(), value)
        elif type_.kind is Kind.BLOB:
            value = value.encode()
        to_cell(value, type_)
    except (ValueError, InvalidOperation):
        raise node.fault(
            f"{attribute} {node.text(attribute)[:60]!r} does not fit the type {type_}; correct it"
        ) from None
    return value
