"""Checks a project's parts against each other, running none of them."""

from dataclasses import asdict, dataclass, field, fields, replace
from functools import partial
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from tickplant.node.compiler import Compiler
from tickplant.node.contents import Contents
from tickplant.node.draft import Draft
from tickplant.node.jobs import KINDS, define_job
from tickplant.project.access import Access
from tickplant.project.actors import ADAPTERS, ActorSpec, fingerprint_of_class, search_path
from tickplant.project.alerts.reading import alerting_of
from tickplant.project.blame import find_errors
from tickplant.project.model import Definition, Project
from tickplant.project.node import NodeSpec
from tickplant.project.reading import read_project
from tickplant.project.settings import check_names
from tickplant.project.specs import blaming
from tickplant.project.users import access_of
from tickplant.supervision.logs import parse_level
from tickplant.supervision.specs import ChildSpec, Restart
from tickplant.transport.values import pack_value
from tickplant.tuples.errors import DefinitionError, QueryError, SettingError, suggest


@dataclass
class Build:
    """It can run only if its project's problems hold no error."""

    project: Project
    draft: Draft
    # Its adapters and its own actors.
    children: dict[str, ChildSpec] = field(default_factory=dict)
    access: Access = field(default_factory=Access)


def check_project(folder: Path) -> Build:
    project = read_project(folder)
    node_settings(project)
    return build(project, Compiler())


def node_settings(project: Project) -> dict[str, Any]:
    """Those that it gives, as far as they are sound. A relative path is inside the project's folder."""

    def check(settings: dict[str, Any]) -> None:
        level = NodeSpec(**settings).log_level
        with blaming("log_level"):
            parse_level(level)

    settings = find_errors(project.node, check, project) or {}
    for each in settings.keys() & NodeSpec.PATHS:
        settings[each] = str(project.folder / Path(settings[each]).expanduser())
    return settings


def build(project: Project, compiler: Compiler) -> Build:
    built = Build(project, draft := Draft(Contents(), compiler), access=access_of(project))
    for each in [*project.of_kind("stream"), *_in_order(project, draft)]:
        define = draft.define_stream if each.kind == "stream" else draft.define_table
        if find_errors(each, partial(define, each.name, origin=project.origin_of(each)), project) is None:
            project.broken.add(each.name)
    draft.contents.alerting, draft.contents.secrets = alerting_of(project), project.problems.secrets
    for each in project.of_kind(*KINDS):
        find_errors(each, partial(define_job, draft, each.kind, each.name, origin=project.origin_of(each)), project)
    for each in project.of_kind("adapter", "actor"):
        find_errors(each, partial(_add_child, built, each), project)
    _warn_of_modules(project, {each.name for each in project.of_kind("adapter", "actor")})
    return built


def _in_order(project: Project, draft: Draft) -> list[Definition]:
    """Each table after those that it reads."""

    def sources_of(table: Definition) -> list[str]:
        try:
            return [each.name for each in draft.inputs.parse(table.settings["query"]).sources]
        except (KeyError, QueryError):
            return [str(table.settings.get("stream"))]

    tables = {each.name: each for each in project.of_kind("table")}
    graph = {name: [each for each in sources_of(tables[name]) if each in tables and each != name] for name in tables}
    while True:
        try:
            return [tables[name] for name in TopologicalSorter(graph).static_order()]
        except CycleError as error:
            first, *rest = error.args[1][::-1]
            reason = f"{first} is made from {', which is made from '.join(rest)}; break the cycle"
            project.problems.error(tables[first].place_of("query"), reason)
            project.broken.update(rest)
            graph[first] = []


def _add_child(built: Build, definition: Definition, settings: dict[str, Any]) -> None:
    project = built.project
    child = _actor(settings, project.folder) if definition.kind == "actor" else _adapter(settings, definition, built)
    child.secrets = sorted(each for each in project.problems.secrets if each.encode() in child.arguments)
    built.children[definition.actor] = child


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


def _adapter(settings: dict[str, Any], definition: Definition, built: Build) -> ChildSpec:
    if "type" not in settings:
        raise DefinitionError(f"give its type, which is one of: {', '.join(ADAPTERS)}")
    if (kind := ADAPTERS.get(name := str(settings["type"]).lower())) is None:
        raise SettingError(f"there is no type of adapter {name!r}{suggest(name, ADAPTERS)}", "type")
    check_names(f"a {name}", settings, ["type", *(each.name for each in fields(kind))])
    spec, folder = kind(**{name: value for name, value in settings.items() if name != "type"}), built.project.folder
    for warning in spec.check(folder, built.draft.inputs.describe):
        built.project.problems.warn(definition.place_of(), f"{definition.name}: {warning}")
    # A data file may be far too large to read here.
    stamps = [
        (found.st_size, found.st_mtime_ns) for each in spec.files(folder) if each.exists() and (found := each.stat())
    ]
    arguments = pack_value([[asdict(spec), str(folder.absolute())], {}])
    return ChildSpec(kind.ACTOR, arguments, Restart.TRANSIENT, fingerprint=repr(stamps).encode())


def _warn_of_modules(project: Project, stand_ins: set[str]) -> None:
    for name, module in project.modules.items():
        if name not in stand_ins:
            loss = f", so nothing feeds {', '.join(module.tables)}" if module.tables else ""
            project.problems.warn(
                module.place,
                f"the {module.kind} {name} is the EventFlow module {module.filename}, which cannot run here{loss}. "
                f"Put a Python actor in its place with actors.{name} in tickplant.conf, or a feed simulation with "
                f"adapters.{name}; or publish from any client",
            )
