"""What every part of a `Plant` stands on: calls to its node, and the things that close with it."""

import weakref
from datetime import timedelta
from typing import Any, Protocol

from tickplant.client.standing import standing_of
from tickplant.supervision.reference import call_node
from tickplant.transport.guard import locked_by
from tickplant.tuples.errors import UnavailableError


class Closable(Protocol):
    def close(self) -> None: ...


class Connection:
    def __init__(self, url: str, timeout: float) -> None:
        self.url = url
        self._timeout = timeout
        self._is_closed = False
        self._open: weakref.WeakSet[Closable] = weakref.WeakSet()
        # By name, the tokens of the write locks that it holds.
        self._lock_tokens: dict[str, bytes] = {}

    def _checked_url(self) -> str:
        if self._is_closed:
            raise UnavailableError("this plant has been closed")
        return self.url

    def _call(self, method: str, /, **arguments: Any) -> Any:
        return call_node(self._checked_url(), self._timeout, method, **arguments)

    def _refuse_if_locked(self, name: str) -> None:
        token = standing_of(self._checked_url(), name, self._timeout).lock
        if token is not None and token not in self._lock_tokens.values():
            raise locked_by(token)

    def _define(self, method: str, name: str, settings: dict[str, Any]) -> None:
        """The node checks them, as it does a project's."""
        spans = {each: span.total_seconds() for each, span in settings.items() if isinstance(span, timedelta)}
        given = {each: value for each, value in (settings | spans).items() if value is not None}
        self._call(method, name=name, settings=given)
