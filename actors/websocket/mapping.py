"""Which messages go to which port, and where in them each field is."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import repeat
from typing import Any

from tickplant.project.adapters.ports import Port
from tickplant.project.settings import check_names
from tickplant.tuples.errors import DefinitionError, suggest
from tickplant.tuples.files.formats import EPOCH_UNITS
from tickplant.tuples.types import STRING, TIMESTAMP, Field, parse_type

RECEIVED = Field("received", TIMESTAMP)

Steps = tuple[str, ...]


def find(value: Any, steps: Steps) -> Any:
    """None if it is not there."""
    for step in steps:
        if type(value) is dict:
            value = value.get(step)
        elif type(value) is list and step.removeprefix("-").isdecimal() and -len(value) <= int(step) < len(value):
            value = value[int(step)]
        else:
            return None
    return value


def find_all(values: list[Any], steps: Steps) -> list[Any]:
    try:
        (name,) = steps
        return list(map(dict.get, values, repeat(name)))
    except (ValueError, TypeError):
        return [find(each, steps) for each in values]


def steps_of(path: Any) -> Steps:
    if type(path) not in (str, int, float) or not all(steps := tuple(str(path).split("."))):
        raise DefinitionError(f'a path is names or numbers with dots between them, as in "bids.0.price"; got {path!r}')
    return steps


class Condition:
    def __init__(self, given: dict[str, Any]) -> None:
        # With no values, any will do.
        self._tests: list[tuple[Steps, list[Any] | None]] = [*_wanted(block(given.get("when", {}), "when"))]
        self._tests += [(steps_of(path), None) for path in _listed(given.get("has", []))]

    def select(self, messages: list[Any], among: Sequence[int]) -> Sequence[int]:
        """Those for which it holds. A test at a time over all of them is several times faster than the reverse."""
        for steps, values in self._tests:
            found = zip(among, find_all([messages[at] for at in among], steps), strict=True)
            if values is None:
                among = [at for at, each in found if each is not None]
            else:
                among = [at for at, each in found if each in values]
        return among


@dataclass(frozen=True)
class Source:
    field: Field
    steps: Steps
    # Whether the path starts from the whole message, and not from the item.
    is_from_top: bool
    # Nanoseconds in one of an epoch's units.
    unit: int | None
    is_optional: bool

    @staticmethod
    def of(name: str, given: Any) -> "Source":
        given = {"type": given} if isinstance(given, str) else block(given, f"the field {name}")
        check_names(f"the field {name}", given, ["type", "path", "unit", "optional"])
        if "type" not in given:
            raise DefinitionError(f"the field {name} needs a type")
        type_, unit, path = parse_type(str(given["type"])), given.get("unit"), str(given.get("path", name))
        if unit is not None and (type_ != TIMESTAMP or str(unit) not in EPOCH_UNITS):
            raise DefinitionError(f"in the field {name}, unit is for a timestamp, and is s, ms, us or ns")
        if not isinstance(optional := given.get("optional", False), bool):
            raise DefinitionError(f"in the field {name}, optional is true or false")
        steps = steps_of(path.removeprefix("/"))
        return Source(Field(name, type_), steps, path.startswith("/"), unit and EPOCH_UNITS[unit], optional)


class Route:
    """The mapping of one port."""

    def __init__(self, given: Any) -> None:
        check_names("it", block(given, "it"), ["when", "has", "items", "fields", "time", "symbol", "id", "ids"])
        self.condition = Condition(given)
        self.items = None if "items" not in given else () if given["items"] == "/" else steps_of(given["items"])
        fields = block(given.get("fields", {}), "fields")
        self.sources = {name: Source.of(name, each) for name, each in fields.items() if each is not None}
        if not self.sources or RECEIVED.name in self.sources:
            raise DefinitionError(f"give it fields, other than {RECEIVED.name}, which every row has")
        types = {name: each.field.type for name, each in self.sources.items()} | {RECEIVED.name: RECEIVED.type}
        time, self.symbol, self.id = (given.get(role) and str(given[role]) for role in ("time", "symbol", "id"))
        for role, name in (("time", time), ("symbol", self.symbol), ("id", self.id)):
            if name is not None and name not in types:
                raise DefinitionError(f"the {role} {name!r} is not one of its fields{suggest(name, types)}")
        if self.id and (not types[self.id].is_integer or self.sources[self.id].is_optional):
            raise DefinitionError(f"the id {self.id} must be a long, and not optional")
        if self.symbol and types[self.symbol] != STRING:
            raise DefinitionError(f"the symbol {self.symbol} must be a string")
        if given.get("ids", "consecutive") not in ("consecutive", "increasing"):
            raise DefinitionError("ids is consecutive, or increasing if a jump in them is no gap")
        self.is_consecutive = given.get("ids") != "increasing"
        declared = [*(str(each.field) for each in self.sources.values()), str(RECEIVED)]
        self.port = Port(declared, time=time or RECEIVED.name, symbol=self.symbol)


def block(value: Any, name: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise DefinitionError(f"{name} is a block, in {{ }}")
    return value


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _wanted(given: dict[str, Any], *above: str) -> Iterator[tuple[Steps, list[Any]]]:
    for name, value in given.items():
        if isinstance(value, dict):
            yield from _wanted(value, *above, *steps_of(name))
        else:
            values = [Decimal(repr(each)) if type(each) is float else each for each in _listed(value)]
            yield (*above, *steps_of(name)), values
