"""The page's socket, with no browser."""

import asyncio
import hashlib
import json
import random
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

import tickplant
from tests.helpers import ROOT, kill_and_await_successor, wait_for
from tests.page.rig import ADMIN_TOKEN, READER_TOKEN, WHOLE, client_of
from tickplant.actors.gateway.page import results
from tickplant.actors.gateway.page.websocket import MAX_QUERIES
from tickplant.actors.gateway.page.window import MAX_TEXT


def close_code(client):
    with pytest.raises(ConnectionClosed) as closed:
        client.take()
    return closed.value.rcvd.code


def test_a_window_onto_a_large_changing_table_matches_a_model(plant):
    draw = random.Random(1)
    model = {key: draw.randrange(10**6) for key in range(120_000)}
    plant.create_table("Big", "id long, size long", key="id")
    plant.publish("Big", {"id": list(model), "size": list(model.values())})
    with client_of(plant) as client:
        client.open("SELECT * FROM Big")
        assert client.take()["total"] == len(model)
        for start, descends in [(0, True), (60_000, True), (100_000, False), (43_650, False)]:
            client.send("move", id=1, sort=[["size", descends]], start=start, count=100)
            changed = {draw.randrange(130_000): draw.randrange(10**6) for _ in range(20_000)}
            gone = set(draw.sample(sorted(model), 3000))
            plant.publish("Big", list(changed.items()))
            plant.delete("Big", [(key,) for key in gone])
            if start == 100_000:
                kill_and_await_successor(plant, "table/Big")
            model = {key: size for key, size in (model | changed).items() if key not in gone}
            ranked = sorted(model.items(), key=lambda row: (-row[1] if descends else row[1], row[0]))
            client.await_rows([list(map(str, row)) for row in ranked[start : start + 100]])


def test_a_page_that_does_not_acknowledge_gets_nothing_and_then_the_net_change(plant):
    plant.create_table("Quotes", "symbol string, bid long", key="symbol")
    plant.publish("Quotes", [("A", 0), ("B", 0)])
    with client_of(plant) as frozen, client_of(plant) as lively:
        for each in (frozen, lively):
            each.open("SELECT * FROM Quotes")
        frozen.take(acknowledge=False)
        for bid in range(1, 6):
            plant.publish("Quotes", [("B", bid)])
            lively.await_rows([["A", "0"], ["B", str(bid)]])
        frozen.send("ping")
        assert frozen.take() == {"kind": "pong"}
        frozen.send("ack", id=1)
        assert [cells for _, *cells in frozen.take()["rows"]] == [["B", "5"]]
        readers = "SELECT * FROM LVSessionQueries WHERE Query = 'SELECT * FROM Quotes'"
        assert len(plant.query(readers)) == 1
    wait_for(lambda: not len(plant.query(readers)))


def test_a_long_text_is_cut_and_columns_that_are_not_wanted_are_left_out(plant):
    plant.create_table("Notes", "text string, data blob, levels list(long)")
    plant.publish("Notes", [("x" * 3_000_000, b"\0\1", [2**63 - 1, None])])
    with client_of(plant) as client:
        client.open("SELECT * FROM Notes")
        client.await_rows([[["x" * MAX_TEXT, 3_000_000], "AAE=", "[9223372036854775807, null]"]])
        client.open("SELECT * FROM Notes", 2, columns=["data"])
        client.await_rows([[None, "AAE=", None]])
        client.open("SELECT * FROM Notes", 3, columns=["absent"])
        client.await_rows([[None, None, None]])


def test_every_query_is_checked_against_the_users_rights(plant):
    for name in ("Open", "Secret"):
        plant.create_table(name, "id long", key="id")
    with client_of(plant) as admin, client_of(plant, READER_TOKEN) as reader:
        # The gateway now holds the very result that the reader asks for.
        admin.open("SELECT * FROM Secret")
        assert admin.take()["kind"] == "rows"
        for id, source in enumerate(["Secret", "Open JOIN Secret USING (id)", "Secre", "LVTables"]):
            reader.open(f"SELECT * FROM {source}", id)
            assert "lacks the right to read" in reader.take()["message"]
        reader.open("SELECT * FROM Open", 9)
        assert reader.take()["kind"] == "rows"


def test_the_socket_needs_a_login_and_the_pages_own_origin(plant):
    with client_of(plant, token=None) as stranger:
        assert close_code(stranger) == 4401
    with pytest.raises(InvalidStatus), client_of(plant, origin="http://other.example"):
        pass


def test_a_socket_has_only_so_many_queries(plant):
    plant.create_table("Open", "id long", key="id")
    with client_of(plant) as client:
        for id in range(MAX_QUERIES + 1):
            client.open("SELECT * FROM Open", id)
        kinds = {each["id"]: each["kind"] for each in map(client.take, [False] * (MAX_QUERIES + 1))}
        assert kinds == dict.fromkeys(range(MAX_QUERIES), "rows") | {MAX_QUERIES: "error"}
        client.send("close", id=0)
        client.open("SELECT * FROM Open", 99)
        assert client.take()["kind"] == "rows"


OPEN = {"do": "open", "id": 1, "sql": "SELECT * FROM LVTables", "params": {}} | WHOLE
BAD = {
    "text": "hello",
    "bytes": b"\xff",
    "nested": "[" * 100_000,
    "start": json.dumps(OPEN | {"start": -1}),
    "sort": json.dumps(OPEN | {"sort": [[{}, True]]}),
    "params": json.dumps(OPEN | {"params": {"a": []}}),
}


@pytest.mark.parametrize("name", BAD)
def test_a_message_that_the_page_would_not_send_closes_the_socket(plant, name):
    with client_of(plant) as client:
        client.socket.send(BAD[name])
        assert close_code(client) == 4400


def test_a_result_that_does_not_fit_is_refused(plant, monkeypatch):
    monkeypatch.setattr(results, "MAX_CELLS", 150_000)
    plant.create_table("Big", "id long", key="id")
    plant.publish("Big", {"id": list(range(100_000))})

    async def refusal():
        async with await tickplant.connect_async(plant.url, token=ADMIN_TOKEN) as connected:
            stirred = asyncio.Event()
            viewer = type("Viewer", (), {"sort": (), "stir": lambda _: stirred.set()})()
            with results.Results(connected).viewed(plant._route("SELECT * FROM Big"), {}, viewer) as result:
                await result.task
                return str(result.error), len(result), stirred.is_set()

    # Playwright's event loop may be running in this thread.
    with ThreadPoolExecutor(1) as thread:
        message, rows_held, was_told = thread.submit(asyncio.run, refusal()).result()
    assert "at most 150,000 cells" in message and rows_held == 0 and was_told


def test_the_libraries_are_served_as_they_were_published(plant):
    sums = (ROOT / "actors/gateway/page/static/vendor/SHA256SUMS").read_text().splitlines()
    assert len(sums) == 6
    for digest, name in map(str.split, sums):
        served = httpx.get(f"{plant.http_url}/static/vendor/{name}", trust_env=False)
        assert hashlib.sha256(served.content).hexdigest() == digest
    assert httpx.get(f"{plant.http_url}/static/%2e%2e/files.py", trust_env=False).status_code == 404
    assert "unsafe" not in httpx.get(plant.http_url, trust_env=False).headers["Content-Security-Policy"]
