"""Nodes that start at different times, lose each other, or disagree."""

import shutil

import pytest

import tickplant
from tests.helpers import status_of, wait_for, wait_for_state
from tests.nodes.rig import Nodes, rows, wait_until

CONF = """
streams.Bulk { fields = ["text string"], retain-bytes = 64KiB }
tables.Total { node = b, query = "SELECT count() AS n FROM Bulk" }
tables.Own { node = b, fields = ["n long"] }
"""


@pytest.mark.timeout(400)
@pytest.mark.slow
def test_each_serves_what_it_has_and_catches_up(tmp_path):
    with Nodes(tmp_path, "ab", CONF) as nodes:
        a = nodes.start("a")
        assert [status_of(a, each)["state"] for each in ("node/b", "table/Total")] == ["unreachable"] * 2
        for _ in range(100):
            a.publish("Bulk", [("x" * 2000,)])
        hasty = tickplant.connect(a.url, timeout=0.5)
        with hasty, pytest.raises(tickplant.UnavailableError, match="table/Total is on the node b"):
            hasty.query("SELECT * FROM Total")

        # Retention has waited for a table whose node it had never heard from.
        b = nodes.start("b")
        assert rows(b, "SELECT * FROM Total") == [(100,)]
        wait_for(lambda: len(a.read("Bulk")) < 100)
        b.create_stream("Later", "n long")
        b.create_table("Sum", query="SELECT sum(n) AS n FROM Later", node="b")
        b.publish("Later", [(1,)])
        assert rows(a, "SELECT * FROM Sum") == [(1,)]
        a.create_table("Raised", query="SELECT count() AS n FROM LVAlerts", node="b")
        assert rows(a, "SELECT * FROM Raised") == [(0,)]

        nodes.kill("b")
        a.create_stream("Twin", "of_a int")
        a.create_stream("Clash", "n int")
        nodes.kill("a")
        b = nodes.start("b")
        b.create_stream("Twin", "of_b int", node="b")
        b.create_table("Clash", query="SELECT count() AS n FROM Own", node="b")
        b.publish("Own", [(5,)])
        with pytest.raises(tickplant.UnavailableError, match="the rule was not made"):
            b.create_alert("Blind", query="SELECT * FROM Own", node="b")
        assert rows(b, "SELECT * FROM Own") == [(5,)] and b.describe("Later")["fields"] == ["n long"]
        assert status_of(b, "stream/Later")["state"] == "unreachable"
        wait_for_state(b, "table/Sum", "running")

        # A node that has lost its streams must not pass for the one that had them.
        assert nodes.launch("a", data="empty").wait(60) == 1
        assert "has kept Bulk, LVAlerts, Later in another data folder" in nodes.log("empty")
        assert "there is no table or stream" not in nodes.log("b")
        a = nodes.start("a")
        assert rows(a, "SELECT * FROM Total") == [(100,)]
        wait_for(lambda: "a and b each have stream/Twin" in status_of(a, "node/b")["error"])
        a.drop("stream/Twin@b")
        assert b.describe("Twin")["fields"] == ["of_a int"]
        assert status_of(a, "node/a")["error"] is status_of(b, "node/b")["error"] is None
        assert "drop one, as in table/Clash@b" in status_of(a, "node/b")["error"]
        a.drop("table/Clash@b")

        # The loss of b's own stream must not cost the rows that only its table on a's stream holds.
        nodes.kill("b")
        shutil.rmtree(tmp_path / "b")
        b = nodes.start("b", "--discard", "node/b")
        wait_for(lambda: "taking up" in nodes.log("b"))
        wait_for_state(a, "table/Sum", "running")
        assert rows(a, "SELECT * FROM Total") == [(100,)] and rows(a, "SELECT * FROM Own") == []
        with b.live("SELECT * FROM Sum") as live:
            a.stop_actor("stream/Later")
            wait_until(live, lambda stale, _: stale)
            b.start_actor("stream/Later")
            a.publish("Later", [(2,)])
            wait_until(live, lambda stale, result: not stale and result == [{"n": 3}])

        edit_one_node_at_a_time(nodes, a, b)

        nodes.kill("a")
        nodes.write(CONF + 'streams.Later.fields = "n long"')
        a = nodes.start("a", "--discard", "node/a", data="empty")
        a.publish("Later", [(7,)])
        wait_for(lambda: status_of(b, "node/a")["pid"] == nodes.processes["empty"].pid)
        assert rows(a, "SELECT * FROM Sum") == [(7,)]


