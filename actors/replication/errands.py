"""Work that is written as a sequence of steps, and run on the actor's own loop, which it never blocks."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any, TypeVar

from tickplant.client.standing import Enquiry, Standing
from tickplant.supervision.host import Host
from tickplant.transport.call import Caller, Request
from tickplant.transport.link import NODE, Conversation, Link
from tickplant.transport.values import pack_value

Found = TypeVar("Found")
# It yields whenever it has to wait, and is taken up again after any news.
Steps = Generator[None, None, Found]

_TICK_SECONDS = 0.25
# A stream that is only restarting is not worth a notice.
_QUIET_SECONDS = 1.0


class Errands:
    def __init__(self, host: Host, timeout: float | None) -> None:
        self._host, self._timeout = host, timeout
        self._steps: Steps[None] | None = None
        # Each with when it was last seen open.
        self._links: dict[Link, float] = {}
        # Why it waits, unless that is for a link.
        self.trouble: str | None = None

    def run(self, steps: Steps[None]) -> None:
        self._steps = steps
        self._host.reactor.every(_TICK_SECONDS, self._tick)
        self.wake()

    def wake(self) -> None:
        self._host.reactor.soon(self._step)

    def until(self, poll: Callable[[], Found | None]) -> Steps[Found]:
        while (found := poll()) is None:
            yield
        return found

    def pause(self, seconds: float) -> Steps[None]:
        end = monotonic() + seconds
        while monotonic() < end:
            yield

    @contextmanager
    def link(self, url: str, target: str, conversation: Conversation) -> Iterator[Link]:
        self._links[link := Link(self._host.reactor, url, target)] = monotonic()
        try:
            link.begin(conversation, self._timeout)
            yield link
        finally:
            del self._links[link]
            link.close()

    def call(self, url: str, method: str, /, **arguments: Any) -> Steps[Any]:
        answers: list[tuple[Any, Exception | None]] = []

        def on_answer(result: Any, error: Exception | None) -> None:
            answers.append((result, error))
            self.wake()

        (caller := Caller(NODE, True, lambda: None)).submit(Request(pack_value([method, arguments]), True, on_answer))
        with self.link(url, NODE, caller):
            [(result, error)] = yield from self.until(lambda: answers or None)
        if error is not None:
            raise error
        return result

    def standing(self, url: str, stream: str) -> Steps[Standing]:
        enquiry = Enquiry(self.wake)
        with self.link(url, f"stream/{stream}", enquiry.follower):
            return (yield from self.until(enquiry.poll))

    def _step(self) -> None:
        if self._steps is not None and not self._host.hold(self._step):
            try:
                next(self._steps)
            except StopIteration:
                self._steps = None

    def _tick(self) -> None:
        now, trouble = monotonic(), self.trouble
        for link, seen_open in self._links.items():
            if link.is_open or link.has_ended:
                self._links[link] = now
            elif now - seen_open > _QUIET_SECONDS:
                trouble = f"waiting: {link.trouble}" + f" at {link.url}" * (link.url not in link.trouble)
        self._host.notify(trouble)
        self.wake()
