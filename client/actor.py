"""The base of users' actors."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Any, Protocol

import pykka

from tickplant.client.answers import Answers
from tickplant.client.history import History
from tickplant.client.plant import Plant
from tickplant.client.result import Change, Result
from tickplant.client.track import TruncatedError
from tickplant.supervision import host
from tickplant.supervision.actor import ProcessActor
from tickplant.transport.follower import Follower
from tickplant.transport.link import Link
from tickplant.tuples.errors import DefinitionError
from tickplant.tuples.position import parse_position_token


class Cancellable(Protocol):
    def cancel(self) -> None: ...


class Actor(ProcessActor):
    """A pykka actor in a supervised process of its own. Start it with `plant.spawn`.

    Messages, timers and subscriptions are handled one at a time, in one thread. An exception from any of them, other
    than from an `ask`, ends the process, and its supervisor decides what follows.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        self.name = host.current().name
        self.log = logging.getLogger(self.name)
        self.plant = self.__plant = Plant(host.current().url)

    def on_suspend(self) -> None:
        """From now until `on_resume` it gets messages, but no calls from its timers and subscriptions."""

    def on_resume(self) -> None:
        """Its subscriptions go on from where they were."""

    def lookup(self, name: str) -> pykka.ActorRef[Any]:
        return self.__plant.lookup(name)

    def after(self, seconds: float, callback: Callable[[], object]) -> Cancellable:
        """Calls back once. Like the other callbacks, it does not outlast the process."""
        if math.isnan(seconds):
            raise DefinitionError(f"a timer's delay is a number; got {seconds}")
        return _Delay(seconds, callback)

    def every(self, seconds: float, callback: Callable[[], object]) -> Cancellable:
        if not seconds > 0:
            raise DefinitionError(f"a timer's period is more than zero; got {seconds}")
        return host.current().reactor.every(seconds, lambda: host.current().is_suspended or callback())

    def follow(
        self,
        name: str,
        callback: Callable[[Result], object],
        start: int | str | None = None,
        *,
        symbols: Iterable[str] | str | None = None,
        details: bool = False,
        on_truncate: Callable[[int], object] | None = None,
    ) -> Cancellable:
        """Calls back with each batch of a stream's rows. It goes on past a truncation, having first given
        `on_truncate` the row from which those that it has had may be gone, or else logged that."""
        held_from = 0
        if start == "now":
            # Settled here, or rows that are stored before the link opens would be missed.
            with self.__plant.follow(name, start) as probe:
                start = probe.position
            held_from = parse_position_token(start)[0].row
        delivery = _Delivery(f"stream/{name}", callback)
        history = History(start, None, None, symbols, details, once=False, on_news=delivery.schedule)
        history.track.held_from = held_from

        def poll() -> Result | None:
            try:
                return history.poll()
            except TruncatedError as error:
                first_row = error.first_row
            if not history.go_on():
                delivery.begin(history.follower, poll)
                return None
            delivery.schedule()
            if on_truncate is None:
                self.log.warning("%s was truncated: rows taken from number %d on may be gone", name, first_row)
            else:
                on_truncate(first_row)
            return None

        return delivery.begin(history.follower, poll)

    def watch(
        self, sql: str, callback: Callable[[Change], object], params: Mapping[str, Any] | None = None
    ) -> Cancellable:
        """Calls back with a query's snapshot, and then with each change."""
        route = self.__plant._route(sql)
        delivery = _Delivery(route.target, callback)
        answers = Answers(route, params, None, allow_stale=False, once=False, on_news=delivery.schedule)
        return delivery.begin(answers.follower, answers.poll)

    def busy(self) -> AbstractContextManager[None]:
        """Inside `with self.busy():` the actor is not taken for hung, however long it takes."""
        return host.current().pulse

    def _actor_loop_teardown(self) -> None:
        super()._actor_loop_teardown()
        self.__plant.close()


class _Delay:
    def __init__(self, seconds: float, callback: Callable[[], object]) -> None:
        self._callback = callback
        self._timer = host.current().reactor.after(seconds, self._call)

    def cancel(self) -> None:
        self._callback = lambda: None
        self._timer.cancel()

    def _call(self) -> None:
        if not host.current().hold(self._call):
            self._callback()


class _Delivery:
    """One callback per turn, so that a long history does not keep messages waiting."""

    def __init__(self, target: str, callback: Callable[[Any], object]) -> None:
        self._reactor = host.current().reactor
        self._link = Link(self._reactor, host.current().url, target)
        self._callback = callback
        self._poll: Callable[[], Any] = lambda: None

    def begin(self, follower: Follower, poll: Callable[[], Any]) -> _Delivery:
        self._poll = poll
        self._link.begin(follower, None)
        return self

    def schedule(self) -> None:
        self._reactor.soon(self._deliver)

    def cancel(self) -> None:
        self._poll = lambda: None
        self._link.close()

    def _deliver(self) -> None:
        if not host.current().hold(self._deliver) and (found := self._poll()) is not None:
            self.schedule()
            self._callback(found)
