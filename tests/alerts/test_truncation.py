"""A rule follows the truncation of what it reads, and repeats nothing."""

from tests.alerts.rig import events


def without_gaps(found):
    return [each.rstrip("!") if each[0] != "?" else "?" for each in found]


def test_what_removed_rows_raised_is_cleared_and_the_rest_stays_raised(plant):
    plant.create_stream("Ticks", "symbol string, time timestamp", time="time")
    plant.create_table("Latest", stream="Ticks", key="symbol")
    plant.create_table("Counts", query="SELECT symbol, count(*) AS n FROM Ticks GROUP BY symbol")
    rules = {
        "event": "SELECT * FROM Ticks",
        "table": "SELECT * FROM Latest",
        "stream": "SELECT symbol FROM Ticks GROUP BY symbol",
        "derived": "SELECT * FROM Counts",
    }
    for name, query in rules.items():
        plant.create_alert(name, query=query, message="$symbol")
    plant.publish("Ticks", [("A", 1), ("B", 5)])
    for name in rules:
        assert events(plant, name, 2) == ["+A", "+B"]
    plant.stop_actor("alert/stream")
    plant.truncate("Ticks", 5)
    plant.start_actor("alert/stream")
    expected = {"event": [], "table": ["?", "-B"], "stream": ["?", "-B"], "derived": ["-B"]}
    for name, more in expected.items():
        events(plant, name, 2 + len(more))
    plant.publish("Ticks", [("C", 6)])
    for name, more in expected.items():
        assert without_gaps(events(plant, name, 3 + len(more))) == ["+A", "+B", *more, "+C"]
    assert "stream/Ticks was truncated" in events(plant, "table", 3)[2]
