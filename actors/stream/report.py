"""What a stream says of itself: to the system tables, and to those who ask where it stands."""

from typing import Any

from tickplant.actors.stream.sources import LogSource
from tickplant.storage.log import Log
from tickplant.supervision.reports import report_sessions
from tickplant.transport.guard import RESERVED, Guard, is_replication
from tickplant.transport.intake import Appender
from tickplant.transport.outflow import Item, Outlet
from tickplant.transport.server import Server, Session


class StandingSource:
    def __init__(self, log: Log, guard: Guard) -> None:
        self._log, self._guard = log, guard

    def ask_barrier(self, number: int) -> None:
        pass

    def next_item(self) -> Item | None:
        state, guard = self._log.state, self._guard
        standing = {
            "first_row": self._log.start.row,
            "end": state.end,
            "schema": state.schema.to_wire(),
            "lock": guard.lock,
            "replication": guard.replication,
            "cursor": None if guard.replication is None else state.producers[guard.replication].cursor,
            "is_promoted": guard.is_promoted,
        }
        return ["end", standing], b""

    def close(self) -> None:
        pass


def report_stream(log: Log, server: Server) -> dict[str, Any]:
    state = log.state

    def detail(session: Session) -> dict[str, Any]:
        if isinstance(handler := session.handler, Appender):
            stored = state.producers.get(handler.name)
            last_write = stored.last_commit_time if stored and stored.number else None
            # An anonymous writer's name is all that tells the stream who it is, so it stays here.
            producer = handler.name if isinstance(handler.name, str) else None
            return {"writer": {"producer": producer, "rows": handler.rows, "last_write": last_write}}
        if isinstance(handler, Outlet) and isinstance(handler.source, LogSource):
            return {"reader": {"type": "follow", "lag": state.next_row - handler.source.welcome()["position"].row}}
        return {}

    return {
        "sessions": report_sessions(server, detail),
        "rows": state.next_row - log.start.row,
        "position": state.next_row,
        "disk_bytes": sum(segment.size for segment in log.segments),
        "fsync": log.fsync,
        "syncs": log.syncs,
        "sync_seconds": log.sync_seconds,
        "producers": [
            [name, each.number, each.last_commit_time]
            for name, each in state.producers.items()
            if isinstance(name, str) and (is_replication(name) or not name.startswith(RESERVED))
        ],
        "publishers": [
            [name, each.sequence, each.rows, each.first_commit_time, each.last_commit_time]
            for name, each in state.publishers.items()
        ],
    }
