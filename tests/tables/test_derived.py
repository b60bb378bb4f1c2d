"""Tables made by queries, and queries that get a process of their own."""

import os
import random
import signal
import threading
from collections import Counter

import numpy as np
import pytest

import tickplant
from tests.helpers import kill_and_await_successor, status_of, wait_for, wait_for_state

SECOND = 10**9
AS_OF = "SELECT t.time, t.symbol, size, bid FROM Trades t ASOF JOIN Quotes q USING (symbol, time)"


def rows(plant, sql):
    return [tuple(row.values()) for row in plant.query(sql)]


def query_processes(plant):
    return [row for row in plant.status() if row["kind"] == "query"]


@pytest.fixture
def feeds(plant):
    plant.create_stream("Trades", "time timestamp, symbol string, size long", time="time", symbol="symbol")
    plant.create_stream("Quotes", "time timestamp, symbol string, bid double", time="time", symbol="symbol")
    return plant


def test_kills_anywhere_in_a_chain_leave_every_result_right(plant):
    plant.create_table("Orders", "id long, desk string, qty long", key="id")
    plant.create_table("Large", query="SELECT * FROM Orders WHERE qty > 20")
    plant.create_table("Desks", query="SELECT desk, sum(qty) AS qty FROM Large GROUP BY desk")
    plant.create_table("Shares", query="SELECT id, o.qty / d.qty AS share FROM Large o JOIN Desks d USING (desk)")
    chance, orders = random.Random(3), {}
    with plant.live("SELECT * FROM Desks") as desks, plant.live("SELECT * FROM Shares") as shares:
        for victim in chance.choices(
            ["stream/Orders", "table/Orders", "table/Large", "table/Desks", "table/Shares"], k=15
        ):
            batch = [(chance.randrange(50), chance.choice("abc"), chance.randrange(100)) for _ in range(20)]
            plant.publish("Orders", batch)
            orders |= {id_: (desk, qty) for id_, desk, qty in batch}
            os.kill(wait_for_state(plant, victim, "running")["pid"], signal.SIGKILL)
            plant.delete("Orders", [{"id": (gone := chance.randrange(50))}])
            orders.pop(gone, None)

            large = {id_: order for id_, order in sorted(orders.items()) if order[1] > 20}
            totals = sum((Counter({desk: qty}) for desk, qty in large.values()), Counter())
            desks.catch_up()
            shares.catch_up()
            assert desks.to_dicts() == [{"desk": desk, "qty": qty} for desk, qty in sorted(totals.items())]
            assert shares.to_dicts() == [{"id": id_, "share": qty / totals[desk]} for id_, (desk, qty) in large.items()]
            assert plant.query("SELECT * FROM Shares").to_dicts() == shares.to_dicts()


@pytest.mark.parametrize("key", ["id", ()], ids=["two tables", "a stream and a table"])
def test_a_join_of_two_views_of_one_stream_never_shows_them_out_of_step(plant, key):
    plant.create_table("T", "id long, one long, n long", key=key)
    plant.create_table("Newest", query="SELECT one, max(n) AS n FROM T GROUP BY one")
    seen, last = [], 3000
    with plant.live("SELECT max(T.n) AS own, max(Newest.n) AS joined FROM T LEFT JOIN Newest USING (one)") as live:

        def write():
            with plant.writer("T") as writer:
                for n in range(last + 1):
                    writer.write([(n % 10, 1, n)])
                    if n % 10 == 0:
                        writer.flush()

        (thread := threading.Thread(target=write)).start()
        while not seen or seen[-1]["own"] != last:
            live.next()
            seen += live.to_dicts()
        thread.join()
    assert len(seen) > 1 and all(row["own"] == row["joined"] for row in seen)


def test_a_lookup_join_is_live_on_both_sides(feeds):
    feeds.create_table("Names", "symbol string, name string", key="symbol")
    with feeds.live("SELECT size, name FROM Trades JOIN Names USING (symbol)") as live:
        for write, name, given, expected in [
            (feeds.publish, "Trades", [(0, "A", 1), (0, "B", 2)], []),
            (feeds.publish, "Names", [("A", "first")], [(1, "first")]),
            (feeds.publish, "Names", [("A", "second"), ("B", "b")], [(1, "second"), (2, "b")]),
            (feeds.delete, "Names", [{"symbol": "A"}], [(2, "b")]),
        ]:
            write(name, given)
            live.catch_up()
            assert [tuple(row.values()) for row in live.to_dicts()] == expected


