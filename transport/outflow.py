"""follow, as the source speaks it: nothing goes out without credit, so a slow reader costs no memory here."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

from tickplant.transport.follower import CREDIT_BYTES, CREDIT_MESSAGES
from tickplant.transport.frames import Body, Head
from tickplant.transport.server import Peer, refusal
from tickplant.tuples.errors import Error

Item = tuple[Head, Body]

# From a source that did some work and found nothing to send yet.
KEEP_GOING: Item = ([], b"")
_ITEMS_PER_TURN = 4


class Source(Protocol):
    def next_item(self) -> Item | None:
        """A `data`, `barrier` or `end` item, or None if there is nothing until something happens."""

    def ask_barrier(self, number: int) -> None: ...

    def close(self) -> None: ...


class Outflow:
    """All the readers of one actor. Its owner calls `pump` soon after `on_work`, and whenever sources have news."""

    def __init__(self, on_work: Callable[[], None]) -> None:
        self.on_work = on_work
        self.outlets: dict[Outlet, None] = {}

    def open(self, peer: Peer, hello: dict[str, Any], source: Source, welcome: dict[str, Any]) -> Outlet:
        outlet = Outlet(self, peer, source)
        self.outlets[outlet] = None
        try:
            outlet.receive(["credit", *hello["credit"]], b"")
        except (ValueError, TypeError, LookupError, OverflowError):
            outlet.closed()
            raise
        peer.send(["welcome", welcome])
        return outlet

    def pump(self) -> None:
        for outlet in list(self.outlets):
            if outlet.pump():
                self.on_work()


class Outlet:
    def __init__(self, outflow: Outflow, peer: Peer, source: Source) -> None:
        self._outflow, self._peer, self.source = outflow, peer, source
        self._messages = self._bytes = 0
        self.last_sent: Head | None = None

    def receive(self, head: Head, body: Body) -> None:
        if head[0] == "barrier":
            self.source.ask_barrier(int(head[1]))
        else:
            _, messages, size = head
            self._messages = min(self._messages + int(messages), 16 * CREDIT_MESSAGES)
            self._bytes = min(self._bytes + int(size), 16 * CREDIT_BYTES)
        self._outflow.on_work()

    def pump(self) -> bool:
        """Sends a few items, and says whether there may be more."""
        for _ in range(_ITEMS_PER_TURN):
            try:
                item = self.source.next_item() if self._messages > 0 and self._bytes > 0 else None
            except Error as error:
                self._peer.close(refusal(error))
                return False
            if item is None:
                return False
            if item is KEEP_GOING:
                continue
            head, body = item
            if head[0] == "end":
                self._peer.close(head)
                return False
            if head[0] == "data":
                self.last_sent = head
                self._messages -= 1
                self._bytes -= len(body)
            self._peer.send(head, body)
        return True

    def closed(self) -> None:
        del self._outflow.outlets[self]
        self.source.close()
