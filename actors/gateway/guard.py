"""What every request passes first. It keeps other sites' pages out, and bounds the number of clients."""

import ipaddress
import re
from collections.abc import Collection
from time import time_ns
from typing import Any

from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tickplant.actors.gateway.limits import MAX_CLIENTS
from tickplant.actors.gateway.refusals import RequestError, busy, error_response

# A response that has one of these already keeps its own.
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_EXPOSED = ["Tickplant-Position", "Tickplant-Stale", "Retry-After"]
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^:\[\]]+))(?::[0-9]+)?")


class Guard:
    def __init__(self, app: ASGIApp, hosts: Collection[str], origins: Collection[str]) -> None:
        self._hosts, self._origins = {"localhost", *hosts}, origins
        self._app = app
        if origins:
            self._app = CORSMiddleware(
                app, list(origins), ["*"], ["*"], allow_credentials=True, expose_headers=_EXPOSED
            )
        # With the time at which each began.
        self._clients: dict[int, tuple[Scope, int]] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        if (refusal := self._objection(scope)) is not None:
            if scope["type"] == "websocket":
                return await send({"type": "websocket.close"})
            return await error_response(refusal)(scope, receive, send_with_headers)
        self._clients[id(scope)] = scope, time_ns()
        try:
            await self._app(scope, receive, send_with_headers)
        finally:
            del self._clients[id(scope)]

    def sessions(self) -> list[dict[str, Any]]:
        """For LVSessions, from any thread: the requests under way whose user is known."""
        return [
            {
                "serial": 0,
                "who": "http://{}:{}".format(*scope["client"]),
                "conversation": f"{scope.get('method', 'WebSocket')} {scope['path'][:200]}",
                "opened": began,
                "last_request": began,
                "origin": {
                    "Type": "http",
                    "Host": scope["client"][0],
                    "User": caller.user.name or None,
                },
            }
            for scope, began in self._clients.copy().values()
            if scope["client"] and (caller := scope["state"].get("caller"))
        ]

    def _objection(self, scope: Scope) -> RequestError | None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", "localhost").lower(), headers.get("origin", "").lower()
        if not self._is_own(host):
            return RequestError(403, f"this gateway does not go by the name {host!r}; add it to allowed-hosts")
        if origin and origin not in (f"http://{host}", f"https://{host}", *self._origins):
            return RequestError(403, f"pages from {origin!r} may not use this gateway; add it to allowed-origins")
        # A browser sends no Origin for an image, a script or a link. A link to the page itself is harmless.
        is_link = scope.get("method") == "GET" and scope["path"] == "/" and headers.get("sec-fetch-dest") == "document"
        if not origin and not is_link and headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
            return RequestError(403, "another site's page may not use this gateway; open the address yourself")
        return busy(f"the gateway has {MAX_CLIENTS:,} clients") if len(self._clients) >= MAX_CLIENTS else None

    def _is_own(self, host: str) -> bool:
        """Another site can point a name of its own at this machine, but it cannot make an address its own."""
        if (parts := _HOST.fullmatch(host)) is None:
            return False
        try:
            ipaddress.ip_address(name := parts[1] or parts[2])
        except ValueError:
            return name.removesuffix(".") in self._hosts
        return True
