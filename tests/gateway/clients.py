"""HTTP clients as a user would write them."""

import json
import socket
from contextlib import contextmanager
from decimal import Decimal
from urllib.parse import urlencode, urlsplit

import httpx

BASE = "/lv/api/v1"


def client_of(url, **options):
    # Loading the system's certificates takes longer than most of these tests.
    return httpx.Client(base_url=url + BASE, timeout=30, trust_env=False, **{"verify": False} | options)


def exact(text):
    return json.loads(text, parse_float=Decimal)


def error_of(response, status):
    assert (response.status_code, response.headers["content-type"]) == (status, "application/json"), response.text
    error = response.json()["error"]
    assert error["status"] == status
    return error


class Watcher:
    """Keeps a live query's result, and insists that each event makes sense."""

    def __init__(self, lines):
        self._lines = lines
        self.rows, self.kinds, self.rows_received = {}, [], 0

    def next(self):
        kind = next(line for line in self._lines if line and not line.startswith(":")).removeprefix("event: ")
        data = exact(next(self._lines).removeprefix("data: "))
        self.kinds.append(kind)
        if kind == "begin_snapshot":
            self.rows = {}
        for key, row in zip(data.get("keys", ()), data.get("data", ()), strict=True):
            assert (key in self.rows) == (kind != "add")
            self.rows_received += 1
            self.rows.pop(key) if kind == "remove" else self.rows.update({key: row})
        return kind, data

    def step(self):
        """To the end of a snapshot or a change."""
        while "position" not in (data := self.next()[1]):
            assert "error" not in data
        return data

    def until(self, rows):
        self.step()
        while len(self.rows) != len(rows) or sorted(self.rows.values(), key=str) != sorted(rows, key=str):
            self.step()


@contextmanager
def watching(http, sql, **params):
    with http.stream("GET", "/tables/any/tuples/live", params={"query": sql} | params) as response:
        assert response.status_code == 200, response.read()
        assert response.headers["content-type"].startswith("text/event-stream")
        yield Watcher(response.iter_lines())


@contextmanager
def watching_through_a_small_window(url, sql):
    """Little can be on its way to it, so that it holds the gateway up soon after it stops reading."""
    with socket.socket() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 32 << 10)
        connection.settimeout(30)
        connection.connect((urlsplit(url).hostname, urlsplit(url).port))
        connection.sendall(f"GET {BASE}/tables/any/tuples/live?{urlencode({'query': sql})} HTTP/1.0\r\n\r\n".encode())
        with connection.makefile(encoding="utf-8") as text:
            lines = (line.rstrip("\n") for line in text)
            assert " 200 " in next(iter(list(iter(lines.__next__, ""))))
            yield Watcher(lines)
