"""The one thread per process that carries calls, so that a future or a `tell` needs no one to wait on it."""

from __future__ import annotations

import atexit
import logging
import math
import os
import threading
from collections import deque
from typing import Any

from tickplant.transport.call import Caller, OnAnswer, Request
from tickplant.transport.credentials import Credentials, credentials_for
from tickplant.transport.link import NODE, Link
from tickplant.transport.reactor import Callback, Reactor
from tickplant.transport.values import pack_value
from tickplant.tuples.errors import UnavailableError

# A sender waits once this much is unanswered by one actor.
_MAX_PENDING = 10_000
_MAX_PENDING_BYTES = 64 << 20
_LONGEST_WAIT_FOR_ROOM_SECONDS = 60

log = logging.getLogger(__name__)


class Background:
    def __init__(self) -> None:
        self.reactor = Reactor()
        self._jobs: deque[Callback] = deque()
        self._woken, self._wake = os.pipe()
        self._is_woken = False
        self._lines: dict[tuple[str, str, Credentials], Line] = {}
        self.reactor.watch(self._woken, self._run_jobs)
        threading.Thread(target=self._run, name="tickplant", daemon=True).start()

    def submit(self, job: Callback) -> None:
        self._jobs.append(job)
        if not self._is_woken:
            self._is_woken = True
            os.write(self._wake, b"\0")

    def line(self, url: str, target: str) -> Line:
        """One for each actor and login, which keeps a process's messages to it in order."""
        key = url, target, credentials_for(url)
        return self._lines.get(key) or self._lines.setdefault(key, Line(self, url, target))

    def finish_calls(self, timeout: float, url: str | None = None) -> None:
        for (line_url, *_), line in list(self._lines.items()):
            if url in (None, line_url):
                line.wait_until_answered(timeout)

    def _run_jobs(self) -> None:
        os.read(self._woken, 4096)
        self._is_woken = False
        while self._jobs:
            self._jobs.popleft()()

    def _run(self) -> None:
        while True:
            try:
                self.reactor.turn()
            except Exception:
                log.exception("a background step failed")
                self.submit(lambda: None)


class Line:
    """Calls to one actor, from any thread. It is connected only while it has a use."""

    def __init__(self, background: Background, url: str, target: str) -> None:
        self._background = background
        self._link = Link(background.reactor, url, target)
        self._caller = Caller(target, target == NODE, self._hang_up, url)
        self._link.on_waiting = lambda seconds, outage: self._caller.count_wait(seconds, outage, self._link.trouble)
        self._is_linked = False
        self._room = threading.Condition()
        self._pending = self._pending_bytes = self._answered = 0

    @property
    def is_open(self) -> bool:
        return self._caller.is_open

    @property
    def is_idle(self) -> bool:
        return not self._pending

    def call(self, message: Any, wants_result: bool, timeout: float, on_answer: OnAnswer) -> None:
        """`timeout` is for reaching the node. `on_answer` runs in the background thread, and must not block."""
        packed = pack_value(message)

        def answered(result: Any, error: Exception | None) -> None:
            with self._room:
                self._pending, self._pending_bytes = self._pending - 1, self._pending_bytes - len(packed)
                self._answered += 1
                self._room.notify_all()
            on_answer(result, error)

        with self._room:
            if not self._room.wait_for(self._has_room, _LONGEST_WAIT_FOR_ROOM_SECONDS):
                raise UnavailableError(f"{self._link.target} has {self._pending:,} messages waiting, and takes none")
            self._pending, self._pending_bytes = self._pending + 1, self._pending_bytes + len(packed)
        self._background.submit(lambda: self._submit(Request(packed, wants_result, answered, timeout)))

    def wait_until_answered(self, timeout: float) -> None:
        """Waits for the calls made so far, for as long as the next answer comes within `timeout`."""
        with self._room:
            made = self._answered + self._pending
            while self._answered < made and self._room.wait(timeout):
                pass
            if self._answered < made and self._link.target != NODE:
                log.warning("%s has not confirmed the last %s messages", self._link.target, made - self._answered)

    def _has_room(self) -> bool:
        return self._pending < _MAX_PENDING and self._pending_bytes < _MAX_PENDING_BYTES

    def _submit(self, request: Request) -> None:
        self._caller.submit(request)
        if not self._is_linked:
            self._is_linked = True
            try:
                # Each request has its own timeout. With None, the link would wait even for an actor that has failed.
                self._link.begin(self._caller, math.inf)
            except UnavailableError as error:
                self._caller.failed(error)

    def _hang_up(self) -> None:
        self._is_linked = False
        self._link.close()


_running: dict[int, Background] = {}
_starting = threading.Lock()
# Or a child that was forked while another thread held it would wait for ever.
os.register_at_fork(before=_starting.acquire, after_in_parent=_starting.release, after_in_child=_starting.release)


def background() -> Background:
    """By process id, since a forked child inherits the object but not its thread."""
    with _starting:
        return _running.get(os.getpid()) or _running.setdefault(os.getpid(), Background())


@atexit.register
def finish_calls(url: str | None = None) -> None:
    """Lets messages that are still on their way arrive, unless their actor takes none for two seconds."""
    if running := _running.get(os.getpid()):
        running.finish_calls(2, url)
