"""The serving end of any conversation: handshakes, sessions, and noticing that a peer has gone."""

from __future__ import annotations

import logging
from collections.abc import Callable
from itertools import count
from time import monotonic, sleep, time_ns
from typing import Any, Protocol

from tickplant.transport.frames import PROTOCOL_VERSION, Body, Head, pack_frame, unpack_frame
from tickplant.transport.reactor import Reactor
from tickplant.transport.sockets import Listener
from tickplant.transport.tickets import Terms, Visitor
from tickplant.tuples.errors import MALFORMED, Error, ProtocolError, error_to_wire

_BEAT_SECONDS = 1.0
_FAREWELL_SECONDS = 0.25
TRACE = 5
_REFUSALS = (Error, *MALFORMED)

log = logging.getLogger(__name__)

_serials = count(1)


class Peer(Protocol):
    """What a conversation's serving end may do to the other. Simulations provide their own."""

    def send(self, head: Head, body: Body = b"", /) -> None: ...

    def close(self, last_words: Head | None = None, /) -> None: ...


class Handler(Protocol):
    def receive(self, head: Head, body: Body) -> None: ...

    def closed(self) -> None: ...


def refusal(error: Error) -> Head:
    return ["error", error_to_wire(error)]


def _no_ticket(actor: str, path: str) -> list[Any]:
    return []


class Session:
    def __init__(self, server: Server, peer: bytes, number: int) -> None:
        self.peer, self.number = peer, number
        self.conversation = self.target = self.who = ""
        # The client's public key, as its handshake proved it, and what else its hello shows of who it is.
        self.key: str | None = None
        self.proof: dict[str, Any] = {}
        # What came of checking them.
        self.is_member = False
        self.visitor: Visitor | None = None
        # Given an actor's name and path, what a redirect to it must end with.
        self.ticket_for: Callable[[str, str], list[Any]] = _no_ticket
        self.serial = next(_serials)
        self.opened_at = self.last_request_at = time_ns()
        self.handler: Handler | None = None
        self.is_closed = False
        self.beats_unanswered = 0
        self._server = server

    def send(self, head: Head, body: Body = b"") -> None:
        if not self.is_closed and not self._server.listener.send(self.peer, pack_frame(self.number, head, body)):
            # Not at once, since the caller may be going through its sessions.
            self.is_closed = True
            self._server.reactor.soon(self.close)

    def close(self, last_words: Head | None = None) -> None:
        if last_words is not None:
            self.send(last_words)
        self.is_closed = True
        if self._server.sessions.get(self.peer) is self:
            del self._server.sessions[self.peer]
        handler, self.handler = self.handler, None
        if handler is not None:
            handler.closed()


def _refuse(session: Session, error: Exception) -> None:
    if isinstance(error, MALFORMED) or not isinstance(error, Error):
        # Handlers take a message apart before they act on it, so only this session is in doubt.
        log.warning("refused a malformed message: %r", error, exc_info=log.isEnabledFor(logging.DEBUG))
        error = ProtocolError(f"malformed message: {error!r}")
    session.close(refusal(error))


class Server:
    """`accept` answers a hello and returns the session's handler, or raises the error to refuse it with."""

    def __init__(self, reactor: Reactor, accept: Callable[[Session, dict[str, Any]], Handler | None]) -> None:
        self.reactor = reactor
        self.listener = Listener(reactor, self._on_frame)
        self.sessions: dict[bytes, Session] = {}
        self._accept = accept
        self._beats = reactor.every(_BEAT_SECONDS, self._beat)

    def close(self) -> None:
        """Callers need to hear that what went unanswered was not acted on, so this waits a moment for them to."""
        self._beats.cancel()
        callers = [each for each in self.sessions.values() if each.conversation == "call"]
        for session in list(self.sessions.values()):
            session.close(["retry", True])
        deadline = monotonic() + _FAREWELL_SECONDS
        while callers and monotonic() < deadline:
            sleep(0.001)
            self.listener.discard_input()
            callers = [
                each for each in callers if self.listener.send(each.peer, pack_frame(each.number, ["beat"], b""))
            ]
        self.listener.close()

    def resume(self, session: Session, accept: Callable[[], Handler | None]) -> None:
        """Goes on with a hello whose answer had to wait."""
        try:
            if not session.is_closed:
                session.handler = accept()
        except _REFUSALS as error:
            _refuse(session, error)

    def turn_out(self, terms: Terms) -> None:
        """Those whom new terms may not admit have to ask the node again."""
        for session in list(self.sessions.values()):
            if not session.is_member and not terms.admits(session.visitor):
                session.close(["retry", False])

    def _on_frame(self, peer: bytes, frame: Body) -> None:
        try:
            number, head, body = unpack_frame(frame)
        except ProtocolError as error:
            log.debug("%s", error)
            return
        session = self.sessions.get(peer)
        try:
            if head[0] == "hello":
                if session is not None:
                    session.close()
                session = self.sessions[peer] = Session(self, peer, number)
                session.key = self.listener.key_of(frame)
                self._open(session, head)
            elif session is None or session.number != number:
                if head[0] != "bye":
                    Session(self, peer, number).send(["retry", False])
            elif not session.is_closed:
                self._dispatch(session, head, body)
        except _REFUSALS as error:
            if session is not None:
                _refuse(session, error)

    def _open(self, session: Session, head: Head) -> None:
        if head[1] != PROTOCOL_VERSION:
            raise ProtocolError(
                f"the node speaks protocol {PROTOCOL_VERSION}, and this client {head[1]}; upgrade the older"
            )
        session.conversation, session.target, session.who = map(str, head[2:5])
        session.proof = dict(head[6]) if len(head) > 6 else {}
        log.log(TRACE, "%s opens a %s conversation", session.who, session.conversation)
        session.handler = self._accept(session, dict(head[5]))

    def _dispatch(self, session: Session, head: Head, body: Body) -> None:
        session.beats_unanswered = 0
        if head[0] == "ping":
            session.send(["beat"])
        elif head[0] == "bye":
            session.close()
        elif session.handler is not None:
            if head[0] != "credit":
                session.last_request_at = time_ns()
            session.handler.receive(head, body)

    def _beat(self) -> None:
        """A send is what shows that a peer has gone. One that is not reading gets ever fewer, lest they pile up."""
        for session in list(self.sessions.values()):
            session.beats_unanswered += 1
            if session.beats_unanswered.bit_count() == 1:
                session.send(["beat"])
