"""Live queries and followed streams, for callers that wait for the next thing."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, Generic, Self, TypeVar

from tickplant.client.answers import Answers
from tickplant.client.history import History
from tickplant.client.result import Change, Result
from tickplant.client.wire import Wire
from tickplant.transport.follower import Follower
from tickplant.tuples.errors import UnavailableError
from tickplant.tuples.position import position_token

Next = TypeVar("Next")


class _Subscription(Generic[Next]):
    def __init__(self, wire: Wire, poll: Callable[[], Next | None]) -> None:
        self._wire, self._poll = wire, poll

    def next(self, timeout: float | None = None) -> Next | None:
        """None if nothing comes in time. A lost connection is no error: it carries on from where it was."""
        return self._wire.wait_for(self._poll, timeout)

    def __iter__(self) -> Iterator[Next]:
        """Until it is closed."""
        while True:
            try:
                found = self.next()
            except StopIteration:
                return
            except UnavailableError:
                if self._wire.is_closed:
                    return
                raise
            if found is not None:
                yield found

    def close(self) -> None:
        self._wire.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open(self, follower: Follower, timeout: float, poll: Callable[[], Any]) -> Any:
        self._wire.link.begin(follower, timeout)
        try:
            found = self._wire.wait_for(poll)
        except BaseException:
            self.close()
            raise
        self._wire.link.timeout = None
        return found


class Live(_Subscription[Change]):
    """A query's snapshot and then its changes. `to_dicts` and the like give the result as of the changes taken."""

    def __init__(self, wire: Wire, answers: Answers, timeout: float, snapshot: bool = True) -> None:
        super().__init__(wire, self._poll_change)
        self._answers = answers
        self._snapshot: Change | None = self._open(answers.follower, timeout, answers.poll)
        if not snapshot:
            self._snapshot = None

    @property
    def stale(self) -> bool:
        """Whether the table, or its stream, was out of reach when `next` last returned."""
        return self._answers.is_stale or not self._wire.link.is_open

    def result(self) -> Result:
        with self._wire.lock:
            return self._answers.result() if self._snapshot is None else self._snapshot.removed

    def catch_up(self) -> list[Change]:
        """Takes changes until the result holds every write that was acknowledged before this call."""
        changes: list[Change] = []
        with self._wire.lock:
            self._wire.wait_for(self._catching_up(changes))
        return changes

    def _catching_up(self, changes: list[Change]) -> Callable[[], bool | None]:
        """A poll that adds changes to the list, and is true once it has all of them up to now."""
        follower = self._answers.follower
        barrier = follower.ask_barrier()

        def poll() -> bool | None:
            while follower.barriers_passed < barrier and (change := self._poll_change()) is not None:
                changes.append(change)
            return follower.barriers_passed >= barrier or None

        return poll

    def to_dicts(self) -> list[dict[str, Any]]:
        return self.result().to_dicts()

    def to_arrow(self) -> Any:
        return self.result().to_arrow()

    def to_pandas(self) -> Any:
        return self.result().to_pandas()

    def to_polars(self) -> Any:
        return self.result().to_polars()

    def _poll_change(self) -> Change | None:
        snapshot, self._snapshot = self._snapshot, None
        return snapshot or self._answers.poll()


class Follow(_Subscription[Result]):
    """A stream's rows in batches: its history, and then each row as it is stored."""

    def __init__(self, wire: Wire, history: History, timeout: float) -> None:
        super().__init__(wire, history.poll)
        self._history = history
        self._open(history.follower, timeout, history.poll_started)

    @property
    def position(self) -> str:
        """The place after the last batch taken."""
        return position_token([self._history.position])
