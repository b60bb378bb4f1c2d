"""What the node answers: calls to itself, and where each actor is."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

from tickplant.node.altering import Altering
from tickplant.node.catalogue import Catalogue
from tickplant.node.cluster import Cluster
from tickplant.node.compiler import Compiler
from tickplant.node.definitions import Definitions
from tickplant.node.door import Door
from tickplant.node.inputs import Inputs
from tickplant.node.merging import Merging
from tickplant.node.operations import Operations
from tickplant.node.overview import Overview
from tickplant.node.pairs import Pairs
from tickplant.node.pending import Pending, has_settled
from tickplant.node.place import Place
from tickplant.node.projects import Projects, Services
from tickplant.node.queries import Queries
from tickplant.node.records import Records
from tickplant.node.roster import Roster
from tickplant.node.routing import Routing, without_node
from tickplant.project.access import Access
from tickplant.project.model import Project
from tickplant.supervision.directory import Directory
from tickplant.supervision.reports import report_sessions
from tickplant.supervision.tree import Worker
from tickplant.transport.call import Call, Callee
from tickplant.transport.link import NODE, QUERIES
from tickplant.transport.server import Handler, Server, Session
from tickplant.tuples.errors import DefinitionError, Error, NotFoundError, ProtocolError, UnavailableError

# Other actors stop before these, however old they are, so that what they publish as they stop is stored.
# Adapters stop first of all, or one whose feed is an actor of this node would report it lost.
_STOPPING_RANK = {"adapter": 1, "table": -1, "stream": -2}
_CREATING = ("create_stream", "create_table", "create_job")
_OF_DEFINITIONS = (*_CREATING, "drop", "describe", "jobs", "route", "table_to_delete_from", "tables_of")
_ALTERING = ("alter_stream", "extend_stream")
_OF_OPERATIONS = ("spawn", "supervise", "start", "stop", "restart", "suspend", "halt", "set_log_level")
_OF_PAIRS = ("replicate", "run_pairs", "pairs", "verify", "stream_names")
_OF_STATUS = ("lookup", "state", "status", "supervisors", "usage")
_STARTING = ("spawn", "replicate", "verify", *_CREATING, *_ALTERING, "reload")

log = logging.getLogger(__name__)


class Node:
    def __init__(
        self,
        directory: Directory,
        server: Server,
        catalogue: Catalogue,
        place: Place,
        owner_secret: str | None,
        services: Services,
    ) -> None:
        self.directory, self._services = directory, services
        self._inputs = inputs = Inputs(catalogue, Compiler(catalogue.cache_path))
        self._roster = roster = Roster(catalogue, inputs, directory)
        self._queries = Queries(inputs, directory, server.reactor)
        operations = Operations(directory, catalogue, roster, place.name, owner_secret)
        # Why it has stopped of its own accord.
        self.failure: Error | None = None
        self._place, cluster = place, None
        if place.is_one_of_several:
            merging = Merging(catalogue, inputs, roster, self._queries, directory)
            records = Records(place.name, catalogue, directory, merging, self._give_up)
            cluster = Cluster(place, server.reactor, directory, records, operations.status)
        self._cluster = cluster
        self._projects = Projects(catalogue, inputs, roster, self._queries, directory, services, place, cluster)
        self._definitions = definitions = Definitions(catalogue, inputs, roster, directory)
        altering = Altering(catalogue, inputs, roster, self._queries, directory)
        pairs = Pairs(catalogue, roster, directory, definitions, operations)
        self._methods: dict[str, Callable[..., Any]] = {
            "ping": lambda: None,
            "sessions": lambda: report_sessions(server),
            "reload": self._projects.reload,
            **{each: getattr(pairs, each) for each in _OF_PAIRS},
            **{each: getattr(definitions, each) for each in _OF_DEFINITIONS},
            **{each: getattr(altering, each) for each in _ALTERING},
            **{each: getattr(operations, each) for each in _OF_OPERATIONS + _OF_STATUS},
            "usage_elsewhere": dict,
        }
        # In place of those, in a plant of several nodes.
        self._of_plant: dict[str, Callable[..., Any]] = {}
        self._routing: Routing | None = None
        if cluster is not None:
            self._routing = routing = Routing(cluster, catalogue, inputs, directory, server.reactor, self._run)
            overview = Overview(cluster, routing, operations, catalogue, directory, server.reactor)
            self._of_plant = {
                "exchange": cluster.exchange,
                "passed_on": routing.call_here,
                "status": overview.status,
                "supervisors": overview.supervisors,
                "usage_elsewhere": overview.usage_elsewhere,
                "sessions": lambda: overview.with_others("sessions", report_sessions(server)),
                "pairs": lambda name=None: (
                    overview.pairs(pairs.pairs()) if name is None else routing.call("pairs", {"name": name})
                ),
            }

    def open(self, door: Door) -> None:
        self._projects.on_access = door.let_in
        if self._cluster is not None:
            self._cluster.records.seal = door.seal
        door.open(self.accept, self.on_call, self._inputs, self.directory)

    def start(self, project: Project | None, discard: Sequence[str]) -> Pending:
        """With no project, what an earlier one defined runs as it is, apart from its adapters and actors."""
        if project is not None:
            return self._projects.start(project, discard)
        self._inputs.cache_compiled()
        self._roster.run_what_is_new()
        for name, spec in self._services(Access()).items():
            self._roster.run(name, spec)
        return Pending(lambda: all(map(has_settled, self.directory.tree.by_name.values())))

    def close(self) -> None:
        self.directory.tree.close(lambda child: _STOPPING_RANK.get(child.name.partition("/")[0], 0))
        self.directory.advance()

    def accept(self, session: Session, hello: dict[str, Any]) -> Handler | None:
        if session.target == NODE and session.conversation == "call":
            return Callee(session, self.on_call)
        try:
            return self._send_on(session, hello)
        except NotFoundError as error:
            if self._routing is None or not self._routing.hold_if_uninformed(session, error):
                raise
            return None

    def _send_on(self, session: Session, hello: dict[str, Any]) -> Handler | None:
        if session.target in self._projects.coming:
            session.close(["retry", True])
            return None
        kind, _, name = session.target.partition("/")
        if session.conversation == "append" and kind == "stream" and not session.who.startswith("alert/"):
            self._inputs.stream_to_write(name)
        self._definitions.provide([name] if kind in ("stream", "table") else [])
        target = f"stream/{self._inputs.stream_for(name).spec.name}" if kind == "stream" else session.target
        if target == QUERIES:
            if self.directory.tree.is_closing:
                session.close(["retry", True])
                return None
            target = self._queries.actor_for(hello)
        if self._routing is not None and self._routing.refer(session, hello, target):
            return None
        self._roster.run_on_demand(target)
        worker = self.directory.find(target)
        if not isinstance(worker, Worker):
            raise NotFoundError(f"{target} is a supervisor, and takes no messages")
        self.directory.route(session, worker)
        return None

    def on_call(self, call: Call) -> None:
        def begin() -> Any:
            method, arguments = call.unpack()
            if method in self._of_plant:
                return self._of_plant[method](**arguments)
            if self._routing is not None:
                return self._routing.call(method, arguments)
            return self._run(method, without_node(method, arguments, self._place.stands_for))

        self._answer(call, begin)

    def _run(self, method: str, arguments: dict[str, Any]) -> Any:
        if method in ("exchange", "passed_on"):
            raise DefinitionError("it runs no project that has nodes")
        if method not in self._methods:
            raise ProtocolError(f"this node has no method {method!r}; upgrade it")
        if self.directory.tree.is_closing and method in _STARTING:
            raise UnavailableError("the node is stopping")
        return self._methods[method](**arguments)

    def _give_up(self, error: Error) -> None:
        self.failure = self.failure or error
        self.close()

    def _answer(self, call: Call, step: Callable[[], Any]) -> None:
        try:
            result = step()
        except Error as error:
            return call.refuse(error)
        except Exception as error:
            # One bad request must not take down the node, and with it every actor.
            log.exception("a call failed")
            return call.refuse(Error(f"the node could not do that: {error!r}"))
        if not isinstance(result, Pending):
            return call.answer(result)

        def answer_if_due() -> bool:
            if is_due := result.is_due():
                self._answer(call, result.result)
            return is_due

        return self.directory.when(answer_if_due)
