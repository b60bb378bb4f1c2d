"""Truncation together with classes, lateness, and alert rules on joins."""

import os
import random

import duckdb
import pytest

from tests.alerts.rig import recorded
from tests.helpers import wait_for
from tests.tables.test_truncation import SECOND, TICKS, ticks, values

JOIN = "SELECT t.n, q.n AS quote FROM Trades t ASOF JOIN Quotes q USING (symbol, time)"
# A row takes part unless it is more than 4 s behind the newest that came before it, of those that are left.
TIMELY = """(SELECT * FROM {} QUALIFY time >= coalesce(
    max(time) OVER (ORDER BY n ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), 0) - 4e9)"""


def raised(plant, rule):
    messages = set()
    for alert in recorded(plant, rule):
        if alert["Event"] != "gap":
            assert (alert["Message"] in messages) == (alert["Event"] == "cleared")
            messages ^= {alert["Message"]}
    return messages


@pytest.mark.slow
def test_joins_and_their_rules_agree_with_duckdb_through_truncations_of_either_side(plant):
    rng, model = random.Random(int(os.environ.get("SEED", "4"))), duckdb.connect()
    for name in ("Trades", "Quotes"):
        plant.create_stream(name, TICKS, time="time")
        model.execute(f"CREATE TABLE {name} (n BIGINT, time BIGINT, symbol TEXT)")
    plant.create_table("Paid", query=JOIN, lateness=4)
    plant.create_alert("join", query=JOIN, message="$n")
    plant.create_alert("table", query="SELECT * FROM Paid", message="$n")
    # DuckDB leaves unmatched rows out unless it is told.
    whole = JOIN.replace("ASOF", "ASOF LEFT")
    timely = whole.replace("Trades", TIMELY.format("Trades")).replace("Quotes", TIMELY.format("Quotes"))
    with plant.live("SELECT n, quote FROM Paid") as live:
        for step in range(4):
            for name in ("Quotes", "Trades"):
                times = [(10 * step + rng.randrange(5, 15)) * SECOND + 8 * step + at + 1 for at in range(8)]
                rows = ticks(*times, first=8 * step, symbol="A")
                plant.publish(name, rows)
                model.executemany(f"INSERT INTO {name} VALUES (?, ?, ?)", [row[:3] for row in rows])
            name, from_time = ("Trades", "Quotes")[step % 2], (10 * step + rng.randrange(3, 12)) * SECOND
            plant.truncate(name, from_time)
            model.execute(f"DELETE FROM {name} WHERE time >= ?", [from_time])
            expected = sorted(model.execute(timely).fetchall())
            live.catch_up()
            assert values(live) == values(plant.query("SELECT n, quote FROM Paid")) == expected
            for rule, sql in (("join", whole), ("table", timely)):
                wanted = {str(n) for n, _ in model.execute(sql).fetchall()}
                wait_for(lambda: raised(plant, rule) == wanted)  # noqa: B023


def test_tables_over_classes_are_rebuilt_across_the_alterations_that_were_truncated(plant):
    plant.create_stream("Feed", classes={"Trade": "n int, time timestamp", "Bar": "time timestamp, n int"}, time="time")
    plant.create_table("Last", stream="Feed", key="_class")
    plant.create_table("Sums", query="SELECT _class, sum(n) AS n FROM Feed GROUP BY _class")

    def publish(*rows):
        plant.publish("Feed", [dict(zip(("_class", "n", "time"), row, strict=True)) for row in rows])

    publish(("Trade", 1, 1), ("Trade", 2, 9), ("Trade", 4, 2), ("Bar", 8, 9), ("Bar", 16, 3))
    plant.alter_stream("Feed", add={"Bar": "x double"}, widen="n long", add_classes={"Halt": "n long, time timestamp"})
    publish(("Halt", 32, 9), ("Bar", 64, 4), ("Bar", 128, 9))
    with plant.live("SELECT _class, n FROM Last") as live:
        plant.truncate("Feed", 5)
        live.catch_up()
        assert values(live) == [("Bar", 64), ("Trade", 4)]
    assert values(plant.query("SELECT * FROM Sums")) == [("Bar", 80), ("Trade", 5)]
