"""Puts the messages that a session receives in the order of their numbers."""

from __future__ import annotations

import heapq
from collections.abc import Callable

from tickplant.actors.fix.message import Message

MAX_HELD = 50_000
MAX_HELD_BYTES = 16 << 20
RESEND_SECONDS = 3.0
RESEND_TRIES = 2
_FILLED = "the other end sent a gap fill in their place"


class Ordering:
    """Every number is either delivered or reported as lost, once and in order."""

    def __init__(
        self,
        expected: int,
        deliver: Callable[[Message], None],
        ask: Callable[[int, int], None],
        lose: Callable[[int, int, str], None],
    ) -> None:
        self.expected = expected
        self._deliver, self._ask, self._lose = deliver, ask, lose
        # As bytes, which take a twentieth of the room. They are empty for a message that has been dealt with.
        self._held: dict[int, tuple[bytes, float]] = {}
        self._numbers: list[int] = []
        self._held_bytes = 0
        self._skip_to, self._skip_reason = 0, ""
        self._is_draining = False
        self._asked_until, self._tries, self._waiting_since = 0, 0, 0.0

    def take(self, number: int, message: Message | None, now: float) -> None:
        """With None, only the number is counted."""
        if number == self.expected and not self._held:
            self.expected += 1
            if message:
                self._deliver(message)
        elif number >= self.expected and number not in self._held:
            raw = message.raw if message else b""
            self._held[number] = raw, now
            self._held_bytes += len(raw)
            heapq.heappush(self._numbers, number)
            self._drain(now)
            if len(self._held) > MAX_HELD or self._held_bytes > MAX_HELD_BYTES:
                self.abandon("too much came after them to wait any longer for a resend", now)

    def skip(self, number: int, reason: str, now: float) -> None:
        """Stops waiting for whatever is missing before that number."""
        if number > self._skip_to:
            self._skip_to, self._skip_reason = number, reason
        self._drain(now)

    def fill(self, number: int, following: int, now: float) -> None:
        """A gap fill, which has just been delivered, stands in for the message that first had its number."""
        last = min([following, *self._numbers[:1]]) - 1
        self.expected = last + 1
        self._lose(number, last, _FILLED)
        self.skip(following, _FILLED, now)

    def abandon(self, reason: str, now: float) -> None:
        self.skip(max(self._held, default=0), reason, now)

    def tick(self, now: float) -> None:
        if not self._held or abs(now - self._waiting_since) < RESEND_SECONDS:
            return
        if self._tries < RESEND_TRIES:
            self._request(now)
        else:
            self.skip(self._numbers[0], "they were asked for, and not resent", now)

    def _drain(self, now: float) -> None:
        if self._is_draining:
            return
        self._is_draining = True
        before = self.expected
        while True:
            if self.expected in self._held:
                raw, received_at = self._held.pop(heapq.heappop(self._numbers))
                self._held_bytes -= len(raw)
                self.expected += 1
                if raw:
                    self._deliver(Message(raw, received_at))
            elif self.expected < self._skip_to:
                first, self.expected = self.expected, min([self._skip_to, *self._numbers[:1]])
                self._lose(first, self.expected - 1, self._skip_reason)
            else:
                break
        self._is_draining = False
        if self._held and self.expected > self._asked_until:
            self._tries = 0
            self._request(now)
        elif self.expected > before:
            self._tries, self._waiting_since = 1, now

    def _request(self, now: float) -> None:
        # A closed range, so that what is held is not sent again.
        self._asked_until, self._waiting_since = self._numbers[0] - 1, now
        self._tries += 1
        self._ask(self.expected, self._asked_until)
