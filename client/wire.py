"""A link for callers that wait: it has a poll loop of its own, which runs only while they do."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from time import monotonic
from typing import TypeVar

from tickplant.transport.link import Link
from tickplant.transport.reactor import Reactor
from tickplant.tuples.errors import UnavailableError

Found = TypeVar("Found")


class Wire:
    def __init__(self, url: str, target: str) -> None:
        self.reactor = Reactor()
        self.link = Link(self.reactor, url, target)
        self.lock = threading.RLock()
        self.is_closed = False

    def wait_for(self, poll: Callable[[], Found | None], timeout: float | None = None) -> Found | None:
        """Looks at the socket at least once before it gives up."""
        deadline = math.inf if timeout is None else monotonic() + timeout
        is_late = False
        with self.lock:
            while True:
                if self.is_closed:
                    raise UnavailableError(f"the connection to {self.link.target} has been closed")
                if (found := poll()) is not None or is_late:
                    return found
                remaining = deadline - monotonic()
                self.reactor.turn(max(remaining, 0))
                is_late = remaining <= 0

    def close(self) -> None:
        """From any thread. One that is waiting lets go at its next tick."""
        self.is_closed = True
        with self.lock:
            self.link.close()
