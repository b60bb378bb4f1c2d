"""What surrounds the one actor of a process: its sockets, its inbox and its line to the node."""

from __future__ import annotations

import logging
import os
import sys
import threading
from collections import deque
from collections.abc import Callable
from time import monotonic
from typing import TYPE_CHECKING, Any

from pykka._envelope import Envelope
from pykka.messages import _ActorStop

from tickplant.supervision.control import Channel, Pulse
from tickplant.supervision.gate import admit
from tickplant.supervision.logs import LEVELS, without_secrets
from tickplant.supervision.messages import from_wire
from tickplant.transport.call import ActorDeadError, Call, Callee
from tickplant.transport.credentials import join_plant
from tickplant.transport.link import speak_as
from tickplant.transport.producer import write_as
from tickplant.transport.reactor import Reactor, this_thread
from tickplant.transport.server import Handler, Server, Session
from tickplant.transport.tickets import Terms
from tickplant.tuples.errors import ActorError, Error, ReconnectError

if TYPE_CHECKING:
    from tickplant.supervision.actor import ProcessActor

# A full inbox must not keep sockets and timers waiting for longer than this.
_DRAIN_SECONDS = 0.001

log = logging.getLogger(__name__)

_current: Host | None = None
is_importing = False


def current() -> Host:
    if _current is None:
        raise ActorError(
            "a tickplant.Actor runs in a process of its own; start it with plant.spawn(TheClass, name=...)"
        )
    return _current


def refuse_while_importing(call: str) -> None:
    if is_importing:
        raise ActorError(
            f"{call} ran again while an actor's process was importing the file of its class. "
            'Put that code under `if __name__ == "__main__":`'
        )


