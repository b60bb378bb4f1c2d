"""The ASGI application."""

from collections.abc import Collection
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.websockets import WebSocket

from tickplant.actors.gateway.caller import Services
from tickplant.actors.gateway.guard import Guard
from tickplant.actors.gateway.openapi import BASE
from tickplant.actors.gateway.refusals import RequestError, describe_error, error_response
from tickplant.actors.gateway.routes import ROUTES
from tickplant.tuples.errors import Error


def build_app(services: Services, hosts: Collection[str], origins: Collection[str]) -> Guard:
    handlers: dict[Any, Any] = dict.fromkeys((Error, HTTPException, Exception), _answer_error)
    app = Starlette(routes=ROUTES, exception_handlers=handlers)
    app.router.redirect_slashes = False
    app.state.services = services
    return Guard(app, hosts, origins)


async def _answer_error(connection: HTTPConnection, error: Exception) -> Response | None:
    if isinstance(error, HTTPException):
        message = f"{error.detail.lower()}; {BASE}/openapi.json lists the routes"
        error = RequestError(error.status_code, message, error.headers)
    if not isinstance(error, Error):
        error = RequestError(500, "the gateway failed unexpectedly; its log says why")
    caller = getattr(connection.state, "caller", None)
    described = describe_error(error) if caller is None else caller.explain(error)
    if isinstance(connection, WebSocket):
        await connection.close(4000 + described["status"])
        return None
    return error_response(error, described)
