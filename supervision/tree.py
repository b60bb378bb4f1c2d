"""OTP's supervision rules, with no processes and no clock: it is told what happened and when, and says what to do.

An event only marks workers as wanted or as doomed. `advance` then works toward that, stopping in reverse order and
starting in order, so a failure in the middle of a restart needs no special case.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterator

from tickplant.supervision.specs import ChildSpec, Ending, Policy, Restart, Strategy

_FIRST_BACKOFF_SECONDS = 0.01
# After running for this long, a worker's next restart is immediate again.
_STEADY_SECONDS = 1.0


class Budget:
    """Its clock stands still while children wait and start, or a slow failure would never use it up."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.restarts: deque[float] = deque()
        self._excused_seconds = 0.0
        self._excused_until = -math.inf

    def excuse(self, since: float, now: float) -> None:
        """Time in which several children were down counts once."""
        self._excused_seconds += now - max(since, self._excused_until)
        self._excused_until = now

    def spend(self, now: float) -> bool:
        self.restarts.append(now - self._excused_seconds)
        while self.restarts[0] < self.restarts[-1] - self.policy.within:
            self.restarts.popleft()
        return len(self.restarts) <= self.policy.max_restarts


class Child:
    def __init__(self, name: str, restart: Restart, policy: Policy) -> None:
        self.name, self.restart = name, restart
        # A worker's own is used only at the top, where its failures must not count against its neighbours.
        self.budget = Budget(policy)
        self.parent: Supervisor | None = None
        self.restarts = 0
        self.has_failed = False
        self.error: str | None = None

    def family(self) -> Iterator[Child]:
        """Itself and all below it, in starting order."""
        yield self

    def workers(self) -> list[Worker]:
        return [each for each in self.family() if isinstance(each, Worker)]

    def ancestors(self) -> list[Supervisor]:
        return [] if self.parent is None else [self.parent, *self.parent.ancestors()]

    @property
    def state(self) -> str:
        raise NotImplementedError


class Worker(Child):
    def __init__(self, name: str, spec: ChildSpec) -> None:
        super().__init__(name, spec.restart, Policy())
        self.spec = spec
        self.log_level = spec.log_level
        self.phase: str | None = None
        self.is_wanted = True
        self.is_doomed = False
        # It outlasts a crash, but not a stop.
        self.is_suspended = False
        # Whether its next launch takes the place of one that could not have served, and so is no restart.
        self.had_false_start = False
        self.waiting_as = "starting"
        self.not_before = -math.inf
        self.launches = self.short_runs = 0
        self.down_since: float | None = None
        self.running_since: float | None = None

    @property
    def state(self) -> str:
        if self.phase is not None:
            is_held = self.is_suspended and self.phase == "running"
            return "stopping" if self.is_doomed else "suspended" if is_held else self.phase
        return self.waiting_as if self.is_wanted else "failed" if self.has_failed else "stopped"


class Supervisor(Child):
    def __init__(self, name: str, policy: Policy, restart: Restart = Restart.PERMANENT) -> None:
        super().__init__(name, restart, policy)
        self.children: list[Child] = []

    def family(self) -> Iterator[Child]:
        yield self
        for child in self.children:
            yield from child.family()

    @property
    def state(self) -> str:
        states = {worker.state for worker in self.workers()}
        for state in ("stopping", "restarting", "starting", "running", "suspended"):
            if state in states:
                return state
        return "failed" if self.has_failed else "stopped" if states and states <= {"stopped", "failed"} else "running"


