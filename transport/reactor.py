"""The poll loop that every actor, and every waiting client, runs."""

from __future__ import annotations

import heapq
import itertools
import math
import threading
from collections.abc import Callable
from time import monotonic
from typing import Any

import zmq

Callback = Callable[[], object]

_READABLE = int(zmq.POLLIN)
_LONGEST_WAIT_SECONDS = 0.5


class _ThreadState(threading.local):
    # Called on every turn of any reactor in the thread. An actor that waits on a publish is not hung.
    on_turn: Callback | None = None


this_thread = _ThreadState()


class Timer:
    __slots__ = ("callback",)

    def __init__(self, callback: Callback) -> None:
        self.callback: Callback | None = callback

    def cancel(self) -> None:
        self.callback = None


class Reactor:
    """For one thread at a time. Each turn reads what has arrived, runs due timers, and then what was deferred."""

    def __init__(self) -> None:
        self._readers: dict[Any, Callback] = {}
        self._polled: list[tuple[Any, int]] = []
        self._timers: list[tuple[float, int, Timer]] = []
        self._deferred: dict[Callback, None] = {}
        self._tiebreak = itertools.count()

    def watch(self, source: Any, on_readable: Callback) -> None:
        """The source is a ZeroMQ socket or a file descriptor."""
        self._readers[source] = on_readable
        self._polled = [(each, _READABLE) for each in self._readers]

    def unwatch(self, source: Any) -> None:
        self._readers.pop(source, None)
        self._polled = [(each, _READABLE) for each in self._readers]

    def after(self, seconds: float, callback: Callback) -> Timer:
        heapq.heappush(self._timers, (monotonic() + seconds, next(self._tiebreak), timer := Timer(callback)))
        return timer

    def every(self, seconds: float, callback: Callback) -> Timer:
        """Keeps to its schedule, but does not make up for calls that it missed."""
        due = monotonic() + seconds

        def fire() -> None:
            nonlocal due
            due = due + seconds if due + seconds > monotonic() else monotonic() + seconds
            heapq.heappush(self._timers, (due, next(self._tiebreak), timer))
            callback()

        timer = self.after(seconds, fire)
        return timer

    def soon(self, callback: Callback) -> None:
        """Once, however often it is asked, after what has already arrived is read. This is what makes batches."""
        self._deferred[callback] = None

    def turn(self, timeout: float | None = None) -> None:
        wait = (
            0 if self._deferred else _LONGEST_WAIT_SECONDS if timeout is None else min(timeout, _LONGEST_WAIT_SECONDS)
        )
        timers = self._timers
        if wait and timers:
            wait = min(wait, timers[0][0] - monotonic())
        if on_turn := this_thread.on_turn:
            on_turn()
        for source, _ in zmq.zmq_poll(self._polled or _NOTHING, math.ceil(wait * 1000) if wait > 0 else 0):
            if reader := self._readers.get(source):
                reader()
        now = monotonic()
        while timers and timers[0][0] <= now:
            if callback := heapq.heappop(timers)[2].callback:
                callback()
        if self._deferred:
            deferred, self._deferred = self._deferred, {}
            for callback in deferred:
                callback()

    def prepare_to_wait(self) -> tuple[list[int], float]:
        """For another event loop that turns this one: the descriptors to wait on, and for how many seconds."""
        # A ZeroMQ socket's descriptor tells only of what arrives after the socket was last found empty.
        if self._deferred or zmq.zmq_poll(self._polled, 0):
            return [], 0
        seconds = max(self._timers[0][0] - monotonic(), 0) if self._timers else _LONGEST_WAIT_SECONDS
        return [each if isinstance(each, int) else each.fileno() for each in self._readers], seconds

    def run_until(self, done: Callable[[], object], timeout: float | None = None) -> bool:
        """Takes at least one turn, unless it is done already."""
        deadline = math.inf if timeout is None else monotonic() + timeout
        while not done():
            remaining = deadline - monotonic()
            self.turn(max(remaining, 0))
            if remaining <= 0:
                return bool(done())
        return True


# With nothing at all to poll, pyzmq would return at once instead of waiting. poll() passes over this descriptor.
_NOTHING = [(-1, 0)]