def test_a_position_names_every_stream_of_a_join(feeds):
    feeds.publish("Trades", [(1, "A", 1)])
    feeds.publish("Quotes", [(1, "A", 1), (2, "A", 2)])
    position = feeds.query(AS_OF).position
    feeds.publish("Trades", [(7, "A", 1)])
    feeds.publish("Quotes", [(8, "A", 1)])
    assert [[row["time"] for row in feeds.read(name, start=position)] for name in ("Trades", "Quotes")] == [[7], [8]]


def test_late_rows_are_left_out_and_listed(feeds):
    feeds.create_table("Joined", query=AS_OF, lateness=5)
    feeds.publish("Trades", [(12 * SECOND, "A", 1), (20 * SECOND, "A", 2), (14 * SECOND, "A", 3)])
    feeds.publish("Quotes", [(10 * SECOND, "A", 1), (15 * SECOND, "A", 2), (11 * SECOND, "A", 3), (9 * SECOND, "A", 4)])
    for _ in range(2):
        assert rows(feeds, "SELECT size, bid FROM Joined") == [(1, 3), (2, 2)]
        late = rows(feeds, "SELECT * FROM Joined.late ORDER BY source")
        assert late == [("Quotes", 3, 9 * SECOND, 15 * SECOND), ("Trades", 2, 14 * SECOND, 20 * SECOND)]
        wait_for(lambda: "Joined.late" in (status_of(feeds, "table/Joined")["error"] or ""))
        kill_and_await_successor(feeds, "table/Joined")


