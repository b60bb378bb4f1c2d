"""The live queries of all clients. Those who ask the same share one feed."""

from collections import Counter
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from time import monotonic
from typing import Any

from tickplant.actors.gateway.feed import Feed
from tickplant.actors.gateway.limits import MAX_HELD_BYTES, MAX_LIVE_QUERIES, MAX_SUBSCRIPTIONS
from tickplant.actors.gateway.refusals import busy
from tickplant.actors.gateway.subscription import Subscription
from tickplant.client.aio import AsyncPlant
from tickplant.client.answers import Route
from tickplant.client.parameters import pack_parameters
from tickplant.tuples.errors import UnavailableError

_FROZEN_SECONDS = 1.0


class Hub:
    """It checks no rights; `Caller.live` does."""

    def __init__(self, plant: AsyncPlant) -> None:
        self._plant = plant
        self._feeds: dict[tuple[Route, bytes], Feed] = {}
        self._users = Counter[Feed]()
        self.bytes_held = 0

    @property
    def feeds(self) -> list[Feed]:
        return list(self._users)

    @asynccontextmanager
    async def subscribe(self, route: Route, params: Mapping[str, Any] | None) -> AsyncIterator[Subscription]:
        if self._users.total() >= MAX_SUBSCRIPTIONS or self.bytes_held > MAX_HELD_BYTES:
            raise busy("the gateway holds as much as it may for readers of live queries")
        key = route, pack_parameters(dict(sorted((params or {}).items())))
        if (feed := self._feeds.get(key)) is None or feed.error is not None:
            if len(self._users) >= MAX_LIVE_QUERIES:
                raise busy(f"the gateway has {MAX_LIVE_QUERIES} different live queries")
            feed = self._feeds[key] = Feed(self._plant, route, params)
        self._users[feed] += 1
        subscription = Subscription(feed)
        try:
            await feed.catch_up()
            feed.subscriptions.add(subscription)
            yield subscription
        finally:
            feed.subscriptions.discard(subscription)
            self._users[feed] -= 1
            if not self._users[feed]:
                del self._users[feed]
                feed.close(UnavailableError("the live query has been closed"))
                if self._feeds.get(key) is feed:
                    del self._feeds[key]

    def trim(self, limit: int = MAX_HELD_BYTES) -> None:
        """Past the limit, the readers that have been frozen longest lose what waits, and later get a new snapshot."""
        behind = [each for feed in self._users for each in feed.subscriptions if each.has_news]
        self.bytes_held = sum(each.bytes_held for each in behind)
        for each in sorted(behind, key=lambda each: each.read_at):
            if self.bytes_held <= limit or monotonic() - each.read_at < _FROZEN_SECONDS:
                break
            self.bytes_held -= each.bytes_held
            each.start_afresh()

    def close(self) -> None:
        for feed in self._users:
            feed.close(UnavailableError("the gateway is stopping; connect again"))
