"""What a client can make the gateway hold."""

import asyncio
import socket

import uvicorn

from tickplant.actors.gateway.events import Event, Moment
from tickplant.actors.gateway.idlers import Idlers
from tickplant.actors.gateway.limits import PATIENCE_SECONDS
from tickplant.actors.gateway.subscription import Backlog
from tickplant.query.layout import Layout
from tickplant.tuples.convert import from_values
from tickplant.tuples.types import parse_fields

HEAD = b"%b HTTP/1.1\r\nHost: localhost\r\n"
SENT = {
    "nothing": b"",
    "half of its headers": HEAD % b"GET /",
    "a refused body without an end": HEAD % b"POST /" + b"Content-Length: 9\r\n\r\n",
    "a snapshot that it never takes": HEAD % b"GET /abandoned" + b"\r\n",
    "a live query": HEAD % b"GET /live" + b"\r\n",
}


def test_only_a_connection_with_a_request_under_way_may_stay():
    answered = []

    async def app(scope, receive, send):
        await send({"type": "http.response.start", "status": 200})
        body = bytes(32 << 20) if scope["path"] == "/abandoned" else b""
        await send({"type": "http.response.body", "body": body, "more_body": scope["path"] != "/"})
        answered.append(scope["path"])
        while scope["path"] == "/live" and (await receive())["type"] != "http.disconnect":
            pass

    async def run():
        config = uvicorn.Config(app, http="h11", lifespan="off", log_config=None, timeout_keep_alive=600)
        server, listener = uvicorn.Server(config), socket.create_server(("127.0.0.1", 0))
        clients = {name: socket.create_connection(listener.getsockname()) for name in SENT}
        for name, client in clients.items():
            client.sendall(SENT[name])
        serving = asyncio.create_task(server.serve([listener]))
        while len(answered) < 3:
            await asyncio.sleep(0.01)
        idlers, connections, left = Idlers(), server.server_state.connections, []
        for now in (0, PATIENCE_SECONDS, PATIENCE_SECONDS + 1):
            idlers.sweep(connections, now)
            await asyncio.sleep(0)
            addresses = {each.client for each in connections}
            left.append([name for name, client in clients.items() if client.getsockname() in addresses])
        for client in clients.values():
            client.close()
        server.should_exit = True
        await serving
        return left

    assert asyncio.run(asyncio.wait_for(run(), 30)) == [list(SENT), list(SENT), ["a live query"]]


def test_the_old_texts_that_a_frozen_reader_keeps_are_counted():
    layout = Layout(fields := parse_fields("id int, note string"), 2, (0,), ())
    backlog = Backlog(layout, was_stale=False)
    for letter in "ab":
        values = list(range(10)), [f"{at}{letter * 100_000}" for at in range(10)]
        columns = [from_values(each, field) for each, field in zip(values, fields, strict=True)]
        backlog.add(Event("update", layout, Moment("", False), columns))
    assert 1_000_000 < backlog.bytes_held < 1_500_000
