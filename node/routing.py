"""Sends links and calls to the node that they concern."""

from collections.abc import Callable
from typing import Any

from tickplant.node.catalogue import Catalogue
from tickplant.node.cluster import Cluster
from tickplant.node.inputs import Inputs
from tickplant.node.peers import Peer
from tickplant.node.pending import Pending, then
from tickplant.node.records import is_on_every_node
from tickplant.project.alerts.tables import ALERT_TABLES
from tickplant.project.nodes import no_such_node
from tickplant.supervision.directory import Directory
from tickplant.supervision.tree import Worker
from tickplant.transport.reactor import Reactor
from tickplant.transport.server import Session
from tickplant.tuples.errors import DefinitionError, NotFoundError, UnavailableError

# Follows an actor's name, to say whose is meant.
AT = "@"

_ASK_AGAIN_SECONDS = 0.1
_OF_ONE_ACTOR = ("start", "stop", "restart", "suspend", "set_log_level", "state", "lookup", "drop")
_OF_ONE_REPLICATION = ("pairs", "verify")
_OF_ONE_STREAM = ("alter_stream", "extend_stream")
_CREATING = {"create_stream": "stream", "create_table": "table", "replicate": "replication", "create_job": None}
# After these every node that can be reached knows of the change, before the caller is answered.
_CHANGING = (*_CREATING, *_OF_ONE_STREAM, "drop", "reload", "spawn", "supervise")


def without_node(method: str, arguments: dict[str, Any], own_names: list[str]) -> dict[str, Any]:
    """For a node that runs everything itself."""
    arguments, chosen = dict(arguments), None
    if method == "spawn":
        chosen = arguments.pop("node", None)
    elif method in _CREATING:
        chosen = (settings := dict(arguments["settings"])).pop("node", None)
        arguments["settings"] = settings
    if chosen is not None and chosen not in own_names:
        raise NotFoundError(no_such_node(chosen, own_names))
    return arguments


