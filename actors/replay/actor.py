"""A feed's process: it ties the stream, the store and the sessions together."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from time import time_ns
from typing import Any

from tickplant.actors.replay.answers import LOST_WEEK, Answers
from tickplant.actors.replay.counter import Counter, settle_numbering
from tickplant.actors.replay.numbering import Numbering
from tickplant.actors.replay.sessions import Sessions, Subscriber
from tickplant.actors.replay.store import Store, is_damage
from tickplant.project.feeds import FeedSpec
from tickplant.supervision.actor import ProcessActor
from tickplant.transport.follower import Follower
from tickplant.transport.link import Link
from tickplant.transport.server import Handler, Session
from tickplant.tuples.errors import ReconnectError

_TEND_SECONDS = 0.5
_LONGEST_START_SECONDS = 2.0


class FeedActor(ProcessActor):
    def __init__(
        self, identity: str, stream_identity: str, settings: dict[str, Any], folder: str, numbering_path: str
    ) -> None:
        super().__init__()
        self._spec = spec = FeedSpec(**settings)
        self._numbering = Numbering(identity, stream_identity, spec.user, [(0, spec.reset, spec.tz)])
        self._folder, self._numbering_path = Path(folder), Path(numbering_path)
        self._reactor = self._host.reactor
        self._link, self._end_link = (Link(self._reactor, self._host.url, f"stream/{spec.stream}") for _ in range(2))
        self._end_follower: Follower | None = None
        self._stream_end = 0
        self._was_cut_off = False
        # The week for which `_keep_from` was worked out.
        self._week = self._keep_from = 0

    def on_start(self) -> None:
        with self._guard():
            self._store = store = Store(self._folder)
            self._numbering = numbering = settle_numbering(self._numbering, store, self._numbering_path)
        self._counter = Counter(self._spec, numbering, self._numbering_path, store, self._wake)
        self._answers = Answers(store, numbering, self._spec.replay_limit)
        self._sessions = Sessions(store, self._answers, self._counter.track.follower, self._wake)
        self._link.begin(self._counter.track.follower, None)
        # Whoever made the feed is told that it runs only once it has a place in the stream.
        self._reactor.run_until(lambda: numbering.origin, _LONGEST_START_SECONDS)
        self._reactor.every(_TEND_SECONDS, self._tend)

    def on_stop(self) -> None:
        with self._host.pulse:
            self._store.close()

    def _accept(self, session: Session, hello: dict[str, Any]) -> Handler:
        if session.conversation != "follow":
            return super()._accept(session, hello)
        return Subscriber(self._sessions, session, hello)

    def _wake(self) -> None:
        self._reactor.soon(self._step)

    def _step(self) -> None:
        track, pulse = self._counter.track, self._host.pulse
        with self._guard():
            self._sessions.serve(self._counter.step())
        if track.schema is not None:
            pulse.set_row(track.row)
            pulse.set_lag(lag := max(self._stream_end - track.row, 0), self._store.committed if lag else None)
        if track.follower.has_news:
            self._wake()

    def _tend(self) -> None:
        if (week := self._numbering.week_of(now := time_ns())) != self._week:
            self._week, self._keep_from = week, self._numbering.weeks_before(now, self._spec.keep_weeks)
        self._purge()
        self._look_for_end()
        # One that is only restarting is back by the next look.
        is_cut_off, self._was_cut_off = self._was_cut_off and not self._link.is_open, not self._link.is_open
        trouble = f"cannot reach its stream: {self._link.trouble}" if is_cut_off else None
        self._host.notify(trouble or (LOST_WEEK if self._answers.is_week_lost(now) else None))

    def _purge(self) -> None:
        with self._guard():
            if self._store.purge(self._keep_from):
                self._reactor.soon(self._purge)

    def _look_for_end(self) -> None:
        """While the feed is behind, it asks the stream by how much."""
        if (asked := self._end_follower) is not None and asked.items:
            self._stream_end = asked.items[0][0][1]["position"][3]
        self._end_follower = None
        if self._counter.track.follower.has_news:
            self._end_follower = Follower(lambda: {"start": "now", "once": True})
            self._end_link.begin(self._end_follower, None)
        elif asked is not None:
            self._end_link.close()

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            with self._host.pulse:
                yield
        except (sqlite3.DatabaseError, OSError) as error:
            if not is_damage(error):
                raise ReconnectError(f"cannot use its files in {self._folder}: {error}") from None
            Store.set_aside(self._folder)
            reason = f"its copy of the messages in {self._folder} is damaged ({error})"
            raise ReconnectError(f"{reason}, and is being made again from the stream") from None
