"""What a handler starts from: `caller = await caller_of(request)`, for a request or a WebSocket."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from starlette.requests import HTTPConnection

from tickplant.actors.gateway.hub import Hub
from tickplant.actors.gateway.limits import MAX_ROWS
from tickplant.actors.gateway.logins import Logins
from tickplant.actors.gateway.page.results import Results
from tickplant.actors.gateway.refusals import RequestError, describe_error
from tickplant.actors.gateway.subscription import Subscription
from tickplant.actors.gateway.turns import Turns
from tickplant.client.aio import AsyncPlant
from tickplant.client.answers import Answers, Route
from tickplant.client.plant import Plant
from tickplant.client.result import Result
from tickplant.project.access import EVERY_TABLE, Right, User, lacking
from tickplant.project.specs import LATE_SUFFIX
from tickplant.project.system_tables import SYSTEM_TABLES
from tickplant.query.parsed import select_of
from tickplant.tuples.errors import Error, NotFoundError, suggest

Returned = TypeVar("Returned")

_LANE_WIDTH = 8


@dataclass
class Services:
    """One for the gateway. All of it belongs to the server's thread."""

    plant: AsyncPlant
    logins: Logins
    hub: Hub
    results: Results
    # Of the snapshots that are being sent.
    snapshot_bytes: int = 0
    _lanes: WeakValueDictionary[str, Turns] = field(default_factory=WeakValueDictionary)

    def turn(self, lane: str, width: int) -> AbstractAsyncContextManager[None]:
        """The lane is named for what it bounds, such as `large writes`."""
        return self._lanes.setdefault(lane, Turns(width, lane)).take()


def services_of(connection: HTTPConnection) -> Services:
    return connection.app.state.services  # type: ignore[no-any-return]


async def caller_of(connection: HTTPConnection) -> Caller:
    """Raises an error if a login is needed and is missing or wrong."""
    services = services_of(connection)
    connection.state.caller = caller = Caller(services, await services.logins.user_of(connection), connection)
    return caller


def names_read_by(route: Route) -> list[str]:
    """Those on which rights are checked. `T.late` is T's, unless that is the name of a table or stream of its own."""
    names = [each.name for each in select_of(route.sql, route.parsed).sources]
    owner = names[0].removesuffix(LATE_SUFFIX)
    return [owner, *names[1:]] if route.target == f"table/{owner}" else names


class Caller:
    """Its own methods check the user's rights. Those of `plant` do not."""

    def __init__(self, services: Services, user: User, connection: HTTPConnection) -> None:
        self.services, self.plant, self.user, self.connection = services, services.plant, user, connection

    def require(self, right: Right, table: str = EVERY_TABLE) -> None:
        if not self.user.may(right, table):
            raise RequestError(403, str(lacking(self.user.name, right, table)))

    def require_somewhere(self, right: Right) -> None:
        if not self.user.rights.get(right):
            raise RequestError(403, f"{self.user.name} lacks the right to {right} on any table; a role can grant it")

    def censor(self, text: str) -> str:
        return self.user.censor(text)

    def explain(self, error: Error) -> dict[str, Any]:
        """The error's `status`, `kind` and `message`, less the names of tables that the user may not list."""
        described = describe_error(error)
        if not isinstance(error, RequestError):
            described["message"] = self.user.censor(described["message"], isinstance(error, NotFoundError))
        return described

    async def run(self, call: Callable[[Plant], Returned], lane: str) -> Returned:
        """In a thread, with the blocking client. Calls in other lanes do not wait for it."""
        async with self.services.turn(lane, _LANE_WIDTH):
            return await self.plant._threads.run(lambda: call(self.plant._plant), lane, _LANE_WIDTH)

    async def route(self, sql: str) -> Route:
        """Of a query whose every source the user may read. Whether the others exist is not told."""
        try:
            route = await self.run(lambda plant: Route(sql, *plant._call("route", sql=sql)), "calls to the node")
        except NotFoundError:
            names = [each.name for each in (await asyncio.to_thread(select_of, sql)).sources]
            for name in names:
                self.require(Right.READ, name)
            for name in names:
                await self.describe(name)
            raise
        for name in names_read_by(route):
            self.require(Right.READ, name)
        return route

    async def query(self, sql: str, params: Mapping[str, Any] | None = None, allow_stale: bool = False) -> Result:
        route = await self.route(sql)

        def fetch(plant: Plant) -> Result:
            answers = Answers(route, params, plant._timeout, allow_stale, once=True, max_rows=MAX_ROWS)
            (result := plant._fetch(route.target, answers.follower, answers.poll_whole))._batch()
            return result

        return await self.run(fetch, f"queries of {route.target}")

    async def live(
        self, sql: str, params: Mapping[str, Any] | None = None
    ) -> AbstractAsyncContextManager[Subscription]:
        """As in `async with await caller.live(sql) as subscription`."""
        return self.services.hub.subscribe(await self.route(sql), params)

    async def tables(self) -> list[dict[str, Any]]:
        """The definitions of the tables, streams and system tables that the user may list."""
        system = [
            {"name": name, "kind": "table", "system": True, **each._asdict()} for name, each in SYSTEM_TABLES.items()
        ]
        return [each for each in await self.plant.describe() + system if self.user.may(Right.LIST, each["name"])]

    async def describe(self, name: str) -> dict[str, Any]:
        """The whole definition. Check a right on the name first."""
        try:
            if "/" not in name:
                return dict(await self.plant.describe(name))
        except NotFoundError:
            pass
        known = [each["name"] for each in await self.tables()]
        raise RequestError(404, f"there is no table or stream {name!r}{suggest(name[:200], known)}")
