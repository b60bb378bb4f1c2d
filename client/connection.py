"""What every part of a `Plant` stands on: calls to its node, and the things that close with it."""

import weakref
from datetime import timedelta
from typing import Any, Protocol

from tickplant.supervision.reference import call_node
from tickplant.tuples.errors import UnavailableError


class Closable(Protocol):
    def close(self) -> None: ...


class Connection:
    def __init__(self, url: str, timeout: float) -> None:
        self.url = url
        self._timeout = timeout
        self._is_closed = False
        self._open: weakref.WeakSet[Closable] = weakref.WeakSet()

    def _checked_url(self) -> str:
        if self._is_closed:
            raise UnavailableError("this plant has been closed")
        return self.url

    def _call(self, method: str, /, **arguments: Any) -> Any:
        return call_node(self._checked_url(), self._timeout, method, **arguments)

    def _define(self, method: str, name: str, settings: dict[str, Any]) -> None:
        """The node checks them, as it does a project's."""
        spans = {each: span.total_seconds() for each, span in settings.items() if isinstance(span, timedelta)}
        given = {each: value for each, value in (settings | spans).items() if value is not None}
        self._call(method, name=name, settings=given)