class Raised:
    """What a timer or a socket's callback raised, on its way to the actor's usual failure handling."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


class _Reply:
    """As much of a pykka future as its actor loop uses."""

    def __init__(self, call: Call) -> None:
        self._call: Call | None = call

    def set(self, result: Any = None) -> None:
        if self._call is not None:
            self._call.answer(result)
            self._call = None

    def set_exception(self, exc_info: Any = None) -> None:
        if self._call is not None:
            self._call.refuse((exc_info or sys.exc_info())[1])  # type: ignore[arg-type]
            self._call = None


class Host:
    """It is also the actor's pykka inbox: waiting for a message is what runs the poll loop."""

    def __init__(self, orders: dict[str, Any], control: Channel, pulse: Pulse) -> None:
        global _current
        _current = self
        self.name: str = orders["name"]
        self.url: str = orders["url"]
        self.pulse = pulse
        self.is_suspended = False
        self._starts_suspended: bool = orders["is_suspended"]
        self._on_resuming: dict[Callable[[], object], None] = {}
        self.actor: ProcessActor | None = None
        self.failure: BaseException | None = None
        self.reactor = Reactor()
        self.server = Server(self.reactor, self._accept)
        self._control = control
        self._notice: str | None = None
        self._path: str = orders["path"]
        self._terms = terms = Terms.from_wire(orders["terms"])
        join_plant(terms.key, terms.membership)
        # In the clear, since only the node's own account can enter its folder, and that can read the keys too.
        self.server.listener.bind_ipc(self._path)
        if terms.key is not None:
            self.server.listener.encrypt(terms.key, lambda public: self._terms.lists(public))
        self._port = self.server.listener.bind_tcp_within(orders["host"], orders["ports"])
        self._queue: deque[Envelope[Any] | Call] = deque()
        self._reply: _Reply | None = None
        self._last_turn = 0.0
        self._thread = threading.get_ident()
        self._woken, self._wake = os.pipe()
        os.set_blocking(self._wake, False)
        self.reactor.watch(self._woken, lambda: os.read(self._woken, 1 << 16))
        self.reactor.watch(control.socket.fileno(), self._obey)
        this_thread.on_turn = pulse.beat
        speak_as(self.name)
        write_as(orders["placement"])

    def report_ready(self) -> None:
        if self._starts_suspended:
            # As the first thing that its loop does, where a failure is supervised.
            self.is_suspended = True
            self.reactor.soon(lambda: self._set_suspended(True) if self.is_suspended else None)
        self._control.send("ready", os.getpid(), self._path, self._port, hasattr(self.actor, "on_suspend"))

    def hold(self, callback: Callable[[], object]) -> bool:
        """If the actor is suspended, says so, and calls back when it is resumed."""
        if self.is_suspended:
            self._on_resuming[callback] = None
        return self.is_suspended

    def close(self) -> None:
        # An `ask` that ended in sys.exit has been acted on. Left unanswered, it would go to the successor too.
        if self._reply is not None:
            error = ActorDeadError(f"{self.name} ended while it handled the message")
            self._reply.set_exception((ActorDeadError, error, None))
        self.server.close()

    def notify(self, notice: str | None) -> None:
        """Shows trouble that the actor lives with in its status, and None clears it."""
        if notice != self._notice:
            self._notice = notice
            self._control.send("notice", notice and without_secrets(notice))
            if notice is not None:
                log.warning("%s", notice)

    def note_failure(self, error: BaseException) -> None:
        self.failure = self.failure or error
        if isinstance(error, ReconnectError):
            log.warning("%s", error)
        elif isinstance(error, Error):
            log.error("%s", error)
        else:
            log.error("failed", exc_info=error)

    def put(self, envelope: Envelope[Any], /) -> None:
        self._queue.append(envelope)
        if threading.get_ident() != self._thread:
            try:
                os.write(self._wake, b"\0")
            except BlockingIOError:
                return

    def get(self) -> Envelope[Any]:
        while True:
            try:
                while not self._queue or monotonic() - self._last_turn > _DRAIN_SECONDS:
                    self.reactor.turn(0 if self._queue else None)
                    self._last_turn = monotonic()
            except BaseException as error:
                return Envelope(Raised(error))
            taken = self._queue.popleft()
            if envelope := self._open(taken) if isinstance(taken, Call) else taken:
                return envelope

    def empty(self) -> bool:
        """Asked only as the actor ends. Calls are left unanswered, and their senders offer them to its successor."""
        self._queue = deque(each for each in self._queue.copy() if not isinstance(each, Call))
        self._last_turn = float("inf")
        return not self._queue

    def _open(self, call: Call) -> Envelope[Any] | None:
        try:
            message = from_wire(call.unpack(), self.actor)
        except Exception as error:
            call.refuse(error)
            return None
        if not call.wants_result:
            call.answer()
            return Envelope(message)
        self._reply = _Reply(call)
        return Envelope(message, self._reply)  # type: ignore[arg-type]

    def _accept(self, session: Session, hello: dict[str, Any]) -> Handler | None:
        if session.target != self._path or self.actor is None or not admit(self._terms, self.name, session, hello):
            session.close(["retry", True])
            return None
        if session.conversation == "call":
            return Callee(session, self._queue.append)
        return self.actor._accept(session, hello)

    def _obey(self) -> None:
        for order, *details in self._control.receive():
            if order == "stop":
                self._queue.append(Envelope(_ActorStop()))
            elif order == "log_level":
                logging.getLogger().setLevel(LEVELS[details[0]])
            elif order == "terms":
                self._terms = Terms.from_wire(details[0])
                self.server.turn_out(self._terms)
            elif order == "suspend":
                self._set_suspended(details[0])

    def _set_suspended(self, is_suspended: bool) -> None:
        self.is_suspended = is_suspended
        getattr(self.actor, "on_suspend" if is_suspended else "on_resume", lambda: None)()
        self._control.send("suspended", is_suspended)
        if not is_suspended:
            held, self._on_resuming = self._on_resuming, {}
            for callback in held:
                self.reactor.soon(callback)
