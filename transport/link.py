"""The client's end of any conversation: finding the actor, the handshake, and starting again when it is lost."""

from __future__ import annotations

import os
import socket
from collections.abc import Callable
from typing import Any, Protocol

from tickplant.transport.credentials import Address, credentials_for
from tickplant.transport.frames import PROTOCOL_VERSION, Body, Head, Send, pack_frame, unpack_frame
from tickplant.transport.reactor import Reactor, Timer
from tickplant.transport.sockets import Connection, Loss, this_host
from tickplant.tuples.errors import AccessError, Error, ProtocolError, UnavailableError, error_from_wire

NODE = "node"
# The target of a query for which the node must find or start a process.
QUERIES = "query"
DEFAULT_TIMEOUT_SECONDS = 10.0

_TICK_SECONDS = 0.25
_PING_AFTER_SECONDS = 2
_DROP_AFTER_SECONDS = 7
_FIRST_RETRY_SECONDS = 0.002
_LONGEST_RETRY_SECONDS = 0.25
_MOST_REFERRALS = 2
_CIRCLING = "the nodes each say that another has that; give them all the same project"

_speaker: str | None = None


def speak_as(name: str) -> None:
    """Sets who this process says it is in handshakes."""
    global _speaker
    _speaker = name


def speaker() -> str:
    return _speaker or f"{socket.gethostname()}:{os.getpid()}"


class Conversation(Protocol):
    name: str
    # Whether it can take up exactly where it left off, so that a silent connection may simply be replaced.
    resumable: bool

    def hello(self) -> dict[str, Any]: ...

    def opened(self, send: Send, welcome: Any) -> None: ...

    def receive(self, head: Head, body: Body) -> None: ...

    def lost(self, orderly: bool) -> None:
        """If orderly, the peer has answered every message that it acted on."""

    def failed(self, error: Error) -> None: ...


