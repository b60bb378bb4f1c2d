"""A bound on how many requests of one kind are served at once."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from tickplant.actors.gateway.limits import PATIENCE_SECONDS
from tickplant.actors.gateway.refusals import busy


class Turns:
    def __init__(self, count: int, what: str) -> None:
        self._room, self._refusal = asyncio.Semaphore(count), f"{count} {what} are under way"

    @asynccontextmanager
    async def take(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                await self._room.acquire()
        except TimeoutError:
            raise busy(self._refusal) from None
        try:
            yield
        finally:
            self._room.release()
