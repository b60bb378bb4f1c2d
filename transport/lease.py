"""The write lock as its holder speaks it: a producer that writes nothing, and keeps saying that it is alive."""

from __future__ import annotations

from collections.abc import Callable

from tickplant.transport.frames import Body, Head
from tickplant.transport.guard import LOCK
from tickplant.transport.link import speaker
from tickplant.transport.producer import Producer

RENEW_SECONDS = 0.5


class Lease(Producer):
    """Its owner calls `renew` every RENEW_SECONDS."""

    def __init__(self, on_news: Callable[[], object]) -> None:
        super().__init__(LOCK, on_news=on_news)
        self.token = self._instance = self._instance + speaker().encode()[:100]
        self.has_ended = self._is_releasing = False

    @property
    def is_granted(self) -> bool:
        return self.schema is not None

    def renew(self) -> None:
        if self._send is not None:
            self._send(["release" if self._is_releasing else "hold"])

    def release(self) -> None:
        self._is_releasing = True
        self.renew()

    def receive(self, head: Head, body: Body) -> None:
        self.has_ended = True
        self._on_news()
