"""The client for asyncio programs. Calls are the blocking client's, run in threads; subscriptions run on the loop."""

from __future__ import annotations

import asyncio
import functools
import logging
import os
import weakref
from collections.abc import Callable, Coroutine, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from tickplant.client.feed_lines import FeedEvent
from tickplant.client.guards import Lock
from tickplant.client.plant import Plant, connect
from tickplant.client.replay import ReplaySession
from tickplant.client.result import Change, Result
from tickplant.client.subscriptions import Follow, Live
from tickplant.client.writer import Writer
from tickplant.transport.link import DEFAULT_TIMEOUT_SECONDS
from tickplant.tuples.errors import UnavailableError, WriteError

# Threads are made as they are needed. Calls that are alike share a lane, so those that are stuck take only a few.
_MAX_THREADS = 1024
_LANE_WIDTH = 8

log = logging.getLogger(__name__)

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")
Wrapper = TypeVar("Wrapper")
Next = TypeVar("Next")


class _Threads:
    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(_MAX_THREADS, "tickplant")
        self._lanes: weakref.WeakValueDictionary[Hashable, asyncio.Semaphore] = weakref.WeakValueDictionary()

    async def run(self, call: Callable[[], Returned], lane: Hashable, width: int) -> Returned:
        """A call that has begun cannot be stopped. It keeps its place if it is cancelled, so none overtakes it."""
        room = self._lanes.setdefault(lane, asyncio.Semaphore(width))
        await room.acquire()
        try:
            running = asyncio.get_running_loop().run_in_executor(self._pool, call)
        except BaseException:
            room.release()
            raise
        running.add_done_callback(lambda _: room.release())
        try:
            await asyncio.wait([running])
        except asyncio.CancelledError:
            running.add_done_callback(_abandon)
            raise
        return running.result()

    def release(self) -> None:
        """Each thread ends after its present call. A later call still gets one, in which to be refused."""
        self._pool.shutdown(wait=False)
        self._pool = ThreadPoolExecutor(_MAX_THREADS, "tickplant")


def _abandon(call: asyncio.Future[Any]) -> None:
    if call.cancelled():
        return
    if (error := call.exception()) is not None:
        log.warning("a call failed after it was cancelled: %s", error)
    elif isinstance(opened := call.result(), Live | Follow | Writer | ReplaySession | Lock):
        opened.close()