def test_tables_outlive_the_rows_that_retention_takes(tmp_path):
    count, totals = 40_000, "SELECT symbol, count() AS n, sum(size), sum(bid), firstval(size), stdev(size)"
    times, symbols = np.arange(count) * SECOND, ["A", "B"] * (count // 2)
    with tickplant.start(data=tmp_path) as plant:
        plant.create_stream("Trades", "time timestamp, symbol string, size long", retain_bytes=1 << 16)
        plant.create_stream("Quotes", "time timestamp, symbol string, bid double", retain_bytes=1 << 16)
        plant.create_table(
            "Totals", query=f"{totals} FROM Trades ASOF JOIN Quotes USING (symbol, time) GROUP BY symbol", lateness=3
        )
        plant.create_table("Last", stream="Trades", keep_rows=3)
        for start in range(0, count, 1000):
            part = {"time": times[start : start + 1000], "symbol": symbols[:1000]}
            plant.publish("Trades", part | {"size": np.arange(start, start + 1000)})
            plant.publish("Quotes", part | {"bid": np.full(1000, 0.5)})
        wait_for(lambda: all(len(plant.read(name)) < count / 2 for name in ("Trades", "Quotes")))
        before = rows(plant, "SELECT * FROM Totals")
        assert [row[:5] for row in before] == [
            (name, count / 2, sum(range(first, count, 2)), count / 4, first) for first, name in enumerate("AB")
        ]
    with tickplant.start(data=tmp_path) as plant:
        assert rows(plant, "SELECT * FROM Totals") == before
        plant.publish("Trades", [(count * SECOND, "A", -1)])
        assert rows(plant, "SELECT n FROM Totals") == [(count / 2 + 1,), (count / 2,)]
        assert rows(plant, "SELECT size FROM Last") == [(count - 2,), (count - 1,), (-1,)]
        with plant.live("SELECT count() AS n FROM Last WHERE size > 0 FOR 1 MILLISECONDS") as live:
            kill_and_await_successor(plant, "table/Last")
            live.catch_up()
            assert live.to_dicts() == [{"n": 2}] and status_of(plant, "table/Last")["restarts"] == 1


def test_a_checkpoint_is_only_a_cache(tmp_path):
    count = 2_100_000
    with tickplant.start(data=tmp_path) as plant:
        plant.create_table("T", "k long, n long", key="k")
        plant.create_stream("S", "k long, n long")
        plant.create_table("Sums", query="SELECT k, sum(n) AS n FROM S GROUP BY k")
        for name in "TS":
            plant.publish(name, {"k": np.arange(count) % 2, "n": np.arange(count)})
        checkpoints = wait_for(lambda: len(found := list(tmp_path.glob("tables/*.checkpoint"))) == 2 and found)
        expected = {"T": [count - 2, count - 1], "Sums": [sum(range(first, count, 2)) for first in (0, 1)]}
        for is_damaged in (False, True):
            for path in checkpoints * is_damaged:
                path.write_bytes(path.read_bytes()[:-20])
            for name, values in expected.items():
                kill_and_await_successor(plant, f"table/{name}")
                assert [row["n"] for row in plant.query(f"SELECT n FROM {name}")] == values


def test_quotes_loaded_after_all_the_trades_repair_them(feeds):
    feeds.create_table("Joined", query=AS_OF)
    times = np.arange(300_000)
    feeds.publish("Trades", {"time": times, "symbol": ["A"] * len(times), "size": times})
    assert rows(feeds, "SELECT count(), count(bid) FROM Joined") == [(len(times), 0)]
    feeds.publish("Quotes", {"time": times, "symbol": ["A"] * len(times), "bid": times})
    for _ in range(2):
        assert rows(feeds, "SELECT count() FROM Joined WHERE bid = size") == [(len(times),)]
        kill_and_await_successor(feeds, "table/Joined")


def test_a_row_long_since_corrected_fails_no_query(plant):
    plant.create_table("T", "k long, n long", key="k")
    plant.create_stream("K", "k long, n long", key="k")
    for name in "TK":
        plant.publish(name, [(0, 1 << 62)])
        plant.publish(name, {"k": np.arange(300_000) % 100 + 1, "n": np.ones(300_000, int)})
        plant.publish(name, [(0, 1)])
    plant.create_table("Sum", query="SELECT sum(n * 4) FROM K")
    with plant.live("SELECT sum(n * 4) AS n FROM T", snapshot=False) as live:
        os.kill(status_of(plant, "table/T")["pid"], signal.SIGKILL)
        assert live.catch_up() == []
    for sql in ("SELECT sum(n * 4) FROM T", "SELECT sum(n * 4) FROM K", "SELECT * FROM Sum"):
        assert rows(plant, sql) == [(404,)]
    assert status_of(plant, "table/Sum")["restarts"] == 0


def test_the_list_of_late_rows_is_right_while_the_join_is_busy(feeds):
    feeds.create_table("Joined", query=AS_OF, lateness=1000)
    times = np.arange(200_000) + 2000 * SECOND
    feeds.publish("Trades", {"time": times, "symbol": ["A"] * len(times)})
    for step in range(8):
        feeds.publish("Quotes", [(int(times[step]), "A", step), (0, "A", 0)])
        with feeds.live("SELECT count() AS n, count(DISTINCT row) AS rows FROM Joined.late") as live:
            feeds.publish("Quotes", [(0, "A", 0)])
            live.catch_up()
            assert live.to_dicts() == [{"n": 2 * step + 2, "rows": 2 * step + 2}]


def test_a_self_join_and_a_second_join(feeds):
    feeds.publish("Trades", [(1, "A", 1), (2, "B", 2), (3, "A", 4)])
    feeds.publish("Quotes", [(2, "A", 9)])
    sql = """SELECT t.size - p.size, bid FROM Trades t ASOF JOIN Trades p ON t.symbol = p.symbol AND t.time > p.time
             ASOF JOIN Quotes q ON t.symbol = q.symbol AND t.time >= q.time"""
    feeds.create_table("Steps", query=sql)
    feeds.publish("Trades", [(2, "A", 3)])
    assert rows(feeds, sql) == rows(feeds, "SELECT * FROM Steps") == [(None, None), (None, None), (1, 9), (2, 9)]


def test_a_failing_table_says_why_and_so_do_those_that_need_it(plant):
    plant.create_table("T", "k long, n long", key="k")
    plant.create_table("Sum", query="SELECT sum(n) AS n FROM T")
    plant.create_table("Twice", query="SELECT n * 2 AS n FROM Sum")
    plant.publish("T", [(1, 1 << 62), (2, 1 << 62)])
    assert "overflow in sum()" in wait_for_state(plant, "table/Sum", "failed")["error"]
    with pytest.raises(tickplant.UnavailableError, match=r"table/Sum has failed.*overflow"):
        plant.query("SELECT * FROM Twice")
    plant.publish("T", [(1, 1), (2, 2)])
    plant.start_actor("table/Sum")
    with plant.live("SELECT * FROM Sum"):
        assert rows(plant, "SELECT * FROM Twice") == [(6,)]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("C", {"query": "SELECT * FROM C"}, "cycle"),
        ("A", {"query": "SELECT * FROM B"}, "cycle"),
        ("Trades", {"query": "SELECT * FROM B"}, "cycle"),
        ("B", {"query": "SELECT size FROM A"}, "B exists with query"),
        ("C", {"query": "SELECT * FROM Trade"}, "did you mean 'Trades'"),
        ("C", {"query": "SELECT sise FROM A"}, "did you mean 'size'"),
        ("C", {"query": "SELECT now() FROM A"}, "can only bound a time"),
        ("C", {"query": "SELECT * FROM A", "key": "size"}, "that query's key"),
        ("C", {"query": "SELECT * FROM A", "latenes": 1}, "did you mean 'lateness'"),
        ("C", {"query": "SELECT * FROM Trades", "lateness": 1}, "one ASOF JOIN"),
        ("C", {"query": "SELECT * FROM A", "keep_rows": 1}, "set them on the table that the query reads"),
        ("C", {"query": "SELECT max(time) FROM Trades GROUP BY symbol", "keep_for": 1}, "that it is grouped by"),
        ("C", {"query": "SELECT count() FROM Trades GROUP BY time", "keep_rows": 1}, "takes keep_for"),
        ("C", {"fields": "n long", "keep_for": 1}, "time field"),
        ("C", {"fields": "n long", "keep_rows": 0}, "positive whole number"),
    ],
)
def test_a_table_that_cannot_work_is_refused(feeds, name, options, message):
    feeds.create_table("A", query="SELECT * FROM Trades")
    feeds.create_table("B", query="SELECT * FROM A")
    with pytest.raises(tickplant.Error, match=message):
        feeds.create_table(name, **options)
    assert len(feeds.status()) == 4


