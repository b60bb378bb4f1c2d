"""LiveView's real rules, on their own projects."""

import shutil
import time

import pytest

import tickplant
from tests.alerts.rig import await_deliveries, events
from tests.helpers import shared_file
from tickplant.node.checking import check_project
from tickplant.project.alerts.liveview import settings_from_xml
from tickplant.project.problems import Level

SECOND = 1_000_000_000
RULE = """<?xml version="1.0" encoding="{encoding}"?>
<alert-rule name="Größe" severity=" 5" quiescence="1500" enabled="TRUE">
  <alert-query-config table="Q"><projection>{projection}</projection>
    <predicate>{predicate}</predicate></alert-query-config>
  <actions><action enabled="false"><unknown/></action></actions>
</alert-rule>"""


def copy_of(name, folder):
    shutil.copytree(shared_file(f"data/liveview/{name}"), folder, dirs_exist_ok=True)
    return sorted(folder.glob("extracted/alert-rule-*.xml"))


def test_the_plane_tracker(tmp_path):
    rules = copy_of("plane-tracker", tmp_path)
    assert check_project(tmp_path).project.of_kind("alert") == []
    shutil.copy(rules[0], tmp_path / "src/main/liveview")
    (tmp_path / "tickplant.conf").write_text('alerts.new { file = "extracted/alert-rule-2.xml", severity = 2 }')
    with tickplant.start(tmp_path, log_level="error") as plant:
        now, odd, stale = time.time_ns(), 'A" || true || "', "Remove-planes-not-heard-from-recently"
        plant.publish("Planes", [{"ICAO": "FRESH", "LastReceiveTime": now, "Region": "r"}])
        assert events(plant, "new", 1) == ["+Start listening to FRESH"]
        times = [now - 200 * SECOND, time.time_ns() - 179_500_000_000]
        plant.publish("Planes", [{"ICAO": odd, "LastReceiveTime": each, "Region": "r"} for each in times])
        text = f"Removing {odd} because it has not been heard from in 3 minutes"
        assert events(plant, stale, 2) == [f"+{text}", f"-{text}"]
        assert plant.query("SELECT ICAO FROM Planes").to_dicts() == [{"ICAO": "FRESH"}]
        assert {each["title"]: each["severity"] for each in plant.alerts()}["New Plane"] == 2


def test_trimming_the_sales(tmp_path):
    [rule] = copy_of("lv-1node", tmp_path)
    with tickplant.start(tmp_path, log_level="error") as plant:
        plant.create_alert("trim", xml=rule.read_text())
        ages = {1: 121, 2: 90, 3: 10}
        rows = [{"transactionID": n, "transactionTime": time.time_ns() - age * SECOND} for n, age in ages.items()]
        plant.publish("ItemsSales", [each | {"sku": "s", "category": "c", "color": "red"} for each in rows])
        await_deliveries(plant, "trim", 1)
        assert events(plant, "trim", 2)[0] == "+Trimming ItemsSales table to 1 minute."
        assert plant.query("SELECT transactionID FROM ItemsSales").to_dicts() == [{"transactionID": 3}]


@pytest.mark.parametrize(
    ("projection", "predicate", "query"),
    [
        ("", "", "SELECT * FROM Q"),
        ("", "limit > 1", "SELECT * FROM Q WHERE limit > 1"),
        ("", "ORDER BY a LIMIT 5", "SELECT * FROM Q ORDER BY a LIMIT 5"),
        (
            "sum(a) > 1 as big",
            "a > 0 group by b",
            "SELECT b, sum(a) > 1 as big FROM Q WHERE a > 0 group by b HAVING big",
        ),
        (
            "max(a) AS top, max(a) > 1 AS LVAlertTestExpression",
            "",
            "SELECT max(a) AS top, max(a) > 1 AS LVAlertTestExpression FROM Q HAVING LVAlertTestExpression",
        ),
    ],
)
def test_a_predicate_is_the_tail_of_a_query(projection, predicate, query):
    settings = settings_from_xml("\ufeff" + RULE.format(encoding="UTF-16", projection=projection, predicate=predicate))
    expected = {"query": query, "severity": 5, "quiet_for": 1.5, "enabled": True, "title": "Größe", "actions": []}
    assert settings == expected


def test_files_as_they_are_saved(tmp_path):
    (tmp_path / "tickplant.conf").write_text('tables.Q { fields = ["a int"] }')
    (tmp_path / "LiveView.h2.db").touch()
    (tmp_path / "alerts").mkdir()
    for encoding in ("utf-8", "utf-16", "iso-8859-1"):
        text = RULE.format(encoding=encoding, projection="", predicate="a &gt; 1").replace("\n", "\r\n")
        (tmp_path / f"alerts/Alert-Rule-{encoding}.XML").write_bytes(text.encode(encoding))
    (tmp_path / "alerts/alert-rule-java.xml").write_text(text.replace('"false"', '"true"'), encoding)
    project = check_project(tmp_path).project
    assert [each.settings["title"] for each in project.of_kind("alert")] == ["Größe"] * 3
    [error], [warning] = project.problems.of(Level.ERROR), project.problems.of(Level.WARNING)
    assert error.place.line == 5 and "<unknown> cannot be read" in error.text and "Copy each" in warning.text
