"""Queries on a table in its own process."""

import json
import os
import signal
import subprocess
import time
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

import tickplant
from tests.helpers import COMMAND, cli, kill_and_await_successor, status_of, wait_for


@pytest.fixture
def quotes(plant):
    plant.create_table("Quotes", "symbol string, bid double, size long", key="symbol")
    plant.publish("Quotes", [("A", 1.5, 10), ("B", 2.5, 20), ("C", 3.5, 30)])
    return plant


def symbols(rows):
    return [row["symbol"] for row in rows]


def test_an_omitted_column_keeps_its_value_and_a_null_sets_null(quotes):
    quotes.publish("Quotes", [{"symbol": "A", "bid": None}, {"symbol": "D", "size": 1}])
    rows = quotes.query("SELECT * FROM Quotes WHERE bid IS NULL").to_dicts()
    assert rows == [{"symbol": "A", "bid": None, "size": 10}, {"symbol": "D", "bid": None, "size": 1}]


def test_a_change_says_what_was_added_updated_and_removed(quotes):
    with quotes.live("SELECT symbol, bid FROM Quotes WHERE bid > $least", {"least": 2}) as live:
        assert symbols(live.next().added) == ["B", "C"]
        quotes.publish("Quotes", [("A", 9, 1), ("B", 1, 1), ("C", 4, 1)])
        change = live.next()
        assert change.added.to_dicts() == [{"symbol": "A", "bid": 9}]
        assert change.updated.to_dicts() == [{"symbol": "C", "bid": 4}]
        assert change.removed.to_dicts() == [{"symbol": "B", "bid": 2.5}]
        quotes.publish("Quotes", [{"symbol": "C", "size": 99}])
        assert live.catch_up() == []


def test_changes_only_leaves_the_snapshot_out(quotes):
    with quotes.live("SELECT * FROM Quotes", snapshot=False) as live:
        quotes.publish("Quotes", [("B", 7, 7)])
        change = live.next()
        assert (symbols(change.added), symbols(change.updated)) == ([], ["B"])


def test_a_live_query_carries_on_through_a_restart_with_only_the_difference(quotes):
    with quotes.live("SELECT * FROM Quotes") as live:
        live.next()
        quotes.stop_actor("table/Quotes")
        quotes.publish("Quotes", [("D", 4, 40)])
        quotes.delete("Quotes", [{"symbol": "A"}])
        quotes.start_actor("table/Quotes")
        change = live.next()
        assert [symbols(part) for part in (change.added, change.updated, change.removed)] == [["D"], [], ["A"]]


def test_following_from_a_results_position_has_no_gap_or_overlap(plant):
    plant.create_table("T", "n long")
    with plant.writer("T") as writer:
        for n in range(3000):
            writer.write([(n,)])
            if n == 1500:
                result = plant.query("SELECT n FROM T")
    assert [row["n"] for row in [*result, *plant.read("T", start=result.position)]] == list(range(3000))


def test_a_reader_that_falls_behind_gets_the_net_change(quotes):
    with quotes.live("SELECT * FROM Quotes") as live:
        for size in range(400):
            quotes.publish("Quotes", [("A", 1, size)])
        assert len(live.catch_up()) < 100
        assert live.to_dicts()[0]["size"] == 399


def test_a_large_result_comes_whole_and_in_order(plant):
    plant.create_table("T", "n long, text string", key="n")
    plant.publish("T", {"n": list(range(300_000)), "text": [f"row {n}" for n in range(300_000)]})
    result = plant.query("SELECT text, n FROM T ORDER BY n DESC").to_arrow()
    assert result["n"].to_pylist() == list(range(299_999, -1, -1))


