"""A plant's calls that decide who may write to a stream, and what stays in it."""

from __future__ import annotations

import threading
from collections.abc import Callable
from time import monotonic, sleep
from typing import Any, Self

import msgpack

from tickplant.client.connection import Connection
from tickplant.client.wire import Wire
from tickplant.storage.record import RecordKind
from tickplant.transport.background import background
from tickplant.transport.guard import PROMOTION
from tickplant.transport.lease import RENEW_SECONDS, Lease
from tickplant.transport.link import Link
from tickplant.transport.producer import Batch, Producer
from tickplant.transport.reactor import Timer, this_thread
from tickplant.tuples.errors import DefinitionError, LockedError
from tickplant.tuples.types import TIMESTAMP
from tickplant.tuples.values import to_cell

_RETRY_SECONDS = 0.1
_RELEASE_SECONDS = 2.0


class Lock:
    """A stream's write lock. It ends when it is closed, or when its process dies or is silent for five seconds."""

    def __init__(self, url: str, names: list[str], timeout: float, tokens: dict[str, bytes]) -> None:
        """Each of the names leads to the stream: its own, and its tables'."""
        self._names, self._tokens = names, tokens
        self._news = threading.Event()
        self._lease = lease = Lease(self._news.set)
        self._thread = background()
        self._link = Link(self._thread.reactor, url, f"stream/{names[0]}")
        self._renewing: Timer | None = None
        self._is_closed = False
        self._thread.submit(lambda: self._begin(timeout))
        try:
            self._wait(lambda: lease.is_granted or lease.error is not None, None)
            if lease.error is not None:
                raise lease.error
        except BaseException:
            self._thread.submit(self._end)
            raise
        tokens |= dict.fromkeys(names, lease.token)

    @property
    def is_held(self) -> bool:
        """As far as this process has heard. Writes under a lock that has lapsed are refused in any case."""
        return not self._is_closed and self._lease.error is None

    def close(self) -> None:
        if self._is_closed:
            return
        self._is_closed, lease = True, self._lease
        for name in self._names:
            if self._tokens.get(name) == lease.token:
                del self._tokens[name]
        self._thread.submit(lease.release)
        try:
            # If the stream is out of reach, the lock lapses once it is back.
            self._wait(lambda: lease.has_ended or lease.error is not None, _RELEASE_SECONDS)
        finally:
            self._thread.submit(self._end)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _begin(self, timeout: float) -> None:
        self._link.begin(self._lease, timeout)
        self._renewing = self._thread.reactor.every(RENEW_SECONDS, self._renew)

    def _renew(self) -> None:
        if self._lease.is_granted:
            # The lock is in the log, and will still be there however long the stream is down.
            self._link.timeout = None
        self._lease.renew()

    def _end(self) -> None:
        if self._renewing is not None:
            self._renewing.cancel()
        self._link.close()

    def _wait(self, is_done: Callable[[], bool], timeout: float | None) -> None:
        began = monotonic()
        while not is_done() and (timeout is None or monotonic() - began < timeout):
            self._news.wait(_RETRY_SECONDS)
            self._news.clear()
            if this_thread.on_turn is not None:
                this_thread.on_turn()


class GuardCalls(Connection):
    def lock(self, name: str, *, wait: float = 0) -> Lock:
        """Keeps everyone else from writing to the stream, altering it or truncating it, until the lock is closed.

        This plant's calls, and the writers that it opens meanwhile, go through. If another holds the lock for longer
        than `wait` seconds, it raises LockedError.
        """
        deadline = monotonic() + wait
        streams = {each["name"]: each.get("stream") or each["name"] for each in self._call("describe", name=None)}
        names = [name, *(other for other, stream in streams.items() if stream == streams.get(name))]
        while True:
            try:
                self._open.add(lock := Lock(self._checked_url(), names, self._timeout, self._lock_tokens))
                return lock
            except LockedError:
                if monotonic() >= deadline:
                    raise
            sleep(_RETRY_SECONDS)

    def truncate(self, name: str, from_time: Any) -> None:
        """Removes the stream's rows from that time on. With a key, or no time field, it goes by commit time."""
        try:
            time = to_cell(from_time, TIMESTAMP)
        except ValueError as error:
            raise DefinitionError(f"from_time: {error}") from None
        if time is None:
            raise DefinitionError("give the time from which rows are to go")
        producer = Producer(lock=self._lock_tokens.get(name))
        producer.submit(Batch(RecordKind.TRUNCATE.value, 0, 0, msgpack.packb({"from_time": int(time)})))
        self._append(name, producer)

    def promote(self, name: str) -> None:
        """Makes a replica an ordinary stream, for good. Its replication can write to it no longer, and others can."""
        self._append(name, Producer(PROMOTION))

    def _append(self, name: str, producer: Producer) -> None:
        wire = Wire(self._checked_url(), f"stream/{name}")
        try:
            wire.link.begin(producer, self._timeout)
            wire.wait_for(lambda: producer.error or (producer.schema and not producer.unacknowledged) or None)
        finally:
            wire.close()
        if producer.error is not None:
            raise producer.error
