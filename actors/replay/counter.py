"""Follows the stream into the store, so that a row gets the same number however often that is done."""

import logging
from collections.abc import Callable
from pathlib import Path
from time import monotonic, time_ns
from typing import Any

from tickplant.actors.replay.numbering import Numbering
from tickplant.actors.replay.sorting import runs_of
from tickplant.actors.replay.store import Store
from tickplant.client.track import Rows, Start, Track
from tickplant.project.feeds import FeedSpec
from tickplant.storage.record import RecordKind
from tickplant.tuples.errors import DamageError, HaltError, PositionError, ReconnectError
from tickplant.tuples.position import Position
from tickplant.tuples.schema import Schema

_SECONDS_PER_STEP = 0.01
START_AGAIN = "drop the feed and create it again, which numbers the stream's rows afresh"

log = logging.getLogger(__name__)


def settle_numbering(fresh: Numbering, store: Store, path: Path) -> Numbering:
    """The one that the feed has used so far, with any new schedule from now on. It is on disk before it is used."""
    copy = store.numbering and Numbering(*store.numbering)
    try:
        filed = Numbering.load(path)
    except DamageError:
        if not copy:
            raise
        filed = None
    found = [each for each in (filed, copy) if each and each.feed_identity == fresh.feed_identity]
    if misfit := next(filter(None, (_misfit(each, fresh) for each in found)), None):
        if not copy or store.has_numbered:
            raise HaltError(f"{misfit}, and its messages would be renumbered. Put that back, or {START_AGAIN}")
        found, store.position, store.floor = [], None, 0
    numbering = max(found, key=lambda each: (each.origin is not None, len(each.schedules)), default=fresh)
    before = filed and filed.to_wire()
    numbering.reschedule(*fresh.schedules[0][1:], max(time_ns(), store.committed + 1))
    if numbering.to_wire() != before:
        numbering.save(path)
    if numbering != copy:
        store.numbering = numbering.to_wire()
        store.commit()
    return numbering


def _misfit(old: Numbering, new: Numbering) -> str | None:
    if old.stream_identity != new.stream_identity:
        return "the feed had another stream, or one that has since been recreated"
    return None if old.user_field == new.user_field else f"the feed's user field was {old.user_field}"


class _SteadyTrack(Track):
    """Rows that a truncation removes after the feed began may have been delivered, so they keep their numbers."""

    def __init__(self, start: Start, on_news: Callable[[], None], on_welcome: Callable[[Any], int]) -> None:
        super().__init__(start, {}, on_news)
        self._on_welcome = on_welcome

    def _begin(self, welcome: dict[str, Any]) -> None:
        until = self._on_welcome(welcome)
        super()._begin(welcome | {"truncations": [each for each in welcome["truncations"] if each[0] <= until]})


class Counter:
    def __init__(
        self, spec: FeedSpec, numbering: Numbering, path: Path, store: Store, on_news: Callable[[], None]
    ) -> None:
        self._spec, self._numbering, self._path, self._store = spec, numbering, path, store
        start = store.position or (None if store.floor else numbering.origin)
        self.track = _SteadyTrack(start and [start], on_news, self._on_welcome)
        self._has_warned = False

    def step(self) -> set[str]:
        """Numbers some of what has arrived, and returns the users who have new messages."""
        track, store, users, deadline = self.track, self._store, set[str](), monotonic() + _SECONDS_PER_STEP
        try:
            while track.follower.has_news and monotonic() < deadline:
                self._take(users)
        except PositionError as error:
            self._give_up_place(error)
        if track.schema is not None and track.position != store.position:
            store.position = track.position
            store.commit()
        return users

    def _take(self, users: set[str]) -> None:
        schema, store = self.track.schema, self._store
        for item in self.track.take_with_events() or ():
            if not isinstance(item, Rows):
                schema = Schema.from_wire(item.body) if item.kind == RecordKind.SCHEMA else schema
                continue
            assert schema is not None
            # Rows that were missed are no later than this one.
            store.committed, store.floor = item.commit_time, min(store.floor, item.commit_time + 1)
            if (week := self._numbering.week_of(item.commit_time)) < store.floor:
                continue
            for user, size, rows in runs_of(item, schema, self._spec.user):
                if user is not None:
                    store.add(user, week, item.commit_time, size, rows)
                    users.add(user)
                elif not self._has_warned:
                    self._has_warned = True
                    log.warning("rows of %s that have no %s go to nobody", self._spec.stream, self._spec.user)

    def _on_welcome(self, welcome: dict[str, Any]) -> int:
        numbering, position = self._numbering, Position(*welcome["position"])
        if position.identity != numbering.stream_identity:
            raise ReconnectError(f"{self._spec.stream} has been defined anew")
        if numbering.origin is None:
            numbering.origin = position
            numbering.truncated_until = max((each[0] for each in welcome["truncations"]), default=0)
            numbering.save(self._path)
            self._store.numbering = numbering.to_wire()
        return numbering.truncated_until

    def _give_up_place(self, error: PositionError) -> None:
        stream, store = self._spec.stream, self._store
        if "retention" not in str(error):
            raise HaltError(
                f"{stream} no longer has the rows that the feed numbered: it was restored, cut short or recreated, and "
                f"other rows would get their numbers. Put it back, or {START_AGAIN}"
            ) from None
        store.position, store.floor = None, max(time_ns(), store.committed) + 1
        store.commit()
        raise ReconnectError(
            f"in {stream}, {str(error).partition(';')[0]}, so their weeks cannot be numbered"
        ) from None
