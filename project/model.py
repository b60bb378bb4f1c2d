"""A project as its files give it, before its parts are checked against each other."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from tickplant.project.problems import Place, Problems

Setting = tuple[str | int, ...]


def nearest_place(places: dict[Setting, Place], setting: Setting) -> Place:
    """Its own, or else that of the nearest setting around it."""
    return next(places[setting[:end]] for end in range(len(setting), -1, -1) if setting[:end] in places)


@dataclass
class Definition:
    """Its settings are those that Python takes."""

    kind: str
    name: str
    settings: dict[str, Any]
    # The place of the whole is under ().
    places: dict[Setting, Place]
    # The one that it names, if any.
    node: str | None = None

    @property
    def actor(self) -> str:
        return f"{self.kind}/{self.name}"

    def place_of(self, *setting: str | int) -> Place:
        return nearest_place(self.places, setting)

    def name_classes(self) -> None:
        """HOCON takes a dotted name for nested blocks, which also gathers the classes by package. This undoes both."""
        found = dict(_leaves(self.settings["classes"], ("classes",)))
        written = {setting: at for at, setting in enumerate(self.places)}
        self.settings["classes"] = {}
        for setting in sorted(found, key=lambda each: written.get(each, len(written))):
            self.settings["classes"][name := ".".join(map(str, setting[1:]))] = found[setting]
            under = {path: place for path, place in self.places.items() if path[: len(setting)] == setting}
            self.places |= {("classes", name, *path[len(setting) :]): place for path, place in under.items()}


def _leaves(block: dict[str, Any], at: Setting) -> Iterator[tuple[Setting, Any]]:
    for name, value in block.items():
        yield from _leaves(value, (*at, name)) if isinstance(value, dict) and value else [((*at, name), value)]


class Module(NamedTuple):
    """An EventFlow application or publisher, which cannot run here."""

    kind: str
    place: Place
    filename: str
    tables: list[str]


@dataclass
class Project:
    folder: Path
    # By the name of the actor.
    definitions: dict[str, Definition] = field(default_factory=dict)
    # Those of `tickplant run`, such as the port.
    node: Definition = field(init=False)
    # By name, each one's url and its own settings.
    nodes: dict[str, Definition] = field(default_factory=dict)
    default_node: str | None = None
    modules: dict[str, Module] = field(default_factory=dict)
    # Tables and fields that are left out for an error of their own, so that what refers to them is not reported too.
    broken: set[str] = field(default_factory=set)
    problems: Problems = field(default_factory=Problems)

    def __post_init__(self) -> None:
        self.node = Definition("node", "", {}, {(): Place(self.folder)})

    def define(self, definition: Definition) -> None:
        if definition.kind in ("stream", "table") and isinstance(definition.settings.get("classes"), dict):
            definition.name_classes()
        if (earlier := self.definitions.setdefault(definition.actor, definition)) is not definition:
            reason = f"{definition.name} is also defined at {earlier.place_of()}; remove or rename one"
            self.problems.error(definition.place_of(), reason)

    def is_broken(self, name: str) -> bool:
        """A port's stream is named after its adapter."""
        return name in self.broken or name.rpartition(".")[0] in self.broken - {""}

    def of_kind(self, *kinds: str) -> list[Definition]:
        return [each for each in self.definitions.values() if each.kind in kinds]

    def place_of(self, *actors: str) -> Place:
        """Of the first that it defines, or else its folder."""
        return next(
            (self.definitions[each].place_of() for each in actors if each in self.definitions), Place(self.folder)
        )

    def origin_of(self, definition: Definition) -> str:
        file = definition.place_of().file
        return str(file.relative_to(self.folder) if file.is_relative_to(self.folder) else file)
