"""Another site's page gets nothing. The other sites here are only words in headers."""

import asyncio

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.gateway.clients import error_of
from tickplant.actors.gateway import guard


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Host": "127.0.0.1.other.example", "Origin": "http://127.0.0.1.other.example"},
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
        {"Sec-Fetch-Site": "same-site"},
    ],
    ids=str,
)
def test_another_site_can_neither_read_nor_write(plant, http, headers):
    plant.create_stream("S", "n int")
    for method in ("GET", "POST", "OPTIONS"):
        response = http.request(method, "/tables/S/tuples", headers=headers, content='[{"n": 1}]')
        assert error_of(response, 403) and "access-control-allow-origin" not in response.headers
    assert len(plant.read("S")) == 0


def test_its_own_page_and_a_link_to_it_are_let_in(plant, http):
    response = http.get("/me", headers={"Origin": plant.http_url, "Sec-Fetch-Site": "same-origin"})
    assert response.status_code == 200 and response.headers["X-Content-Type-Options"] == "nosniff"
    assert "default-src 'none'" in response.headers["Content-Security-Policy"]
    for host in ("localhost:11080", "[::1]:11080"):
        assert http.get("/me", headers={"Host": host}).status_code == 200
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert http.get(plant.http_url, headers=link).status_code == 200


def test_a_client_past_the_limit_is_told_to_try_later(monkeypatch):
    monkeypatch.setattr(guard, "MAX_CLIENTS", 2)

    async def run():
        sent, done = [], asyncio.Event()
        app = guard.Guard(lambda *_: done.wait(), [], [])

        async def send(message):
            sent.append(message.get("status"))
            done.set()

        def request():
            return app({"type": "http", "method": "GET", "path": "/", "headers": []}, None, send)

        await asyncio.gather(request(), request(), request())
        await request()
        return sent

    assert asyncio.run(run()) == [503, None]


def test_another_site_cannot_open_the_socket(plant):
    address = plant.http_url.replace("http", "ws") + "/socket"
    with pytest.raises(InvalidStatus, match="403"):
        connect(address, origin="https://other.example", proxy=None)
    with connect(address, origin=plant.http_url, proxy=None) as socket:
        assert socket.ping().wait(30)
