"""Either end of a FIX session over one connection. It is given bytes and the time, and knows of no socket."""

from __future__ import annotations

import hmac
from dataclasses import dataclass, field
from typing import Protocol

from tickplant.actors.fix.framing import Framer, Garbled
from tickplant.actors.fix.message import Fields, Message, encode, format_timestamp
from tickplant.actors.fix.ordering import Ordering
from tickplant.actors.fix.resending import Outbox, Sent

HEARTBEAT, TEST_REQUEST, RESEND_REQUEST, REJECT, SEQUENCE_RESET, LOGOUT, LOGON = "012345A"
INVALID_TAG, TAG_MISSING, VALUE_INCORRECT, COMP_ID_PROBLEM = 0, 1, 5, 9
LOGON_SECONDS = 10.0
LOGOUT_SECONDS = 2.0
_APPLICATION_VERSION = "9"  # FIX 5.0 SP2


@dataclass(frozen=True)
class Terms:
    """An acceptor demands the user and password, if it has them, and takes `heartbeat` and `reset` from the logon.

    With an empty `target`, it accepts any.
    """

    sender: str
    target: str
    heartbeat: int = 30
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    reset: bool = True
    version: str = "FIX.4.4"
    sender_sub: str | None = None
    target_sub: str | None = None


class Owner(Protocol):
    def transmit(self, data: bytes) -> None: ...

    def on_logon(self) -> None: ...

    def on_message(self, message: Message) -> None:
        """An application message or a Reject (3), once each and in order."""

    def on_garbled(self, text: str, reason: str) -> None: ...

    def on_gap(self, first: int, last: int, reason: str) -> None:
        """The messages with these numbers will never come."""

    def on_end(self, reason: str) -> None:
        """The last call. The owner closes the connection."""


