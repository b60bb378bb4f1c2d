"""Field rules, null_keeps_value, indices and publish_interval, on tables in their own processes."""

from contextlib import ExitStack

import pytest

import tickplant
from tests.helpers import kill_and_await_successor, status_of, wait_for

HOUR = 3600


def rows_of(plant, sql):
    return [tuple(row.values()) for row in plant.query(sql).to_dicts()]


def test_rules_give_the_same_rows_after_a_rebuild(plant):
    plant.create_table(
        "Edits",
        "country string, count int, first timestamp",
        key="country",
        insert_rules={"count": "1", "first": "now()"},
        update_rules={"count": "old.count+1"},
    )
    plant.create_table("Total", query="SELECT sum(count) AS total FROM Edits")
    plant.publish("Edits", [{"country": "US"}] * 1000 + [{"country": "FR"}])
    plant.publish("Edits", [{"country": "FR"}])
    before = rows_of(plant, "SELECT * FROM Edits")
    assert [row[:2] for row in before] == [("FR", 2), ("US", 1000)] and before[0][2] == before[1][2] is not None
    kill_and_await_successor(plant, "table/Edits")
    assert rows_of(plant, "SELECT * FROM Edits") == before
    assert rows_of(plant, "SELECT * FROM Total") == [(1002,)]


def test_a_rule_that_fails_gives_null_and_shows_in_the_status(plant):
    plant.create_table("Sizes", "text string, size int", insert_rules={"size": "int(text)"})
    plant.publish("Sizes", [{"text": text} for text in ("1", "x", "3", "y", "5")])
    assert rows_of(plant, "SELECT size FROM Sizes") == [(1,), (None,), (3,), (None,), (5,)]
    notice = wait_for(lambda: status_of(plant, "table/Sizes")["error"])
    assert "the insert rule of size failed on 2 rows" in notice and "row 3: int(): 'y'" in notice
    assert status_of(plant, "table/Sizes")["restarts"] == 0


def test_faulty_settings_create_nothing(plant):
    with pytest.raises(tickplant.DefinitionError, match="the update rule of n: old has no column 'm'"):
        plant.create_table("Bad", "k string, n int", key="k", update_rules={"n": "old.m"})
    plant.create_table("Good", "k string, n int", key="k")
    with pytest.raises(tickplant.DefinitionError, match="the indexed column 'n' is not a field"):
        plant.create_table("Bad", query="SELECT k FROM Good", indices=["n"])
    assert not [row for row in plant.status() if row["name"].endswith("/Bad")]


def test_null_keeps_the_value_in_tables_and_in_all_that_is_made_from_them(plant):
    plant.create_table("Book", "k string, bid double, ask double", key="k", null_keeps_value=True)
    plant.create_table("OfTable", query="SELECT * FROM Book")
    plant.create_stream("Keyed", "k string, bid double, ask double", key="k", null_keeps_value=True)
    plant.create_table("OfStream", query="SELECT * FROM Keyed")
    names = ["Book", "OfTable", "Keyed", "OfStream"]
    for name in ("Book", "Keyed"):
        plant.publish(name, [("A", 1.0, 2.0), ("A", None, 3.0), ("B", 5.0, 6.0)])
        plant.publish(name, [("A", None, None)])
    assert [rows_of(plant, f"SELECT * FROM {name}") for name in names] == [[("A", 1, 3), ("B", 5, 6)]] * 4
    for name in ("Book", "Keyed"):
        plant.delete(name, [{"k": "B"}])
        plant.publish(name, [("B", None, 7.0)])
    kill_and_await_successor(plant, "table/OfTable")
    assert [rows_of(plant, f"SELECT * FROM {name}") for name in names] == [[("A", 1, 3), ("B", None, 7)]] * 4


def test_queries_by_value_each_get_their_own_rows(plant):
    plant.create_table("Orders", "id long, symbol string", key="id", indices=[["symbol"]])
    plant.publish("Orders", [(at, f"S{at}") for at in range(20)])
    with ExitStack() as stack:
        sql = "SELECT id FROM Orders WHERE symbol = $s"
        lives = [stack.enter_context(plant.live(sql, params={"s": f"S{at}"})) for at in range(20)]
        assert [live.next().added.to_dicts() for live in lives] == [[{"id": at}] for at in range(20)]
        plant.publish("Orders", [(3, "S4")])
        assert lives[3].next(30).removed.to_dicts() == lives[4].next(30).added.to_dicts() == [{"id": 3}]
        assert lives[5].catch_up() == []
        plant.stop_actor("stream/Orders")
        wait_for(lambda: lives[6].next(0.05) is None and lives[6].stale)
        plant.start_actor("stream/Orders")
        wait_for(lambda: lives[6].next(0.05) is None and not lives[6].stale)


@pytest.mark.parametrize("name", ["Slow", "SlowCopy"])
def test_changes_wait_for_the_interval_but_nothing_else_does(plant, name):
    plant.create_table("Slow", "k string, x long", key="k", publish_interval=HOUR)
    plant.create_table("SlowCopy", query="SELECT * FROM Slow", publish_interval=HOUR)
    plant.create_table("Prompt", query=f"SELECT * FROM {name}")
    plant.publish("Slow", [("A", 0)])
    with plant.live(f"SELECT * FROM {name}") as slow, plant.live("SELECT * FROM Prompt", snapshot=False) as prompt:
        assert slow.next().added.to_dicts() == [{"k": "A", "x": 0}]
        for key, x in [("A", 1), ("B", 2), ("A", 3)]:
            plant.publish("Slow", [(key, x)])
            assert prompt.next(30) is not None
        plant.delete("Slow", [{"k": "B"}])
        assert rows_of(plant, f"SELECT * FROM {name}") == [("A", 3)]
        assert slow.next(0.05) is None
        [change] = slow.catch_up()
        assert (change.updated.to_dicts(), len(change.added), len(change.removed)) == ([{"k": "A", "x": 3}], 0, 0)


def test_the_last_state_arrives_with_no_further_write(plant):
    plant.create_table("Paced", "k string, x long", key="k", publish_interval=0.2)
    with plant.live("SELECT * FROM Paced") as live:
        for x in range(30):
            plant.publish("Paced", [("A", x)])
        while live.to_dicts() != [{"k": "A", "x": 29}]:
            assert live.next(30) is not None
