"""Three nodes that can all reach each other behave as one."""

import json
import os
import urllib.request

import pytest

import tickplant
from tests.helpers import status_of, wait_for
from tests.nodes.rig import Nodes, rows

CONF = """
streams.Trades { fields = ["symbol string", "size long"] }
tables.Quotes { node = b, fields = ["symbol string", "bid long"], key = [symbol] }
tables.Volume { node = b, query = "SELECT symbol, sum(size) AS size FROM Trades GROUP BY symbol" }
tables.Both { node = c, query = "SELECT v.symbol, size, bid FROM Volume v JOIN Quotes q ON v.symbol = q.symbol" }
alerts.Large { node = c, query = "SELECT * FROM Trades WHERE size > 100" }
feeds.Bids { stream = Quotes, user = symbol }
"""


class Whereabouts(tickplant.Actor):
    def pid(self):
        return os.getpid()


@pytest.fixture(scope="module")
def plants(tmp_path_factory):
    with Nodes(tmp_path_factory.mktemp("nodes"), "abc", CONF) as nodes:
        yield nodes.start_all(c=["--http-port", "0"])


def test_each_node_runs_its_share_and_shows_the_whole(plants):
    expected = {"stream/Trades": "a", "stream/LVAlerts": "a", "stream/Quotes": "b", "table/Quotes": "b"}
    expected |= {"table/Volume": "b", "feed/Bids": "b", "table/Both": "c", "alert/Large": "c", "node/b": "b"}
    for plant in plants:
        wait_for(lambda: {row["state"] for row in plant.status()} == {"running"})  # noqa: B023
        shown = {row["name"]: row for row in plant.status()}
        assert {name: shown[name]["node"] for name in expected} == expected
        assert [row["error"] for row in shown.values() if row["kind"] == "node"] == [None] * 3
        assert [name for name, row in shown.items() if row["restarts"]] == []
    assert status_of(plants[0], "gateway/http@c")["pid"] == status_of(plants[2], "gateway/http")["pid"]


def test_any_node_reaches_every_stream_and_table(plants):
    a, b, c = plants
    c.publish("Trades", [("A", 1), ("A", 200)])
    a.publish("Quotes", [("A", 7)])
    for plant in plants:
        assert rows(plant, "SELECT * FROM Both") == [("A", 201, 7)]
        assert rows(plant, "SELECT count() FROM Trades t JOIN Quotes q ON t.symbol = q.symbol") == [(2,)]
        assert len(plant.read("Trades")) == 2 and plant.describe("Volume")["key"] == ["symbol"]
    assert status_of(c, "table/Volume")["lag"] == 0
    assert wait_for(lambda: rows(b, "SELECT AlertRuleName FROM LVAlerts")) == [("Large",)]
    with urllib.request.urlopen(f"{c.http_url}/lv/api/v1/tables/Volume/tuples") as response:
        assert json.load(response)["data"] == [{"symbol": "A", "size": 201}]
    with c.replay_session("A") as session:
        session.subscribe("Bids")
        assert session.get_sequence_id("Bids") == 0


def test_system_tables_show_every_node(plants):
    a, b, _ = plants
    [(node, pid, memory)] = rows(a, "SELECT Node, PID, MBMemoryUsed FROM LVActors WHERE Name = 'table/Volume'")
    assert (node, pid) == ("b", status_of(b, "table/Volume")["pid"]) and memory > 1
    assert rows(a, "SELECT StatusENUM FROM LVTables WHERE Name = 'Both'") == [("running",)]
    wait_for(lambda: rows(a, "SELECT IsStale FROM LiveViewStatistics WHERE TableName = 'Both'") == [(False,)])
    wait_for(lambda: rows(a, "SELECT Type FROM LVSessions WHERE SID = 'table/Both'") == [("actor",)])
    assert rows(b, "SELECT Name, Status FROM LVAlertRulesStatus") == [("Large", "running")]


def test_what_is_made_at_run_time_is_known_everywhere_at_once(plants):
    a, b, c = plants
    c.create_stream("Fills", "n int", node="b")
    a.create_table("Sum", query="SELECT sum(n) AS total FROM Fills", node="c")
    b.create_table("Twice", query="SELECT total * 2 AS n FROM Sum")
    a.create_stream("Fills", "n int")
    assert [status_of(c, each)["node"] for each in ("stream/Fills", "table/Sum", "table/Twice")] == ["b", "c", "a"]
    a.publish("Fills", [(2,)])
    c.alter_stream("Fills", add=["venue string"])
    a.publish("Fills", [(3, "X")])
    assert rows(b, "SELECT * FROM Twice") == [(10,)] and len(a.describe("Fills")["fields"]) == 2
    with pytest.raises(tickplant.DefinitionError, match="stream/Fills is on the node b"):
        a.create_stream("Fills", "n int, venue string", node="a")
    with pytest.raises(tickplant.NotFoundError, match="no node 'd'"):
        a.create_stream("Other", "n int", node="d")
    with pytest.raises(tickplant.DefinitionError, match="the table Sum needs Fills"):
        a.drop("Fills")
    with pytest.raises(tickplant.DefinitionError, match=r"tickplant\.conf defines table/Both"):
        a.drop("Both")
    for name in ("Twice", "Sum", "Fills"):
        b.drop(name)
    for plant in plants:
        with pytest.raises(tickplant.NotFoundError):
            plant.describe("Fills")


def test_actors_are_spawned_and_controlled_from_any_node(plants):
    a, b, c = plants
    ref = a.spawn(Whereabouts, "far", node="b")
    row = status_of(c, "actor/far")
    assert (row["node"], row["pid"]) == ("b", ref.proxy().pid().get())
    c.restart_actor("far")
    assert c.lookup("far").proxy().pid().get() == status_of(b, "actor/far")["pid"] != row["pid"]
    assert ref.stop() and not ref.is_alive()
    c.drop("actor/far")
    a.suspend_actor("Volume")
    assert status_of(b, "table/Volume")["state"] == "suspended"
    c.resume_actor("table/Volume")
    with pytest.raises(tickplant.DefinitionError, match="could be stream/Quotes or table/Quotes"):
        a.stop_actor("Quotes")
    with pytest.raises(tickplant.NotFoundError):
        a.lookup("far")


def test_a_replication_is_run_and_verified_through_another_node(plants):
    a, b, _ = plants
    a.create_stream("Source", "n long", node="b")
    a.publish("Source", [(1,), (2,)])
    name = b.replicate(source_stream="Source", target_stream="Copy", node="c")
    assert a.verify(name).rows == 2
    assert [(each["name"], each["state"]) for each in a.replications()] == [(name, "running")]
    assert status_of(a, name)["node"] == "c"
    a.drop(name)
