"""When a spool takes its next turn."""

from time import monotonic, time_ns

from tickplant.actors.spool.publisher import Turn
from tickplant.project.alerts.schedule import Schedule
from tickplant.project.spool.settings import SpoolSpec
from tickplant.tuples.errors import Error

_SETTLING_POLL_SECONDS = 0.2
_SETTLING_PATIENCE_SECONDS = 30
_RETRY_SECONDS = 1.0
# A long wait is cut into pieces, since the clock may be set or the machine may sleep.
LONGEST_WAIT_SECONDS = 1.0


class Pace:
    """A run is as many turns as it takes to catch up."""

    def __init__(self, spec: SpoolSpec) -> None:
        self._spec, self._schedule = spec, spec.cron and Schedule(spec.cron, spec.tz)
        self._settling_since: float | None = None
        self._due, self._due_by_clock = monotonic(), 0
        if self._schedule:
            self._due_by_clock = next(self._schedule.after(time_ns()))

    @property
    def wait(self) -> float:
        """The seconds until the next turn is due, or until this should be asked again."""
        seconds = max(self._due - monotonic(), (self._due_by_clock - time_ns()) / 1e9, 0)
        return min(seconds, LONGEST_WAIT_SECONDS)

    def after(self, turn: Turn) -> bool:
        """Says whether the run is over. Those whose files never settle are then among the held."""
        now = monotonic()
        self._settling_since = (self._settling_since or now) if turn.settling else None
        is_waiting = now - (self._settling_since or now) < _SETTLING_PATIENCE_SECONDS + self._spec.settle
        if not is_waiting:
            turn.held |= dict.fromkeys(turn.settling, "its files keep changing")
        if turn.has_more or (turn.settling and is_waiting):
            self._due = now if turn.has_more else now + _SETTLING_POLL_SECONDS
            return False
        if self._schedule:
            self._due_by_clock, self._settling_since = next(self._schedule.after(time_ns())), None
        else:
            self._due = now + self._spec.interval
        return True

    def after_failure(self) -> None:
        self._due = monotonic() + _RETRY_SECONDS


def describe_held(held: dict[str, str]) -> str:
    return "\n".join(f"{name} is held back: {reason}" for name, reason in held.items())


def check_none_held(turn: Turn) -> None:
    if turn.held:
        raise Error(describe_held(turn.held))
