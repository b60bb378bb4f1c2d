"""One live query: its one subscription to a table, the gateway's copy of its result, and its readers."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress
from time import monotonic
from typing import TYPE_CHECKING, Any

from tickplant.actors.gateway.events import Event, Moment, change_events, snapshot_events
from tickplant.actors.gateway.limits import MAX_ROWS
from tickplant.client.aio import AsyncPlant, _AsyncSubscription
from tickplant.client.answers import Answers, Route
from tickplant.client.subscriptions import _Subscription
from tickplant.client.wire import Wire
from tickplant.query.changes import Mirror
from tickplant.query.kernel.ordering import sort_batch
from tickplant.query.layout import Layout
from tickplant.tuples.errors import Error
from tickplant.tuples.position import position_token

if TYPE_CHECKING:
    from tickplant.actors.gateway.subscription import Subscription

# A change after a quiet spell goes out at once. Those that follow it are netted for this long.
_PACE_SECONDS = 0.1
# A gateway that is short of time nets for longer, and so has less to send.
_SLOWEST_PACE_SECONDS = 0.25
_CHECK_SECONDS = 0.25
_CATCH_UP_SECONDS = 2.0
_MAX_KEPT_SNAPSHOT_PAGES = 16

log = logging.getLogger(__name__)


class _Copy(Answers):
    """It takes what comes as it comes, and leaves it to the feed to say when that makes a change."""

    has_moved = False

    @property
    def mirror(self) -> Mirror:
        assert self._mirror is not None
        return self._mirror

    @property
    def position(self) -> str:
        assert self._latest is not None
        return position_token(self._latest.position)

    def absorb(self) -> bool | None:
        barriers, has_moved = self.follower.barriers_passed, False
        while (piece := self._take()) is not None:
            has_moved |= self._receive(piece)
        self.has_moved |= has_moved
        return has_moved or self.follower.barriers_passed > barriers or None


class Feed:
    layout: Layout
    moment: Moment

    def __init__(self, plant: AsyncPlant, route: Route, params: Mapping[str, Any] | None) -> None:
        self.subscriptions: set[Subscription] = set()
        self.error: Error | None = None
        self._timeout = plant._plant._timeout
        self._copy = _Copy(route, params, self._timeout, allow_stale=True, once=False, max_rows=MAX_ROWS)
        self._wire = Wire(plant._address, route.target)
        self._source = _AsyncSubscription[bool](_Subscription(self._wire, self._copy.absorb), plant)
        self._snapshot: list[Event] | None = None
        self._is_open = False
        self._heard, self._is_wanted = asyncio.Event(), asyncio.Event()
        self._task = asyncio.create_task(self._run())

    async def catch_up(self) -> None:
        """Waits for the first result, or for one with every write so far if the table can give it soon."""
        follower, was_open = self._copy.follower, self._is_open
        while not self._is_open and self.error is None:
            await self._heard.wait()
        if was_open and self.error is None and not self.moment.is_stale:
            barrier = follower.ask_barrier()
            # Sending may have used up the signal that the socket has something to read.
            self._source._stirred.set()
            with suppress(TimeoutError):
                async with asyncio.timeout(_CATCH_UP_SECONDS):
                    while follower.barriers_passed < barrier and self.error is None:
                        self._is_wanted.set()
                        await self._heard.wait()
        if self.error is not None:
            raise self.error

    def snapshot(self) -> list[Event]:
        """The other readers are first told of any change that it includes."""
        self._publish()
        if (events := self._snapshot) is None:
            events = snapshot_events(sort_batch(self._copy.mirror.rows(), self.layout.order), self.layout, self.moment)
        self._snapshot = events if len(events) <= _MAX_KEPT_SNAPSHOT_PAGES else None
        return events

    def close(self, error: Error) -> None:
        self.error = self.error or error
        self._task.cancel()
        self._source._unwatch()
        self._wire.close()
        self._heard.set()
        for each in self.subscriptions:
            each.wake()

    async def _run(self) -> None:
        try:
            await self._open()
            await self._follow()
        except Error as error:
            self.close(error)
        except Exception as error:
            log.exception("a live query failed")
            self.close(Error(f"the live query failed unexpectedly: {error!r}"))

    async def _open(self) -> None:
        self._wire.link.begin(self._copy.follower, self._timeout)
        while not self._copy.has_moved:
            await self._source.next()
        self._wire.link.timeout = None
        self._copy.mirror.commit()
        self.layout, self.moment = self._copy.mirror.layout, Moment(self._copy.position, self._copy.is_stale)
        self._is_open, self._copy.has_moved = True, False

    async def _follow(self) -> None:
        while True:
            self._tell_waiters()
            await self._source.next(_CHECK_SECONDS)
            started = monotonic()
            if self._publish():
                await self._rest(started)

    async def _rest(self, started: float) -> None:
        """Meanwhile changes wait in the socket, and past its credit the table nets them. A newcomer cuts it short."""
        self._is_wanted.clear()
        self._tell_waiters()
        # The readers send the last change meanwhile, and so do those of other feeds.
        for _ in range(2):
            await asyncio.sleep(0)
        due = started + min(max(4 * (monotonic() - started), _PACE_SECONDS), _SLOWEST_PACE_SECONDS)
        timer = asyncio.get_running_loop().call_later(due - monotonic(), self._is_wanted.set)
        await self._is_wanted.wait()
        timer.cancel()

    def _tell_waiters(self) -> None:
        self._heard.set()
        self._heard.clear()

    def _publish(self) -> bool:
        was_stale, is_stale = self.moment.is_stale, self._copy.is_stale or not self._wire.link.is_open
        if not self._copy.has_moved and is_stale == was_stale:
            return False
        self._copy.has_moved, self._snapshot = False, None
        self.moment = Moment(self._copy.position, is_stale)
        if events := change_events(self._copy.mirror.commit(), self.layout, self.moment, was_stale):
            for each in self.subscriptions:
                each.offer(events, was_stale)
        return bool(events)
