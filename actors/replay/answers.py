"""What a feed says to a session's requests, once it has numbered every row that was stored when they were made."""

from dataclasses import dataclass
from typing import Any

from tickplant.actors.replay.counter import START_AGAIN
from tickplant.actors.replay.numbering import Numbering
from tickplant.actors.replay.store import Store
from tickplant.client.feed_messages import Mark, owner_of
from tickplant.tuples.errors import PositionError
from tickplant.tuples.times import format_timestamp

LOST_WEEK = (
    "this week's messages cannot be numbered, since retention removed rows from the stream before the feed had "
    f"counted them. Wait for the next reset, or {START_AGAIN}"
)


@dataclass(frozen=True)
class Opening:
    """A session's hello. With no start it begins at the end, or if it resumes, at the earliest message."""

    user: str
    owner: bytes | None
    start: Mark | None
    resumes: bool
    # The week, or None for the present one, and the sequence.
    replay: tuple[int | None, int] | None

    @staticmethod
    def of(hello: dict[str, Any]) -> "Opening":
        if not isinstance(hello["user"], str):
            raise TypeError("a user is a text")
        start, replay = hello.get("start"), hello.get("replay")
        if replay is not None:
            replay = replay[0], Mark.checked(0 if replay[0] is None else replay[0], replay[1]).sequence
        start = None if start is None else Mark.checked(*start)
        return Opening(hello["user"], hello.get("owner"), start, bool(hello.get("resume")), replay)


class Answers:
    def __init__(self, store: Store, numbering: Numbering, replay_limit: int) -> None:
        self._store, self._numbering, self._limit = store, numbering, replay_limit

    def is_week_lost(self, now: int) -> bool:
        return self._week(now) < self._store.floor

    def last_sequence(self, user: str, now: int) -> int:
        return self._store.count_in(user, self._week(now)) - 1

    def welcome(self, opening: Opening, now: int) -> dict[str, Any]:
        store, user, start = self._store, opening.user, opening.start
        owner, end = owner_of(self._numbering.feed_identity, user), store.end_of(user)
        if self.is_week_lost(now):
            raise PositionError(LOST_WEEK)
        if opening.owner not in (None, owner):
            raise PositionError(
                "the position is another user's or another feed's, or the feed has been created again since; "
                "resume with no position"
            )
        if start is None:
            start = store.start_of(user) if opening.resumes else end
        elif start.week > self._week(now):
            raise PositionError(f"the position is in a week that has not begun, that of {format_timestamp(start.week)}")
        start = store.checked(user, start)
        welcome = {"owner": owner, "start": start, "replay": [start, end] if opening.resumes else None}
        if opening.replay is not None:
            try:
                first = self._first_to_replay(user, *opening.replay, now)
            except PositionError as error:
                return welcome | {"rejected": str(error)}
            # Live messages that the session has not taken, and that the replay leaves out, still come first.
            welcome |= {"start": min(start, first, key=lambda mark: mark.place), "replay": [first, end]}
        return welcome

    def _first_to_replay(self, user: str, week: int | None, sequence: int, now: int) -> Mark:
        store, present = self._store, self._week(now)
        first = Mark(present if week is None else week, sequence)
        if first.week > present or self._numbering.week_of(first.week) != first.week:
            raise PositionError(f"no week of this feed began at {format_timestamp(first.week)}; give a message's week")
        store.check_kept(user, first)
        if sequence > (count := store.count_in(user, first.week)):
            last = f"its last is {count - 1}" if count else "it has none"
            raise PositionError(
                f"{sequence} is beyond the messages of the week of {format_timestamp(first.week)}: {last}"
            )
        if (count := store.count_from(user, first)) > self._limit:
            raise PositionError(f"that is {count:,} messages, and a replay holds at most {self._limit:,}; use resume")
        return store.checked(user, first)

    def _week(self, now: int) -> int:
        return self._numbering.week_of(max(now, self._store.committed))