def test_what_a_table_needs_cannot_be_dropped(plant):
    plant.create_table("T", "n long")
    plant.create_table("A", query="SELECT n FROM T")
    plant.create_table("A", query="select n  from T")
    plant.create_table("B", query="SELECT count() AS n FROM A GROUP BY n % 2")
    for name in ("T", "table/T", "stream/T", "A"):
        with pytest.raises(tickplant.DefinitionError, match="needs"):
            plant.drop(name)
    with pytest.raises(tickplant.Error, match="no stream of its own"):
        plant.publish("A", [(1,)])
    assert plant.describe("B")["fields"] == ["n long"]
    for name in "BAT":
        plant.drop(name)
    assert plant.status() == []


def test_readers_of_one_query_share_a_process_that_ends_with_them(feeds):
    sql = "SELECT symbol, sum(size) AS size FROM Trades GROUP BY symbol ORDER BY size DESC"
    with feeds.live(sql) as one, feeds.live(sql) as other:
        [process] = query_processes(feeds)
        feeds.publish("Trades", [(0, "A", 1), (0, "B", 2)])
        kill_and_await_successor(feeds, process["name"])
        feeds.publish("Trades", [(0, "A", 5)])
        for live in (one, other):
            live.catch_up()
            assert live.to_dicts() == [{"symbol": "A", "size": 6}, {"symbol": "B", "size": 2}]
    wait_for(lambda: not query_processes(feeds))


def test_a_query_on_a_stream_that_fails_tells_its_reader(feeds):
    feeds.publish("Trades", [(0, "A", 1 << 62)] * 2)
    for sql, options, message in [
        ("SELECT sum(size) FROM Trades", {}, "overflow"),
        (AS_OF, {"max_rows": 1}, "more than"),
    ]:
        with pytest.raises(tickplant.QueryError, match=message):
            feeds.query(sql, **options)
    with feeds.live("SELECT * FROM Quotes", snapshot=False) as live:
        feeds.drop("Quotes")
        with pytest.raises(tickplant.NotFoundError):
            live.next()
    wait_for(lambda: not query_processes(feeds))


def test_a_snapshot_of_a_stream_reads_only_the_times_that_it_needs(tmp_path):
    with tickplant.start(data=tmp_path) as plant:
        plant.create_stream("T", "time timestamp, symbol string", time="time", symbol="symbol")
        for start in range(0, 400_000, 10_000):
            plant.publish("T", {"time": np.arange(start, start + 10_000), "symbol": ["A", "B"] * 5000})
        # Damage shows whether a block was read.
        [log] = tmp_path.glob("streams/*/*.log")
        with log.open("r+b") as file:
            file.seek(1_000_000)
            file.write(b"damage")
        recent = plant.query("SELECT count() AS n, min(time) FROM T WHERE 300000 < time AND symbol IN ('B')")
        assert recent.to_dicts() == [{"n": 50_000, "min(time)": 300_001}]
        assert len(plant.read("T", start=recent.position)) == 0
        with pytest.raises(tickplant.DamageError):
            plant.query("SELECT count() FROM T")
