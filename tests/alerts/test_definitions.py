"""Defining rules in Python and in projects, and what is refused."""

import re
from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest

import tickplant
from tests.alerts.rig import await_deliveries, events
from tests.helpers import ROOT, wait_for
from tickplant.node.checking import check_project
from tickplant.project.alerts.schedule import Schedule
from tickplant.project.problems import Level

HIGH = "SELECT * FROM Q WHERE price > 100"
REFUSED = [
    ({"query": None}, "a query, a cron schedule, or both"),
    ({"query": "SELECT * FROM Q WHERE prise > 1"}, "did you mean 'price'"),
    ({"query": "SELECT * FROM Nowhere"}, "no table or stream 'Nowhere'"),
    ({"query": "SELECT * FROM LVAlerts"}, "set itself off"),
    ({"query": 5}, "query is text"),
    ({"severety": 1}, "did you mean 'severity'"),
    ({"severity": "high"}, "whole number"),
    ({"quiet_for": "soon"}, "a span such as"),
    ({"message": "$symbl"}, "did you mean 'symbol'"),
    ({"message": "${AlertRule.Nme}"}, "did you mean 'AlertRule.Name'"),
    ({"cron": "61 * * * *"}, "bad minute"),
    ({"cron": "0 0 * * *", "tz": "Europe/Londn"}, "Europe/London"),
    ({"tz": "UTC"}, "give cron too"),
    ({"xml": "<alert-rule"}, "not well-formed"),
    ({"actions": {"publish": "Log"}}, "actions is a list"),
    ({"actions": ["publish"]}, "an action is a block"),
    ({"actions": [{"webhok": "x"}]}, "did you mean 'webhook'"),
    ({"actions": [{"webhook": "http://127.0.0.1:9/x"}]}, "may not go to 127.0.0.1:9"),
    ({"actions": [{"webhook": "ftp://127.0.0.1/x"}]}, "http:// or https://"),
    ({"actions": [{"webhook": "http://a@127.0.0.1/"}]}, "no user or password"),
    ({"actions": [{"webhook": "http://127.0.0.1/", "headers": {"A": "b\nC: d"}}]}, "one line"),
    ({"actions": [{"webhook": "http://127.0.0.1/***"}]}, "stands for a secret"),
    ({"actions": [{"command": ["echo"]}]}, "command is text"),
    ({"actions": [{"command": "echo"}]}, "has no command 'echo'"),
    ({"actions": [{"email": "desk@example.com"}]}, "no mail server"),
    ({"actions": [{"email": "$symbol"}]}, "not an address"),
    ({"actions": [{"email": "desk@example.com", "body": b""}]}, "body is text"),
    ({"actions": [{"publish": "Log", "row": {"symbol": "x", "tags": ["$symbol"]}}]}, "inside a list"),
    ({"actions": [{"publish": "Q"}]}, "set itself off"),
    ({"actions": [{"publish": "LVAlerts"}]}, "can only be read"),
    ({"actions": [{"publish": "Log", "row": {"price": 1}}]}, "lacks symbol"),
    ({"actions": [{"publish": "Log", "row": {"symbol": "x", "price": "$symbol"}}]}, "but price is double"),
    ({"actions": [{"publish": "Log", "row": {"symbol": "x", "size": 1}}]}, "'size' is not a field"),
    ({"actions": [{"delete": "SELECT * FROM Log WHERE price = $symbol"}]}, "cannot mix"),
    ({"actions": [{"delete": "SELECT * FROM Log WHERE symbol LIKE '$symbol%'"}]}, "would match anything"),
    ({"actions": [{"delete": "SELECT count() FROM Log"}]}, "no join or groups"),
]


def test_the_systems_tables_come_when_they_are_named(plant):
    assert plant.describe("LVAlerts")["system"] and not [row for row in plant.status() if "LV" in row["name"]]
    assert len(plant.query("SELECT * FROM LVAlerts")) == len(plant.read("LVAlertDeliveries")) == 0
    assert plant.query("SELECT AlertsPerMinute FROM LVAlertRulesStatus").to_dicts() == []
    assert [each["name"] for each in plant.describe() if not each.get("system")] == ["Q", "Q"]
    for call in (
        lambda: plant.publish("LVAlerts", [{"Message": "x"}]),
        lambda: plant.delete_where("SELECT * FROM LVAlertDeliveries"),
        lambda: plant.create_stream("LVAlerts", "a int"),
        lambda: plant.create_table("LVAlertDeliveries", query="SELECT * FROM Q"),
    ):
        with pytest.raises(tickplant.Error, match="system table"):
            call()


def test_what_is_refused_says_why_and_leaves_nothing(plant):
    plant.create_table("Log", "symbol string, price double, tags list(string)", key="symbol")
    for settings, reason in REFUSED:
        with pytest.raises(tickplant.DefinitionError, match=re.escape(reason)):
            plant.create_alert("bad", **{"query": HIGH} | settings)
    assert plant.alerts() == []


