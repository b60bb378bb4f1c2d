"""Which of a project's nodes a process is, and which node has each thing that the project defines."""

from ipaddress import ip_address
from pathlib import Path
from typing import Any, NamedTuple

from tickplant.node.catalogue import Catalogue
from tickplant.node.contents import Contents
from tickplant.project.alerts.tables import ALERT_TABLES
from tickplant.project.model import Project
from tickplant.project.node import NodeSpec, parse_node_url
from tickplant.project.nodes import NOT_ACTORS, no_such_node, node_of, urls_of
from tickplant.tuples.errors import DefinitionError


class Place(NamedTuple):
    name: str
    spec: NodeSpec
    # As others reach it.
    url: str
    # Whether it runs only its share of a project that has nodes.
    is_one_of_several: bool
    # Otherwise, the names that `node=` may give.
    stands_for: list[str]


def choose_node(project: Project | None, name: str | None) -> str | None:
    """None if the project has no nodes."""
    if project is None or not project.nodes:
        return None
    if name is None and len(project.nodes) > 1:
        raise DefinitionError(f"say which of the project's nodes this is, with --node {' or '.join(project.nodes)}")
    if name is not None and name not in project.nodes:
        raise DefinitionError(no_such_node(name, list(project.nodes)))
    return name or next(iter(project.nodes))


def usual_folder(project: Project, here: str) -> str:
    """Several nodes may be started from one folder. One that has been using the lone node's goes on doing so."""
    shared, own = NodeSpec.data, f"{NodeSpec.data}-{here}"
    if here == project.default_node and not Path(own).exists():
        return shared
    if Path(own).exists() or not Path(shared, "catalogue.json").exists():
        return own
    catalogue = Catalogue(Path(shared), only_read=True)
    is_its_own = catalogue.membership.node == here if catalogue.membership else bool(catalogue.streams)
    return shared if is_its_own else own


def check_folder(catalogue: Catalogue, project: Project | None, here: str | None) -> None:
    if (membership := catalogue.membership) is None:
        return
    is_partial = project is None and catalogue.own().lasting().keys() != catalogue.lasting().keys()
    if is_partial or here not in (None, membership.node):
        raise DefinitionError(
            f"the data folder is that of the node {membership.node}; run it with its project and "
            f"--node {membership.node}, or give this node a folder of its own with --data"
        )


def listening_at_url(project: Project, name: str, chosen: dict[str, Any]) -> dict[str, Any]:
    """The settings that a node's url stands for, where the chosen ones do not say otherwise."""
    if (url := urls_of(project).get(name)) is None:
        return {}
    _, host, port = parse_node_url(url)
    try:
        own = str(ip_address(host))
    except ValueError:
        # A name may stand for any of the host's addresses, and for another tomorrow.
        own = "127.0.0.1" if host == "localhost" else "0.0.0.0"
    is_on_all = chosen.get("host", own) in ("0.0.0.0", "*", "::")
    return {"host": own, "port": port} | ({"advertise": host} if is_on_all else {})


def assign_nodes(project: Project, contents: Contents, made_for: dict[str, str]) -> dict[str, str]:
    """Returns each actor's node. `made_for` has, by stream, the adapter for whose port it was made."""
    owners = {
        actor: node_of(project, each) for actor, each in project.definitions.items() if each.kind not in NOT_ACTORS
    }
    default = project.default_node or ""
    for name in contents.streams:
        if name in ALERT_TABLES:
            owners |= {f"stream/{name}": default, f"table/{name}": default}
        elif name not in made_for:
            owners.setdefault(f"stream/{name}", owners.get(f"table/{name}", default))
    for name, adapter in made_for.items():
        # Beside the stream that it fills, so that it needs no third node.
        named = [str(each) for each in project.definitions[adapter].settings.get("ports", {}).values()]
        filled = [getattr(getattr(contents.tables.get(each), "spec", None), "stream", each) for each in named]
        homes = [owners[f"stream/{each}"] for each in filled if each in contents.streams and each not in made_for]
        owners[f"stream/{name}"] = homes[0] if homes else default
    for feed in project.of_kind("feed"):
        if (job := contents.jobs.get(feed.actor)) is not None:
            owners[feed.actor] = home = owners[job.needs[0]]
            if feed.node not in (None, home):
                reason = f"{feed.name}: a feed runs beside its stream, which is on {home}; take out its node"
                project.problems.error(feed.place_of("node"), reason)
    return owners
