"""Asking the node and its actors about themselves, without blocking, and without waiting long for any actor."""

import logging
from collections.abc import Callable, Iterator
from time import monotonic
from typing import Any, NamedTuple

from tickplant.project.system_tables import SYSTEM_TABLES
from tickplant.supervision.messages import Report, to_wire
from tickplant.transport.call import Caller, Request
from tickplant.transport.link import NODE, Link
from tickplant.transport.reactor import Reactor
from tickplant.transport.values import pack_value
from tickplant.tuples.errors import Error

WAIT_SECONDS = 1.0
_ASK_AGAIN_SECONDS = 0.005

log = logging.getLogger(__name__)


class Needs(NamedTuple):
    """What a system table is made from, apart from the node's status."""

    node_calls: tuple[str, ...] = ()
    # Which actors must report, by how their names begin.
    reporters: tuple[str, ...] = ()
    # Whether a table's report should wait until the table has what its streams have acknowledged.
    catches_up: bool = False


class Line:
    """To the node, or to one run of an actor. With one question at a time, nothing piles up at one that is hung."""

    def __init__(self, reactor: Reactor, url: str, target: str, on_answer: Callable[[], None]) -> None:
        self.link = Link(reactor, url, target)
        self.is_waiting = False
        self.asked_at = 0.0
        self.answer: Any = None
        self.error: Exception | None = None
        self._on_answer = on_answer
        self._caller: Caller | None = None

    def ask(self, message: Any) -> None:
        self.is_waiting, self.asked_at = True, monotonic()
        if self._caller is None:
            self._caller = Caller(self.link.target, self.link.target == NODE, self.hang_up)
            self.link.begin(self._caller, None)
        self._caller.submit(Request(pack_value(message), True, self._note))

    def hang_up(self) -> None:
        self._caller = None
        self.link.close()

    def _note(self, answer: Any, error: Exception | None) -> None:
        self.is_waiting, self.answer, self.error = False, answer, error
        if error is not None and not isinstance(error, Error):
            log.warning("%s could not report: %r", self.link.target, error)
        self._on_answer()


class Survey:
    """An actor's last report stands until it gives another."""

    def __init__(self, reactor: Reactor, url: str, needs: Needs, on_answer: Callable[[], None]) -> None:
        self.node = Line(reactor, url, NODE, on_answer)
        self.status: dict[str, dict[str, Any]] = {}
        self.definitions: list[dict[str, Any]] = []
        self.node_sessions: list[dict[str, Any]] = []
        self.supervisors: dict[str, str] = {}
        # By each other node and then by process, seconds of processor time and bytes of memory.
        self.usage_elsewhere: dict[str, dict[int, tuple[float, int]]] = {}
        # Each also has the `pid` that gave it, and the time `at` which it was asked for.
        self.reports: dict[str, dict[str, Any]] = {}
        self.fresh: set[str] = set()
        self._reactor, self._url, self._needs, self._on_answer = reactor, url, needs, on_answer
        self._lines: dict[tuple[str, int], Line] = {}

    def run(self, is_exact: bool) -> Iterator[float]:
        """Yields how long it may be left, if no answer comes first."""
        if "describe" in self._needs.node_calls:
            yield from self._ask_node("describe", name=None)
            self.definitions = self.node.answer
        if "jobs" in self._needs.node_calls:
            yield from self._ask_node("jobs", kind="alert")
            self.definitions = self.node.answer
        if "sessions" in self._needs.node_calls:
            yield from self._ask_node("sessions")
            self.node_sessions = self.node.answer
        if "supervisors" in self._needs.node_calls:
            yield from self._ask_node("supervisors")
            self.supervisors = self.node.answer
        if "usage_elsewhere" in self._needs.node_calls:
            yield from self._ask_node("usage_elsewhere")
            self.usage_elsewhere = self.node.answer
        yield from self._ask_status()
        yield from self._ask_actors(self._tables_of_streams() if is_exact and self._needs.catches_up else set())
        if self._needs.catches_up:
            yield from self._ask_status()

    def hang_up(self) -> None:
        for line in (self.node, *self._lines.values()):
            line.hang_up()
        self._lines = {}

    def _ask_node(self, method: str, **arguments: Any) -> Iterator[float]:
        self.node.ask([method, arguments])
        while self.node.is_waiting:
            yield WAIT_SECONDS
        if self.node.error is not None:
            raise self.node.error

    def _ask_status(self) -> Iterator[float]:
        yield from self._ask_node("status")
        self.status = {row["name"]: row for row in self.node.answer}
        self.reports = {name: report for name, report in self.reports.items() if name in self.status}

    def _ask_actors(self, to_catch_up: set[str]) -> Iterator[float]:
        self._link_to_running_actors()
        # One that has yet to answer the last survey is not waited for again.
        awaited = {run: line for run, line in self._lines.items() if not line.is_waiting}
        for (name, _), line in awaited.items():
            line.ask(to_wire(Report(with_barrier=name in to_catch_up)))
        self.fresh, deadline = set(), monotonic() + WAIT_SECONDS
        barriers: dict[str, int | None] = {}
        while awaited and (wait := deadline - monotonic()) > 0:
            for (name, pid), line in list(awaited.items()):
                if line.is_waiting:
                    continue
                if (report := line.answer) is not None:
                    self.reports[name] = report | {"pid": pid, "at": line.asked_at}
                    barrier = barriers.setdefault(name, report.get("barrier"))
                    if barrier is None or report["barriers_passed"] >= barrier:
                        self.fresh.add(name)
                if report is None or name in self.fresh or report["is_cut_off"]:
                    del awaited[name, pid]
                elif monotonic() - line.asked_at >= _ASK_AGAIN_SECONDS:
                    line.ask(to_wire(Report()))
                else:
                    wait = min(wait, _ASK_AGAIN_SECONDS)
            if awaited:
                yield wait

    def _link_to_running_actors(self) -> None:
        old, self._lines = self._lines, {}
        for name, row in self.status.items():
            is_serving = row["state"] in ("running", "suspended") and row["kind"] != "node"
            if is_serving and row["pid"] and name.startswith(self._needs.reporters):
                line = old.pop((name, row["pid"]), None)
                self._lines[name, row["pid"]] = line or Line(self._reactor, self._url, name, self._on_answer)
        for line in old.values():
            line.hang_up()

    def _tables_of_streams(self) -> set[str]:
        """A barrier at a table that is made from a system table would come back here, and wait for itself."""
        tables = {each["name"]: set(each.get("sources", ())) for each in self.definitions if each["kind"] == "table"}
        circular = set(SYSTEM_TABLES)
        while more := {name for name, sources in tables.items() if sources & circular} - circular:
            circular |= more
        return {f"table/{name}" for name in tables.keys() - circular}
