"""Spawning, controlling and reporting on actors."""

import hmac
import os
from collections.abc import Callable
from typing import Any

from tickplant.node.catalogue import Catalogue
from tickplant.node.pending import Pending, is_down, until_serving
from tickplant.node.roster import Roster
from tickplant.project.specs import check_name
from tickplant.supervision.directory import Directory, describe_state
from tickplant.supervision.logs import parse_level
from tickplant.supervision.reports import usage_of
from tickplant.supervision.specs import ChildSpec, Ending, Policy
from tickplant.supervision.tree import Child, Supervisor, Worker
from tickplant.transport.values import SCRIPT_MODULE
from tickplant.tuples.errors import ActorError, DefinitionError, UnavailableError

MAX_SUPERVISOR_DEPTH = 32


def lag_of(catalogue: Catalogue, table: str, row_of: Callable[[str], int | None]) -> int | None:
    row, ends = row_of(table), [row_of(stream) for stream in catalogue.roots_of(table.partition("/")[2])]
    return None if row is None or None in ends else max(sum(filter(None, ends)) - row, 0)


class Operations:
    def __init__(
        self, directory: Directory, catalogue: Catalogue, roster: Roster, node_name: str, owner_secret: str | None
    ) -> None:
        self._directory, self._tree, self._catalogue = directory, directory.tree, catalogue
        self._roster = roster
        self._node_name, self._owner_secret = node_name, owner_secret
        self._search_path = [os.getcwd()]
        self._script: str | None = None

    def spawn(self, name: str, supervisor: str | None, spec: dict[str, Any], secret: str | None) -> Pending:
        child_spec = ChildSpec(**spec)
        self._locate(child_spec, secret)
        worker = Worker(f"actor/{check_name(name.removeprefix('actor/'))}", child_spec)
        parent = self._supervisor(supervisor)
        existing = self._tree.by_name.get(worker.name)
        if isinstance(existing, Worker) and existing.state not in ("stopped", "failed"):
            if (existing.spec, existing.parent) != (child_spec, parent):
                raise DefinitionError(
                    f"{worker.name} is running with another definition; stop it, or choose another name"
                )
            worker = existing
            if not worker.is_wanted:
                self._tree.start(worker)
        else:
            if existing is not None:
                self._directory.remove(existing)
            self._tree.add(worker, parent)

        def report() -> str:
            process = self._directory.latest.get(worker)
            if process is not None and process.ending is Ending.FATAL:
                raise ActorError(f"{worker.name} could not start: {process.error}\n{process.traceback}".rstrip())
            return worker.name

        # As in pykka, a failure in on_start is not the caller's: it is supervised.
        # Nor does this wait for one that is queued behind an elder sibling, which may be the caller itself.
        return Pending(lambda: worker.phase != "starting" or worker.launches > 1, report)

    def supervise(self, name: str, supervisor: str | None, policy: dict[str, Any]) -> str:
        new = Supervisor(f"supervisor/{check_name(name.removeprefix('supervisor/'))}", Policy(**policy))
        parent = self._supervisor(supervisor)
        if parent is not None and len(parent.ancestors()) + 1 >= MAX_SUPERVISOR_DEPTH:
            raise DefinitionError(f"supervisors nest at most {MAX_SUPERVISOR_DEPTH} deep")
        if (existing := self._tree.by_name.get(new.name)) is None:
            self._tree.add(new, parent)
        elif (existing.budget.policy, existing.parent) != (new.budget.policy, parent):
            raise DefinitionError(f"{new.name} exists with another definition; drop it, or choose another name")
        return new.name

    def lookup(self, name: str) -> str:
        child = self._directory.find(name)
        if not isinstance(child, Worker):
            raise DefinitionError(f"{child.name} is a supervisor, and takes no messages")
        return child.name

    def state(self, name: str) -> str:
        return self._directory.find(name).state

    def start(self, name: str) -> Pending:
        for child in (children := self._with_members(name)):
            self._roster.halts.clear(child.name)
            self._tree.start(child)
        self._directory.advance()
        return until_serving(children[:1])

    def halt(self, name: str, reason: str | None) -> None:
        """An actor says that it is about to end, and is not to run again until someone starts it."""
        if self._directory.find(name).state == "running":
            self._roster.halts.add(name, reason)

    def stop(self, name: str) -> Pending:
        children = self._with_members(name)
        was_alive = children[0].state not in ("stopped", "failed")
        for child in children:
            self._tree.stop(child)

        def is_due() -> bool:
            return all(map(is_down, children)) or any(each.is_wanted for each in children[0].workers())

        return Pending(is_due, lambda: was_alive)

    def restart(self, name: str) -> Pending:
        self.stop(name)
        return self.start(name)

    def suspend(self, name: str, is_suspended: bool) -> Pending:
        """Answers once each process has done so, and will therefore do nothing more."""
        child, latest = self._directory.find(name), self._directory.latest
        workers = [each for each in self._workers(name) if each.is_wanted]
        if not workers:
            raise DefinitionError(f"{describe_state(child)}; start it first")
        for worker in workers if is_suspended else ():
            if worker.phase != "running":
                raise UnavailableError(f"{describe_state(worker)}; try again once it is running")
            if not latest[worker].can_suspend:
                raise DefinitionError(f"{worker.name} cannot be suspended; stop it instead")
        for worker in workers:
            self._directory.set_suspended(worker, is_suspended)
        return Pending(
            lambda: all(each.phase != "running" or latest[each].is_suspended == each.is_suspended for each in workers)
        )

    def set_log_level(self, name: str, level: str) -> None:
        level = parse_level(level)
        for worker in self._workers(name):
            self._directory.set_log_level(worker, level)

    def supervisors(self) -> dict[str, str]:
        """By actor, for those that have one."""
        return {name: child.parent.name for name, child in self._tree.by_name.items() if child.parent is not None}

    def usage(self) -> dict[int, tuple[float, int]]:
        pids = [os.getpid(), *(process.pid for worker, process in self._directory.latest.items() if worker.phase)]
        return {pid: usage for pid in pids if pid and (usage := usage_of(pid))}

    def status(self) -> list[dict[str, Any]]:
        return [self.status_of(child) for child in self._tree.by_name.values()]

    def status_of(self, child: Child) -> dict[str, Any]:
        process = self._directory.latest.get(child) if isinstance(child, Worker) and child.phase is not None else None
        kind, _, name = child.name.partition("/")
        row, lag = self._row(child.name), process and process.pulse.lag
        if kind == "table" and name in self._catalogue.tables:
            lag = lag_of(self._catalogue, child.name, self._row)
        return {
            "name": child.name,
            "kind": kind,
            "node": self._node_name,
            "state": child.state,
            "pid": process and process.pid,
            "restarts": child.restarts,
            "position": row,
            "lag": lag,
            "error": (process and process.notice) or child.error,
        }

    def _with_members(self, name: str) -> list[Child]:
        return self._roster.with_members(self._directory.find(name).name)

    def _workers(self, name: str) -> list[Worker]:
        return [worker for child in self._with_members(name) for worker in child.workers()]

    def _row(self, name: str) -> int | None:
        worker = self._tree.by_name.get(name)
        process = self._directory.latest.get(worker) if isinstance(worker, Worker) else None
        return None if process is None else process.pulse.row

    def _locate(self, spec: ChildSpec, secret: str | None) -> None:
        """Only the program that embeds the node may say which files it runs. Others get those that it has named."""
        if self._owner_secret is not None and hmac.compare_digest(str(secret).encode(), self._owner_secret.encode()):
            self._search_path, self._script = spec.search_path, spec.script or self._script
            return
        module, _, name = spec.actor_class.partition(":")
        spec.search_path, spec.script = self._search_path, None
        if module == SCRIPT_MODULE:
            spec.actor_class, spec.script = f"__main__:{name}", self._script

    def _supervisor(self, name: str | None) -> Supervisor | None:
        if name is None:
            return None
        parent = self._directory.find(f"supervisor/{name.removeprefix('supervisor/')}")
        assert isinstance(parent, Supervisor)
        if parent.has_failed:
            raise DefinitionError(f"{describe_state(parent)}; start it first")
        return parent
