"""What raises and what clears, through restarts."""

import json
import os
import random
import signal
import time
from decimal import Decimal

import pytest

import tickplant
from tests.alerts.rig import await_alerts, events, recorded, status_row
from tests.helpers import kill_and_await_successor, status_of, wait_for

HIGH = {"query": "SELECT * FROM Q WHERE price > 100", "message": "$symbol $price"}
SECOND = 1_000_000_000


def quote(plant, *prices, symbol="A"):
    plant.publish("Q", [(symbol, price) for price in prices])


@pytest.mark.parametrize(
    "batches", [[[99], [101], [102], [99], [101]], [[99, 101, 102, 99, 101]]], ids=["singly", "batch"]
)
def test_a1_raises_once_clears_once_and_repeats_nothing(plant, batches):
    plant.create_alert("high", **HIGH)
    for batch in batches:
        quote(plant, *batch)
    assert events(plant, "high", 3) == ["+A 101.0", "-A 102.0", "+A 101.0"]
    kill_and_await_successor(plant, "alert/high")
    plant.restart_actor("alert/high")
    quote(plant, 105, symbol="Z")
    assert events(plant, "high", 4)[3:] == ["+Z 105.0"]


def test_a2_silence_for_each_key_and_for_the_whole_table(plant):
    plant.create_table("Quotes", "symbol string, time timestamp", key="symbol")
    plant.create_stream("Ticks", "symbol string, time timestamp")
    rules = {
        "each": "SELECT * FROM Quotes WHERE time < now() - seconds(2)",
        "all": "SELECT max(time) AS last FROM Quotes HAVING last < now() - seconds(2)",
        "ticks": "SELECT symbol FROM Ticks GROUP BY symbol HAVING max(time) < now() - seconds(2)",
    }
    for name, query in rules.items():
        plant.create_alert(name, query=query)
    for table in ("Quotes", "Ticks"):
        plant.publish(table, [("A", sent := time.time_ns())])
        if table == "Quotes":
            first = sent
    for name in rules:
        [alert] = await_alerts(plant, name, 1)
        assert alert["Created"] >= first + 2 * SECOND and not alert["Late"]
        assert alert["AlertKey"] == ("{}" if name == "all" else '{"symbol": "A"}')
        kill_and_await_successor(plant, f"alert/{name}")
    for table in ("Quotes", "Ticks"):
        plant.publish(table, [("A", time.time_ns() + 3600 * SECOND)])
    for name in rules:
        assert events(plant, name, 2) == [f"+{name}", f"-{name}"]


def test_a_silence_while_it_was_down_is_reported_and_a_backlog_is_none(plant):
    plant.create_table("Quotes", "symbol string, time timestamp", key="symbol")
    plant.create_alert("quiet", query="SELECT * FROM Quotes WHERE time < now() - milliseconds(300)", message="$symbol")
    plant.stop_actor("alert/quiet")
    later = time.time_ns() + 3600 * SECOND
    plant.publish("Quotes", [("gap", time.time_ns()), ("busy", time.time_ns() + 2 * SECOND), ("gone", time.time_ns())])
    plant.publish("Quotes", [("busy", later)])
    wait_for(lambda: len(plant.query("SELECT * FROM Quotes WHERE time < now() - milliseconds(300)")) == 2)
    plant.publish("Quotes", [("gap", later)])
    plant.start_actor("alert/quiet")
    assert sorted(events(plant, "quiet", 3)) == ["+gap!", "+gone!", "-gap!"]


def test_what_was_missed_is_late_and_a_rule_outlives_its_node(tmp_path):
    with tickplant.start(data=tmp_path) as plant:
        plant.create_table("Q", "symbol string, price double", key="symbol")
        assert not [row for row in plant.status() if "LV" in row["name"]]
        plant.create_alert("high", **HIGH)
        quote(plant, 101)
        await_alerts(plant, "high", 1)
        plant.stop_actor("alert/high")
        quote(plant, 102, 99, 103)
        before = plant.alerts()
    with tickplant.start(data=tmp_path) as plant:
        assert plant.alerts() == before
        quote(plant, 98)
        assert events(plant, "high", 4) == ["+A 101.0", "-A 102.0!", "+A 103.0!", "-A 103.0"]
        plant.stop_actor("alert/high")
        quote(plant, 104)
        [state] = tmp_path.glob("jobs/*")
        state.write_bytes(state.read_bytes()[:40])
        plant.start_actor("alert/high")
        gap, raised = events(plant, "high", 6)[4:]
        assert gap.startswith("?its saved state is lost") and raised == "+A 104.0!"
        plant.drop("alert/high")
        assert not state.exists() and plant.alerts() == []


