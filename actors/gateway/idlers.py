"""Closes connections that have no request under way. The server itself would wait for them for ever."""

from collections.abc import Iterable
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

from tickplant.actors.gateway.limits import PATIENCE_SECONDS


class Idlers:
    """They have yet to finish their headers, or a body that was refused, or to take what is left of an answer."""

    def __init__(self) -> None:
        # By connection and its last request.
        self._since: dict[tuple[H11Protocol, object], float] = {}

    def sweep(self, connections: Iterable[Any], now: float) -> None:
        idle = [(each, each.cycle) for each in connections if isinstance(each, H11Protocol) and _is_idle(each)]
        self._since = {each: self._since.get(each, now) for each in idle}
        for (connection, _), since in self._since.items():
            if now - since > PATIENCE_SECONDS:
                # Closing would wait for a frozen client to take what has been written.
                connection.transport.abort()


def _is_idle(connection: H11Protocol) -> bool:
    return connection.cycle is None or connection.cycle.response_complete or connection.transport.is_closing()