class Link:
    """Every attempt begins at the node, which says where the actor is now, or holds the link until it serves.

    Time is counted in the reactor's ticks, so none passes while the owner is away and not turning it.
    """

    def __init__(self, reactor: Reactor, url: str, target: str) -> None:
        self.url, self.target = url, target
        self.is_open = False
        # How long the target may stay out of reach; None for ever.
        self.timeout: float | None = None
        # For an owner with several timeouts. Each tick that counts towards one gives its length, and the wait so far.
        self.on_waiting: Callable[[float, float], None] | None = None
        self.trouble = ""
        self.has_failed_target = False
        self._reactor = reactor
        self._conversation: Conversation | None = None
        self._connection: Connection | None = None
        self._addressee = target
        # The node that is being asked, or that gave the last redirect.
        self._asked = url
        self._credentials = credentials_for(url)
        # From the last redirect, or None while it is a node that is being asked.
        self._ticket: bytes | None = None
        # The user that the conversation was first opened as.
        self._opened_as: str | None = None
        self._user = ""
        self._was_cut = False
        # Whether the node explained the last attempt, so that it is not blamed while it is being asked again.
        self._was_told_why = False
        self._session = self._referrals = 0
        self._node_answered = False
        self._retry: Timer | None = None
        self._ticker: Timer | None = None
        self._retry_seconds = self._silent_seconds = self._waited_seconds = 0.0

    @property
    def has_ended(self) -> bool:
        return self._conversation is None

    @property
    def refusal(self) -> str | None:
        """Why a node broke off the last attempt, if it did."""
        return self.trouble if self._was_cut else None

    def begin(self, conversation: Conversation, timeout: float | None) -> None:
        """A link can carry one conversation after another, which saves connecting for each."""
        self._conversation, self.timeout, self.is_open, self._waited_seconds = conversation, timeout, False, 0
        self._opened_as = None
        self._ticker = self._ticker or self._reactor.every(_TICK_SECONDS, self._tick)
        if self._connection is None:
            self._ask_node()
        else:
            self._greet()

    def close(self) -> None:
        if self.is_open:
            self._send(["bye"])
        self._conversation = None
        self._disconnect()
        if self._ticker is not None:
            self._ticker.cancel()
            self._ticker = None

    def _ask_node(self) -> None:
        self._node_answered = self.has_failed_target = False
        if not (self._was_cut or self._was_told_why):
            self.trouble = f"no node answers at {self.url}; start one with `tickplant run`, or check the address"
        self._asked, self._referrals, self._was_told_why = self.url, 0, False
        self._connect(self.url, self.target)

    def _connect(self, address: str, addressee: str, ticket: bytes | None = None) -> None:
        self._disconnect()
        self._addressee, self._ticket = addressee, ticket
        self._connection = Connection(self._reactor, address, self._credentials.key, self._on_frame, self._on_lost)
        self._greet()

    def _greet(self) -> None:
        if (conversation := self._conversation) is not None:
            self._session += 1
            self._silent_seconds = 0
            greeting = [conversation.name, self._addressee, speaker(), conversation.hello(), self._proof()]
            self._send(["hello", PROTOCOL_VERSION, *greeting])

    def _proof(self) -> dict[str, Any]:
        """A login goes only to nodes."""
        if (credentials := self._credentials).membership is not None:
            return {"membership": credentials.membership, "ticket": self._ticket}
        return (
            {"user": credentials.user, "secret": credentials.secret}
            if self._ticket is None
            else {"ticket": self._ticket}
        )

    def _on_lost(self, loss: Loss) -> None:
        """An actor may not yet have heard of a new key, so only a node's refusal counts."""
        self._was_cut = False
        if self._ticket is None and (reason := _explain(loss, self._asked, self._credentials.key is not None)):
            # A plant's own links wait for the other node to be put right. A cut may be no more than a node stopping.
            if loss is not Loss.HANDSHAKE_CUT and isinstance(self.url, Address):
                return self._fail(AccessError(reason))
            self.trouble, self._was_cut = reason, True
        return self._lose()

    def _send(self, head: Head, body: Body = b"") -> None:
        if self._connection is not None:
            self._connection.send(pack_frame(self._session, head, body))

    def _disconnect(self) -> None:
        self.is_open = False
        if self._retry is not None:
            self._retry.cancel()
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _lose(self, orderly: bool = False) -> None:
        was_open = self.is_open
        self._disconnect()
        if was_open and self._conversation is not None:
            self.trouble = f"the connection to {self.target} was lost"
            self._conversation.lost(orderly)
        if self._conversation is not None:
            self._retry = self._reactor.after(self._retry_seconds, self._ask_node)
            self._retry_seconds = min(max(2 * self._retry_seconds, _FIRST_RETRY_SECONDS), _LONGEST_RETRY_SECONDS)

    def _fail(self, error: Error) -> None:
        conversation, self.is_open = self._conversation, False
        self.close()
        if conversation is not None:
            conversation.failed(error)

    def _on_frame(self, frame: Body) -> None:
        try:
            session, head, body = unpack_frame(frame)
        except ProtocolError as error:
            return self._fail(ProtocolError(f"{self.url}: {error}"))
        conversation = self._conversation
        if session != self._session or conversation is None:
            return None
        self._silent_seconds = 0
        match head:
            case ["beat"]:
                pass
            case ["error", wire]:
                self._fail(error_from_wire(wire))
            case ["retry", orderly]:
                self._lose(orderly)
            case _ if self.is_open:
                conversation.receive(head, body)
                if head[0] == "end":
                    self._conversation, self.is_open = None, False
            case ["welcome", welcome]:
                if conversation.name == "append" and self._opened_as not in (None, self._user):
                    # A stream keeps each user's producers apart, so it could not tell which batches it has.
                    return self._fail(AccessError("the node's users have changed under this writer; open a new one"))
                self.is_open, self._retry_seconds, self._waited_seconds, self._opened_as = True, 0, 0, self._user
                conversation.opened(self._send, welcome)
            case ["elsewhere", *_] if self._referrals == _MOST_REFERRALS:
                self.trouble = _CIRCLING
                self._lose()
            case ["elsewhere", node, url, target]:
                self._node_answered, self._asked, self._referrals = False, url, self._referrals + 1
                self._was_told_why = True
                if not (self._was_cut or self.trouble == _CIRCLING):
                    self.trouble = f"{target} is on the node {node}, which does not answer at {url}"
                self._connect(url, target)
            case ["redirect", path, port, is_busy, host, *admission]:
                ticket, self._user = admission or (b"", "")
                self._was_cut = self._was_told_why = False
                if is_busy and conversation.name == "follow":
                    # A table in the middle of one long step is not out of reach.
                    self._waited_seconds = 0
                self._node_answered, self.trouble = True, f"{self.target} does not answer"
                self.has_failed_target = False
                same_host = host == this_host() and os.access(path, os.W_OK)
                # The path names one run of the actor, so another process that has taken over the port will refuse.
                self._connect(
                    f"ipc://{path}" if same_host else f"{self._asked.rpartition(':')[0]}:{port}", path, ticket
                )
            case ["wait", state, reason]:
                self._node_answered, self._was_told_why, self.trouble = True, True, reason
                self.has_failed_target = state == "failed"
                hopeless = self.has_failed_target or (state == "stopped" and not conversation.resumable)
                if hopeless and self.timeout is not None:
                    self._fail(UnavailableError(reason))
        return None

    def _tick(self) -> None:
        if (conversation := self._conversation) is None:
            return
        # Between attempts there is nothing to lose, and losing it at each tick would put off the retry for ever.
        self._silent_seconds = 0 if self._connection is None else self._silent_seconds + _TICK_SECONDS
        # A call waits for a busy or restarting actor for as long as its caller likes, provided that the node is there.
        excused = self.is_open or (self._node_answered and not conversation.resumable)
        self._waited_seconds = 0 if excused else self._waited_seconds + _TICK_SECONDS
        if self.timeout is not None and self._waited_seconds > self.timeout:
            self._fail(UnavailableError(self.trouble))
        elif self._silent_seconds == _PING_AFTER_SECONDS:
            self._send(["ping"])
        elif self._silent_seconds >= _DROP_AFTER_SECONDS and (conversation.resumable or not self.is_open):
            self._lose()
        if self.on_waiting is not None and self._waited_seconds and self._conversation is conversation:
            self.on_waiting(_TICK_SECONDS, self._waited_seconds)


def _explain(loss: Loss, url: str, has_key: bool) -> str | None:
    if loss is Loss.KEY_REFUSED:
        return f"the node at {url} does not list this key; put its .key file in the node's keys folder, and reload"
    if loss is Loss.MISMATCH and has_key:
        return f"the node at {url} has no keys, and so cannot encrypt; connect with no key file, or give the node keys"
    if loss is Loss.MISMATCH:
        return f"the node at {url} needs a key; give a .key_secret file as key_file or TICKPLANT_KEY_FILE"
    if loss is Loss.HANDSHAKE_CUT and has_key:
        return f"the node at {url} broke off the handshake, as it does if the key was made for another plant"
    return None
