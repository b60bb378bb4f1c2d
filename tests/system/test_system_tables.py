import os
import random
import signal
import socket

import psutil
import pytest

import tickplant
from tests.helpers import ROOT, kill_and_await_successor, status_of, wait_for
from tickplant.actors.system.rows import Rates
from tickplant.project.system_tables import SYSTEM_TABLES

ME = f"{socket.gethostname()}:{os.getpid()}"


class Idle(tickplant.Actor):
    pass


@pytest.fixture
def quotes(plant):
    plant.create_table("Quotes", ["symbol string", "bid double"], key="symbol", description="Best bids")
    return plant


def rows(plant, sql, **params):
    return plant.query(sql, params).to_dicts()


def statistics(plant, name="Quotes"):
    return {row["Kind"]: row for row in rows(plant, "SELECT * FROM LiveViewStatistics WHERE TableName = $n", n=name)}


def until(live, condition):
    def check():
        live.next(timeout=0.1)
        return condition(live.to_dicts())

    wait_for(check)


def test_every_column_can_be_named_and_is_documented(quotes):
    page = (ROOT / "docs/system-tables.md").read_text()
    quotes.create_alert("daily", cron="0 0 * * *")
    for name, table in SYSTEM_TABLES.items():
        columns = [field.split()[0] for field in table.fields]
        quotes.publish("Quotes", [("A", 1.0)])
        assert list(rows(quotes, f"SELECT {', '.join(columns)} FROM {name}")[0]) == columns
        assert [each for each in columns if f"`{each}`" not in page] == []


def test_tables_are_listed_as_they_come_and_go(quotes):
    assert not [row for row in quotes.status() if row["name"].startswith("table/L")]
    listed = {row["Name"]: row for row in rows(quotes, "SELECT * FROM LVTables")}
    assert {name for name, row in listed.items() if row["IsSystemTable"]} == set(SYSTEM_TABLES)
    expected = {"Description": "Best bids", "Capabilities": "SNAPSHOT,LIVE,PUBLISH,DELETE", "StatusENUM": "running"}
    assert expected.items() <= listed["Quotes"].items()
    with quotes.live("SELECT Name, Kind, isEnabled FROM LVTables WHERE NOT IsSystemTable AND Name != 'Quotes'") as live:
        quotes.create_stream("Trades", ["price double"])
        until(live, lambda found: found == [{"Name": "Trades", "Kind": "stream", "isEnabled": True}])
        quotes.stop_actor("stream/Trades")
        assert rows(quotes, "SELECT Name FROM LVTables WHERE NOT isEnabled") == [{"Name": "Trades"}]
        quotes.drop("Trades")
        until(live, lambda found: found == [])


def test_a_snapshot_counts_every_acknowledged_row(quotes):
    quotes.create_table("High", query="SELECT * FROM Quotes WHERE bid > 0.5")
    chance, model, total = random.Random(4), {}, 0
    for publishes in range(1, 21):
        batch = [(f"S{chance.randrange(30_000)}", chance.random()) for _ in range(chance.randrange(1, 5000))]
        quotes.publish("Quotes", batch)
        model, total = model | dict(batch), total + len(batch)
        found = {(row["TableName"], row["Kind"]): row for row in rows(quotes, "SELECT * FROM LiveViewStatistics")}
        assert {key: row["RecordCount"] for key, row in found.items()} == {
            ("Quotes", "stream"): total,
            ("Quotes", "table"): len(model),
            ("High", "table"): sum(bid > 0.5 for bid in model.values()),
        }
        assert {row["TotalTuplesPublished"] for row in found.values()} == {total}
        assert found["Quotes", "stream"]["SyncCount"] >= publishes
    assert found["Quotes", "stream"]["SyncSeconds"] > 0
    assert found["Quotes", "table"]["MBMemoryUsed"] > 0


def test_a_writers_counts_grow(quotes):
    sql = "SELECT Publisher, SID, TotalPublished, LastPublishedSN, PublishedPerSecond FROM LVSessionPublishers"
    with quotes.live(sql) as live:
        with quotes.writer("Quotes", producer="feed") as writer:
            for batches in (1, 2):
                writer.write([("A", 1.0), ("B", 2.0)])
                writer.flush()
                until(live, lambda found, n=2 * batches: [row["TotalPublished"] for row in found] == [n])
            assert live.to_dicts()[0]["SID"] == ME

            def is_rising():
                writer.write([("A", 1.0)])
                writer.flush()
                live.next(timeout=0.1)
                return live.to_dicts()[0]["PublishedPerSecond"]

            assert wait_for(is_rising) > 0
        until(live, lambda found: [(row["Publisher"], row["SID"]) for row in found] == [("feed", None)])
        assert live.to_dicts()[0]["LastPublishedSN"] >= 3


def test_a_publisher_learns_where_to_resend_from_after_a_restart(tmp_path):
    with tickplant.start(data=tmp_path) as plant:
        plant.create_table("Quotes", ["symbol string"], key="symbol")
        plant.publish("Quotes", [{"symbol": "A", "PublisherID": "desk", "PublisherSN": n} for n in (40, 41)])
    with tickplant.start(data=tmp_path) as plant:
        sql = "SELECT Publisher, LastPublishedSN, LastPersistedSN, TotalPublished, IsStale FROM LVSessionPublishers"
        assert [tuple(row.values()) for row in rows(plant, sql)] == [("desk", 41, 41, 2, False)]


