"""Snapshots, writes, actors and metrics, on a node with no users."""

import io
import json
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.gateway.clients import error_of, exact
from tests.helpers import cli, status_of, wait_for

FIELDS = "id long, price decimal(4), wide decimal(38, 10), x double, at timestamp, note string, raw blob"
ROW = """{"id": 9223372036854775807, "price": 99999999999999.9999, "wide": 1234567890123456789012345678.0123456789,
"x": 0.1, "at": "2024-03-01T14:30:00.123456789Z", "note": "=1+1 <b>\\n\\"é", "raw": "AP8=",
"levels": [{"size": -9007199254740993, "raw": "AA=="}]}"""


@pytest.fixture
def quotes(plant):
    plant.create_table("Quotes", "symbol string, bid double", key="symbol")
    plant.publish("Quotes", [("A", 1.5), ("B", 2.5), ("007", 3.5)])


def symbols(http, **params):
    return sorted(row["symbol"] for row in http.get("/tables/Quotes/tuples", params=params).json()["data"])


def test_every_digit_goes_in_and_comes_out(plant, http):
    plant.create_table("T", FIELDS + ", levels list(tuple(size long, raw blob))", key="id")
    assert http.post("/tables/T/tuples", content=f"[{ROW}]").json() == {"rows_stored": 1}
    [stored] = plant.query("SELECT * FROM T").to_dicts()
    assert (stored["price"], stored["at"], stored["x"]) == (Decimal("99999999999999.9999"), 1709303400123456789, 0.1)
    assert (stored["raw"], stored["levels"]) == (b"\0\xff", [{"size": -9007199254740993, "raw": b"\0"}])
    snapshot = exact(http.get("/tables/T/tuples").text)
    assert snapshot["data"] == [exact(ROW)] and snapshot["schema"]["wide"] == "decimal(38, 10)"

    [quoted] = http.get("/tables/T/tuples?quote_numbers=true").json()["data"]
    assert (quoted["id"], quoted["price"], quoted["x"]) == ("9223372036854775807", "99999999999999.9999", 0.1)
    http.post("/tables/T/tuples", json=[quoted | {"id": 1, "at": stored["at"], "x": "-Infinity"}]).raise_for_status()
    assert plant.query("SELECT * FROM T WHERE id = 1").to_dicts() == [stored | {"id": 1, "x": float("-inf")}]

    as_csv = http.get("/tables/T/tuples", headers={"Accept": "application/json;q=0.5, text/csv"})
    assert as_csv.text == cli("query", "SELECT * FROM T", "--format", "csv", url=plant.url).stdout
    assert "'=1+1" in as_csv.text and "'=" not in http.get("/tables/T/tuples?format=csv&guard_formulas=false").text


def test_a_snapshot_of_many_pages_in_each_format(plant, http, tmp_path):
    plant.create_table("T", "id long, name string", key="id")
    plant.publish("T", {"id": range(40_000), "name": [f"n{each}" for each in range(40_000)]})
    result = plant.query(sql := "SELECT * FROM T ORDER BY id DESC")
    got = {
        each: http.get("/tables/T/tuples", params={"query": sql, "format": each}) for each in ("json", "csv", "arrow")
    }
    assert got["json"].json()["data"] == result.to_dicts()
    assert pa.ipc.open_stream(io.BytesIO(got["arrow"].content)).read_all() == result.to_arrow()
    (tmp_path / "t.csv").write_bytes(got["csv"].content)
    assert duckdb.read_csv(str(tmp_path / "t.csv")).to_arrow_table().to_pylist() == result.to_dicts()
    assert got["csv"].headers["Tickplant-Position"] == result.position
    empty = http.get("/tables/T/tuples", params={"query": "SELECT * FROM T WHERE id < 0", "format": "arrow"})
    assert pa.ipc.open_stream(empty.content).read_all() == result.to_arrow().slice(0, 0)


def test_parameters_are_data(http, quotes):
    assert symbols(http, query="SELECT * FROM Quotes WHERE symbol = $s AND bid > $b", **{"$s": "007", "$b": 2}) == [
        "007"
    ]
    assert symbols(http, query="SELECT * FROM Quotes WHERE symbol = $s", **{"$s": "A' OR '1'='1"}) == []
    assert symbols(http, query="SELECT * FROM Quotes WHERE symbol IN $s", **{"$s": ["A", "B"]}) == ["A", "B"]


