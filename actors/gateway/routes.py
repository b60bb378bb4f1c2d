"""Every route. A handler begins with `caller = await caller_of(request)`, and may raise any tickplant error."""

from collections.abc import Awaitable, Callable

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from tickplant.actors.gateway import alerts, control, live, monitoring, session, snapshots, tables, writing
from tickplant.actors.gateway.openapi import BASE, openapi
from tickplant.actors.gateway.page.routes import PAGE_ROUTES

_MONITORING = {"/healthz": monitoring.healthz, "/readyz": monitoring.readyz, "/metrics": monitoring.metrics}


def _route(path: str, **handlers: Callable[[Request], Awaitable[Response]]) -> Route:
    """One for all of a path's methods, so that the refusal of another lists them all."""

    async def dispatch(request: Request) -> Response:
        return await handlers[request.method.replace("HEAD", "GET")](request)

    return Route(BASE + path, dispatch, methods=list(handlers))


ROUTES: list[BaseRoute] = [
    _route("/tables", GET=tables.list_tables),
    _route("/tables/{name}", GET=tables.describe_table),
    _route("/tables/{name}/tuples", GET=snapshots.snapshot, POST=writing.publish, DELETE=writing.delete),
    _route("/tables/{name}/tuples/live", GET=live.live),
    _route("/actors", GET=control.list_actors),
    _route("/actors/{kind}/{name}", GET=control.describe_actor),
    _route("/actors/{kind}/{name}/{action}", POST=control.control_actor),
    _route("/alerts", GET=alerts.list_alerts),
    _route("/alerts/{name}", GET=alerts.describe_alert, PUT=alerts.put_alert, DELETE=alerts.delete_alert),
    _route("/me", GET=session.whoami),
    _route("/login", POST=session.login),
    _route("/logout", POST=session.logout),
    _route("/openapi.json", GET=openapi),
    *(Route(base + path, handler) for path, handler in _MONITORING.items() for base in (BASE, "")),
    *PAGE_ROUTES,
]