def test_queries_come_and_go_and_keep_their_parameters(quotes):
    sql, listing = "SELECT * FROM Quotes WHERE symbol = $s", "SELECT * FROM LVSessionQueries WHERE Query = $q"
    with quotes.live(listing, {"q": sql}) as watch:
        with quotes.live(sql, {"s": "hidden"}), quotes.live(sql, {"s": "hidden"}), quotes.live(sql, {"s": "other"}):
            found = rows(quotes, listing, q=sql)
            assert sorted(row["SharedBy"] for row in found) == [1, 2, 2]
            assert len({row["SharedID"] for row in found}) == 2
            assert {(row["SID"], row["TableName"], row["Type"]) for row in found} == {(ME, "Quotes", "live")}
            assert "hidden" not in repr(rows(quotes, "SELECT * FROM LVSessionQueries"))
            until(watch, lambda found: len(found) == 3)
        until(watch, lambda found: found == [])


def test_a_reader_that_takes_nothing_shows_its_lag(quotes):
    with quotes.follow("Quotes"), quotes.live("SELECT * FROM Quotes"):
        for bid in range(100):
            quotes.publish("Quotes", [("A", float(bid))])
            quotes.query("SELECT * FROM Quotes")
        found = rows(quotes, "SELECT * FROM LVSessionQueries WHERE TableName = 'Quotes' AND SID = $me", me=ME)
    assert sorted(row["Type"] for row in found if 0 < row["Lag"] < 100) == ["follow", "live"]


def test_a_client_is_one_session_and_polling_is_none(quotes):
    quotes.spawn(Idle, "idle").proxy().name.get()
    with quotes.live("SELECT * FROM LiveViewStatistics"), quotes.live("SELECT * FROM Quotes"):
        found = {row["SID"]: row for row in rows(quotes, "SELECT * FROM LVSessions")}
    assert set(found) == {ME, "table/Quotes"}
    # At the node, at the user's actor, and three queries with this one.
    assert (found[ME]["QueryCount"], found[ME]["ConnectionCount"], found[ME]["ProcessID"]) == (3, 5, os.getpid())
    assert (found["table/Quotes"]["Type"], found["table/Quotes"]["LastRequest"]) == ("actor", "follow stream/Quotes")


def test_a_killed_actor_shows_its_restart(quotes):
    with quotes.live("SELECT * FROM LVActors WHERE Name = 'table/Quotes'") as live:
        pid = kill_and_await_successor(quotes, "table/Quotes")["pid"]
        until(live, lambda found: [(row["PID"], row["Restarts"]) for row in found] == [(pid, 1)])
        until(live, lambda found: found[0]["State"] == "running" and found[0]["CPUPercent"] is not None)
        assert live.to_dicts()[0]["MBMemoryUsed"] == pytest.approx(psutil.Process(pid).memory_info().rss / 2**20, 0.3)
        kill_and_await_successor(quotes, "table/LVActors")
        kill_and_await_successor(quotes, "table/Quotes")
        until(live, lambda found: [row["Restarts"] for row in found] == [2])


def test_joins_and_derived_tables_read_them(quotes):
    query = "SELECT TableName, RecordCount FROM LiveViewStatistics WHERE Kind = 'stream'"
    quotes.create_table("Sizes", query=query)
    join = (
        "SELECT t.Description, s.RecordCount FROM LiveViewStatistics s JOIN LVTables t ON s.TableName = t.Name "
        "WHERE s.Kind = 'stream'"
    )
    with quotes.live(join) as live:
        for count in (1, 2, 3):
            quotes.publish("Quotes", [("A", 1.0)])
            assert rows(quotes, "SELECT * FROM Sizes") == [{"TableName": "Quotes", "RecordCount": count}]
            assert rows(quotes, join) == [{"Description": "Best bids", "RecordCount": count}]
        until(live, lambda found: found == [{"Description": "Best bids", "RecordCount": 3}])
    assert statistics(quotes, "Sizes")["table"].items() >= {"RecordCount": 1, "IsStale": False}.items()
    quotes.drop("Sizes")


def test_they_take_no_rows(plant):
    with pytest.raises(tickplant.Error, match=r"LVTables.*system table"):
        plant.publish("LVTables", [{"Name": "x"}])


def test_a_frozen_actors_last_figures_stand(quotes):
    quotes.publish("Quotes", [("A", 1.0)])
    assert not statistics(quotes)["stream"]["IsStale"]
    os.kill(pid := status_of(quotes, "stream/Quotes")["pid"], signal.SIGSTOP)
    try:
        stream = statistics(quotes)["stream"]
    finally:
        os.kill(pid, signal.SIGCONT)
    assert (stream["RecordCount"], stream["IsStale"]) == (1, True)
    wait_for(lambda: not statistics(quotes)["stream"]["IsStale"])


def test_a_stopped_stream_does_not_pass_for_one_with_no_publishers(quotes):
    quotes.stop_actor("stream/Quotes")
    assert rows(quotes, "SELECT Kind, IsStale FROM LVSessionPublishers") == [{"Kind": "unknown", "IsStale": True}]
    assert statistics(quotes)["stream"]["RecordCount"] is None


def test_a_rate_spans_about_a_second_at_least():
    rates = Rates()
    samples = [(0, 10.0), (5, 10.1), (100, 12.0), (900, 12.1), (3, 14.0)]
    assert [rates.of("a", total, at) for total, at in samples] == [None, None, 50, 50, None]
