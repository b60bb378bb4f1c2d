"""The gateway's actor. Its loop has the main thread, and the HTTP server another."""

import asyncio
import logging
import socket
import threading
from time import monotonic
from typing import Any

import uvicorn

from tickplant.actors.gateway import limits
from tickplant.actors.gateway.app import build_app
from tickplant.actors.gateway.caller import Services
from tickplant.actors.gateway.hub import Hub
from tickplant.actors.gateway.idlers import Idlers
from tickplant.actors.gateway.logins import Logins
from tickplant.actors.gateway.page.results import Results
from tickplant.client.aio import AsyncPlant
from tickplant.client.plant import Plant
from tickplant.project.access import Access
from tickplant.supervision.actor import ProcessActor
from tickplant.supervision.messages import Report
from tickplant.tuples.errors import ActorError

_BEAT_SECONDS = 0.1
_SWEEP_SECONDS = 1
_HUNG_SECONDS = 30
_FINISH_SECONDS = 3


class GatewayActor(ProcessActor):
    def __init__(
        self,
        lender_path: str,
        tls_certificate: str | None,
        tls_key: str | None,
        hosts: list[str],
        origins: list[str],
        users: list[dict[str, Any]],
        cookie_key: bytes,
    ) -> None:
        super().__init__()
        self._listener = _borrow_listener(lender_path)
        plant = AsyncPlant(Plant(self._host.url))
        logins = Logins(Access.from_wire(users), cookie_key, self._listener.getsockname()[1])
        self._services = Services(plant, logins, Hub(plant), Results(plant))
        self._guard = build_app(self._services, hosts, origins)
        # At lower levels it would log every connection, and every bad request.
        logging.getLogger("uvicorn.error").setLevel(logging.ERROR)
        config = uvicorn.Config(
            self._guard,
            http="h11",
            ws="websockets-sansio",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            ssl_certfile=tls_certificate,
            ssl_keyfile=tls_key,
            # The guard refuses with a reason well before this, which counts idle connections too.
            limit_concurrency=4 * limits.MAX_CLIENTS,
            h11_max_incomplete_event_size=limits.MAX_HEAD_BYTES,
            ws_max_size=limits.MAX_SMALL_BODY_BYTES,
            ws_per_message_deflate=False,
            timeout_graceful_shutdown=_FINISH_SECONDS,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), name="http", daemon=True)
        self._beat_at = monotonic()

    def on_start(self) -> None:
        self._thread.start()
        while not self._server.started:
            self._thread.join(0.005)
            self._check_server()
        self._host.reactor.every(_BEAT_SECONDS, self._check_server)

    def on_stop(self) -> None:
        self._server.should_exit = True
        self._thread.join(_FINISH_SECONDS + 1)

    def _system_report(self, request: Report) -> dict[str, Any]:
        return {"sessions": super()._system_report(request)["sessions"] + self._guard.sessions()}

    def _check_server(self) -> None:
        if not self._thread.is_alive():
            raise ActorError("the HTTP server has ended; the log says why")
        if monotonic() - self._beat_at > _HUNG_SECONDS:
            raise ActorError(f"the HTTP server has been stuck for {_HUNG_SECONDS} s")

    async def _serve(self) -> None:
        serving = asyncio.create_task(self._server.serve([self._listener]))
        idlers, swept_at = Idlers(), monotonic()
        while not serving.done() and not self._server.should_exit:
            self._beat_at = monotonic()
            self._services.hub.trim()
            if self._beat_at - swept_at > _SWEEP_SECONDS:
                idlers.sweep(self._server.server_state.connections, swept_at := self._beat_at)
            await asyncio.wait([serving], timeout=_BEAT_SECONDS)
        self._services.hub.close()
        await asyncio.wait([serving], timeout=_FINISH_SECONDS - 1)
        # A frozen client never takes the end of its answer.
        for connection in list(self._server.server_state.connections):
            connection.transport.abort()
        await serving


def _borrow_listener(path: str) -> socket.socket:
    with socket.socket(socket.AF_UNIX) as lender:
        lender.connect(path)
        return socket.socket(fileno=socket.recv_fds(lender, 1, 1)[1][0])
