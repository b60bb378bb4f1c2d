"""A node's actors by name: it runs the supervision tree on real processes, and tells links where an actor is."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import Any

from tickplant.supervision.processes import Launcher, Process
from tickplant.supervision.specs import Ending
from tickplant.supervision.tree import Child, Tree, Worker
from tickplant.transport.reactor import Reactor, Timer
from tickplant.transport.server import Session, refusal
from tickplant.transport.sockets import this_host
from tickplant.tuples.errors import DefinitionError, NotFoundError, suggest

log = logging.getLogger(__name__)


class Directory:
    """Change `tree`, then call `advance`."""

    def __init__(self, reactor: Reactor, launcher: Launcher, orders: dict[str, Any], log_level: str) -> None:
        self.tree = Tree(self._launch, lambda worker: self.latest[worker].stop())
        # Each worker's present or last process.
        self.latest: dict[Worker, Process] = {}
        self._reactor, self._launcher = reactor, launcher
        # What every process is told.
        self._orders, self._log_level = orders, log_level
        self._waiters: list[Callable[[], bool]] = []
        self._timer: Timer | None = None

    def find(self, name: str) -> Child:
        """By its full name, or by the part after the slash if only one has that."""
        if child := self.tree.by_name.get(name):
            return child
        matches = [full for full in self.tree.by_name if full.partition("/")[2] == name]
        if len(matches) > 1:
            raise DefinitionError(f"{name!r} could be {' or '.join(matches)}; give the full name")
        if not matches:
            raise NotFoundError(f"there is no actor {name!r}{suggest(name, self.tree.by_name)}")
        return self.tree.by_name[matches[0]]

    def remove(self, child: Child) -> None:
        for worker in child.workers():
            self.latest.pop(worker, None)
        self.tree.remove(child)
        self.advance()

    def when(self, is_done: Callable[[], bool]) -> None:
        """Calls it after every change, until it returns True."""
        self._waiters.append(is_done)
        self.advance()

    def advance(self) -> None:
        self._reactor.soon(self._advance)

    def route(self, session: Session, worker: Worker) -> None:
        """Holds the session until the worker serves, telling it why it waits."""
        told = None

        def is_done() -> bool:
            nonlocal told
            state = worker.state
            if self.tree.by_name.get(worker.name) is not worker:
                session.close(refusal(NotFoundError(f"{worker.name} has been dropped")))
            elif state in ("running", "suspended") and (address := self.latest[worker].address):
                admission = session.ticket_for(worker.name, address[0])
                session.close(["redirect", *address, self.latest[worker].pulse.is_busy, this_host(), *admission])
            elif state != told:
                told = state
                session.send(["wait", "stopping" if self.tree.is_closing else state, describe_state(worker)])
            return session.is_closed

        if not is_done():
            self.when(is_done)

    def tell_all(self, order: str, details: Any) -> None:
        """Those that run now, and those that start later."""
        if self._orders.get(order) != details:
            self._orders[order] = details
            for worker, process in self.latest.items():
                if worker.phase is not None:
                    process.control.send(order, details)

    def set_log_level(self, worker: Worker, level: str) -> None:
        worker.log_level = level
        if worker.phase is not None:
            self.latest[worker].control.send("log_level", level)

    def set_suspended(self, worker: Worker, is_suspended: bool) -> None:
        if worker.is_suspended != is_suspended:
            worker.is_suspended = is_suspended
            if worker.phase is not None:
                self.latest[worker].control.send("suspend", is_suspended)

    def _advance(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        now = monotonic()
        due = self.tree.advance(now)
        self._timer = None if due == math.inf else self._reactor.after(due - now, self.advance)
        waiters, self._waiters = self._waiters, []
        self._waiters = [is_done for is_done in waiters if not is_done()] + self._waiters

    def _launch(self, worker: Worker) -> None:
        spec = worker.spec
        orders = {
            "name": worker.name,
            "actor_class": spec.actor_class,
            "arguments": spec.arguments,
            "search_path": spec.search_path,
            "script": spec.script,
            "secrets": spec.secrets,
            "log_level": worker.log_level or self._log_level,
            "is_suspended": worker.is_suspended,
            "is_first": worker.launches == 1,
            **self._orders,
        }
        try:
            self.latest[worker] = self._launcher.launch(orders, spec.hang_timeout, partial(self._on_news, worker))
        except OSError as error:
            self._on_end(worker, Ending.CRASH, f"could not be given a process: {error.strerror}")

    def _on_news(self, worker: Worker, process: Process, news: str) -> None:
        if news == "suspended":
            log.info("%s is %s", worker.name, "suspended" if process.is_suspended else "resumed")
            self.advance()
            return
        if news == "ready":
            self.tree.started(worker, monotonic())
            log.info("%s is running as process %s", worker.name, process.pid)
            self.advance()
            return
        if (stack := process.pulse.stack) and worker.log_level != "off":
            log.error("%s", stack, extra={"tickplant_actor": worker.name})
        self._on_end(worker, process.ending, process.error)

    def _on_end(self, worker: Worker, ending: Ending, error: str | None) -> None:
        self.tree.ended(worker, ending, error, monotonic())
        if ending is Ending.NORMAL or error is None:
            log.info("%s", describe_state(worker, with_error=False))
        else:
            log.warning("%s", describe_state(worker) + (f": {error}" if worker.state == "stopped" else ""))
        self.advance()


def describe_state(child: Child, with_error: bool = True) -> str:
    state = child.state
    cause = f": {child.error}" if with_error and child.error and state != "stopped" else ""
    return f"{child.name} {'has' if state == 'failed' else 'is'} {state}{cause}"
