"""The page's socket is bounded and counted for all pages together, and ends with its login."""

import re
import socket
import threading
import time
from contextlib import contextmanager

import httpx
import pytest
import uvicorn
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.helpers import wait_for
from tests.page.rig import ADMIN_TOKEN, Client, client_of
from tickplant.actors.gateway import logins
from tickplant.actors.gateway.app import build_app
from tickplant.actors.gateway.caller import Services
from tickplant.actors.gateway.page import results
from tickplant.client.aio import AsyncPlant
from tickplant.project.access import ANYONE, Access, User


@contextmanager
def client_of_this_process(plant):
    keeper = logins.Logins(Access({"ann": (ann := User("ann", ANYONE.rights))}), b"key", 1)
    connected = AsyncPlant(plant)
    app = build_app(Services(connected, keeper, None, results.Results(connected)), [], [])
    cookie = {"Cookie": f"{keeper.cookie_name}={keeper.cookie_for(ann)}"}
    server = uvicorn.Server(uvicorn.Config(app, ws="websockets-sansio", lifespan="off", log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"ws://127.0.0.1:{listener.getsockname()[1]}/socket"
        (thread := threading.Thread(target=server.run, args=[[listener]], daemon=True)).start()
        try:
            with connect(url, additional_headers=cookie, proxy=None) as opened:
                yield Client(opened)
        finally:
            server.should_exit = True
            thread.join(30)


def answer_to(client, id, count=100):
    client.open("SELECT * FROM Ids", id, count=count)
    return client.take(acknowledge=False)


@pytest.fixture
def ids(plant):
    plant.create_table("Ids", "id long", key="id")
    plant.publish("Ids", {"id": list(range(3000))})


def test_windows_are_bounded_for_all_pages_together(plant, ids, monkeypatch):
    monkeypatch.setattr(results, "MAX_HELD_BYTES", 1_000_000)
    monkeypatch.setattr(results, "MAX_SUBSCRIPTIONS", 2)
    with client_of_this_process(plant) as client:
        assert len(answer_to(client, 1, 3000)["rows"]) == 3000
        assert "as much as it may" in (refusal := answer_to(client, 2, 3000))["message"] and refusal["may_pass"]
        assert len(answer_to(client, 3)["rows"]) == 100
        assert "2 queries open" in answer_to(client, 4)["message"]
        client.send("close", id=1)
        assert len(answer_to(client, 5, 3000)["rows"]) == 3000


def test_no_query_opens_once_the_cookie_has_expired(plant, ids, monkeypatch):
    with client_of_this_process(plant) as client:
        assert answer_to(client, 1)["kind"] == "rows"
        monkeypatch.setattr(logins, "time", lambda: time.time() + logins.COOKIE_SECONDS + 1)
        with pytest.raises(ConnectionClosed) as closed:
            answer_to(client, 2)
    assert closed.value.rcvd.code == 4401


def test_what_pages_hold_is_in_the_metrics(plant, ids):
    def gauges():
        text = http.get(f"{plant.http_url}/metrics").text
        return {name: float(value) for name, value in re.findall(r"\ntickplant_http_page_(\w+) (.*)", text)}

    with httpx.Client(headers={"Authorization": f"Bearer {ADMIN_TOKEN}"}, trust_env=False, timeout=30) as http:
        wait_for(lambda: not any(gauges().values()))
        with client_of(plant) as client:
            for id in (1, 2):
                client.open("SELECT * FROM Ids", id)
                client.take()
            assert (held := gauges()).pop("window_bytes") > 20_000
            assert held == {"queries": 1, "cells": 6000, "windows": 2}
        wait_for(lambda: not any(gauges().values()))
