"""One client's way through a live result. It goes at its own pace, and what it has not taken is netted by key."""

import asyncio
from collections import deque
from contextlib import suppress
from time import monotonic

from tickplant.actors.gateway.events import Event, change_events
from tickplant.actors.gateway.feed import Feed
from tickplant.query.kernel.delta import Delta
from tickplant.query.kernel.store import Store
from tickplant.query.layout import Layout
from tickplant.tuples.encoding import weigh

# With this many events waiting, further changes are netted.
_MAX_WAITING = 8
_TURN_SECONDS = 0.01


class Subscription:
    def __init__(self, feed: Feed) -> None:
        self.feed = feed
        self.read_at = self._turn_ends = monotonic()
        self._waiting: deque[Event] = deque()
        self._backlog: Backlog | None = None
        self._needs_snapshot = True
        self._woken = asyncio.Event()

    @property
    def layout(self) -> Layout:
        return self.feed.layout

    @property
    def has_news(self) -> bool:
        return bool(self._waiting) or self._needs_snapshot or self._backlog is not None

    @property
    def bytes_held(self) -> int:
        return sum(each.weight for each in self._waiting) + (0 if self._backlog is None else self._backlog.bytes_held)

    async def next(self, timeout: float | None = None) -> Event | None:
        """None if nothing comes in time. If it is cancelled, it has taken nothing. It raises the query's error.

        The first event is `begin_snapshot`. That may come again at any point, and means to start afresh.
        """
        if self.has_news and monotonic() > self._turn_ends:
            # A long snapshot must not keep other clients waiting.
            await asyncio.sleep(0)
            self._turn_ends = monotonic() + _TURN_SECONDS
        while (event := self.poll()) is None:
            self._woken.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    await self._woken.wait()
            if not self._woken.is_set():
                return None
        return event

    def poll(self) -> Event | None:
        self.read_at = monotonic()
        if not self._waiting:
            if self.feed.error is not None:
                raise self.feed.error.with_traceback(None)
            if self._needs_snapshot:
                self._waiting.extend(self.feed.snapshot())
            elif (backlog := self._backlog) is not None:
                self._waiting.extend(change_events(backlog.net(), self.layout, self.feed.moment, backlog.was_stale))
            self._needs_snapshot, self._backlog = False, None
        return self._waiting.popleft() if self._waiting else None

    def offer(self, events: list[Event], was_stale: bool) -> None:
        if self._needs_snapshot:
            return
        if self._backlog is None and len(self._waiting) < _MAX_WAITING:
            self._waiting.extend(events)
        else:
            self._backlog = self._backlog or Backlog(self.layout, was_stale)
            for event in events:
                self._backlog.add(event)
        self.wake()

    def start_afresh(self) -> None:
        """Lets go of all that waits for it."""
        self._waiting.clear()
        self._backlog, self._needs_snapshot = None, True
        self.wake()

    def wake(self) -> None:
        self._woken.set()


class Backlog:
    """It holds at most the result that the reader has and the present one. A key that came and went is in neither."""

    def __init__(self, layout: Layout, was_stale: bool) -> None:
        self.was_stale, self._key = was_stale, layout.key
        types = [field.type for field in layout.fields]
        # Of the keys that have changed: those that the reader has, and those that the result has now.
        self._had, self._now = Store(types, layout.key), Store(types, layout.key)
        # A store does not count its texts. Those of the present result are the feed's, but older ones are kept here.
        self._had_bytes = 0

    @property
    def bytes_held(self) -> int:
        return max(self._had.bytes_held, self._had_bytes) + self._now.bytes_held

    def add(self, event: Event) -> None:
        if not event.columns:
            return
        self._now.replace(event.columns)
        first_changed = self._now.commit().inserted()
        if event.kind != "add" and first_changed.size:
            self._had.replace(rows := first_changed.batch())
            self._had_bytes += weigh(rows)
            self._had.commit()
        if event.kind == "remove":
            self._now.delete([event.columns[at] for at in self._key])
            self._now.commit()

    def net(self) -> Delta:
        self._had.clear()
        self._had.replace(self._now.rows().batch())
        return self._had.commit()