def _awaitable(
    method: Callable[Concatenate[Plant, Arguments], Returned], is_write: bool = False
) -> Callable[Concatenate[AsyncPlant, Arguments], Coroutine[Any, Any, Returned]]:
    @functools.wraps(method)
    async def call(self: AsyncPlant, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
        subject = args[0] if args else kwargs.get("name")
        # Writes to one name go one at a time, or an older price could be stored after a newer.
        lane = "write" if is_write else method.__name__, subject if isinstance(subject, str) else None
        bound = functools.partial(method, self._plant, *args, **kwargs)
        return await self._threads.run(bound, lane, 1 if is_write else _LANE_WIDTH)

    return call


def _opener(
    method: Callable[Concatenate[Plant, Arguments], Returned], wrap: Callable[[Returned, AsyncPlant], Wrapper]
) -> Callable[Concatenate[AsyncPlant, Arguments], Coroutine[Any, Any, Wrapper]]:
    open_ = _awaitable(method)

    @functools.wraps(method)
    async def call(self: AsyncPlant, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Wrapper:
        return wrap(await open_(self, *args, **kwargs), self)

    return call


class _Closing:
    async def close(self) -> None:
        raise NotImplementedError

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        try:
            await self.close()
        except WriteError as failure:
            if error is None:
                raise
            error.add_note(f"A writer could not finish either: {failure}")


class AsyncWriter(_Closing):
    """A `Writer` whose calls are awaited. They take effect in the order in which they begin."""

    def __init__(self, writer: Writer, plant: AsyncPlant) -> None:
        self._writer, self._threads = writer, plant._threads

    @property
    def rows_stored(self) -> int:
        return self._writer.rows_stored

    @property
    def cursor(self) -> bytes | None:
        return self._writer.cursor

    async def write(self, rows: Any, **options: Any) -> None:
        await self._run(lambda: self._writer.write(rows, **options))

    async def delete(self, keys: Any, **options: Any) -> None:
        await self._run(lambda: self._writer.delete(keys, **options))

    async def flush(self) -> None:
        await self._run(self._writer.flush)

    async def close(self) -> None:
        """Flushes first."""
        await self._run(self._writer.close)

    async def _run(self, call: Callable[[], None]) -> None:
        await self._threads.run(call, self, 1)


class _AsyncSubscription(_Closing, Generic[Next]):
    """It needs no thread: the event loop watches its sockets, and the waiting task turns its reactor."""

    def __init__(self, subscription: Any, plant: AsyncPlant) -> None:
        self._subscription = subscription
        self._loop = asyncio.get_running_loop()
        self._one_reader = asyncio.Lock()
        self._stirred = asyncio.Event()
        self._watched: list[int] = []
        plant._subscriptions.add(self)
        if plant._is_closed:
            # It was opening meanwhile. The thread that closes the plant must not close it under a waiting task.
            subscription.close()

    async def next(self, timeout: float | None = None) -> Next | None:
        """None if nothing comes in time. If it is cancelled, it has taken nothing."""
        deadline = None if timeout is None else self._loop.time() + timeout
        # A feed that is never empty must not keep other tasks waiting.
        await asyncio.sleep(0)
        try:
            # Nothing is awaited between taking and returning, which is what makes cancelling safe.
            async with asyncio.timeout_at(deadline), self._one_reader:
                while (found := await self._take()) is None:
                    await self._wait()
        except TimeoutError:
            return None
        except StopIteration:
            raise StopAsyncIteration from None
        return found  # type: ignore[no-any-return]

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Next:
        """Until it is closed."""
        try:
            found = await self.next()
        except UnavailableError:
            if self._subscription._wire.is_closed:
                raise StopAsyncIteration from None
            raise
        assert found is not None
        return found

    async def close(self) -> None:
        # First, since the descriptors are about to be closed, and their numbers used again.
        self._unwatch()
        self._subscription.close()
        self._stirred.set()

    async def _take(self) -> Any:
        return self._subscription.next(0)

    async def _wait(self) -> None:
        self._watched, seconds = self._subscription._wire.reactor.prepare_to_wait()
        self._stirred.clear()
        timer = self._loop.call_later(seconds, self._stirred.set)
        try:
            for descriptor in self._watched:
                self._loop.add_reader(descriptor, self._stirred.set)
            await self._stirred.wait()
        finally:
            timer.cancel()
            self._unwatch()

    def _unwatch(self) -> None:
        while self._watched:
            self._loop.remove_reader(self._watched.pop())


class AsyncLive(_AsyncSubscription[Change]):
    """A `Live` for `async for`. `to_dicts` and the like give the result as of the changes taken, and do not wait."""

    _subscription: Live

    def __init__(self, live: Live, plant: AsyncPlant) -> None:
        super().__init__(live, plant)
        # Those that a `catch_up` had taken when it was cancelled.
        self._unreturned: list[Change] = []

    async def catch_up(self) -> list[Change]:
        """Takes changes until the result holds every write that was acknowledged before this call."""
        async with self._one_reader:
            poll = self._subscription._catching_up(self._unreturned)
            while self._subscription._wire.wait_for(poll, 0) is None:
                await self._wait()
            changes, self._unreturned = self._unreturned, []
            return changes

    async def _take(self) -> Any:
        return self._unreturned.pop(0) if self._unreturned else await super()._take()

    @property
    def stale(self) -> bool:
        return self._subscription.stale

    def result(self) -> Result:
        return self._subscription.result()

    def to_dicts(self) -> list[dict[str, Any]]:
        return self.result().to_dicts()

    def to_arrow(self) -> Any:
        return self.result().to_arrow()

    def to_pandas(self) -> Any:
        return self.result().to_pandas()

    def to_polars(self) -> Any:
        return self.result().to_polars()


class AsyncFollow(_AsyncSubscription[Result]):
    """A `Follow` for `async for`."""

    _subscription: Follow

    @property
    def position(self) -> str:
        return self._subscription.position


class AsyncReplaySession(_AsyncSubscription[FeedEvent]):
    """A `ReplaySession` for `async for`. One task may make requests while another waits for events."""

    _subscription: ReplaySession

    def __init__(self, session: ReplaySession, plant: AsyncPlant) -> None:
        super().__init__(session, plant)
        self.user, self._threads = session.user, plant._threads
        self._requests: set[asyncio.Task[Any]] = set()

    async def subscribe(self, feed: str) -> None:
        await self._run(lambda: self._subscription.subscribe(feed))

    async def unsubscribe(self, feed: str) -> None:
        await self._run(lambda: self._subscription.unsubscribe(feed))

    async def get_sequence_id(self, feed: str) -> int:
        return await self._run(lambda: self._subscription.get_sequence_id(feed))

    async def replay(self, feed: str, start: int, end: int = -1, *, week: int | None = None) -> None:
        await self._run(lambda: self._subscription.replay(feed, start, end, week=week))

    async def resume(self, feed: str, position: str | tuple[int, int] | None = None) -> None:
        await self._run(lambda: self._subscription.resume(feed, position))

    async def _run(self, call: Callable[[], Returned]) -> Returned:
        """The loop lets go of the sockets until the request's thread has done with them, even if it is cancelled."""
        self._unwatch()
        self._stirred.set()
        self._requests.add(request := asyncio.create_task(self._threads.run(call, self, 1)))
        request.add_done_callback(self._requests.discard)
        try:
            await asyncio.wait([request])
        except asyncio.CancelledError:
            request.add_done_callback(_abandon)
            raise
        return request.result()

    async def _take(self) -> Any:
        while self._requests:
            await asyncio.wait(self._requests)
        return await super()._take()


class AsyncLock(_Closing):
    """A `Lock` for `async with`."""

    def __init__(self, lock: Lock, plant: AsyncPlant) -> None:
        self._lock, self._threads = lock, plant._threads

    @property
    def is_held(self) -> bool:
        return self._lock.is_held

    async def close(self) -> None:
        await self._threads.run(self._lock.close, self, 1)


class AsyncPlant(_Closing):
    """A `Plant` whose methods are awaited, and take the same arguments. It belongs to one event loop."""

    def __init__(self, plant: Plant) -> None:
        self.url, self._address = plant.url, plant._address
        self._plant, self._threads = plant, _Threads()
        self._is_closed = False
        self._subscriptions: weakref.WeakSet[_AsyncSubscription[Any]] = weakref.WeakSet()

    publish = _awaitable(Plant.publish, is_write=True)
    delete = _awaitable(Plant.delete, is_write=True)
    delete_where = _awaitable(Plant.delete_where, is_write=True)
    writer = _opener(Plant.writer, AsyncWriter)
    load = _awaitable(Plant.load)
    truncate = _awaitable(Plant.truncate, is_write=True)
    lock = _opener(Plant.lock, AsyncLock)
    promote = _awaitable(Plant.promote)

    query = _awaitable(Plant.query)
    live = _opener(Plant.live, AsyncLive)
    read = _awaitable(Plant.read)
    follow = _opener(Plant.follow, AsyncFollow)
    replay_session = _opener(Plant.replay_session, AsyncReplaySession)

    create_stream = _awaitable(Plant.create_stream)
    alter_stream = _awaitable(Plant.alter_stream)
    create_table = _awaitable(Plant.create_table)  # type: ignore[arg-type]  # mypy fears a setting named "self".
    create_alert = _awaitable(Plant.create_alert)  # type: ignore[arg-type]
    alerts = _awaitable(Plant.alerts)
    create_feed = _awaitable(Plant.create_feed)  # type: ignore[arg-type]
    feeds = _awaitable(Plant.feeds)
    drop = _awaitable(Plant.drop)
    reload = _awaitable(Plant.reload)
    describe = _awaitable(Plant.describe)

    replicate = _awaitable(Plant.replicate)  # type: ignore[arg-type]
    replications = _awaitable(Plant.replications)
    verify = _awaitable(Plant.verify)
    create_spool = _awaitable(Plant.create_spool)  # type: ignore[arg-type]
    spools = _awaitable(Plant.spools)
    run_spool = _awaitable(Plant.run_spool)
    preview_spool = _awaitable(Plant.preview_spool)
    redeliver = _awaitable(Plant.redeliver)

    spawn = _awaitable(Plant.spawn)
    supervise = _awaitable(Plant.supervise)
    lookup = _awaitable(Plant.lookup)
    status = _awaitable(Plant.status)
    incidents = _awaitable(Plant.incidents)
    start_actor = _awaitable(Plant.start_actor)
    stop_actor = _awaitable(Plant.stop_actor)
    restart_actor = _awaitable(Plant.restart_actor)
    suspend_actor = _awaitable(Plant.suspend_actor)
    resume_actor = _awaitable(Plant.resume_actor)
    set_log_level = _awaitable(Plant.set_log_level)

    async def close(self) -> None:
        """Ends its subscriptions, and flushes its writers."""
        self._is_closed = True
        for subscription in list(self._subscriptions):
            await subscription.close()
        try:
            await self._threads.run(self._plant.close, "close", 1)
        finally:
            self._threads.release()


async def connect_async(
    url: str | None = None,
    *,
    timeout: float = DEFAULT_TIMEOUT_SECONDS,
    key_file: str | os.PathLike[str] | None = None,
    user: str | None = None,
    password: str | None = None,
    token: str | None = None,
) -> AsyncPlant:
    """Like `connect`, for an asyncio program."""
    threads = _Threads()
    try:
        return AsyncPlant(
            await threads.run(
                lambda: connect(url, timeout=timeout, key_file=key_file, user=user, password=password, token=token),
                "connect",
                1,
            )
        )
    finally:
        threads.release()