def test_creating_again_replacing_and_dropping(plant):
    plant.create_table("Log", "symbol string, price double", key="symbol")
    plant.create_alert("high", query=HIGH, quiet_for=timedelta(minutes=1), actions=[{"publish": "Log"}])
    before = plant.status()
    plant.create_alert("high", query=HIGH, quiet_for=60, actions=[{"publish": "Log", "on-clear": False}])
    assert [row["pid"] for row in plant.status()] == [row["pid"] for row in before]
    with pytest.raises(tickplant.DefinitionError, match="its quiet_for differs"):
        plant.create_alert("high", query=HIGH)
    with pytest.raises(tickplant.DefinitionError, match="Q, which feeds alert/high, which feeds Log"):
        plant.create_alert("back", query="SELECT * FROM Log", actions=[{"publish": "Q"}])
    for name in ("Q", "Log", "LVAlerts", "table/LVAlertDeliveries"):
        with pytest.raises(tickplant.DefinitionError, match="alert/high needs"):
            plant.drop(name)
    plant.drop("high")
    plant.drop("Log")


def test_a_projects_rules_through_reloads(tmp_path):
    conf = """
tables.Q { fields = ["symbol string", "price double"], key = symbol }
tables.Log { fields = ["symbol string", "note string"] }
tables.Counts { query = "SELECT count() AS n FROM LVAlerts" }
alerts.high {
  query = "SELECT * FROM Q WHERE price > 100"
  message = "${AlertRule.Name} $symbol"
  actions = [{ publish = Log, row { note = ${file:key.txt} }, on-clear = yes, give-up-after = 5m }]
}
"""
    (tmp_path / "key.txt").write_text("hunter2")
    (path := tmp_path / "tickplant.conf").write_text(conf)
    with tickplant.start(tmp_path, data=tmp_path / "data") as plant:
        plant.create_alert("mine", query="SELECT price FROM Q")
        plant.publish("Q", [("A", 101)])
        await_deliveries(plant, "high", 1)
        assert "hunter2" not in repr(plant.alerts()) + (tmp_path / "data/catalogue.json").read_text()
        for call in (lambda: plant.drop("alert/high"), lambda: plant.create_alert("high", query=HIGH, replace=True)):
            with pytest.raises(tickplant.DefinitionError, match=r"tickplant\.conf defines alert/high"):
                call()
        assert plant.reload()["restarted"] == []
        path.write_text(conf.replace('"price double"', '"price double", "size long"'))
        assert {"alert/high", "alert/mine"} < set(plant.reload()["restarted"])
        plant.publish("Q", [("A", 99, 1)])
        assert events(plant, "high", 2) == ["+high A", "-high A"]
        wait_for(lambda: plant.query("SELECT n FROM Counts").to_dicts() == [{"n": 3}])
        path.write_text("")
        with pytest.raises(tickplant.DefinitionError, match="alert/mine was made at run time"):
            plant.reload(discard=["Q", "Log"])
        assert {"alert/high", "alert/mine"} < set(plant.reload(discard=["Q", "Log", "mine"])["stopped"])
        assert plant.alerts() == [] and len(plant.query("SELECT * FROM LVAlerts")) == 3


def test_check_gives_each_error_its_line(tmp_path):
    (tmp_path / "tickplant.conf").write_text("""tables.Q { fields = ["symbol string"], key = symbol }
alerting {
  webhook-hosts = ["https://example.com/"]
  commands.a { args = ["$symbol"] }
  commands.b { args = ["x", "-$symbol"] }
  mail { host = localhost }
}
alerts.a {
  query = "SELECT * FROM Q"
  message = "$price"
  actions = [
    { delete = "SELECT * FROM Q" }
    { publish = Nowhere }
  ]
}
alerts.b {
  query = "SELECT nothing FROM Q"
  message = "$nothing"
}
alerts.c { file = absent.xml }
""")
    found = [(each.place.line, each.text) for each in check_project(tmp_path).project.problems.of(Level.ERROR)]
    assert [line for line, _ in found] == [None, 3, 4, 5, 6, 10, 13, 17], found


def test_a_schedule_follows_its_zone_through_a_change_of_the_clock():
    def at(day, hour, minute=30):
        return int(datetime(2025, 11, day, hour, minute, tzinfo=UTC).timestamp()) * 10**9

    schedule = Schedule("0 30 1 ? * *", "America/New_York")
    assert list(islice(schedule.after(at(1, 0)), 3)) == [at(1, 5), at(2, 5), at(3, 6)]
    assert next(schedule.after(at(2, 6, 10))) == at(3, 6)
    assert list(islice(schedule.until(at(3, 6)), 2)) == [at(3, 6), at(2, 5)]


def test_the_manual(plant, tmp_path):
    def blocks(language):
        return re.findall(
            rf"^```{language}\n(.*?)^```", (ROOT / "docs/alerts.md").read_text(), re.DOTALL | re.MULTILINE
        )

    exec("".join(blocks("python")), {"plant": plant})
    for number, query in enumerate("".join(blocks("sql")).split(";")):
        plant.create_alert(f"manual{number}", query=query)
    (tmp_path / "tickplant.conf").write_text(
        re.sub(r"\$\{(MAIL|CHAT)_\w+\}", '"https://chat.example.com/x"', "".join(blocks("hocon")))
    )
    assert check_project(tmp_path).project.problems.of(*Level) == []