class Routing:
    def __init__(
        self,
        cluster: Cluster,
        catalogue: Catalogue,
        inputs: Inputs,
        directory: Directory,
        reactor: Reactor,
        run_here: Callable[[str, dict[str, Any]], Any],
    ) -> None:
        self._reactor, self._run_here = reactor, run_here
        self._cluster, self._catalogue, self._inputs, self._directory = cluster, catalogue, inputs, directory

    def refer(self, session: Session, hello: dict[str, Any], target: str) -> bool:
        """Says whether it has dealt with the session."""
        node, actor = self._locate(target)
        if (reason := self._reason_to_wait(session, hello, node, actor)) is None:
            if node is not None:
                session.close(["elsewhere", node, self._cluster.peers[node].url, actor])
            return node is not None
        self._hold(session, reason)
        return True

    def hold_if_uninformed(self, session: Session, error: NotFoundError) -> bool:
        """A new data folder may lack only what the others will tell it of, and no actor should fail for that."""
        is_actor = "/" in session.who
        if is_held := is_actor and bool(self._cluster.peers) and not self._cluster.records.membership.manifests:
            self._hold(session, f"the node {self._cluster.name} has yet to hear from another, and {error}")
        return is_held

    def _hold(self, session: Session, reason: str) -> None:
        # A call would otherwise wait for as long as this node answers.
        session.send(["wait", "stopped" if session.conversation == "call" else "unreachable", reason])
        self._reactor.after(_ASK_AGAIN_SECONDS, lambda: session.close(["retry", True]))

    def call(self, method: str, arguments: dict[str, Any]) -> Any:
        node, arguments = self._node_for(method, dict(arguments))
        if node is None:
            return self.call_here(method, arguments)
        peer = self._cluster.peers[node]
        if method == "lookup":
            return arguments["name"] + f"{AT}{node}" * (self._locate(arguments["name"])[0] != node)
        if method == "state" and not peer.is_reachable:
            return "unreachable"
        answer = self.ask(peer, method, arguments | ({"secret": None} if method == "spawn" else {}))
        if method == "verify":
            return then(answer, lambda actor: f"{actor}{AT}{node}")
        return self._synced(answer) if method in _CHANGING else answer

    def call_here(self, method: str, arguments: dict[str, Any]) -> Any:
        """What another node has passed on is never passed on again."""
        settings = arguments.get("settings", {})
        has_rows = method in ("create_stream", "create_table") and settings.keys() & {"fields", "classes"}
        if self._cluster.may_move and (has_rows or arguments.get("kind") == "spool"):
            raise DefinitionError(f"the node {self._cluster.name} may move, and leave its disk behind; choose another")
        recorder = self._cluster.peers.get(self._cluster.default_node)
        if (method, arguments.get("kind")) == ("create_job", "alert") and recorder is not None:
            return self._synced(then(self._cluster.sync(), lambda _: self._create_rule(recorder, arguments)))
        result = self._run_here(method, arguments)
        if method == "drop":
            self._cluster.records.note_drop()
        return self._synced(result) if method in _CHANGING else result

    def ask(self, peer: Peer, method: str, arguments: dict[str, Any]) -> Pending:
        outcome: list[Any] = []

        def on_answer(result: Any, error: Exception | None) -> None:
            outcome.extend((result, error))
            self._directory.advance()

        def result() -> Any:
            if isinstance(error := outcome[1], UnavailableError) and not peer.is_reachable and was_reachable:
                raise UnavailableError(f"{error}, and may or may not have done that; try again")
            if error is not None:
                raise error
            return outcome[0]

        was_reachable = peer.is_reachable
        peer.ask("passed_on", {"method": method, "arguments": arguments}, on_answer)
        return Pending(lambda: bool(outcome), result)

    def _create_rule(self, recorder: Peer, arguments: dict[str, Any]) -> Any:
        """Its maker is promised that it sees every later write, and it cannot start until it can record alerts."""
        if not recorder.is_reachable:
            raise UnavailableError(f"the rule was not made, since alerts go to the default node: {recorder.trouble}")
        return self._run_here("create_job", arguments)

    def _synced(self, result: Any) -> Any:
        return then(result, lambda value: then(self._cluster.sync(), lambda _: value))

    def _reason_to_wait(self, session: Session, hello: dict[str, Any], node: str | None, actor: str) -> str | None:
        cluster = self._cluster
        if node is None:
            # Retention would not wait for a table that it does not know.
            if "base" in hello and hello["base"] not in self._catalogue.table_identities():
                return f"the node {cluster.name} has yet to hear of {session.who} from its own node"
            # Its identity may yet give way to an earlier copy's, which a live reader would take for a drop.
            if actor.startswith("table/") and not cluster.records.membership.manifests:
                for root in sorted(
                    self._catalogue.roots_of(actor.removeprefix("table/")) & self._catalogue.placed.keys()
                ):
                    return self._reason_to_wait(session, {}, self._catalogue.placed[root], root)
            return None
        worker = self._directory.tree.by_name.get(session.who)
        if isinstance(worker, Worker) and self._directory.latest.get(worker) in cluster.records.outdated:
            return f"{session.who} is restarting"
        if (manifest := cluster.records.membership.manifests.get(node)) is None:
            return f"{actor} is on the node {node}, which has yet to answer at {cluster.peers[node].url}"
        if actor in manifest.actors or actor.partition("/")[2] in ALERT_TABLES or is_on_every_node(actor):
            return None
        return f"the node {node} does not have {actor}; see that it has the same project, and reload it there"

    def _locate(self, name: str) -> tuple[str | None, str]:
        """Its node, or None for this one or none; and its full name there, if it is known."""
        cluster, tree = self._cluster, self._directory.tree
        if AT in name:
            name, _, node = name.rpartition(AT)
            return self._other(node), name
        if "/" not in name:
            others = {each for peer in cluster.peers for each in self.actors_of(peer)}
            found = sorted({each for each in (*tree.by_name, *others) if each.partition("/")[2] == name})
            if len(found) > 1:
                raise DefinitionError(f"{name!r} could be {' or '.join(found)}; give the full name")
            name = found[0] if found else name
        entry = self._catalogue.find(name) or self._catalogue.jobs.get(name)
        if name in tree.by_name or (entry is not None and entry.node is None):
            return None, name
        # Whoever says that it has it comes before whoever should.
        known = None if entry is None else entry.node
        nodes = [cluster.records.membership.holder_of(name, known), known, self._catalogue.placed.get(name)]
        return next((each for each in nodes if each in cluster.peers), None), name

    def actors_of(self, node: str) -> list[str]:
        """As it last said, or else as the project says."""
        if (manifest := self._cluster.records.membership.manifests.get(node)) is not None:
            return manifest.actors
        return [actor for actor, owner in self._catalogue.placed.items() if owner == node]

    def _node_for(self, method: str, arguments: dict[str, Any]) -> tuple[str | None, dict[str, Any]]:
        if not isinstance(name := arguments.get("name"), str):
            return None, arguments
        if method == "drop" and "/" not in name and name in (*self._catalogue.tables, *self._catalogue.streams):
            return self._locate(self._inputs.actor_named(name))[0], arguments
        if method in _OF_ONE_ACTOR:
            node, actor = self._locate(name)
            return node, arguments | {"name": actor}
        if method in _OF_ONE_REPLICATION:
            return self._locate(f"replication/{name.removeprefix('replication/').partition(':')[0]}")[0], arguments
        if method in _OF_ONE_STREAM:
            return self._locate(f"stream/{self._inputs.stream_to_write(name).spec.name}")[0], arguments
        if method in ("spawn", "supervise"):
            kind, chosen = "actor" if method == "spawn" else "supervisor", arguments.pop("node", None)
            if chosen is None and (parent := arguments["supervisor"]) is not None:
                chosen = self._locate(f"supervisor/{parent.removeprefix('supervisor/')}")[0]
            actor = f"{kind}/{name.removeprefix(f'{kind}/')}"
            return self._home(actor, chosen, self._cluster.name), arguments
        if method in _CREATING:
            arguments["settings"] = settings = dict(arguments["settings"])
            kind, chosen = _CREATING[method] or arguments["kind"], settings.pop("node", None)
            usual = self._cluster.default_node
            if kind == "feed" and isinstance(settings.get("stream"), str):
                usual = self._inputs.stream_for(settings["stream"]).node or self._cluster.name
                if chosen not in (None, usual):
                    raise DefinitionError(f"a feed runs beside its stream, which is on {usual}; leave out node")
            return self._home(f"{kind}/{name}", chosen, usual), arguments
        return None, arguments

    def _home(self, actor: str, chosen: str | None, usual: str) -> str | None:
        """What exists stays where it is."""
        wanted, (node, _) = self._other(chosen or usual), self._locate(actor)
        if node is None and actor not in self._directory.tree.by_name:
            return wanted
        if chosen is not None and node != wanted:
            raise DefinitionError(
                f"{actor} is on the node {node or self._cluster.name}; drop it, or choose another name"
            )
        return node

    def _other(self, node: object) -> str | None:
        known = [self._cluster.name, *self._cluster.peers]
        if node not in known:
            raise NotFoundError(no_such_node(node, known))
        return None if node == self._cluster.name else str(node)
