"""Small inputs, each of a kind that has given wrong answers in other systems."""

import math

import pytest

from tests.helpers import kill_and_await_successor
from tickplant.tuples.times import parse_timestamp

BARS = """
    SELECT time_bucket(minutes(1), time) AS minute, arg_min(price, time) AS open, max(price) AS high, min(price) AS low,
           arg_max(price, time) AS close, vwap(price, size) AS vwap
    FROM Trades GROUP BY minute"""


def now_holds(plant, live, sql):
    """The live result, which must equal the same query run afresh."""
    live.catch_up()
    assert repr(live.to_dicts()) == repr(plant.query(sql).to_dicts())
    return [tuple(row.values()) for row in live.to_dicts()]


def at(clock):
    return parse_timestamp(f"2024-03-01T{clock}Z")


def test_q1_a_value_that_turns_null_leaves_the_sum(plant):
    plant.create_table("T", "k string, qty long", key="k")
    plant.publish("T", [("B", 2)])
    with plant.live(sql := "SELECT sum(qty) FROM T") as live:
        for qty, total in [(5, 7), (None, 2), (5, 7), (None, 2)]:
            plant.publish("T", [("A", qty)])
            assert now_holds(plant, live, sql) == [(total,)]


def test_q2_vwap_skips_a_null_size_and_is_null_with_no_volume(plant):
    plant.create_table("T", "id long, price double, size long", key="id")
    plant.publish("T", [(1, 10, 1), (2, 99, None), (3, 20, 3)])
    with plant.live(sql := "SELECT vwap(price, size) FROM T") as live:
        assert now_holds(plant, live, sql) == [(17.5,)]
        plant.publish("T", [{"id": each, "size": 0} for each in (1, 2, 3)])
        assert now_holds(plant, live, sql) == [(None,)]


def test_q3_the_best_bid_falls_when_its_quote_falls_or_goes(plant):
    plant.create_table("Quotes", "symbol string, venue string, bid double", key=["symbol", "venue"])
    with plant.live(sql := "SELECT max(bid) FROM Quotes GROUP BY symbol") as live:
        for venue, bid, best in [
            ("X", 100, 100),
            ("Y", 101, 101),
            ("Y", 99, 100),
            ("X", 0, 99),
            ("Y", 0, 0),
            ("X", 98, 98),
        ]:
            if bid:
                plant.publish("Quotes", [("S", venue, bid)])
            else:
                plant.delete("Quotes", [{"symbol": "S", "venue": venue}])
            assert now_holds(plant, live, sql) == ([(best,)] if best else [])


@pytest.mark.parametrize("value", [math.inf, -math.inf, math.nan, 1.7e308])
def test_q4_an_infinity_or_nan_leaves_no_trace(plant, value):
    plant.create_table("T", "id long, x double", key="id")
    plant.publish("T", [(1, 0.1), (2, 0.7)])
    calls = ["count", "sum", "avg", "min", "max", "stdev", "firstval", "lastval"]
    listed = ", ".join(f"{each}(x)" for each in calls)
    sql = f"SELECT {listed}, count(DISTINCT x), vwap(x, id), vwap(id, x), arg_min(id, x), arg_max(id, x) FROM T"
    with plant.live(sql) as live:
        before = now_holds(plant, live, sql)
        plant.publish("T", [(3, value)])
        assert now_holds(plant, live, sql) != before
        plant.delete("T", [{"id": 3}])
        assert now_holds(plant, live, sql) == before


@pytest.mark.parametrize("sql", [BARS, "SELECT * FROM Bars"], ids=["query", "derived"])
def test_q5_and_q6_bars_at_their_edges_and_with_a_late_trade(plant, sql):
    plant.create_stream("Trades", "time timestamp, price decimal(2), size long", time="time")
    plant.create_table("Bars", query=BARS)
    with plant.live(sql) as live:
        trades = [("09:30:00", 10, 1), ("09:30:59.999999999", 12, 3), ("09:31:00", 20, 1), ("09:33:10", 21, 1)]
        plant.publish("Trades", [(at(clock), price, size) for clock, price, size in trades])
        later = [(at("09:31:00"), 20, 20, 20, 20, 20), (at("09:33:00"), 21, 21, 21, 21, 21)]
        assert now_holds(plant, live, sql) == [(at("09:30:00"), 10, 12, 10, 12, 11.5), *later]
        plant.publish("Trades", [(at("09:30:30"), 9, 4)])
        assert now_holds(plant, live, sql) == [(at("09:30:00"), 10, 12, 9, 12, 10.25), *later]


@pytest.mark.parametrize(("operator", "bids"), [(">=", [None, 11, None]), (">", [None, 9, None])])
def test_q7_an_as_of_join_at_equal_times_and_past_the_maximum_age(plant, operator, bids):
    plant.create_stream("Quotes", "time timestamp, symbol string, bid long")
    plant.create_stream("Trades", "time timestamp, symbol string")
    join = f"FROM Trades t ASOF JOIN Quotes q ON t.symbol = q.symbol AND t.time {operator} q.time WITHIN 10"
    plant.create_table("Joined", query=f"SELECT t.time, bid {join}")
    plant.publish("Quotes", [(1, "S", 9), (5, "S", 10), (5, "S", 11)])
    plant.publish("Trades", [(0, "S"), (5, "S"), (100, "S")])
    assert [row["bid"] for row in plant.query(f"SELECT bid {join}")] == bids
    assert [row["bid"] for row in plant.query("SELECT bid FROM Joined")] == bids
    kill_and_await_successor(plant, "table/Joined")
    assert [row["bid"] for row in plant.query("SELECT bid FROM Joined")] == bids


@pytest.mark.parametrize("create", ["create_table", "create_stream"])
def test_q8_a_live_query_on_nothing_starts_with_an_empty_snapshot(plant, create):
    getattr(plant, create)("T", "x long")
    with plant.live("SELECT * FROM T") as live:
        snapshot = live.next(timeout=0)
        assert (len(snapshot.added), len(snapshot.updated), len(snapshot.removed)) == (0, 0, 0)
        assert snapshot.added.columns == ["x"]
