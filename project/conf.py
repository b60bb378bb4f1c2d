"""tickplant.conf to definitions."""

from dataclasses import fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from tickplant.project.actors import ActorSpec
from tickplant.project.alerts.spec import AlertSpec
from tickplant.project.conversion import convert, hints_of
from tickplant.project.hocon import Document, read_hocon
from tickplant.project.model import Definition, Project, Setting
from tickplant.project.node import NodeSpec
from tickplant.project.nodes import check_nodes, no_such_node
from tickplant.project.problems import Place
from tickplant.project.settings import FROM_LVCONF, TABLE_SETTINGS
from tickplant.project.specs import DerivedSpec, StreamSpec, TableSpec
from tickplant.project.users import UserSpec
from tickplant.tuples.errors import DefinitionError, suggest

_SECTIONS = {"streams": "stream", "tables": "table", "adapters": "adapter", "actors": "actor"}
_SECTIONS |= {"users": "user", "roles": "role", "alerts": "alert"}
_SECTIONS |= {"replications": "replication", "feeds": "feed", "spools": "spool"}
_SPECS: dict[str, list[type]] = {
    "stream": [StreamSpec],
    "table": [DerivedSpec, TableSpec, StreamSpec],
    # Each type of adapter has its own.
    "adapter": [],
    "actor": [ActorSpec],
    "user": [UserSpec],
    "role": [],
    "alert": [AlertSpec],
    "alerting": [],
    # These are converted as they are defined, since commands give them as text too.
    "replication": [],
    "feed": [],
    "spool": [],
    "node": [NodeSpec],
}
_PLACEMENT = ("nodes", "default-node")


def read_conf(path: Path, project: Project) -> None:
    """After the lvconf files, whose tables it may add settings to."""
    if (document := read_hocon(path, project)) is None:
        return
    node_settings = {}
    known = [*_SECTIONS, "alerting", *(_dashed(each.name) for each in fields(NodeSpec)), *_PLACEMENT]
    for name, value in document.values.items():
        place = document.place_of(name)
        if (section := _dashed(name)) in _SECTIONS and isinstance(value, dict):
            for each in value:
                _read_definition(_SECTIONS[section], (name, each), document, project)
        elif section in _SECTIONS:
            project.problems.error(place, f"{name} holds named blocks, as in {name}.NAME {{ ... }}")
        elif section == "alerting" and isinstance(value, dict):
            project.define(_definition(section, section, value, document.places_under(name), project))
        elif section == "alerting":
            project.problems.error(place, f"{name} is a block of settings, in {{ }}")
        elif section == "nodes":
            _read_nodes(name, document, project)
        elif section == "default-node":
            project.default_node, default_place = str(value), place
        elif section in known:
            node_settings[name] = value
        elif name not in document.referred_to:
            project.problems.error(place, f"there is no setting {name!r}{suggest(name, known)}")
    node = _definition("node", "", node_settings, document.places_under(), project)
    project.node.settings |= node.settings
    project.node.places |= node.places
    if project.default_node is not None and project.default_node not in project.nodes:
        project.problems.error(default_place, no_such_node(project.default_node, list(project.nodes)))
    check_nodes(project)


def _read_nodes(section: str, document: Document, project: Project) -> None:
    if not isinstance(blocks := document.values[section], dict):
        project.problems.error(document.place_of(section), f"{section} holds named blocks, as in {section}.a {{ ... }}")
        return
    for name, given in blocks.items():
        if isinstance(given, dict):
            project.nodes[name] = _definition("node", name, given, document.places_under(section, name), project)
        else:
            reason = f'{section}.{name} is a block of settings, as in {name} {{ url = "tcp://10.0.0.1:8011" }}'
            project.problems.error(document.place_of(section, name), reason)


def _read_definition(kind: str, at: tuple[str, str], document: Document, project: Project) -> None:
    (section, name), places = at, document.places_under(*at)
    if not isinstance(given := document.values[section][name], dict):
        project.problems.error(places[()], f"{section}.{name} is a block of settings, in {{ }}")
        project.broken.add(name)
        return
    definition = _definition(kind, name, given, places, project)
    if "node" in definition.settings:
        definition.node = str(definition.settings.pop("node"))
    lvconf = project.definitions.get(definition.actor)
    if kind == "table" and not definition.settings.keys() & TABLE_SETTINGS.keys():
        if lvconf is not None:
            lvconf.settings, lvconf.node = lvconf.settings | definition.settings, definition.node
            lvconf.places |= {setting: place for setting, place in definition.places.items() if setting}
        if lvconf is not None or name in project.broken:
            return
    lvconfs = [each.name for each in project.of_kind("table") if FROM_LVCONF in each.settings]
    is_addition = kind in ("stream", "table") and not definition.settings.keys() & TABLE_SETTINGS.keys()
    if is_addition and (near := get_close_matches(name, lvconfs, 1)):
        project.problems.error(places[()], f"{name} has no fields; to add to an lvconf table, write tables.{near[0]}")
        return
    project.define(definition)


def _definition(
    kind: str, name: str, given: dict[str, Any], places: dict[Setting, Place], project: Project
) -> Definition:
    """With settings named and typed as in Python."""
    renamed = {(_underscored(str(path[0])), *path[1:]) if path else (): place for path, place in places.items()}
    definition, hints = Definition(kind, name, {}, renamed), hints_of(*_SPECS[kind])
    for written, value in given.items():
        place = definition.place_of(setting := _underscored(written))
        if setting in definition.settings:
            project.problems.error(place, f"{_dashed(setting)} is given twice, spelt in two ways; remove one")
        try:
            if value is not None:
                definition.settings[setting] = convert(setting, value, hints.get(setting))
        except DefinitionError as error:
            project.problems.error(place, f"{definition.name or 'the node'}: {error}")
    return definition


def _dashed(name: str) -> str:
    return name.lower().replace("_", "-")


def _underscored(name: str) -> str:
    return name.lower().replace("-", "_")