def test_a_new_rule_raises_for_what_matches_now(plant):
    plant.create_stream("Trades", "symbol string, price double")
    plant.create_table("All", stream="Trades")
    quote(plant, 101, 99, symbol="past")
    quote(plant, 101, 102)
    plant.publish("Trades", [("old", 101)])
    for name in ("Q", "Trades", "All"):
        plant.create_alert(name, query=f"SELECT * FROM {name} WHERE price > 100", message="$symbol")
    plant.publish("Trades", [("new", 101), ("low", 1), ("new", 102)])
    assert events(plant, "Q", 1) == ["+A"]
    assert events(plant, "Trades", 2) == ["+new", "+new"]
    assert events(plant, "All", 3) == ["+old", "+new", "+new"]
    kill_and_await_successor(plant, "alert/Trades")
    plant.publish("Trades", [("last", 101)])
    assert events(plant, "Trades", 3)[2:] == ["+last"] and status_row(plant, "Trades")["Raised"] == 0


def test_kills_in_a_busy_feed_lose_and_repeat_nothing(plant):
    plant.create_alert("high", **HIGH)
    chance, last, expected = random.Random(1), {}, {symbol: [] for symbol in "ABCDE"}
    with plant.writer("Q") as writer:
        for round_ in range(40):
            writer.write(rows := [(chance.choice("ABCDE"), float(chance.randrange(90, 104))) for _ in range(300)])
            for symbol, price in rows:
                if (price > 100) != (last.get(symbol, 0) > 100):
                    expected[symbol].append(f"+{symbol} {price}" if price > 100 else f"-{symbol} {last[symbol]}")
                last[symbol] = price
            if round_ % 10 == 5:
                kill_and_await_successor(plant, "stream/LVAlerts" if round_ == 25 else "alert/high")
    found = [each.rstrip("!") for each in events(plant, "high", sum(map(len, expected.values())))]
    assert {symbol: [each for each in found if each[1] == symbol] for symbol in expected} == expected
    assert [each["Number"] for each in recorded(plant, "high")] == list(range(1, len(found) + 1))


def test_a_tables_rules_limits_and_nulls_count(plant):
    rules = {"insert_rules": {"n": "1"}, "update_rules": {"n": "old.n + 1"}, "null_keeps_value": True}
    plant.create_table("T", "symbol string, price double, n int", key="symbol", keep_rows=2, **rules)
    plant.publish("T", [("A", 1.0, None)])
    plant.create_alert("third", query="SELECT * FROM T WHERE n % 3 = 0", message="$symbol $price $n")
    plant.publish("T", [("A", None, None)] * 5 + [("B", 1.0, None), ("C", 1.0, None)])
    assert events(plant, "third", 4) == ["+A 1.0 3", "-A 1.0 3", "+A 1.0 6", "-A 1.0 6"]


@pytest.mark.parametrize(
    ("groups", "key"),
    [
        ("bid.px, ask.px", {"key 1": 1, "key 2": 3}),
        ("bid.px, id", {"px": 1, "id": 1}),
        ("n, T.n, id, ask.px", {"key 1": 0, "key 2": 1, "key 3": 3}),
    ],
)
def test_groups_are_told_apart_whatever_their_names(plant, groups, key):
    plant.create_table("T", "id int, n int, bid tuple(px int), ask tuple(px int)", key="id")
    plant.create_alert("each", query=f"SELECT count() FROM T GROUP BY {groups}")
    plant.publish("T", [(1, 0, {"px": 1}, {"px": 3}), (2, 0, {"px": 2}, {"px": 3})])
    assert json.loads(await_alerts(plant, "each", 1)[0]["AlertKey"]) == key
    assert events(plant, "each", 2) == ["+each", "+each"]


