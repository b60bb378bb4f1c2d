"""Whatever had a stream's rows follows its truncation."""

import os
import random
import signal
import time
from contextlib import ExitStack, suppress

import duckdb
import numpy as np
import pytest

import tickplant
from tests.helpers import kill_and_await_successor, status_of, wait_for, wait_for_state
from tests.streams.streams import folder_of, stopped

TICKS = "n long, time timestamp, symbol string, pad string"
SECOND = 10**9

# Each table's settings, what is asked of it, and the same in DuckDB's SQL over the rows that are left.
TABLES = {
    "Everything": ({"stream": "Ticks"}, "SELECT n FROM Everything", "SELECT n FROM Ticks"),
    "Last": ({"stream": "Ticks", "keep_rows": 5}, "SELECT n FROM Last", "SELECT n FROM Ticks ORDER BY n DESC LIMIT 5"),
    "Latest": (
        {"stream": "Ticks", "key": "symbol"},
        "SELECT symbol, n FROM Latest",
        "SELECT symbol, max(n) FROM Ticks GROUP BY symbol",
    ),
    "Sums": (
        {"query": "SELECT symbol, sum(n) AS total FROM Ticks GROUP BY symbol"},
        "SELECT * FROM Sums",
        "SELECT symbol, sum(n) FROM Ticks GROUP BY symbol",
    ),
    "Both": (
        {"query": "SELECT symbol, total - n AS rest FROM Sums JOIN Latest USING (symbol)"},
        "SELECT * FROM Both",
        "SELECT symbol, sum(n) - max(n) FROM Ticks GROUP BY symbol",
    ),
}
ON_THE_STREAM = "SELECT symbol, count(*) AS rows FROM Ticks GROUP BY symbol"


def values(result):
    return sorted(tuple(row.values()) for row in result.to_dicts())


def ticks(*times, first=0, symbol="A", pad=""):
    return [(n, time, symbol, pad) for n, time in enumerate(times, first)]


def first_kept(plant, name):
    return plant.read(name, details=True).to_dicts()[0]["_row"]


@pytest.mark.parametrize("retains", [False, True], ids=["all kept", "retention"])
def test_tables_and_live_queries_agree_with_duckdb_through_truncations_and_kills(plant, retains):
    seed = int(os.environ.get("SEED", "1"))
    rng, model, written, refused = random.Random(seed), duckdb.connect(), 0, 0
    model.execute("CREATE TABLE Ticks (n BIGINT, time BIGINT, symbol TEXT)")
    plant.create_stream("Ticks", TICKS, time="time", **{"retain_bytes": 1 << 16} if retains else {})
    for name, (settings, _, _) in TABLES.items():
        plant.create_table(name, **settings)
    questions = {sql: reference for _, sql, reference in TABLES.values()}
    if not retains:
        questions[ON_THE_STREAM] = ON_THE_STREAM
    with ExitStack() as stack:
        lives = {sql: stack.enter_context(plant.live(sql)) for sql in questions}
        for now in range(10, 90, 10):
            for _ in range(3):
                times = [rng.choice([None, *range(now - 12, now)]) for _ in range(rng.randint(1, 8))]
                rows = ticks(*times, first=written, symbol=rng.choice("ABC"), pad="x" * 9000 * retains)
                plant.publish("Ticks", rows)
                model.executemany("INSERT INTO Ticks VALUES (?, ?, ?)", [row[:3] for row in rows])
                written += len(rows)
            victim = status_of(plant, rng.choice(["stream/Ticks", *(f"table/{name}" for name in TABLES)]))["pid"]
            kills_first, from_time = rng.random() < 0.5, now - rng.randint(1, 15)
            for step in ("kill", "truncate") if kills_first else ("truncate", "kill"):
                if step == "kill" and victim:
                    with suppress(ProcessLookupError):
                        os.kill(victim, signal.SIGKILL)
                elif step == "truncate":
                    try:
                        plant.truncate("Ticks", from_time)
                        model.execute("DELETE FROM Ticks WHERE time >= ?", [from_time])
                    except tickplant.WriteError as error:
                        assert retains and "base snapshot" in str(error)
                        refused += 1
            for sql, reference in questions.items():
                expected = sorted(model.execute(reference).fetchall())
                assert values(plant.query(sql)) == expected, sql
                lives[sql].catch_up()
                assert values(lives[sql]) == expected, sql
            if retains and now == 50:
                wait_for(lambda: first_kept(plant, "Ticks"))
    assert refused < 8
    read = [(row["n"], row["_row"]) for row in plant.read("Ticks", details=True)]
    left = model.execute("SELECT n, n FROM Ticks ORDER BY n").fetchall()
    assert read == (left[-len(read) :] if retains else left)


