"""Every route. A handler begins with `caller = await caller_of(request)`, and may raise any tickplant error."""

from starlette.routing import BaseRoute, Route

from tickplant.actors.gateway import session
from tickplant.actors.gateway.page.routes import PAGE_ROUTES

BASE = "/lv/api/v1"

ROUTES: list[BaseRoute] = [
    Route(f"{BASE}/me", session.whoami),
    Route(f"{BASE}/login", session.login, methods=["POST"]),
    Route(f"{BASE}/logout", session.logout, methods=["POST"]),
    *PAGE_ROUTES,
]
