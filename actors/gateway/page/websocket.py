"""The page's socket. It carries a window onto each of many live queries, as JSON, and is private to the page.

    open   id, sql, params, columns, and as move    rows     the window's net change, the total, and the data's age
    move   id, sort, start, count                   loading  how many rows have been read
    ack    id                                       error    which ends the query
    close  id
    ping                                            pong

A query sends nothing more until its last message is acknowledged, so nothing ever queues for a slow page.
"""

from __future__ import annotations

import asyncio
import json
import logging
from contextlib import suppress
from time import monotonic, thread_time
from typing import Any

from starlette.websockets import WebSocket, WebSocketDisconnect

from tickplant.actors.gateway.caller import Caller, caller_of
from tickplant.actors.gateway.page.ranking import Sort
from tickplant.actors.gateway.page.results import HeldResult
from tickplant.actors.gateway.page.window import Window, rows_that_fit
from tickplant.actors.gateway.refusals import RequestError, busy
from tickplant.tuples.errors import Error

MAX_QUERIES = 32
MAX_WINDOW_ROWS = 10_000
MAX_SORT_COLUMNS = 16
# A window that is costly to write is sent less often, so that it takes a tenth of the gateway's time at most.
_REST_FACTOR = 9
_LOADING_SECONDS = 0.1
_PASSING_STATUSES = (404, 409, 503)

log = logging.getLogger(__name__)


async def serve(socket: WebSocket) -> None:
    # A browser is told nothing of a refused handshake, but does get the code with which an open socket is closed.
    await socket.accept()
    caller = await caller_of(socket)
    views: dict[int, _View] = {}
    try:
        while (received := await socket.receive())["type"] == "websocket.receive":
            await _obey(_parsed(received.get("text")), views, caller, socket)
            # Messages that have already come would be handed over with no turn for anyone else.
            await asyncio.sleep(0)
    finally:
        for view in views.values():
            view.task.cancel()


def _parsed(text: str | None) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text or "")


async def _obey(message: Any, views: dict[int, _View], caller: Caller, socket: WebSocket) -> None:
    match message:
        case {"do": "ping"}:
            # A login that has run out ends the socket too.
            await caller_of(socket)
            await _send(socket, {"kind": "pong"})
        case {"do": "open", "id": int(number)} if number not in views:
            await caller_of(socket)
            if len(views) >= MAX_QUERIES:
                await _send(socket, {"id": number} | _failure(busy(f"a page has {MAX_QUERIES} queries open"), caller))
            else:
                views[number] = _View(socket, caller, number, message)
        case {"do": "move" | "ack" | "close", "id": int(number)} if number not in views:
            pass
        case {"do": "move", "id": int(number)}:
            views[number].move(*_placing(message))
        case {"do": "ack", "id": int(number)}:
            views[number].may_send.set()
        case {"do": "close", "id": int(number)}:
            views.pop(number).task.cancel()
        case _:
            raise RequestError(400, "the message is not one that the page sends")


def _asked(message: Any) -> tuple[str, dict[str, str], set[str] | None]:
    match message:
        case {"sql": str(sql), "params": dict(params), "columns": list() | None as columns}:
            if all(isinstance(each, str) for each in [*params.values(), *(columns or ())]):
                return sql, params, None if columns is None else set(columns)
    raise RequestError(400, "a query has its text, parameters and columns")


def _placing(message: Any) -> tuple[Sort, int, int]:
    match message:
        case {"sort": list(pairs), "start": int(start), "count": int(count)} if start >= 0 and count >= 0:
            if all(isinstance(each, list) and list(map(type, each)) == [str, bool] for each in pairs):
                return tuple(map(tuple, pairs[:MAX_SORT_COLUMNS])), start, min(count, MAX_WINDOW_ROWS)
    raise RequestError(400, "a window has a sort, a start and a count")


def _failure(error: Error, caller: Caller) -> dict[str, Any]:
    described = caller.explain(error)
    return {"kind": "error", "message": described["message"], "may_pass": described["status"] in _PASSING_STATUSES}


async def _send(socket: WebSocket, message: dict[str, Any]) -> None:
    # Starlette raises a RuntimeError once the socket has closed. Its reader hears of that, and tidies up.
    with suppress(WebSocketDisconnect, RuntimeError):
        await socket.send_text(json.dumps(message, separators=(",", ":")))


class _View:
    def __init__(self, socket: WebSocket, caller: Caller, number: int, request: Any) -> None:
        sql, params, self._columns = _asked(request)
        self._socket, self._caller, self._number = socket, caller, number
        self.may_send, self._is_stirred = asyncio.Event(), asyncio.Event()
        self._window: Window | None = None
        self.move(*_placing(request))
        self.may_send.set()
        self.task = asyncio.create_task(self._run(sql, params))

    def move(self, sort: Sort, start: int, count: int) -> None:
        self.sort, self._start, self._count = sort, start, count
        self.stir()

    def stir(self) -> None:
        self._is_stirred.set()

    async def _run(self, sql: str, params: dict[str, str]) -> None:
        try:
            route = await self._caller.route(sql)
            with self._caller.services.results.viewed(route, params, self) as result:
                while True:
                    await self._send_news(result)
        except Exception as error:
            if not isinstance(error, Error):
                log.exception("a page's query failed unexpectedly")
                error = RequestError(500, "the gateway failed unexpectedly; its log says why")
            await _send(self._socket, {"id": self._number} | _failure(error, self._caller))

    async def _send_news(self, result: HeldResult) -> None:
        await self.may_send.wait()
        await self._is_stirred.wait()
        self._is_stirred.clear()
        if result.error is not None:
            raise result.error
        began = thread_time()
        if (news := self._news(result)) is not None:
            rest = (thread_time() - began) * _REST_FACTOR if news["kind"] == "rows" else _LOADING_SECONDS
            self.may_send.clear()
            await _send(self._socket, {"id": self._number} | news)
            await asyncio.sleep(rest)

    def _news(self, result: HeldResult) -> dict[str, Any] | None:
        if result.is_slow_to_give(self.sort):
            return {"kind": "loading", "count": len(result)}
        if (ranking := result.ranking(self.sort)) is None:
            return None
        if self._window is None or self._window.layout != result.layout:
            self._window = Window(result.layout, self._columns)
        count = min(self._count, rows_that_fit(result.layout))
        start = self._start if self._start < len(result) else max(len(result) - count, 0)
        rows = ranking.rows(start, start + count)
        self._caller.services.results.resize_window(self, self._window.weight_of(rows))
        return self._window.change_to(rows) | {
            "kind": "rows",
            "total": len(result),
            "start": start,
            "is_stale": result.is_stale,
            "has_changed": result.has_changed,
            "age": round(monotonic() - result.changed_at, 3),
        }
