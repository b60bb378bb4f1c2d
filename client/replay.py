"""One user's session with a node's replay feeds."""

from __future__ import annotations

import operator
from collections import deque
from typing import Any

from tickplant.client.feed_lines import REPLAY_DONE, SUBSCRIPTION, FeedEvent, FeedLine
from tickplant.client.feed_messages import parse_position
from tickplant.client.subscriptions import _Subscription
from tickplant.client.wire import Wire
from tickplant.project.specs import check_name
from tickplant.transport.link import Link
from tickplant.tuples.errors import DefinitionError, Error, UnavailableError

UNKNOWN_SEQUENCE = -2
_REPLAYING = "a replay of this feed is under way; take events until it is done"


class ReplaySession(_Subscription[FeedEvent]):
    """For one thread at a time. An error from `next` ends the subscription to one feed, and leaves the others."""

    def __init__(self, url: str, timeout: float, user: str | int) -> None:
        super().__init__(Wire(url, "the feeds"), self._poll_event)
        self.user = user if isinstance(user, str) else str(_whole("a user is a name or", user))
        if not self.user:
            raise DefinitionError("a session needs a user's name")
        self._timeout = timeout
        self._login = {"user": self.user}
        # The feed that has waited longest for its turn is first.
        self._lines: dict[str, FeedLine] = {}
        self._links: dict[str, Link] = {}
        self._notices: deque[FeedEvent] = deque()

    def subscribe(self, feed: str) -> None:
        """Queues a subscription event, after which come the messages that are written from now on."""
        with self._wire.lock:
            if feed not in self._lines:
                self._ask(feed, {})

    def unsubscribe(self, feed: str) -> None:
        """Its events that have not been taken are dropped."""
        with self._wire.lock:
            self._lines.pop(feed, None)
            self._notices = deque(each for each in self._notices if each.feed != feed)
            if (link := self._links.pop(feed, None)) is not None:
                link.close()

    def get_sequence_id(self, feed: str) -> int:
        """The last number of this week, counting every write that was acknowledged before the call.

        It is -1 if there are no messages, and -2 without a subscription.
        """
        with self._wire.lock:
            if (line := self._lines.get(feed)) is None:
                return UNKNOWN_SEQUENCE
            follower = line.follower
            barrier = follower.ask_barrier()

            def poll() -> int | None:
                if (error := follower.error or self._failure_of(feed)) is not None:
                    raise error
                return follower.last_sequence if follower.barriers_passed >= barrier else None

            if (found := self._wire.wait_for(poll, self._timeout)) is None:
                link = self._links[feed]
                raise UnavailableError(_behind(link) if link.is_open else link.trouble)
            return found

    def replay(self, feed: str, start: int, end: int = -1, *, week: int | None = None) -> None:
        """Asks for the messages from `start` on, in this week unless another is given. One replay_done follows."""
        start, end = _whole("start is", start), _whole("end is", end)
        week = None if week is None else _whole("week is", week)
        with self._wire.lock:
            if (line := self._lines.get(feed)) is None:
                self._notices.append(FeedEvent(REPLAY_DONE, feed, "REJECTED", f"not subscribed to {feed}"))
            elif end != -1:
                self._reject(line, "a fixed interval is not supported; give -1 as the end")
            elif line.is_replaying:
                self._reject(line, _REPLAYING)
            elif min(start, week or 0) < 0:
                self._reject(line, "the start is negative; sequences and weeks count from 0")
            elif max(start, week or 0) >= 1 << 63:
                self._reject(line, "the start is beyond the feed's messages")
            else:
                self._ask(feed, {"owner": line.owner, "start": line.taken, "replay": [week, start]})

    def resume(self, feed: str, position: str | tuple[int, int] | None = None) -> None:
        """Subscribes, and replays all that came after the position, however much that is. Live messages follow.

        The position is an event's, or the week and sequence of the last message taken. None means the earliest kept.
        """
        owner, start = (None, None) if position is None else parse_position(position)
        with self._wire.lock:
            if (line := self._lines.get(feed)) is not None and line.is_replaying:
                self._reject(line, _REPLAYING)
            else:
                self._ask(feed, {"owner": owner, "start": start, "resume": True})

    def close(self) -> None:
        super().close()
        with self._wire.lock:
            for feed in list(self._links):
                self.unsubscribe(feed)

    def _reject(self, line: FeedLine, reason: str) -> None:
        self._notices.append(line.event(REPLAY_DONE, "REJECTED", reason))

    def _ask(self, feed: str, request: dict[str, Any]) -> None:
        """If it fails, any subscription that there was goes on as before."""
        old, line = self._lines.get(feed), FeedLine(check_name(feed), self._login, request)
        link = self._links.get(feed) or Link(self._wire.reactor, self._wire.link.url, f"feed/{feed}")
        try:
            link.begin(line.follower, self._timeout)
            welcome = self._wire.wait_for(line.poll_welcome)
        except BaseException as error:
            link.close()
            if old is not None:
                old.start_over()
                link.begin(old.follower, None)
            if isinstance(error, UnavailableError) and str(error) == f"{link.target} does not answer":
                raise UnavailableError(_behind(link)) from None
            raise
        assert welcome is not None
        self._lines[feed], self._links[feed], link.timeout = line, link, None
        if old is None:
            self._notices.append(line.event(SUBSCRIPTION, "enabled"))
        if "rejected" in welcome:
            self._reject(line, welcome["rejected"])

    def _failure_of(self, feed: str) -> Error | None:
        """A feed that has failed needs someone to see to it, so its sessions do not wait in silence."""
        link = self._links[feed]
        return UnavailableError(link.trouble) if link.has_failed_target else None

    def _poll_event(self) -> FeedEvent | None:
        if self._notices:
            return self._notices.popleft()
        for feed, line in self._lines.items():
            try:
                if (event := line.poll()) is None and (failure := self._failure_of(feed)) is not None:
                    raise failure
            except Error as error:
                self.unsubscribe(feed)
                error.add_note(f"The subscription to {feed} has ended.")
                raise
            if event is not None:
                self._lines[feed] = self._lines.pop(feed)
                return event
        return None


def _behind(link: Link) -> str:
    return f"{link.target} has not answered in time: it is behind its stream, or cut off; see `tickplant status`"


def _whole(what: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise DefinitionError(f"{what} a whole number; got {value!r:.60}") from None
