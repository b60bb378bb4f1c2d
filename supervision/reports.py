"""What a process says of itself to the system tables. Nothing here runs until one of them asks."""

from collections.abc import Callable
from typing import Any

from tickplant.project.system_tables import SYSTEM_TABLES
from tickplant.transport.server import Server, Session

# A system table opens sessions only to ask for reports.
_POLLERS = {f"table/{name}" for name in SYSTEM_TABLES}
_LONGEST_WHO = 256


def report_sessions(server: Server, detail: Callable[[Session], dict[str, Any]] = lambda _: {}) -> list[dict[str, Any]]:
    return [
        {
            "serial": session.serial,
            "who": session.who[:_LONGEST_WHO],
            "user": (session.visitor and session.visitor.user) or None,
            "conversation": session.conversation[:_LONGEST_WHO],
            "opened": session.opened_at,
            "last_request": session.last_request_at,
        }
        | detail(session)
        for session in server.sessions.values()
        if not session.is_closed and session.who not in _POLLERS
    ]


def usage_of(pid: int) -> tuple[float, int] | None:
    """Its seconds of processor time and its bytes of memory, unless it has just ended."""
    import psutil

    try:
        process = psutil.Process(pid)
        return sum(process.cpu_times()[:2]), process.memory_info().rss
    except psutil.Error:
        return None
