"""What a stream tells the system tables."""

from typing import Any

from tickplant.actors.stream.sources import LogSource
from tickplant.storage.log import Log
from tickplant.supervision.reports import report_sessions
from tickplant.transport.intake import Appender
from tickplant.transport.outflow import Outlet
from tickplant.transport.server import Server, Session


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
            if isinstance(name, str)
        ],
        "publishers": [
            [name, each.sequence, each.rows, each.first_commit_time, each.last_commit_time]
            for name, each in state.publishers.items()
        ],
    }