def test_tables_are_listed_and_described(plant, http, quotes):
    plant.create_stream("Trades", "at timestamp", time="at")
    listed = {each["name"]: each for each in http.get("/tables").json()}
    assert [name for name, each in listed.items() if not each["system"]] == ["Quotes", "Trades"]
    assert (listed["Quotes"]["schema"], listed["Quotes"]["key"]) == ({"symbol": "string", "bid": "double"}, ["symbol"])
    for name in ("Quotes", "Trades", "LVActors"):
        assert http.get(f"/tables/{name}").json() == listed[name]


def test_deleting(http, quotes):
    assert http.request("DELETE", "/tables/Quotes/tuples", json=[{"symbol": "A"}]).json() == {"rows_deleted": 1}
    by_query = {"query": "SELECT * FROM Quotes WHERE bid > $b", "$b": 3}
    assert http.delete("/tables/Quotes/tuples", params=by_query).json() == {"rows_deleted": 1}
    assert "one way" in error_of(http.delete("/tables/Quotes/tuples"), 400)["message"]
    assert symbols(http) == ["B"]


def test_mistakes_are_json_with_a_status_and_a_remedy(plant, http, quotes):
    plant.create_table("Best", query="SELECT max(bid) AS bid FROM Quotes")
    plant.create_stream("Trades", "raw blob")
    for request, body, status, said in [
        ("GET /tables/Quote", None, 404, "did you mean 'Quotes'"),
        ("GET /tables/Quote/tuples", None, 404, "did you mean 'Quotes'"),
        ("GET /tables/Quote/tuples/live", None, 404, "did you mean 'Quotes'"),
        ("GET /tables/Quotes/tuples?query=SELECT bdi FROM Quotes", None, 400, "did you mean 'bid'"),
        ("GET /tables/Quotes/tuples/live?query=SELECT bdi FROM Quotes", None, 400, "did you mean 'bid'"),
        ("GET /tables/Quotes/tuples?qeury=SELECT 1", None, 400, "did you mean 'query'"),
        ("GET /tables/Quotes/tuples?format=xml", None, 400, "json or csv or arrow"),
        ("GET /nothing", None, 404, "openapi.json"),
        ("PUT /tables", None, 405, "not allowed"),
        ("POST /tables/Quotes/tuples", "[{", 400, "not JSON"),
        ("POST /tables/Quotes/tuples", "[" * 100_000, 400, "not JSON"),
        ("POST /tables/Quotes/tuples", b'["\xff"]', 400, "not JSON"),
        ("POST /tables/Quotes/tuples", '{"symbol": "A"}', 400, "list of rows"),
        ("POST /tables/Quotes/tuples", '[{"symbol": "A", "bid": 1e999}]', 400, "out of range"),
        ("POST /tables/Quotes/tuples", '[{"symbol": "A", "bid": 1e99999999999999999999}]', 400, "out of range"),
        ("POST /tables/Quotes/tuples", '[{"symbol": "\\ud800"}]', 400, "row 0"),
        ("POST /tables/Quotes/tuples", '[{"\\ud800": 1}]', 400, "row 0"),
        ("POST /tables/Quotes/tuples", (b" " * (1 << 20) for _ in range(17)), 413, "16 MiB"),
        ("POST /tables/Trades/tuples", '[{"raw": "é"}]', 400, "base64"),
        ("POST /tables/Best/tuples", "[]", 400, "only be queried"),
        ("POST /tables/LVActors/tuples", "[]", 400, "system table"),
        ("DELETE /tables/Trades/tuples", "[]", 400, "no key"),
        ("DELETE /tables/Quotes/tuples?query=SELECT * FROM Best", None, 400, "must be on Quotes"),
        ("POST /actors/table/Quote/stop", None, 404, "did you mean 'table/Quotes'"),
        ("POST /actors/table/Quotes/stpo", None, 404, "did you mean 'stop'"),
        ("POST /actors/gateway/http/stop", None, 409, "tickplant stop"),
    ]:
        assert said in error_of(http.request(*request.split(" ", 1), content=body), status)["message"], request
    error_of(http.get("/tables/Quotes/tuples", headers={"Accept": "image/png"}), 406)
    assert symbols(http) == ["007", "A", "B"]


@pytest.mark.parametrize(("good", "stored"), [(3, 0), (65_537, 65_536)])
def test_a_bad_row_says_how_many_were_stored(plant, http, good, stored):
    plant.create_stream("S", "n int")
    error = error_of(http.post("/tables/S/tuples", content=json.dumps([{"n": 1}] * good + [{"n": "x"}])), 400)
    assert (error["kind"], error["row"], error["rows_stored"], len(plant.read("S"))) == ("row", good, stored, stored)


