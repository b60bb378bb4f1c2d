"""follow, as the reader speaks it: take items, give credit back, and after a loss ask again from the last one taken."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import Any

from tickplant.transport.frames import Body, Head, Send
from tickplant.tuples.errors import Error

CREDIT_MESSAGES = 64
CREDIT_BYTES = 8 << 20


class Follower:
    """Its items are `welcome`, then `data` and `barrier`, and perhaps `end`. After a loss they begin again."""

    name = "follow"
    resumable = True

    def __init__(self, request: Callable[[], dict[str, Any]], on_news: Callable[[], None] = lambda: None) -> None:
        self.items: deque[tuple[Head, Body]] = deque()
        self.error: Error | None = None
        self.barriers_passed = 0
        self._request, self._on_news = request, on_news
        self._send: Send | None = None
        self._barriers_asked = 0
        self._taken_messages = self._taken_bytes = 0

    @property
    def is_open(self) -> bool:
        return self._send is not None

    @property
    def has_news(self) -> bool:
        return bool(self.items) or self.error is not None

    def ask_barrier(self) -> int:
        """Once `barriers_passed` reaches this number, all that was acknowledged before now has been taken."""
        self._barriers_asked += 1
        if self._send is not None:
            self._send(["barrier", self._barriers_asked])
        return self._barriers_asked

    def take(self) -> tuple[Head, Body] | None:
        """Raises the error that ended the conversation, after the items that came before it."""
        if not self.items:
            if self.error is not None:
                raise self.error
            return None
        head, body = item = self.items.popleft()
        if head[0] == "barrier":
            self.barriers_passed = head[1]
        elif head[0] == "data" and self._send is not None:
            self._taken_messages += 1
            self._taken_bytes += len(body)
            if self._taken_messages >= CREDIT_MESSAGES // 4 or self._taken_bytes >= CREDIT_BYTES // 4:
                self._send(["credit", self._taken_messages, self._taken_bytes])
                self._taken_messages = self._taken_bytes = 0
        return item

    def take_part(self, size: int) -> None:
        """The start of the next item's body. The rest stays, as an item of its own."""
        head, body = self.items[0]
        if size < len(body):
            self.items[0] = head, memoryview(body)[size:]
            self._taken_bytes += size
        else:
            self.take()

    def hello(self) -> dict[str, Any]:
        return self._request() | {"credit": [CREDIT_MESSAGES, CREDIT_BYTES]}

    def opened(self, send: Send, welcome: Any) -> None:
        self._send, self._taken_messages, self._taken_bytes = send, 0, 0
        if self._barriers_asked > self.barriers_passed:
            send(["barrier", self._barriers_asked])
        self.receive(["welcome", welcome], b"")

    def receive(self, head: Head, body: Body) -> None:
        if self.error is not None:
            return
        if head[0] == "end":
            self._send = None
        self.items.append((head, body))
        self._on_news()

    def lost(self, orderly: bool) -> None:
        self._send = None
        self.items.clear()
        self._on_news()

    def failed(self, error: Error) -> None:
        self._send, self.error = None, error
        self._on_news()
