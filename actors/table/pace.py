"""The least time between two changes to one reader."""

from collections.abc import Callable
from time import monotonic

from tickplant.transport.reactor import Reactor

# A timer outlives its reader, so none is set for long.
_LONGEST_TIMER_SECONDS = 10.0


class Pace:
    def __init__(self, seconds: float, reactor: Reactor, on_due: Callable[[], None]) -> None:
        self._seconds, self._reactor, self._on_due = seconds, reactor, on_due
        self._due, self._has_timer = 0.0, False

    def note_change(self) -> None:
        self._due = monotonic() + self._seconds

    def must_wait(self) -> bool:
        """If so, `on_due` is called when it is time to ask again."""
        left = self._due - monotonic()
        if left > 0 and not self._has_timer:
            self._has_timer = True
            self._reactor.after(min(left, _LONGEST_TIMER_SECONDS), self._ring)
        return left > 0

    def _ring(self) -> None:
        self._has_timer = False
        self._on_due()
