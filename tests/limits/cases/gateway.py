import json
import os
import resource
import socket
import threading
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPResponse
from types import SimpleNamespace
from urllib.parse import quote, urlsplit

import numpy as np
from websockets.exceptions import ConnectionClosed

from tests.helpers import wait_for
from tests.limits.shared import with_table
from tests.limits.table import ALL, FAR, Past, all_kept, case
from tests.page.rig import client_of


@contextmanager
def asking(request, body=b"", head_size=0):
    """The response, while its connection stays open."""
    method, path = request.split()
    head = f"{method} /lv/api/v1{path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n"
    head += "Content-Type: application/json\r\nX-Padding: x"
    address = urlsplit(os.environ["HTTP_URL"])
    with socket.create_connection((address.hostname, address.port), 100) as connection:
        with suppress(ConnectionError):  # A refusal need not wait for the rest.
            connection.sendall(head.ljust(head_size - 4, "x").encode() + b"\r\n\r\n" + body)
        with HTTPResponse(connection) as response:
            response.begin()
            if response.status >= 400:
                told = f"{response.status} "
                with suppress(ConnectionError):
                    told += response.read().decode()
                raise Past(told)
            yield response


def ask(*args, **options):
    with asking(*args, **options) as response:
        return response.read()


@case("A body of rows or keys", far=4, costly=FAR)
def rows_body(size):
    with with_table("Ids") as plant:
        ask("POST /tables/Ids/tuples", b'[{"id": 7}]'.ljust(size))
        assert len(plant.query("SELECT * FROM Ids WHERE id = 7")) == 1


@case("Any other body", far=16)
def other_body(size):
    ask("PUT /alerts/never", b'{"cron": "0 0 29 2 *", "enabled": false}'.ljust(size))


@case("The address and headers", far=16, grace=256 << 10, says="^400")
def head(size):
    assert ask("GET /healthz", head_size=size)


@case("Rows of a result over HTTP", far=None, costly=ALL, is_heavy=True)
def result_rows(count):
    with with_table("Many") as plant:
        plant.publish("Many", {"id": np.arange(count)})
        try:
            text = ask(f"GET /tables/Many/tuples?format=csv&query={quote(f'SELECT * FROM Many WHERE id < {count}')}")
        finally:
            plant.drop("Many")
        assert text.count(b"\n") == count + 1


def quiet():
    """Until the gateway has let go of what the last attempt held."""
    with with_table("Ids") as plant:
        wait_for(lambda: not len(plant.query("SELECT * FROM LVSessions WHERE Type = 'http'")), 300)


def watch(queries):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    quiet()
    with ExitStack() as stack:
        for sql in queries:
            assert stack.enter_context(asking(f"GET /tables/Ids/tuples/live?query={quote(sql)}")).readline()


@case("Requests under way, live queries and WebSockets included", far=None, costly=ALL, is_heavy=True)
def clients(count):
    watch(["SELECT * FROM Ids"] * count)


@case("Different live queries", far=None, costly=ALL)
def live_queries(count):
    watch(f"SELECT * FROM Ids WHERE id = {at}" for at in range(count))


def page():
    return client_of(SimpleNamespace(http_url=os.environ["HTTP_URL"]), token=None, open_timeout=100)


def show(client, sql, id=1, **window):
    client.open(sql, id, **window)
    if (message := client.take())["kind"] == "error":
        raise Past(json.dumps(message))
    assert message["kind"] == "rows"
    return message


def show_all(queries, per_socket):
    # Each socket has a thread, whose stack counts towards the cap.
    threading.stack_size(256 << 10)
    with with_table("Empty"), ExitStack() as stack:
        for at, sql in enumerate(queries):
            if not at % per_socket:
                client = stack.enter_context(page())
            show(client, sql, at)


@case("Queries on one page's socket", far=None)
def socket_queries(count):
    show_all(["SELECT * FROM Empty"] * count, count)


@case("Different queries, for all pages", far=None, costly=ALL)
def page_queries(count):
    quiet()
    show_all([f"SELECT * FROM Empty WHERE id = {at}" for at in range(count)], 32)


@case("Windows, for all pages", far=None, costly=ALL, is_heavy=True)
def windows(count):
    quiet()
    show_all(["SELECT * FROM Empty"] * count, 32)


@case("Rows of a window", far=2, costly=ALL)
def window_rows(count):
    with with_table("Long") as plant, page() as client:
        plant.publish("Long", {"id": np.arange(count)})
        all_kept(len(show(client, "SELECT * FROM Long", count=count)["rows"]), count)


@case("Cells of a window", far=2, costly=ALL)
def window_cells(count):
    sql, rows = f"SELECT {', '.join(f'id AS c{at}' for at in range(100))} FROM Long", -(-count // 100)
    with with_table("Long") as plant, page() as client:
        plant.publish("Long", {"id": np.arange(rows)})
        all_kept(100 * len(show(client, sql, count=rows)["rows"]), count)


@case("A text in a page's cell", far=1000)
def cell_text(size):
    with with_table("Ids") as plant, page() as client:
        plant.publish("Ids", [[1]])
        [[_, cell]] = show(client, "SELECT $text FROM Ids LIMIT 1", params={"text": "x" * size})["rows"]
        all_kept(len(cell if isinstance(cell, str) else cell[0]), size)


@case("A page's message to the gateway", far=8, says="the socket was closed")
def page_message(size):
    with with_table("Empty"), page() as client:
        try:
            client.socket.send('{"do": "ack", "id": 1}'.ljust(size))
            show(client, "SELECT * FROM Empty")
        except ConnectionClosed:
            # The gateway hangs up on seeing the length, so its code may be lost.
            raise Past("the socket was closed") from None
