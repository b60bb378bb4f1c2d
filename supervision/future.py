"""pykka's future, for an answer that comes from another process."""

from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Any

import pykka


class RemoteFuture(pykka.ThreadingFuture[Any]):
    """Awaiting pykka's own blocks the event loop. Awaiting this one does not."""

    def __init__(self) -> None:
        super().__init__()
        self._is_settled = False
        self._wakers: list[Callable[[], None]] = []

    def settle(self, result: Any, error: Exception | None) -> None:
        if error is None:
            self.set(result)
        else:
            self.set_exception((type(error), error, None))
        self._is_settled = True
        for wake in self._wakers:
            wake()

    def __await__(self) -> Generator[None, None, Any]:
        return self._wait().__await__()

    async def _wait(self) -> Any:
        import asyncio  # Whoever awaits has loaded it, and no other process should have to.

        loop, settled = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(settled.set)

        # One that `map` or `join` made is never settled: its `get` does the waiting.
        if self._get_hook is not None:
            return await asyncio.to_thread(self.get)
        # In this order, either `settle` finds the waker or this finds it settled.
        self._wakers.append(wake)
        if not self._is_settled:
            await settled.wait()
        return self.get()
