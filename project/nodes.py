"""A project's nodes: their addresses, which of them runs what, and which may move."""

import hashlib
import json
import re
from dataclasses import fields
from pathlib import Path
from typing import Any

from tickplant.project.files import FileError, read_text
from tickplant.project.model import Definition, Project
from tickplant.project.node import NodeSpec, parse_node_url
from tickplant.project.settings import check_names
from tickplant.project.specs import blaming, check_name
from tickplant.tuples.errors import DefinitionError, suggest

MAX_NODES = 32
NOT_ACTORS = ("user", "role", "alerting")

# A hash gives nothing away, and a login that one node has yet to revoke is worth telling of.
_SECRET = re.compile("(password|token|secret)(?!.hash)", re.IGNORECASE)


def check_node_block(name: str, settings: dict[str, Any]) -> None:
    check_name(name)
    check_names("a node", settings, ["url", *(each.name for each in fields(NodeSpec))])
    if "url" not in settings:
        raise DefinitionError('give it the address at which the others reach it, as in url = "tcp://10.0.0.1:8011"')
    with blaming("url"):
        parse_node_url(settings["url"])


def check_nodes(project: Project) -> None:
    """What `check_node_block` cannot see in one node alone."""
    first = next(iter(project.nodes.values()), None)
    if first is not None and len(project.nodes) > MAX_NODES:
        project.problems.error(first.place_of(), f"a project has at most {MAX_NODES} nodes")
    if first is not None and project.default_node is None:
        project.default_node = first.name
        if len(project.nodes) > 1:
            reason = f"say which node runs what names no node, as in default-node = {first.name}"
            project.problems.error(first.place_of(), reason)
    taken: dict[Any, str] = {}
    for name, url in urls_of(project).items():
        if (other := taken.setdefault(url, name)) != name:
            project.problems.error(project.nodes[name].place_of("url"), f"{name} has the url of {other}; change one")
    for each in project.definitions.values():
        if each.node is not None and each.kind in NOT_ACTORS:
            project.problems.error(each.place_of("node"), f"a {each.kind} holds on every node; take out its node")
        elif each.node is not None and each.node not in project.nodes:
            project.problems.error(each.place_of("node"), no_such_node(each.node, list(project.nodes)))


def no_such_node(name: object, known: list[str]) -> str:
    return f"there is no node {name!r}{suggest(name, known) or '; name it under nodes in tickplant.conf'}"


def urls_of(project: Project) -> dict[str, str]:
    """Of the nodes whose urls are sound."""
    urls = {}
    for name, node in project.nodes.items():
        try:
            urls[name] = parse_node_url(node.settings.get("url")).url
        except DefinitionError:
            continue
    return urls


def node_of(project: Project, definition: Definition) -> str:
    return definition.node or project.default_node or ""


def movable_nodes(project: Project) -> list[str]:
    """Those with nothing on their disks that cannot be rebuilt. The default node holds the system's own streams."""
    fixed = {node_of(project, each) for each in project.definitions.values() if _needs_its_disk(each)}
    return [name for name in project.nodes if name not in {*fixed, project.default_node}]


def digests_of(project: Project) -> dict[str, str]:
    """By definition, so that two nodes can say where their projects differ. Addresses and hosts' settings may."""
    parts: dict[str, Any] = {"nodes": sorted(project.nodes), "default-node": project.default_node}
    parts |= {
        actor: [node_of(project, each), _plain(each.settings, project)] for actor, each in project.definitions.items()
    }
    texts = {name: json.dumps(part, sort_keys=True, default=repr) for name, part in parts.items()}
    return {name: hashlib.sha256(text.encode()).hexdigest()[:12] for name, text in texts.items()}


def secrets_of(project: Project) -> dict[str, str]:
    """What the digests leave out: the whole text of each definition that has a secret."""
    whole = {actor: _plain(each.settings, project, with_secrets=True) for actor, each in project.definitions.items()}
    return {
        actor: json.dumps(settings, sort_keys=True, default=repr)
        for actor, settings in whole.items()
        if settings != _plain(project.definitions[actor].settings, project)
    }


def read_addresses(path: Path) -> dict[str, str]:
    """Lines of `NAME URL`. Of several for one name the last counts."""
    urls = {}
    for number, line in enumerate(read_text(path).splitlines(), 1):
        match line.partition("#")[0].split():
            case []:
                pass
            case [name, url]:
                try:
                    urls[name] = parse_node_url(url).url
                except DefinitionError as error:
                    raise FileError(str(error), path, number) from None
            case _:
                raise FileError("a line is a node's name and its url, as in: b tcp://10.0.0.2:8011", path, number)
    return urls


def _plain(value: Any, project: Project, with_secrets: bool = False) -> Any:
    """Without the project's folder, which differs by host; or its secrets, since the digests are stored."""
    if isinstance(value, dict):
        kept = {str(name): each for name, each in value.items() if with_secrets or not _SECRET.search(str(name))}
        return {name: _plain(each, project, with_secrets) for name, each in kept.items()}
    if isinstance(value, list | tuple):
        return [_plain(each, project, with_secrets) for each in value]
    secrets = [] if with_secrets else sorted(project.problems.secrets)
    for part in [*secrets, f"{project.folder.absolute()}/"] if isinstance(value, str) else ():
        value = value.replace(part, "")
    return value


def _needs_its_disk(definition: Definition) -> bool:
    if definition.kind == "table":
        return bool(definition.settings.keys() & {"fields", "classes"})
    return definition.kind in ("stream", "feed", "spool")