class Tree:
    """The children at the top are independent of each other. One that uses up its budget has failed."""

    def __init__(self, launch: Callable[[Worker], None], terminate: Callable[[Worker], None]) -> None:
        self.by_name: dict[str, Child] = {}
        self.is_closing = False
        self._top: list[Child] = []
        self._launch, self._terminate = launch, terminate

    def add(self, child: Child, parent: Supervisor | None = None) -> None:
        self.by_name[child.name] = child
        child.parent = parent
        (self._top if parent is None else parent.children).append(child)

    def remove(self, child: Child) -> None:
        """It must be down."""
        (self._top if child.parent is None else child.parent.children).remove(child)
        for each in child.family():
            del self.by_name[each.name]

    def start(self, child: Child) -> None:
        for each in [*child.family(), *child.ancestors()]:
            if each.has_failed:
                each.has_failed, each.error = False, None
                each.budget.restarts.clear()
        for worker in child.workers():
            worker.is_wanted, worker.not_before, worker.short_runs = not self.is_closing, -math.inf, 0

    def stop(self, child: Child) -> None:
        for worker in child.workers():
            worker.is_wanted, worker.is_doomed, worker.down_since = False, worker.phase is not None, None
            worker.is_suspended = False

    def redefine(self, worker: Worker, spec: ChildSpec) -> None:
        worker.spec, worker.restart, worker.log_level, worker.error = spec, spec.restart, spec.log_level, None
        was_suspended = worker.is_suspended
        self.stop(worker)
        self.start(worker)
        worker.is_suspended = was_suspended

    def close(self, rank: Callable[[Child], int] = lambda child: 0) -> None:
        """Stops everything: the highest rank first, and within a rank the youngest first."""
        self.is_closing = True
        self._top.sort(key=rank)
        for child in self._top:
            self.stop(child)

    def started(self, worker: Worker, now: float) -> None:
        if worker.phase == "starting":
            worker.phase, worker.running_since = "running", now
            self._excuse_downtime(worker, now)

    def ended(self, worker: Worker, ending: Ending, error: str | None, now: float) -> None:
        was_doomed, ran_since = worker.is_doomed, worker.running_since
        worker.phase, worker.is_doomed, worker.running_since, worker.waiting_as = None, False, None, "restarting"
        worker.error = error or worker.error
        if was_doomed:
            return
        self._excuse_downtime(worker, now)
        is_final = ending is Ending.FATAL or worker.restart is Restart.TEMPORARY
        if is_final or (ending is Ending.NORMAL and worker.restart is Restart.TRANSIENT):
            worker.is_wanted, worker.has_failed = False, ending is not Ending.NORMAL
        elif ending is Ending.RECONNECT:
            worker.waiting_as, worker.not_before = "reconnecting", now + worker.spec.reconnect_interval
        else:
            worker.short_runs = (
                1 if ran_since is not None and now - ran_since >= _STEADY_SECONDS else worker.short_runs + 1
            )
            worker.down_since = now
            self._escalate(worker, now)

    def advance(self, now: float) -> float:
        """Launches and terminates what is due. Returns the time at which to call it again."""
        groups = [self._top] if self.is_closing else [[child] for child in self._top]
        for group in groups:
            doomed = [worker for child in group for worker in child.workers() if worker.is_doomed]
            if not doomed:
                for child in group:
                    self._start_in_order(child, now)
            elif doomed[-1].phase != "stopping":
                doomed[-1].phase = "stopping"
                self._terminate(doomed[-1])
        waiting = [each for child in self._top for each in child.workers() if each.is_wanted and each.phase is None]
        return min((each.not_before for each in waiting if each.not_before > now), default=math.inf)

    def _start_in_order(self, child: Child, now: float) -> str | None:
        """Says whether it is still `starting` or `waiting`, which may hold back its younger siblings."""
        if isinstance(child, Supervisor):
            waits = None
            for each in child.children:
                waits = self._start_in_order(each, now) or waits
                if waits == "starting" or (waits and child.budget.policy.strategy is not Strategy.ONE_FOR_ONE):
                    break
            return waits
        assert isinstance(child, Worker)
        if child.is_wanted and child.phase is None:
            if now < child.not_before:
                return "waiting"
            child.restarts += child.launches > 0 and not child.had_false_start
            child.phase, child.launches, child.had_false_start = "starting", child.launches + 1, False
            self._launch(child)
        return "starting" if child.phase == "starting" else None

    def _excuse_downtime(self, worker: Worker, now: float) -> None:
        if worker.down_since is not None:
            for each in [worker, *worker.ancestors()]:
                each.budget.excuse(worker.down_since, now)
            worker.down_since = None

    def _escalate(self, worker: Worker, now: float) -> None:
        child: Child = worker
        while not (budget := (child.parent or child).budget).spend(now):
            child = child.parent or child
            policy = budget.policy
            reason = f"gave up after {policy.max_restarts} restarts in {policy.within:g} s"
            if child is not worker:
                child.error = f"{reason}; {worker.name}: {worker.error or 'it kept stopping'}"
            if child.parent is None or child.restart is Restart.TEMPORARY:
                return self._fail(child, worker, reason)
        backoff = 0 if worker.short_runs == 1 else _FIRST_BACKOFF_SECONDS * 2 ** min(worker.short_runs - 2, 30)
        for affected in _affected_by(child):
            for each in affected.family():
                if isinstance(each, Supervisor):
                    each.restarts += 1
                    each.budget.restarts.clear()
                elif isinstance(each, Worker) and each.is_wanted:
                    each.is_wanted, each.is_doomed = each.restart is not Restart.TEMPORARY, each.phase is not None
                    each.not_before = now + min(backoff, budget.policy.max_backoff)
        return None

    def _fail(self, child: Child, culprit: Worker, reason: str) -> None:
        culprit.error = f"{culprit.error or 'it kept stopping'} ({reason})"
        for each in child.family():
            if not isinstance(each, Worker) or each.is_wanted:
                each.has_failed = True
                if each not in (child, culprit):
                    each.error = f"{child.name} {child.error}"
        self.stop(child)


def _affected_by(child: Child) -> list[Child]:
    if child.parent is None or child.parent.budget.policy.strategy is Strategy.ONE_FOR_ONE:
        return [child]
    siblings = child.parent.children
    return (
        siblings if child.parent.budget.policy.strategy is Strategy.ONE_FOR_ALL else siblings[siblings.index(child) :]
    )