def test_a_key_of_zero_clears_whatever_its_sign(plant):
    plant.create_table("T", "level double, size int", key="level")
    plant.create_alert("key", query="SELECT * FROM T WHERE size > 1")
    plant.create_alert("group", query="SELECT level FROM T GROUP BY level HAVING sum(size) > 1")
    for row in [(0.0, 2), (-0.0, 3), (-0.0, 1), (1.0, 2)]:
        plant.publish("T", [row])
    for name in ("key", "group"):
        assert events(plant, name, 3) == [f"+{name}", f"-{name}", f"+{name}"]


def test_for_outlasts_a_restart(plant):
    plant.create_table("D", query="SELECT * FROM Q")
    for name in "QD":
        plant.create_alert(
            name, query=f"SELECT * FROM {name} WHERE price > 100 FOR 300 MILLISECONDS", message="$symbol"
        )
    quote(plant, 101, 99, symbol="brief")
    quote(plant, 101)
    for name in "QD":
        assert events(plant, name, 1) == ["+A"]
        quote(plant, 102)
        plant.restart_actor(f"alert/{name}")
    quote(plant, 101, symbol="Z")
    assert events(plant, "Q", 2) == events(plant, "D", 2) == ["+A", "+Z"]


def test_derived_tables_joins_and_system_tables(plant):
    plant.create_table("Limits", "symbol string, most double", key="symbol")
    plant.create_table("Top", query="SELECT max(price) AS price FROM Q")
    plant.publish("Limits", [("A", 100)])
    plant.create_alert("top", query="SELECT * FROM Top WHERE price > 100", message="$price")
    plant.create_alert(
        "over", query="SELECT price FROM Q JOIN Limits USING (symbol) WHERE price > most", message="$price"
    )
    plant.create_alert("down", query="SELECT Name FROM LVActors WHERE State = 'stopped' AND Name = 'alert/top'")
    quote(plant, 101)
    assert events(plant, "top", 1) == events(plant, "over", 1) == ["+101.0"]
    plant.stop_actor("alert/top")
    plant.publish("Limits", [("A", 200)])
    assert events(plant, "over", 2)[1] == "-101.0" and events(plant, "down", 1) == ["+down"]
    quote(plant, 99)
    plant.start_actor("alert/top")
    assert events(plant, "top", 2) == ["+101.0", "-101.0!"]


def test_retention_does_not_wait_for_a_rule_and_is_never_silent(plant):
    plant.create_table("R", "symbol string, price double, pad string", key="symbol", retain_bytes=64 << 10)
    plant.publish("R", [("A", 101, ""), ("B", 101, "")])
    plant.create_alert("high", query="SELECT * FROM R WHERE price > 100", message="$symbol")
    await_alerts(plant, "high", 2)
    plant.stop_actor("alert/high")
    plant.publish("R", [("A", 99, ""), ("C", 101, "")])
    for index in range(20):
        plant.publish("R", [("pad", 1, str(index) * 9000)])
    wait_for(lambda: plant.read("R", details=True).to_dicts()[0]["_row"] > 4 and refuses_row(plant, "R", 2))
    plant.start_actor("alert/high")
    gap, *rest = events(plant, "high", 5)[2:]
    assert "rows 2 to" in gap and "removed by retention" in gap and rest == ["-A!", "+C!"]


def refuses_row(plant, stream, row):
    try:
        plant.read(stream, start=row)
    except tickplant.PositionError:
        return True


def test_a_row_that_the_query_fails_on_is_reported_and_passed(plant):
    plant.create_stream("S", "text string")
    plant.create_table("T", "id int, text string", key="id")
    for name in "ST":
        plant.create_alert(name, query=f"SELECT * FROM {name} WHERE CAST(text AS long) > 1", message="$text")
    plant.publish("S", [("2",), ("x",), ("3",)])
    first, gap, last = events(plant, "S", 3)
    assert (first, last) == ("+2", "+3") and "failed on row 1" in gap
    plant.publish("T", [(1, "x"), (1, "5")])
    gap, raised = events(plant, "T", 2)
    assert gap.startswith("?its query failed") and raised == "+5!"