def test_a_keyed_stream_goes_back_by_commit_time_with_its_deletes_and_field_rules(plant):
    rules = {"insert_rules": {"count": "1"}, "update_rules": {"count": "count + 1"}}
    plant.create_table("Q", "symbol string, price long, count long", key="symbol", **rules)
    plant.publish("Q", [{"symbol": symbol, "price": price} for symbol, price in [("A", 1), ("B", 2), ("A", 3)]])
    before, moment = values(plant.query("SELECT * FROM Q")), time.time_ns()
    plant.publish("Q", [{"symbol": "A", "price": 4}, {"symbol": "C", "price": 5}])
    plant.delete("Q", [("B",)])
    with plant.live("SELECT * FROM Q", snapshot=False) as live:
        plant.truncate("Q", moment)
        [change] = live.catch_up()
        assert [values(part) for part in (change.added, change.updated, change.removed)] == [
            [("B", 2, 1)],
            [("A", 3, 2)],
            [("C", 5, 1)],
        ]
    assert values(plant.query("SELECT * FROM Q")) == before


def test_keep_for_brings_back_what_a_removed_tick_had_aged_out_and_removing_nothing_rebuilds_nothing(plant):
    plant.create_table("Recent", TICKS, time="time", keep_for=10)
    for n, seconds in enumerate([1, 2, 100, 101]):
        plant.publish("Recent", ticks(seconds * SECOND, first=n))
    assert values(plant.query("SELECT n FROM Recent")) == [(2,), (3,)]
    plant.truncate("Recent", 50 * SECOND)
    assert values(plant.query("SELECT n FROM Recent")) == [(0,), (1,)]
    pid = wait_for_state(plant, "table/Recent", "running")["pid"]
    for seconds in (50, 3):
        plant.truncate("Recent", seconds * SECOND)
    assert len(plant.query("SELECT n FROM Recent")) == 2 and status_of(plant, "table/Recent")["pid"] == pid


def test_a_checkpoint_with_removed_rows_is_not_used(plant):
    count = 2_100_000
    plant.create_stream("Ticks", "time timestamp", time="time")
    plant.create_table("Count", query="SELECT count(*) AS n FROM Ticks")
    plant.publish("Ticks", {"time": np.arange(count)})
    wait_for(lambda: list(folder_of(plant, "Ticks").parent.parent.glob("tables/Count*.checkpoint")))
    with stopped(plant, "table/Count"):
        plant.truncate("Ticks", 1000)
    assert values(plant.query("SELECT * FROM Count")) == [(1000,)]


def fill_until_trimmed(plant, name):
    for n in range(12):
        plant.publish(name, ticks(n * SECOND, first=n, pad="x" * 9000))
    wait_for(lambda: first_kept(plant, name))


@pytest.mark.parametrize("has_reach", [True, False], ids=["new base", "base of an earlier release"])
def test_it_may_go_back_to_a_base_and_no_further(plant, has_reach):
    plant.create_table("Ticks", TICKS, time="time", retain_bytes=1 << 16)
    fill_until_trimmed(plant, "Ticks")
    if not has_reach:
        next(folder_of(plant, "Ticks").glob("*.reach")).unlink()
    with pytest.raises(
        tickplant.WriteError, match=r"base snapshot of .*Nothing was removed: truncate from a time after"
    ):
        plant.truncate("Ticks", 0)
    plant.publish("Ticks", ticks(later := time.time_ns() + SECOND, first=12))
    plant.truncate("Ticks", later)
    assert values(plant.query("SELECT n FROM Ticks")) == [(n,) for n in range(12)]


def test_a_base_beside_one_stream_holds_up_truncation_of_the_other(plant):
    plant.create_stream("Trades", TICKS, time="time", retain_bytes=1 << 16)
    plant.create_stream("Quotes", TICKS, time="time")
    plant.create_table("Paid", query="SELECT t.n, q.n AS quote FROM Trades t ASOF JOIN Quotes q USING (symbol, time)")
    plant.publish("Quotes", ticks(0))
    fill_until_trimmed(plant, "Trades")
    with pytest.raises(tickplant.WriteError, match="base snapshot of table/Paid"):
        plant.truncate("Quotes", 0)
    plant.publish("Quotes", ticks(5 * SECOND, first=1))
    assert values(plant.query("SELECT max(quote) FROM Paid")) == [(1,)]
    kill_and_await_successor(plant, "stream/Quotes")
    plant.truncate("Quotes", 1)
    assert values(plant.query("SELECT * FROM Paid")) == [(n, 0) for n in range(12)]


def test_a_dropped_table_no_longer_holds_up_a_truncation(plant):
    plant.create_stream("Ticks", TICKS, time="time", retain_bytes=1 << 16)
    plant.create_table("Count", query="SELECT count(*) AS n FROM Ticks")
    fill_until_trimmed(plant, "Ticks")
    plant.drop("Count")

    def is_truncated():
        with suppress(tickplant.WriteError):  # A base that was just then arriving goes at the next trim.
            plant.truncate("Ticks", 0)
            return True

    wait_for(is_truncated, 5)
    assert not len(plant.read("Ticks"))
