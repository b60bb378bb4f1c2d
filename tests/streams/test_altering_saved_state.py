"""What tables and alert rules have saved under a stream's old schema serves under its new one."""

import pytest

import tickplant
from tests.alerts.rig import events
from tests.helpers import kill_and_await_successor, wait_for
from tests.projects.projects import rows

QUOTE = {"Quote": "s string, bid double"}


def test_rows_that_only_a_base_holds_get_their_class(plant):
    plant.create_table("T", "s string, n int", key="s", retain_for=0.1)
    plant.create_table("Totals", query="SELECT sum(n) AS n FROM T")
    plant.create_stream("S", "s string, n int", retain_for=0.1)
    plant.create_table("Sums", query="SELECT s, sum(n) AS n FROM S GROUP BY s")
    for name in ("T", "S"):
        plant.publish(name, [("A", 1), ("B", 2)])
    wait_for(lambda: not len(plant.read("T")) and not len(plant.read("S")))
    plant.alter_stream("T", widen="n long", add_classes=QUOTE)
    plant.publish("T", [{"_class": "Quote", "s": "C", "bid": 1.5}])
    kill_and_await_successor(plant, "table/T")
    assert rows(plant, "SELECT s, n, _class FROM T ORDER BY s") == [("A", 1, "T"), ("B", 2, "T"), ("C", None, "Quote")]
    assert rows(plant, "SELECT n FROM Totals") == [(3,)]

    with pytest.raises(tickplant.DefinitionError, match="Sums alone holds rows that retention has removed"):
        plant.alter_stream("S", widen="n long")
    plant.alter_stream("S", add_classes=QUOTE)
    assert rows(plant, "SELECT s, n FROM Sums ORDER BY s") == [("A", 1), ("B", 2)]


def test_a_rule_sees_a_row_that_comes_and_goes_while_it_restarts():
    with tickplant.start(log_level="error") as plant:
        plant.create_table("T", "s string, n int", key="s")
        plant.create_alert("big", query="SELECT * FROM T WHERE n > 5", message="$s")
        plant.publish("T", [("A", 9)])
        assert events(plant, "big", 1) == ["+A"]
        plant.stop_actor("alert/big")
        plant.publish("T", [("B", 9), ("B", 1)])
        plant.alter_stream("T", add="venue string", widen="n long", add_classes=QUOTE)
        plant.publish("T", [{"s": "A", "n": 0}])
        plant.start_actor("alert/big")
        assert [each.rstrip("!") for each in events(plant, "big", 4)] == ["+A", "+B", "-B", "-A"]
