"""A table's readers, of whom a commit need concern only a few."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tickplant.actors.table.source import QuerySource
from tickplant.transport.outflow import Outflow, Outlet, Source
from tickplant.transport.server import Peer


class Readers(Outflow):
    """A live query that has been sent everything is passed over until it has news."""

    def __init__(self, on_work: Callable[[], None]) -> None:
        super().__init__(on_work)
        self._awake: dict[Outlet, Source] = {}
        self._resting: dict[Outlet, Source] = {}

    def open(self, peer: Peer, hello: dict[str, Any], source: Source, welcome: dict[str, Any]) -> Outlet:
        outlet = super().open(peer, hello, source, welcome)
        self._awake[outlet] = source
        if isinstance(source, QuerySource):
            source.on_news = partial(self._wake, outlet)
        return outlet

    def wake_all(self) -> None:
        self._awake |= self._resting
        self._resting = {}

    def pump(self) -> None:
        for outlet, source in list(self._awake.items()):
            if outlet in self.outlets and outlet.pump():
                self.on_work()
            elif outlet not in self.outlets:
                del self._awake[outlet]
                if isinstance(source, QuerySource):
                    # Or a cycle would keep the query's state until the collector ran.
                    source.on_news = lambda: None
            elif isinstance(source, QuerySource) and source.is_at_rest:
                self._resting[outlet] = self._awake.pop(outlet)

    def _wake(self, outlet: Outlet) -> None:
        if outlet in self._resting:
            self._awake[outlet] = self._resting.pop(outlet)
