"""The answer to a ResendRequest."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from tickplant.actors.fix.message import Fields

MAX_KEPT = 20_000


class Sent(NamedTuple):
    number: int
    kind: str
    fields: Fields
    at: float


class Outbox:
    """Requests are kept, since one that a gap fill passed over would be a subscription lost without a word."""

    def __init__(self) -> None:
        self.kept: deque[Sent] = deque(maxlen=MAX_KEPT)

    def again(self, first: int, following: int, now: float) -> Iterator[Sent]:
        """What is kept of those numbers, and gap fills for the rest."""
        for sent in [each for each in self.kept if first <= each.number < following]:
            if first < sent.number:
                yield _gap_fill(first, sent.number, now)
            yield sent
            first = sent.number + 1
        if first < following:
            yield _gap_fill(first, following, now)


def _gap_fill(first: int, following: int, now: float) -> Sent:
    return Sent(first, "4", [(123, "Y"), (36, following)], now)