@pytest.mark.parametrize(
    ("sql", "options", "message"),
    [
        ("SELECT size * 200000000000000000 FROM Quotes", {}, "overflow"),
        ("SELECT long(if size > 90 then symbol else '1') FROM Quotes", {}, "'D' is not a long"),
        ("SELECT * FROM Quotes", {"max_rows": 3}, "more than 3 rows"),
        ("SELECT count() FROM Quotes GROUP BY symbol LIMIT 1", {"max_rows": 3}, "more than 3 rows"),
    ],
)
def test_a_query_that_fails_ends_alone(quotes, sql, options, message):
    with quotes.live(sql, **options) as doomed, quotes.live("SELECT count() AS n FROM Quotes") as other:
        quotes.publish("Quotes", [("D", 1, 100)])
        with pytest.raises(tickplant.QueryError, match=message):
            doomed.catch_up()
        with pytest.raises(tickplant.QueryError, match=message):
            quotes.query(sql, **options)
        other.catch_up()
        assert other.to_dicts() == [{"n": 4}]
    assert status_of(quotes, "table/Quotes")["restarts"] == 0


def test_a_result_row_that_is_too_large_ends_its_query_alone(quotes):
    sql = f"SELECT {', '.join(f'symbol AS c{at}' for at in range(40))} FROM Quotes"
    with quotes.live(sql) as live:
        quotes.publish("Quotes", [("x" * 1_000_000, 1, 1)])
        for ask in (live.catch_up, lambda: quotes.query(sql)):
            with pytest.raises(tickplant.QueryError, match="more than 16 MiB"):
                ask()
    assert status_of(quotes, "table/Quotes")["restarts"] == 0


def test_rows_enter_and_leave_a_window_as_time_passes(plant):
    plant.create_table("T", "symbol string, t timestamp", key="symbol")
    sql = "SELECT symbol FROM T WHEN t BETWEEN now() - $span AND now()"
    with plant.live(sql, {"span": timedelta(seconds=1)}, snapshot=False) as live:
        plant.publish("T", [("old", 0), ("soon", due := time.time_ns() + 200_000_000), ("never", 1 << 62)])
        assert symbols(live.next().added) == ["soon"] and time.time_ns() >= due
        assert symbols(live.next().removed) == ["soon"] and time.time_ns() >= due + 1_000_000_000


def test_for_holds_a_row_back_and_remembers_that_through_a_restart(quotes):
    sql = "SELECT symbol FROM Quotes WHERE bid > 5 FOR 300 MILLISECONDS"
    with quotes.live(sql, snapshot=False) as live:
        before = time.time()
        quotes.publish("Quotes", [("A", 6, 1)])
        assert symbols(live.next().added) == ["A"] and time.time() >= before + 0.3
        kill_and_await_successor(quotes, "table/Quotes")
        assert live.catch_up() == []
        assert symbols(quotes.query(sql)) == ["A"]


def test_deleting_by_query(quotes):
    assert quotes.delete_where("SELECT bid FROM Quotes WHERE size > $n ORDER BY bid LIMIT 1", {"n": 10}) == 1
    assert quotes.delete_where("SELECT * FROM Quotes WHERE false") == 0
    assert symbols(quotes.query("SELECT * FROM Quotes")) == ["A", "C"]
    with pytest.raises(tickplant.QueryError, match="no join or groups"):
        quotes.delete_where("SELECT max(symbol) FROM Quotes")
    quotes.create_table("Log", "n long")
    with pytest.raises(tickplant.DefinitionError, match="has a key"):
        quotes.delete_where("SELECT * FROM Log")


def test_a_query_fails_when_the_stream_is_down_unless_stale_will_do(quotes):
    quotes.create_table("Sum", query="SELECT sum(size) AS size FROM Quotes")
    with tickplant.connect(quotes.url, timeout=0.5) as hasty, quotes.live("SELECT * FROM Sum") as live:
        quotes.stop_actor("stream/Quotes")
        for table in ("Quotes", "Sum"):
            with pytest.raises(tickplant.UnavailableError, match="stream/Quotes is stop"):
                hasty.query(f"SELECT * FROM {table}")
            result = hasty.query(f"SELECT sum(size) AS size FROM {table}", allow_stale=True)
            assert result.stale and result.to_dicts() == [{"size": 60}]
        wait_for(lambda: live.next(0.05) is None and live.stale)
        quotes.start_actor("stream/Quotes")
        wait_for(lambda: live.next(0.05) is None and not live.stale)


