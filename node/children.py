"""A project's adapters and its own actors, checked, as the specs that the node runs."""

import subprocess
import sys
from dataclasses import asdict, fields, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from tickplant.node.draft import Draft
from tickplant.project.actors import ActorSpec, fingerprint_of_class, search_path
from tickplant.project.adapters import ADAPTERS
from tickplant.project.adapters.planning import Plan, plan_adapter
from tickplant.project.adapters.settings import COMMON
from tickplant.project.blame import as_in_a_file
from tickplant.project.conversion import convert, hints_of
from tickplant.project.model import Definition, Project
from tickplant.project.settings import check_names
from tickplant.project.simulation.spec import SimulationSpec
from tickplant.project.specs import StreamSpec, TableSpec, blaming, check_name, to_seconds
from tickplant.supervision.logs import parse_level
from tickplant.supervision.specs import ChildSpec, Restart
from tickplant.transport.values import pack_value, unpack_value
from tickplant.tuples.errors import DefinitionError, SettingError, suggest

_SIMULATION = "simulation"
_IMPORT_SECONDS = 30


def has_ports(definition: Definition) -> bool:
    return definition.kind == "adapter" and str(definition.settings.get("type")).lower() != _SIMULATION


def child_for(definition: Definition, settings: dict[str, Any], project: Project, draft: Draft) -> ChildSpec:
    """An adapter's ports are added to the draft, where the project has not defined them."""
    check_name(definition.name)
    if definition.kind == "actor":
        child = _actor(settings, project.folder)
    else:
        child = (_adapter if has_ports(definition) else _simulation)(definition, settings, project, draft)
    given = repr(settings)
    child.secrets = sorted(
        each for each in project.problems.secrets if each in given or each.encode() in child.arguments
    )
    return child


def _actor(settings: dict[str, Any], folder: Path) -> ChildSpec:
    check_names("an actor", settings, ["class", *[each.name for each in fields(ActorSpec)][1:]])
    if "class" not in settings:
        raise DefinitionError('name its class, as in class = "feeds:Quotes"')
    spec = ActorSpec(settings["class"], **{name: value for name, value in settings.items() if name != "class"})
    child = ChildSpec(spec.actor_class, pack_value([spec.args, spec.kwargs]), search_path=search_path(folder))
    for setting in ("restart", "reconnect_interval", "hang_timeout", "log_level"):
        with blaming(setting):
            child = replace(child, **{setting: getattr(spec, setting)})
    return replace(child, fingerprint=fingerprint_of_class(spec.actor_class, folder))


def _simulation(definition: Definition, settings: dict[str, Any], project: Project, draft: Draft) -> ChildSpec:
    check_names("a simulation", settings, ["type", *(each.name for each in fields(SimulationSpec))])
    hints, folder = hints_of(SimulationSpec), project.folder
    spec = SimulationSpec(**{name: convert(name, settings[name], hints[name]) for name in settings if name != "type"})
    for warning in spec.check(folder, draft.inputs.describe):
        project.problems.warn(definition.place_of(), f"{definition.name}: {warning}")
    # A data file may be far too large to read here.
    stamps = [(each.stat().st_size, each.stat().st_mtime_ns) for each in spec.files(folder) if each.exists()]
    arguments = pack_value([[asdict(spec), str(folder.absolute())], {}])
    return ChildSpec(spec.ACTOR, arguments, Restart.TRANSIENT, fingerprint=repr(stamps).encode())


def _adapter(definition: Definition, settings: dict[str, Any], project: Project, draft: Draft) -> ChildSpec:
    folder, child = project.folder.absolute(), _class_of(settings, project.folder)
    own = {name: value for name, value in settings.items() if name not in COMMON}
    common: dict[str, Any] = {
        "idle_timeout": to_seconds("idle_timeout", settings.get("idle_timeout"), may_be_zero=True)
    }
    with blaming("log_level"):
        common["log_level"] = parse_level(settings.get("log_level", "off"))
    child.reconnect_interval = to_seconds("reconnect_interval", settings.get("reconnect_interval")) or 5
    if not isinstance(chosen := settings.get("ports", {}), dict):
        raise SettingError("ports is a block that names a stream for each, as in ports { Updates = Quotes }", "ports")
    known = {name: _first_class(entry.spec) for name, entry in draft.contents.streams.items()}
    over_streams = [each.spec for each in draft.contents.tables.values() if isinstance(each.spec, TableSpec)]
    known |= {table.name: known[table.stream] for table in over_streams}
    plan = _plan(child, [definition.name, own, chosen, known], folder)
    for add, found in ((project.problems.error, plan.errors), (project.problems.warn, plan.warnings)):
        for setting, text in found:
            add(definition.place_of(*setting), f"{definition.name}: {as_in_a_file(text, definition)}")
    if plan.errors:
        project.broken.update(map(str, chosen.values()), [definition.name])
    for name, stream in plan.to_make.items():
        # With no origin, so that it keeps its rows when the adapter is taken out of the project.
        draft.define_stream(name, stream)
    streams = {port: draft.inputs.stream_for(name).spec for port, name in plan.streams.items() if not plan.errors}
    ports = {port: [stream.name, _first_class(stream)] for port, stream in streams.items()}
    return replace(child, arguments=pack_value([[own, str(folder), ports], common]))


def _first_class(stream: StreamSpec) -> list[str]:
    """The fields that a port writes."""
    return next(iter(stream.classes.values()), stream.fields)


def _class_of(settings: dict[str, Any], folder: Path) -> ChildSpec:
    types = [*ADAPTERS, _SIMULATION]
    if ("type" in settings) == ("class" in settings):
        raise DefinitionError(f"give either its type, which is one of {', '.join(types)}; or a class of your own")
    if "class" in settings:
        path = ActorSpec(settings["class"]).actor_class
        fingerprint = fingerprint_of_class(path, folder)
        return ChildSpec(path, b"", Restart.TRANSIENT, search_path=search_path(folder), fingerprint=fingerprint)
    if (name := str(settings["type"]).lower()) not in ADAPTERS:
        raise SettingError(f"there is no type of adapter {name!r}{suggest(name, types)}", "type")
    return ChildSpec(ADAPTERS[name], b"", Restart.TRANSIENT)


def _plan(child: ChildSpec, arguments: list[Any], folder: Path) -> Plan:
    if child.actor_class in ADAPTERS.values():
        module, _, name = child.actor_class.partition(":")
        return plan_adapter(getattr(import_module(module), name), *arguments, folder=folder)  # type: ignore[misc]
    request = pack_value([child.search_path, child.actor_class, *arguments, str(folder)])
    command = [sys.executable, "-P", "-m", "tickplant.node.inspecting"]
    try:
        ran = subprocess.run(command, input=request, stdout=subprocess.PIPE, timeout=_IMPORT_SECONDS, check=True)
    except subprocess.SubprocessError:
        raise SettingError(
            f"importing {child.actor_class} crashed, or took over {_IMPORT_SECONDS} s", "class"
        ) from None
    return Plan(**unpack_value(ran.stdout))