class Session:
    """`now` is in seconds since 1970. Call `start` once connected, and `tick` a few times a second."""

    def __init__(
        self, terms: Terms, owner: Owner, *, is_acceptor: bool = False, next_in: int = 1, next_out: int = 1
    ) -> None:
        self.next_out = next_out
        self.is_logged_on = self.has_ended = False
        self._terms, self._owner, self._is_acceptor = terms, owner, is_acceptor
        self._target, self._heartbeat = terms.target, terms.heartbeat
        self._framer, self._outbox = Framer(), Outbox()
        self._ordering = Ordering(next_in, self._deliver, self._ask_again, owner.on_gap)
        self._now = self._sent_at = self._heard_at = self._started_at = 0.0
        self._tested_at: float | None = None
        self._logged_out_at: float | None = None

    @property
    def next_in(self) -> int:
        return self._ordering.expected

    def start(self, now: float) -> None:
        self._now = self._started_at = now
        if not self._is_acceptor:
            if self._terms.reset:
                self.next_out = self._ordering.expected = 1
            self._send_logon(self._terms.reset, [(553, self._terms.user), (554, self._terms.password)])

    def send(self, kind: str, fields: Fields, now: float) -> int:
        """Returns its MsgSeqNum, by which a Reject would name it. An acceptor never resends it: prices go stale."""
        self._now = now
        number = self._send(kind, fields := list(fields))
        if not self._is_acceptor and kind not in (REJECT, LOGOUT):
            self._outbox.kept.append(Sent(number, kind, fields, now))
        return number

    def reject(self, message: Message, code: int, text: str, now: float, tag: int | None = None) -> None:
        self.send(REJECT, [(45, message[34]), (371, tag), (372, message.type), (373, code), (58, text)], now)

    def log_out(self, now: float, text: str | None = None) -> None:
        if not self.is_logged_on:
            self.end("logged out")
        elif self._logged_out_at is None:
            self._logged_out_at = now
            self.send(LOGOUT, [(58, text)], now)

    def end(self, reason: str) -> None:
        """Also for when the connection is lost: what was held behind a gap is delivered first."""
        if not self.has_ended:
            self.has_ended = True
            self._ordering.abandon("the session ended before they were resent", self._now)
            self.is_logged_on = False
            self._owner.on_end(self.masked(reason))

    def masked(self, text: str) -> str:
        """The other end may quote the password."""
        return text.replace(self._terms.password, "***") if self._terms.password else text

    def receive(self, data: bytes, now: float) -> None:
        if self.has_ended:
            return
        self._now = now
        for found in self._framer.feed(data, now):
            if isinstance(found, Garbled):
                self._take_garbled(found)
            else:
                self._heard_at, self._tested_at = now, None
                self._take(found)
            if self.has_ended:
                return

    def tick(self, now: float) -> None:
        # Spans are absolute, so that a clock that is set back does not stop the heartbeats.
        self._now = now
        if not self.is_logged_on:
            if abs(now - self._started_at) >= LOGON_SECONDS:
                self.end(f"no Logon came within {LOGON_SECONDS:g} s")
        elif self._logged_out_at is not None:
            if abs(now - self._logged_out_at) >= LOGOUT_SECONDS:
                self.end("logged out, with no answer")
        else:
            self._ordering.tick(now)
            if self._heartbeat:
                self._keep_alive(now)

    def _keep_alive(self, now: float) -> None:
        patience = self._heartbeat + max(1.0, self._heartbeat / 5)
        if self._tested_at is None and abs(now - self._heard_at) >= patience:
            self._tested_at = now
            self._send(TEST_REQUEST, [(112, format_timestamp(now))])
        elif self._tested_at is not None and abs(now - self._tested_at) >= patience:
            self._fail(f"a TestRequest had no answer within {patience:g} s")
        if abs(now - self._sent_at) >= self._heartbeat:
            self._send(HEARTBEAT, [])

    def _take_garbled(self, garbled: Garbled) -> None:
        self._owner.on_garbled(self.masked(garbled.text), garbled.reason)
        if self.is_logged_on and garbled.number is not None and garbled.number >= self.next_in:
            self._send(REJECT, [(45, garbled.number), (373, INVALID_TAG), (58, garbled.reason)])
            self._ordering.take(garbled.number, None, self._now)

    def _take(self, message: Message) -> None:
        kind, values = message.type, message.values
        try:
            number = message.number(34)
            if not self.is_logged_on:
                self._check_logon(message)
            self._check_header(message)
        except ValueError as error:
            return self._fail(str(error))
        if kind == SEQUENCE_RESET and values.get(123) != "Y":
            return self._deliver(message)
        if kind == LOGON and values.get(141) == "Y":
            self._restart_numbers()
        if number < self.next_in:
            if values.get(43) != "Y":
                self._fail(f"MsgSeqNum too low, expecting {self.next_in} but received {number}")
        elif kind in (LOGON, LOGOUT, RESEND_REQUEST, TEST_REQUEST):
            # These cannot wait behind a gap: the other end may be waiting too.
            self._answer(message, number)
        else:
            self._ordering.take(number, message, self._now)
        return None

    def _check_logon(self, message: Message) -> None:
        if self._is_acceptor:
            self._target = self._target or message[49]
        elif message.type in (LOGOUT, REJECT):
            self.end(f"the logon was refused: {message.get(58) or 'no reason was given'}")
        if message.type != LOGON:
            raise ValueError(f"the first message is of type {message.type[:8]}, not a Logon")
        if self._is_acceptor:
            self._heartbeat = message.number(108)
            for tag, wanted in ((553, self._terms.user), (554, self._terms.password)):
                if wanted and not hmac.compare_digest(wanted.encode(), (message.get(tag) or "").encode()):
                    raise ValueError("wrong user name or password")

    def _check_header(self, message: Message) -> None:
        for tag, wanted in ((8, self._terms.version), (49, self._target), (56, self._terms.sender)):
            if (given := message.values.get(tag, "")) != wanted:
                text = f"tag {tag} is {given[:64]!r}, not {wanted!r}"
                if self.is_logged_on and tag != 8:
                    self.reject(message, COMP_ID_PROBLEM, text, self._now, tag)
                raise ValueError(text)

    def _restart_numbers(self) -> None:
        self._ordering.abandon("the numbers were reset before they were resent", self._now)
        self._ordering = Ordering(1, self._deliver, self._ask_again, self._owner.on_gap)
        if self._is_acceptor or self.is_logged_on:
            self.next_out, self._outbox = 1, Outbox()

    def _answer(self, message: Message, number: int) -> None:
        is_opening = not self.is_logged_on
        if message.type == LOGON:
            is_reset = message.get(141) == "Y"
            if self._is_acceptor if is_opening else is_reset:
                self._send_logon(is_reset, [])
            self.is_logged_on = True
        elif message.type != LOGOUT:
            self._deliver(message)
        self._ordering.take(number, None, self._now)
        if is_opening:
            self._owner.on_logon()
        elif message.type == LOGOUT and self._logged_out_at is not None:
            self.end("logged out")
        elif message.type == LOGOUT:
            self._send(LOGOUT, [])
            self.end(f"the other end logged out: {message.get(58) or 'no reason was given'}")

    def _deliver(self, message: Message) -> None:
        if message.type not in (HEARTBEAT, TEST_REQUEST, RESEND_REQUEST, SEQUENCE_RESET):
            self._owner.on_message(message)
        elif message.type == TEST_REQUEST:
            self._send(HEARTBEAT, [(112, message.get(112))])
        elif message.type == RESEND_REQUEST:
            first = self._number(message, 7, range(1, self.next_out))
            if first is not None and (last := self._number(message, 16, range(10**18))) is not None:
                following = last + 1 if first <= last < self.next_out else self.next_out
                for sent in self._outbox.again(first, following, self._now):
                    self._transmit(*sent)
        elif message.type == SEQUENCE_RESET and (new := self._number(message, 36, range(self.next_in, 10**18))):
            if message.get(123) == "Y":
                self._ordering.fill(message.number(34), new, self._now)
            else:
                self._ordering.skip(new, "the other end reset its numbers past them", self._now)

    def _number(self, message: Message, tag: int, allowed: range) -> int | None:
        try:
            if (number := message.number(tag)) in allowed:
                return number
            text = f"tag {tag} is {number}, which is out of range"
        except ValueError as error:
            text = str(error)
        self._owner.on_garbled(self.masked(str(message)), text)
        self.reject(message, VALUE_INCORRECT if message.get(tag) else TAG_MISSING, text, self._now, tag)
        return None

    def _ask_again(self, first: int, last: int) -> None:
        self._send(RESEND_REQUEST, [(7, first), (16, last)])

    def _fail(self, reason: str) -> None:
        if self._target:
            self._send(LOGOUT, [(58, reason)])
        self.end(reason)

    def _send_logon(self, is_reset: bool, credentials: Fields) -> None:
        application = _APPLICATION_VERSION if self._terms.version.startswith("FIXT") else None
        fields = [(98, 0), (108, self._heartbeat), (141, "Y" if is_reset else None), *credentials, (1137, application)]
        self._send(LOGON, fields)

    def _send(self, kind: str, fields: Fields) -> int:
        number = self.next_out
        self._transmit(number, kind, fields)
        return number

    def _transmit(self, number: int, kind: str, fields: Fields, first_sent_at: float | None = None) -> None:
        if self.has_ended:
            return
        terms, stamp = self._terms, format_timestamp(self._now)
        header = [(35, kind), (49, terms.sender), (56, self._target), (34, number), (52, stamp)]
        repeat = [] if first_sent_at is None else [(43, "Y"), (122, format_timestamp(first_sent_at))]
        data = encode(terms.version, [*header, (50, terms.sender_sub), (57, terms.target_sub), *repeat, *fields])
        self.next_out += not repeat
        self._sent_at = self._now
        self._owner.transmit(data)
