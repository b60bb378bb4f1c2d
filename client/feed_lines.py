"""One subscription of a replay session: a feed's pages in, and events out. It knows of no socket."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import msgpack

from tickplant.client.feed_messages import Mark, to_token, unpack_run
from tickplant.transport.follower import Follower
from tickplant.transport.frames import Body, Head

SUBSCRIPTION, MESSAGE, REPLAY_DONE = "subscription", "message", "replay_done"


@dataclass(slots=True)
class FeedEvent:
    """Its `kind` is "subscription", "message" or "replay_done". What does not go with its kind is None."""

    kind: str
    feed: str
    status: str | None = None
    """For a subscription "enabled", and for the end of a replay "DONE" or "REJECTED"."""
    reason: str | None = None
    week: int | None = None
    """The time of the reset that began the message's week."""
    sequence: int | None = None
    committed: int | None = None
    row: dict[str, Any] | None = None
    replayed: bool = False
    _owner: bytes = field(default=b"", repr=False, compare=False)
    _mark: Mark | None = field(default=None, repr=False, compare=False)

    @property
    def position(self) -> str | None:
        """Give it to `resume` to go on from here. Without a subscription there is none."""
        return self._mark and to_token(self._owner, self._mark)


class FeedFollower(Follower):
    """A feed's barrier gives the last sequence, which is wanted however many pages are waiting to be taken."""

    def __init__(self, request: Callable[[], dict[str, Any]]) -> None:
        super().__init__(request)
        self.last_sequence = -1

    def receive(self, head: Head, body: Body) -> None:
        if head[0] == "barrier":
            _, self.barriers_passed, self.last_sequence = head
        else:
            super().receive(head, body)


class FeedLine:
    """It is made anew for each replay, and takes the place of the last once the feed has answered."""

    def __init__(self, feed: str, login: dict[str, Any], request: dict[str, Any]) -> None:
        self.feed, self._login, self._request = feed, login, request
        self.follower = FeedFollower(self._hello)
        self.owner = b""
        # After the last event that was handed over, and after the last that is in `_events`.
        self.taken = self._unpacked = Mark(0, 0)
        self.is_replaying = False
        self._events: deque[FeedEvent] = deque()
        self._replay: tuple[tuple[int, int], tuple[int, int]] | None = None

    def poll_welcome(self) -> dict[str, Any] | None:
        if (item := self.follower.take()) is None:
            return None
        welcome: dict[str, Any] = item[0][1]
        self.owner = welcome["owner"]
        self.taken = self._unpacked = Mark(*welcome["start"])
        if welcome["replay"] is not None:
            first, end = (Mark(*each).place for each in welcome["replay"])
            self._replay, self.is_replaying = (first, end), True
            self._end_replay_if_due()
        return welcome

    def start_over(self) -> None:
        """For when its conversation has been given up for another."""
        self.follower = FeedFollower(self._hello)

    def event(self, kind: str, status: str, reason: str | None = None) -> FeedEvent:
        return FeedEvent(kind, self.feed, status, reason, _owner=self.owner, _mark=self.taken)

    def poll(self) -> FeedEvent | None:
        while not self._events:
            if (item := self.follower.take()) is None:
                return None
            if item[0][0] == "data":
                self._unpack(item[1])
        event = self._events.popleft()
        self.taken = event._mark or self.taken
        self.is_replaying &= event.kind != REPLAY_DONE
        return event

    def _hello(self) -> dict[str, Any]:
        return self._login | ({"owner": self.owner, "start": self._unpacked} if self.owner else self._request)

    def _unpack(self, page: Body) -> None:
        for week, first, _, committed, packed in msgpack.unpackb(page):
            skipped = max(self._unpacked.sequence - first, 0) if week == self._unpacked.week else 0
            for sequence, row in enumerate(unpack_run(packed)[skipped:], first + skipped):
                self._unpacked = mark = Mark(week, sequence + 1, committed)
                replayed = self._replay is not None and (week, sequence) >= self._replay[0]
                self._events.append(
                    FeedEvent(
                        MESSAGE, self.feed, None, None, week, sequence, committed, row, replayed, self.owner, mark
                    )
                )
                self._end_replay_if_due()

    def _end_replay_if_due(self) -> None:
        if self._replay is not None and self._unpacked.place >= self._replay[1]:
            self._replay = None
            self._events.append(FeedEvent(REPLAY_DONE, self.feed, "DONE", _owner=self.owner, _mark=self._unpacked))