def test_a_live_query_ends_when_its_table_is_dropped(quotes):
    with quotes.live("SELECT * FROM Quotes", snapshot=False) as live:
        quotes.drop("Quotes")
        quotes.create_stream("Quotes", "symbol string")
        with pytest.raises(tickplant.NotFoundError):
            live.next()
    assert quotes.query("SELECT * FROM Quotes").columns == ["symbol"]


def test_the_command_binds_parameters_as_the_columns_need_them(quotes):
    quotes.publish("Quotes", [("007", 0.25, 7)])
    sql = "SELECT symbol, bid FROM Quotes WHERE symbol = $s AND size = $s"
    ran = cli("query", sql, "--param", "s=007", "--format", "jsonl", url=quotes.url)
    assert json.loads(ran.stdout) == {"symbol": "007", "bid": 0.25}


def test_the_command_takes_lists_and_compact_dates(plant):
    plant.create_table("T", "symbol string, day timestamp")
    plant.publish("T", [("0700", "1999-12-31"), ("0700", "2000-01-01"), ("7203", "2000-01-02"), ("700", "2000-01-02")])
    for listed in ("0700,7203", '["0700", "7203"]'):
        sql = "SELECT count() AS n FROM T WHERE symbol IN $s AND day >= $d"
        ran = cli("query", sql, "--param", f"s={listed}", "--param", "d=20000101", "--format", "jsonl", url=plant.url)
        assert json.loads(ran.stdout) == {"n": 2}


def test_parameters_may_come_from_pandas_and_numpy(plant):
    plant.create_table("T", "symbol string, t timestamp", time="t", keep_for=pd.Timedelta("1h"))
    plant.publish("T", [("A", 0), ("B", 1), ("C", 1002)])
    frame = plant.query("SELECT * FROM T").to_pandas()
    for condition, value, expected in [
        ("t = $p", frame["t"][1], ["B"]),
        ("t = $p", np.datetime64(1002, "ns"), ["C"]),
        ("t = $p", date(1970, 1, 1), ["A"]),
        ("t = $p", pd.NaT, []),
        ("t IN $p", frame["t"][1:], ["B", "C"]),
        ("symbol IN $p", frame["symbol"].unique()[:1], ["A"]),
        ("t = epoch() + $p", pd.Timedelta(1002), ["C"]),
        ("t = epoch() + $p", np.timedelta64(1, "ns"), ["B"]),
        ("length(symbol) > $p", np.float32(1), []),
    ]:
        assert symbols(plant.query(f"SELECT symbol FROM T WHERE {condition}", {"p": value})) == expected
    for params in ([1], frame.iloc[0], {"p": object()}, {"p": pd.Timestamp(0)}):
        with pytest.raises(tickplant.QueryError):
            plant.query("SELECT $p FROM T", params)


@pytest.mark.parametrize("is_terminal", [True, False], ids=["redrawn", "piped"])
def test_the_command_shows_a_live_query_until_it_is_interrupted(quotes, is_terminal):
    ours, theirs = os.openpty() if is_terminal else os.pipe()
    command = [*COMMAND, "query", "SELECT max(bid) AS best FROM Quotes", "--live", "--url", quotes.url]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "80", "LINES": "24"}
    with subprocess.Popen(command, stdout=theirs, stderr=subprocess.PIPE, env=environment) as process:
        shown = b""
        for bid in (b"3.5", b"77.25"):
            quotes.publish("Quotes", [("C", float(bid), 1)])
            while bid not in shown:
                shown += os.read(ours, 1 << 16)
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.communicate()[1]
    assert (b"\x1b[2K" in shown) == is_terminal and (b"updated" in shown) != is_terminal
    os.close(ours)
    os.close(theirs)


def test_the_command_points_at_a_mistake(quotes):
    ran = cli("query", "SELECT bdi FROM Quotes", url=quotes.url)
    assert ran.returncode and "did you mean 'bid'?\n  SELECT bdi FROM Quotes\n         ^" in ran.stderr
    assert "Traceback" not in ran.stderr