def test_actors_are_listed_and_controlled(plant, http, quotes):
    assert [row["name"] for row in http.get("/actors").json()] == [row["name"] for row in plant.status()]
    states = {"suspend": "suspended", "resume": "running", "stop": "stopped", "start": "running", "restart": "running"}
    for action, state in states.items():
        assert http.post(f"/actors/table/Quotes/{action}").json()["state"] == state
        assert status_of(plant, "table/Quotes")["state"] == state
    pid = http.get("/actors/gateway/http").json()["pid"]
    assert http.post("/actors/gateway/http/restart").status_code == 202
    wait_for(lambda: (row := status_of(plant, "gateway/http"))["state"] == "running" and row["pid"] != pid)


def test_alert_rules(plant, http, quotes):
    rule = {"query": "SELECT * FROM Quotes WHERE bid > 100", "message": "$symbol is high", "quiet_for": 0.5}
    created = http.put("/alerts/High", json=rule)
    assert created.status_code == 201 and created.json() | rule == created.json() == http.get("/alerts/High").json()
    assert http.put("/alerts/High", json=created.json() | {"severity": 5}).status_code == 200
    plant.publish("Quotes", [("A", 101.0)])
    raised = wait_for(lambda: http.get("/tables/LVAlerts/tuples").json()["data"])
    assert [(each["Message"], each["Severity"]) for each in raised] == [("A is high", 5)]
    xml = """<alert-rule name="Bid é" severity="1">
        <alert-query-config table="Quotes"><predicate>bid &lt; 0</predicate></alert-query-config></alert-rule>"""
    low = http.put("/alerts/Low", content=xml, headers={"Content-Type": "application/xml"}).json()
    assert (low["title"], low["severity"], low["query"]) == ("Bid é", 1, "SELECT * FROM Quotes WHERE bid < 0")
    assert "did you mean 'severity'" in error_of(http.put("/alerts/Low", json=rule | {"severty": 1}), 400)["message"]
    assert http.delete("/alerts/High").status_code == 204
    assert [each["name"] for each in http.get("/alerts").json()] == ["Low"]
    error_of(http.delete("/alerts/High"), 404)


def test_health_and_metrics(plant, http, quotes):
    for path in ("/healthz", "/readyz"):
        assert http.get(path).json() == http.get(plant.http_url + path).json() == {"ok": True}
    families = text_string_to_metric_families(http.get(plant.http_url + "/metrics").text)
    values = {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}
    assert values["tickplant_rows_taken_total", "stream", "Quotes"] == values["tickplant_rows", "table", "Quotes"] == 3
    assert values["tickplant_fsync_seconds_total", "stream", "Quotes"] > 0
    assert values["tickplant_lag_rows", "table", "Quotes"] == 0
    assert values["tickplant_actor_restarts_total", "table/Quotes"] == 0
    assert values["tickplant_actor_up", "table/Quotes"] == 1


def test_a_parameter_without_a_query_does_not_give_the_whole_table(http, quotes):
    for route in ("tuples", "tuples/live"):
        with http.stream("GET", f"/tables/Quotes/{route}", params={"$symbol": "A"}) as response:
            assert response.status_code == 400 and b"give a query" in response.read()


def test_a_number_in_a_rule_is_never_rounded(plant, http, quotes):
    plant.create_table("Marks", "id int, price decimal(10)", key="id")
    rule = """{"query": "SELECT * FROM Quotes WHERE bid > 100",
        "actions": [{"publish": "Marks", "row": {"id": 1, "price": %s}}]}"""
    price = "12345678.0123456789"
    assert "would be rounded" in error_of(http.put("/alerts/Mark", content=rule % price), 400)["message"]
    assert http.put("/alerts/Mark", content=rule % f'"{price}"').status_code == 201
    plant.publish("Quotes", [("A", 101.0)])
    assert wait_for(lambda: plant.query("SELECT price FROM Marks").to_dicts()) == [{"price": Decimal(price)}]


def test_a_webhook_is_not_replaced_by_its_mask(http, quotes):
    rule = {"query": "SELECT * FROM Quotes WHERE bid > 100", "actions": [{"webhook": "http://127.0.0.1:1/***"}]}
    assert "only stands for a secret" in error_of(http.put("/alerts/Hook", json=rule), 400)["message"]