def edit_one_node_at_a_time(nodes, a, b):
    nodes.write(CONF.replace("Bulk {", "Bulk { node = b,"))
    for plant, refusal in ((a, "cannot move with it to b"), (b, "Bulk is on the node a")):
        with pytest.raises(tickplant.DefinitionError, match=refusal):
            plant.reload()
    nodes.write(CONF.replace("count()", "count() + 1"))
    with pytest.raises(tickplant.DefinitionError, match="Total alone holds rows that retention has removed"):
        b.reload()
    (nodes.project / "tickplant.conf").write_text(f'nodes.a.url = "{a.url}"\n{CONF.splitlines()[1]}')
    with pytest.raises(tickplant.DefinitionError, match=r"Total alone holds rows .* its node b has left"):
        a.reload()

    nodes.write(CONF.replace("Total { node = b,", "Total {"))
    assert b.reload()["stopped"] == ["table/Total"]
    assert "the projects on a and b differ in table/Total" in status_of(a, "node/b")["error"]
    wait_for(lambda: "the projects on b and a differ in table/Total" in nodes.log("b"))
    assert a.reload()["started"] == ["table/Total"]
    assert rows(b, "SELECT * FROM Total") == [(100,)] and status_of(a, "node/b")["error"] is None


RULES = """
tables.Quotes { node = b, fields = ["symbol string", "price long"], key = symbol }
streams.Fills { node = b, fields = ["size long"] }
streams.Told { node = b, fields = ["size long"] }
alerts.High { node = b, query = "SELECT * FROM Quotes WHERE price > 100", message = "$price" }
alerts.Large { node = b, query = "SELECT * FROM Fills WHERE size > 100", message = "$size" }
alerts.Large.actions = [{ publish = Told }]
"""


@pytest.mark.timeout(400)
@pytest.mark.slow
@pytest.mark.parametrize("cut", ["silence", "death"])
def test_rules_that_were_cut_off_from_the_default_node_record_all_that_they_missed(tmp_path, cut):
    with Nodes(tmp_path, "ab", RULES) as nodes:
        _, b = nodes.start_all()

        def write(number):
            b.publish("Quotes", [("A", number), ("A", 1)])
            b.publish("Fills", [(number,)])

        def recorded(rule):
            return [(each["Event"], each["Message"]) for each in b.read("LVAlerts") if each["AlertRuleName"] == rule]

        wait_for(lambda: all(status_of(b, f"alert/{rule}")["position"] == 0 for rule in ("High", "Large")))
        write(101)
        wait_for(lambda: len(b.read("LVAlerts")) == 3 and len(b.read("Told")) == 1)
        if cut == "silence":
            nodes.freeze("a")
        else:
            nodes.kill("a")
        try:
            write(102)
            for rule in ("High", "Large"):
                wait_for(lambda: "cannot record alerts" in (status_of(b, f"alert/{rule}")["error"] or ""), 60)  # noqa: B023
            write(103)
        finally:
            if cut == "silence":
                nodes.freeze("a", False)
        if cut == "death":
            nodes.start("a")
        write(104)
        numbers = range(101, 105)
        wait_for(lambda: ("cleared", "104") in recorded("High") and len(b.read("Told")) >= len(numbers), 60)
        assert recorded("High") == [(event, str(each)) for each in numbers for event in ("raised", "cleared")]
        assert recorded("Large") == [("raised", str(each)) for each in numbers]
        assert [each["size"] for each in b.read("Told")] == list(numbers)
