"""call: requests and replies, in order, each acted on at most once."""

from __future__ import annotations

import itertools
import math
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import pykka

from tickplant.transport.frames import Body, Head, Send
from tickplant.transport.server import Peer
from tickplant.transport.values import pack_exception, pack_value, unpack_exception, unpack_value
from tickplant.tuples.errors import AccessError, ActorError, Error, ProtocolError, UnavailableError

# Every request is answered, even a `tell`, and that is what bounds an actor's inbox.
WINDOW = 256
_WINDOW_BYTES = 16 << 20

# Given the result, or else the exception.
OnAnswer = Callable[[Any, Exception | None], None]
# While a reply is unpacked, the address that was called. References in the reply take on its credentials.
replying_from: ContextVar[str] = ContextVar("replying_from", default="")


class ActorDeadError(pykka.ActorDeadError, UnavailableError):
    """pykka's error, and tickplant's too."""


@dataclass(slots=True)
class Request:
    packed: bytes
    wants_result: bool
    on_answer: OnAnswer
    # How long the target may stay out of reach of this request, and how long it has been.
    timeout: float = math.inf
    waited_seconds: float = 0.0


class Caller:
    """It is resumable if its requests are safe to repeat, as the node's are."""

    name = "call"

    def __init__(self, target: str, resumable: bool, on_idle_loss: Callable[[], None], url: str = "") -> None:
        self.resumable = resumable
        self._target, self._url = target, url
        self._on_idle_loss = on_idle_loss
        self._send: Send | None = None
        self._unsent: deque[Request] = deque()
        self._unanswered: dict[int, Request] = {}
        self._unanswered_bytes = 0
        self._numbers = itertools.count()

    @property
    def is_open(self) -> bool:
        return self._send is not None

    def submit(self, request: Request) -> None:
        self._unsent.append(request)
        self._send_more()

    def hello(self) -> dict[str, Any]:
        return {}

    def opened(self, send: Send, welcome: Any) -> None:
        self._send = send
        self._send_more()

    def receive(self, head: Head, body: Body) -> None:
        _, number, succeeded = head
        request = self._unanswered.pop(number)
        self._unanswered_bytes -= len(request.packed)
        self._send_more()
        outer = replying_from.set(self._url)
        try:
            answer = (unpack_value(body), None) if succeeded else (None, unpack_exception(body))
        except ActorError as error:
            answer = None, error
        finally:
            replying_from.reset(outer)
        request.on_answer(*answer)

    def lost(self, orderly: bool) -> None:
        in_doubt = self._take_unanswered()
        if orderly or self.resumable:
            self._unsent.extendleft(reversed(in_doubt))
        else:
            reason = f"{self._target} ended before it answered, and may or may not have handled the message"
            for request in in_doubt:
                request.on_answer(None, ActorDeadError(reason))
        if not self._unsent:
            self._on_idle_loss()

    def failed(self, error: Error) -> None:
        requests, self._unsent = [*self._take_unanswered(), *self._unsent], deque()
        self._on_idle_loss()
        self._refuse(requests, error)

    def count_wait(self, seconds: float, outage_seconds: float, trouble: str) -> None:
        """The target has been out of reach for `seconds` more. Fails the requests whose own timeouts that uses up."""
        for request in self._unsent:
            request.waited_seconds = min(request.waited_seconds + seconds, outage_seconds)
        if overdue := [each for each in self._unsent if each.waited_seconds > each.timeout]:
            self._unsent = deque(each for each in self._unsent if each.waited_seconds <= each.timeout)
            if not self._unsent:
                self._on_idle_loss()
            self._refuse(overdue, UnavailableError(trouble))

    def _refuse(self, requests: list[Request], error: Error) -> None:
        for request in requests:
            request.on_answer(
                None, error if self.resumable or isinstance(error, AccessError) else ActorDeadError(str(error))
            )

    def _take_unanswered(self) -> list[Request]:
        requests = list(self._unanswered.values())
        self._send, self._unanswered, self._unanswered_bytes = None, {}, 0
        return requests

    def _send_more(self) -> None:
        while self._send and self._unsent and len(self._unanswered) < WINDOW and self._unanswered_bytes < _WINDOW_BYTES:
            request = self._unanswered[number := next(self._numbers)] = self._unsent.popleft()
            self._unanswered_bytes += len(request.packed)
            self._send(["call", number, request.wants_result], request.packed)


class Call:
    """One request as its receiver sees it. It must be answered exactly once, but not necessarily at once."""

    def __init__(self, callee: Callee, number: int, wants_result: bool, packed: Body) -> None:
        self.wants_result = wants_result
        self._callee, self._number, self._packed = callee, number, packed

    def unpack(self) -> Any:
        return unpack_value(self._packed)

    def answer(self, result: Any = None) -> None:
        try:
            packed = pack_value(result)
        except ActorError as error:
            self.refuse(error)
        else:
            self._callee.reply(self._number, True, packed)

    def refuse(self, error: BaseException) -> None:
        self._callee.reply(self._number, False, pack_exception(error))


class Callee:
    def __init__(self, peer: Peer, on_call: Callable[[Call], None]) -> None:
        self._peer, self._on_call = peer, on_call
        self._unanswered = 0
        peer.send(["welcome", {}])

    def receive(self, head: Head, body: Body) -> None:
        _, number, wants_result = head
        self._unanswered += 1
        if self._unanswered > WINDOW:
            raise ProtocolError(f"more than {WINDOW} calls are unanswered")
        self._on_call(Call(self, number, bool(wants_result), body))

    def reply(self, number: int, succeeded: bool, packed: bytes) -> None:
        self._unanswered -= 1
        self._peer.send(["reply", number, succeeded], packed)

    def closed(self) -> None:
        pass
