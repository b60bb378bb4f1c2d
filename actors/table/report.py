"""What the process of a table, or of a single query, tells the system tables."""

from itertools import count
from typing import Any
from weakref import WeakKeyDictionary

from tickplant.actors.table.source import QuerySource
from tickplant.actors.table.upstream import Upstream
from tickplant.query.changes import Place
from tickplant.query.subscription import View
from tickplant.query.table import Table
from tickplant.supervision.reports import report_sessions
from tickplant.transport.outflow import Outlet
from tickplant.transport.server import Server, Session

_LONGEST_QUERY = 8192

_view_numbers: WeakKeyDictionary[View, int] = WeakKeyDictionary()
_numbers = count(1)


def report_table(table: Table, upstream: Upstream, server: Server, with_barrier: bool) -> dict[str, Any]:
    return {
        "sessions": report_sessions(server, _detail),
        "inputs": [feed.link.target for feed in upstream.feeds],
        "rows": len(table) if upstream.has_state else None,
        "position": _rows_before(table.position) if table.position else None,
        "memory_bytes": table.bytes_held,
        "barrier": upstream.ask_barrier() if with_barrier else None,
        "barriers_passed": upstream.barriers_passed,
        "is_cut_off": upstream.trouble is not None,
    }


def _detail(session: Session) -> dict[str, Any]:
    if not isinstance(outlet := session.handler, Outlet) or not isinstance(source := outlet.source, QuerySource):
        return {}
    view, lag = source.subscription.view, None
    if source.subscription.is_idle:
        lag = 0
    elif outlet.last_sent is not None:
        lag = _rows_before(view.moment.position) - _rows_before(outlet.last_sent[2])
    if source.hello.get("rows"):
        return {"reader": {"type": "follow", "lag": lag}}
    kind, sql = "snapshot" if source.hello.get("once") else "live", str(source.hello.get("sql"))[:_LONGEST_QUERY]
    return {"reader": {"type": kind, "lag": lag, "sql": sql, "view": _view_numbers.setdefault(view, next(_numbers))}}


def _rows_before(position: Place) -> int:
    return sum(each[3] for each in position)