def test_a_schedule_and_the_times_that_it_missed(plant):
    quote(plant, 101)
    plant.create_alert("tick", cron="* * * * * *", tz="Asia/Tokyo", **HIGH)
    await_alerts(plant, "tick", 1)
    plant.stop_actor("alert/tick")
    count, last = len(before := recorded(plant, "tick")), before[-1]["Created"]
    wait_for(lambda: time.time_ns() > last + 2 * SECOND)
    plant.start_actor("alert/tick")
    found = await_alerts(plant, "tick", count + 3)
    assert [each["Created"] for each in found] == [found[0]["Created"] + n * SECOND for n in range(len(found))]
    assert found[count]["Late"] and found[count]["Suppressed"] and found[count]["Payload"] is None
    assert found[0]["Message"] == "A 101.0" and not found[0]["Late"]


@pytest.mark.slow
def test_a_kill_amid_a_schedules_rows_repeats_none(plant):
    plant.publish("Q", [(f"{number} {'x' * 1000}", 101) for number in range(10_000)])
    plant.create_alert("tick", cron="*/2 * * * * *", query="SELECT * FROM Q")
    mine = {"id": plant.alerts()[0]["id"]}
    pid = status_of(plant, "alert/tick")["pid"]
    with plant.follow("LVAlerts", symbols=[mine["id"]]) as alerts:
        mine["at"] = wait_for(lambda: alerts.next(1)).to_dicts()[0]["Created"]
        os.kill(pid, signal.SIGKILL)
    rows = "FROM LVAlerts WHERE AlertRuleGUID = $id AND"
    wait_for(lambda: len(plant.query(f"SELECT Number {rows} Event = 'raised' AND Created > $at LIMIT 1", mine)))
    plant.stop_actor("alert/tick")
    found = [each["Payload"] for each in plant.query(f"SELECT Payload {rows} Created = $at", mine)]
    gaps = plant.query(f"SELECT Message {rows} Event = 'gap' AND Created > $at", mine)
    assert len(set(found)) == len(found) and all(found) and len(gaps) == (len(found) < 10_000)


def test_edits_suspension_and_disabling(plant):
    plant.create_alert("high", **HIGH)
    quote(plant, 101)
    quote(plant, 201, symbol="B")
    await_alerts(plant, "high", 2)
    plant.suspend_actor("alert/high")
    quote(plant, 202, symbol="C")
    assert len(recorded(plant, "high")) == 2 and status_row(plant, "high")["AlertsPerMinute"] == 2
    plant.resume_actor("alert/high")
    assert events(plant, "high", 3)[2] == "+C 202.0!"
    higher = HIGH | {"query": "SELECT * FROM Q WHERE price > 200", "replace": True}
    plant.create_alert("high", **higher)
    plant.create_alert("high", **higher, enabled=False)
    quote(plant, 1, 300, 1, symbol="B")
    plant.create_alert("high", **higher)
    assert events(plant, "high", 5)[3:] == ["-A 101.0", "-B 201.0"]
    plant.create_alert("high", cron="0 0 1 1 *", message="$$", replace=True)
    assert events(plant, "high", 6)[5:] == ["-$"] and status_of(plant, "alert/high")["error"] is None


def test_the_payload_keeps_every_digit(plant):
    plant.create_table("E", "id long, at timestamp, px decimal(9), odd double, legs list(tuple(b blob))", key="id")
    plant.create_alert("any", query="SELECT * FROM E", message="$id $at $px $odd $legs costs $5", severity=5)
    plant.publish("E", [(2**63 - 1, 1, Decimal("123456789.123456780"), float("nan"), [{"b": b"x"}])])
    [alert] = await_alerts(plant, "any", 1)
    at = "1970-01-01T00:00:00.000000001Z"
    assert alert["Message"] == f'{2**63 - 1} {at} 123456789.123456780 NaN [{{"b": "eA=="}}] costs $5'
    row = {"id": 2**63 - 1, "at": at, "px": "123456789.123456780", "odd": "NaN", "legs": [{"b": "eA=="}]}
    assert json.loads(alert["Payload"], parse_float=str) == row and alert["Severity"] == 5
