"""The page, its files and its socket."""

from starlette.routing import BaseRoute, Mount, Route, WebSocketRoute

from tickplant.actors.gateway.page.files import Files
from tickplant.actors.gateway.page.websocket import serve

PAGE_ROUTES: list[BaseRoute] = [
    Route("/", Files(), methods=["GET"]),
    Mount("/static", Files()),
    WebSocketRoute("/socket", serve),
]
