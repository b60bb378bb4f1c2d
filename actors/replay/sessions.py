"""A feed's sessions. Each is a `follow` conversation whose source is one user's messages in the store."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from time import time_ns
from typing import Any

import msgpack

from tickplant.actors.replay.answers import Answers, Opening
from tickplant.actors.replay.store import Store
from tickplant.client.feed_messages import Mark
from tickplant.transport.follower import Follower
from tickplant.transport.frames import MAX_BODY_BYTES, Body, Head
from tickplant.transport.outflow import Item, Outflow, Outlet
from tickplant.transport.server import Session, refusal
from tickplant.tuples.errors import PositionError

# With a reader's credit of 64 messages, about 2 MB waits for a session that has frozen.
_PAGE_BYTES = 32 << 10


class Sessions:
    def __init__(self, store: Store, answers: Answers, stream: Follower, on_work: Callable[[], None]) -> None:
        self.store, self.answers, self.outflow = store, answers, Outflow(on_work)
        self._stream = stream
        self.by_user: dict[str, set[Subscriber]] = {}
        # For each, the stream's barrier that it waits for, when it asked, and what to do then. The oldest is first.
        self.waiting: dict[Subscriber, tuple[int, int, Callable[[int], None]]] = {}

    def when_up_to_date(self, subscriber: Subscriber, answer: Callable[[int], None]) -> None:
        """The answer is given a time by which the feed has every row, and which therefore says what week it is."""
        self.waiting.pop(subscriber, None)
        now = time_ns()
        self.waiting[subscriber] = self._stream.ask_barrier(), now, answer

    def serve(self, users_with_news: Iterable[str]) -> None:
        for user in users_with_news:
            for subscriber in self.by_user.get(user, ()):
                subscriber.has_news = True
        for subscriber, (barrier, asked_at, answer) in list(self.waiting.items()):
            if barrier > self._stream.barriers_passed:
                break
            del self.waiting[subscriber]
            answer(asked_at)
        self.outflow.pump()


class Subscriber:
    """Its user is fixed by its hello, and no later message names one."""

    def __init__(self, sessions: Sessions, session: Session, hello: dict[str, Any]) -> None:
        self._sessions, self._session, self._opening = sessions, session, Opening.of(hello)
        messages, size = hello["credit"]
        self._credit = {"credit": [int(messages), int(size)]}
        self._outlet: Outlet | None = None
        self._mark = Mark(0, 0)
        self.has_news = True
        sessions.when_up_to_date(self, self._welcome)

    def receive(self, head: Head, body: Body) -> None:
        if self._outlet is not None:
            self._outlet.receive(head, body)

    def closed(self) -> None:
        self._sessions.waiting.pop(self, None)
        if self._outlet is not None:
            self._outlet.closed()

    def ask_barrier(self, number: int) -> None:
        """The answer does not queue behind the messages, since the session may not be taking any."""

        def answer(now: int) -> None:
            self._session.send(["barrier", number, self._sessions.answers.last_sequence(self._opening.user, now)])

        self._sessions.when_up_to_date(self, answer)

    def next_item(self) -> Item | None:
        runs = self._sessions.store.runs_after(self._opening.user, self._mark, _PAGE_BYTES) if self.has_news else []
        self.has_news = sum(len(run.rows) for run in runs) >= _PAGE_BYTES
        if not runs:
            return None
        self._mark = runs[-1].end
        if len(body := msgpack.packb(runs)) > MAX_BODY_BYTES:
            raise PositionError(f"message {runs[-1].first} is too large to send; read it from the stream")
        return ["data"], body

    def close(self) -> None:
        by_user, user = self._sessions.by_user, self._opening.user
        by_user[user].remove(self)
        if not by_user[user]:
            del by_user[user]

    def _welcome(self, now: int) -> None:
        sessions = self._sessions
        try:
            welcome = sessions.answers.welcome(self._opening, now)
        except PositionError as error:
            return self._session.close(refusal(error))
        self._mark = welcome["start"]
        sessions.by_user.setdefault(self._opening.user, set()).add(self)
        self._outlet = sessions.outflow.open(self._session, self._credit, self, welcome)
        return None
