"""Checks a project's parts against each other, running none of them."""

import os
from dataclasses import dataclass, field
from functools import partial
from graphlib import CycleError, TopologicalSorter
from itertools import filterfalse
from pathlib import Path
from typing import Any

from tickplant.node.children import child_for, has_ports
from tickplant.node.compiler import Compiler
from tickplant.node.contents import UNKNOWN, Contents
from tickplant.node.draft import Draft
from tickplant.node.jobs import KINDS, define_job
from tickplant.node.place import assign_nodes
from tickplant.project.access import Access
from tickplant.project.alerts.reading import alerting_of
from tickplant.project.alerts.tables import ALERT_TABLES
from tickplant.project.blame import find_errors
from tickplant.project.model import Definition, Project
from tickplant.project.node import NodeSpec
from tickplant.project.nodes import check_node_block, node_of
from tickplant.project.problems import Level
from tickplant.project.reading import CONF_NAME, read_project
from tickplant.project.specs import blaming
from tickplant.project.users import access_of
from tickplant.supervision.logs import parse_level
from tickplant.supervision.specs import ChildSpec
from tickplant.tuples.errors import QueryError


@dataclass
class Build:
    """It can run only if its project's problems hold no error."""

    project: Project
    draft: Draft
    # Its adapters and its own actors.
    children: dict[str, ChildSpec] = field(default_factory=dict)
    access: Access = field(default_factory=Access)
    # By actor, the file that defines it.
    origins: dict[str, str] = field(default_factory=dict)


def check_project(folder: Path) -> Build:
    project = read_project(folder)
    node_settings(project)
    return build(project, Compiler())


def node_settings(project: Project, name: str | None = None) -> dict[str, Any]:
    """Those that it gives that node, as far as they are sound. A relative path is inside the project's folder."""

    def check(settings: dict[str, Any]) -> None:
        level = NodeSpec(**settings).log_level
        with blaming("log_level"):
            parse_level(level)

    def check_own(settings: dict[str, Any]) -> None:
        check_node_block(str(name), settings)
        check({each: value for each, value in settings.items() if each != "url"})

    settings = find_errors(project.node, check, project) or {}
    if name in project.nodes:
        settings |= find_errors(project.nodes[name], check_own, project) or {}
        settings.pop("url", None)
    for each in settings.keys() & NodeSpec.PATHS:
        settings[each] = str(project.folder / os.path.expanduser(settings[each]))
    return settings


def build(project: Project, compiler: Compiler, here: str | None = None) -> Build:
    """For the node `here`, or else to run whole on one."""
    built = Build(
        project, draft := Draft(Contents(folder=project.folder.absolute()), compiler), access=access_of(project)
    )

    made_for: dict[str, str] = {}
    for name in project.nodes:
        node_settings(project, name)

    def add(each: Definition) -> None:
        is_elsewhere, had = here not in (None, node_of(project, each)), len(draft.contents.streams)
        if find_errors(each, partial(_define, built, each, is_elsewhere), project) is None and each.kind not in KINDS:
            project.broken.add(each.name)
        if each.kind == "adapter":
            made_for.update(dict.fromkeys(list(draft.contents.streams)[had:], each.actor))

    # An adapter's ports may be the project's tables, and other tables may read the streams that it makes.
    later = []
    for each in [*project.of_kind("stream"), *_in_order(project, draft)]:
        if all(map(draft.inputs.knows, _sources_of(each, draft))):
            add(each)
        else:
            later.append(each)
    children = project.of_kind("adapter", "actor")
    draft.contents.alerting, draft.contents.secrets = alerting_of(project), project.problems.secrets
    for each in [*filter(has_ports, children), *later, *project.of_kind(*KINDS), *filterfalse(has_ports, children)]:
        add(each)
    # A stream with none was made for an adapter's port.
    entries = draft.contents.by_actor().items()
    built.origins = {name: entry.origin or CONF_NAME for name, entry in entries if entry.spec.name not in ALERT_TABLES}
    built.origins |= {each.actor: project.origin_of(each) for each in [*children, *project.of_kind(*KINDS)]}
    if project.nodes and not project.problems.of(Level.ERROR):
        _keep_share(built, assign_nodes(project, draft.contents, made_for), here)
    _warn_of_modules(project, {each.name for each in project.of_kind("adapter", "actor")})
    return built


def _keep_share(built: Build, owners: dict[str, str], here: str | None) -> None:
    if here is None:
        return
    contents, default = built.draft.contents, built.project.default_node
    contents.placed = {actor: node for actor, node in owners.items() if node != here}
    contents.system_node = None if default == here else default
    for actor, each in contents.lasting().items():
        if actor in contents.placed:
            each.node, each.identity = contents.placed[actor], UNKNOWN
    built.children = {actor: each for actor, each in built.children.items() if actor not in contents.placed}
    built.origins = {actor: each for actor, each in built.origins.items() if actor not in contents.placed}


def _sources_of(definition: Definition, draft: Draft) -> list[str]:
    try:
        return [each.name for each in draft.inputs.parse(definition.settings["query"]).sources]
    except (KeyError, QueryError):
        return [str(definition.settings["stream"])] if "stream" in definition.settings else []


def _in_order(project: Project, draft: Draft) -> list[Definition]:
    """Each table after those that it reads."""
    tables = {each.name: each for each in project.of_kind("table")}
    graph = {
        name: [each for each in _sources_of(tables[name], draft) if each in tables and each != name] for name in tables
    }
    while True:
        try:
            return [tables[name] for name in TopologicalSorter(graph).static_order()]
        except CycleError as error:
            first, *rest = error.args[1][::-1]
            reason = f"{first} is made from {', which is made from '.join(rest)}; break the cycle"
            project.problems.error(tables[first].place_of("query"), reason)
            project.broken.update(rest)
            graph[first] = []


def _define(built: Build, definition: Definition, is_elsewhere: bool, settings: dict[str, Any]) -> None:
    """What runs on another node may need files that only its host has."""
    draft, name, origin = built.draft, definition.name, built.project.origin_of(definition)
    if definition.kind == "stream":
        draft.define_stream(name, settings, origin)
    elif definition.kind == "table":
        draft.define_table(name, settings, origin)
    elif definition.kind in KINDS:
        define_job(draft, definition.kind, name, settings, origin, warnings=[] if is_elsewhere else None)
    elif has_ports(definition) or not is_elsewhere:
        built.children[definition.actor] = child_for(definition, settings, built.project, draft)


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
