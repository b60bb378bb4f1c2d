import pytest

import tickplant
from tests.helpers import status_of, wait_for, wait_for_state
from tests.replication.rig import FIELDS, copied, failure, numbers, pull, rows, trades, write

CHANGES = {
    "field": (lambda there: there.alter_stream("Trades", add=["venue string"]), "the field venue string"),
    "wider": (lambda there: there.alter_stream("Trades", widen=["n long"]), "the field n long"),
    "class": (lambda there: there.alter_stream("Trades", add_classes={"Bar": FIELDS}), "the class Bar"),
    "truncation": (lambda there: there.truncate("Trades", 1), "truncated from 1970-01-01T00:00:00.000000001Z"),
}
PASSED_ON = {"allow": list(CHANGES), "truncate": ["truncation"], "prohibit": []}


def write_after(there, change):
    there.publish("Trades", [{"time": 9, "symbol": "A", "n": 9} | ({"_class": "Bar"} if change == "class" else {})])


@pytest.mark.parametrize("is_connected", [True, False], ids=["live", "on connecting"])
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("mode", PASSED_ON)
def test_each_mode_against_each_change(here, there, mode, change, is_connected):
    trades(there)
    copied(here, name := pull(here, there, reload_mode=mode))
    if not is_connected:
        here.stop_actor(name)
    CHANGES[change][0](there)
    write_after(there, change)
    if not is_connected:
        here.start_actor(name)
    if change not in PASSED_ON[mode]:
        assert CHANGES[change][1] in (error := failure(here, name)) and f"reload mode is {mode}" in error
        assert numbers(here) == [0, 1, 2] and not here.verify(name).equal
        pull(here, there, reload_mode="allow", replace=True)
    assert copied(here, name) == ([0, 9] if change == "truncation" else [0, 1, 2, 9])
    assert rows(here) == rows(there, "Trades")
    assert here.describe("Copy")["fields"] == there.describe("Trades")["fields"]


@pytest.mark.parametrize("change", ["field", "truncation"])
@pytest.mark.parametrize("mode", PASSED_ON)
def test_each_mode_against_a_held_lock(here, there, mode, change):
    trades(there)
    name = pull(here, there, reload_mode=mode)
    with here.lock("Copy"):
        write(there, [3])
        assert copied(here, name) == [0, 1, 2, 3]
        CHANGES[change][0](there)
        write_after(there, change)
        assert ("holds the stream's write lock" in failure(here, name)) == (change in PASSED_ON[mode])
    assert numbers(here) == [0, 1, 2, 3] and status_of(here, name)["state"] == "failed"
    if change in PASSED_ON[mode]:
        here.start_actor(name)
        assert copied(here, name)[-1] == 9


def test_a_pair_stays_stopped_through_its_nodes_restart_until_it_is_started(there, tmp_path):
    trades(there)
    with tickplant.start(data=tmp_path) as here:
        name = pull(here, there)
        once = pull(here, there, target_stream="Once", mode="batch")
        with here.lock("Copy"):
            wait_for_state(here, once, "stopped")
            CHANGES["field"][0](there)
            error = failure(here, name)
    write(there, [3])
    with tickplant.start(data=tmp_path) as here:
        assert [(each["state"], each["error"]) for each in here.replications()] == [
            ("failed", error),
            ("finished", None),
        ]
        here.start_actor(name)
        assert copied(here, name) == [0, 1, 2, 3] and numbers(here, "Once") == [0, 1, 2]


def test_altering_the_target_lets_a_prohibiting_pair_go_on(here, there):
    trades(there)
    name = pull(here, there, reload_mode="prohibit")
    there.alter_stream("Trades", add=["venue string"])
    there.publish("Trades", [(3, "A", 3, "X")])
    failure(here, name)
    here.alter_stream("Copy", add=["venue string"])
    here.start_actor(name)
    assert copied(here, name) == [0, 1, 2, 3] and rows(here)[-1]["venue"] == "X"


def test_changes_from_before_the_first_connection_stop_nothing(here, there):
    trades(there)
    for change in ("class", "field", "wider", "truncation"):
        CHANGES[change][0](there)
    write_after(there, "class")
    assert copied(here, pull(here, there, reload_mode="prohibit")) == [0, 9]
    assert rows(here) == rows(there, "Trades")


def test_a_target_that_cannot_hold_the_source_is_never_wiped(here, there):
    trades(there)
    here.create_stream("Copy", "time timestamp, symbol string, n string", time="time")
    assert "n cannot be both string and int" in failure(here, pull(here, there))
    here.publish("Copy", [(1, "A", "still an ordinary stream")])


def test_a_keyed_truncation_goes_by_the_sources_commit_times(here, there):
    there.create_table("Trades", FIELDS, key="symbol", symbol="symbol")
    for n in range(8):
        there.publish("Trades", [(n, "AB"[n % 2], n), (n, "C", n)])
    copied(here, name := pull(here, there, instruments="A"))
    here.create_table("Copy", stream="Copy")
    there.truncate("Trades", there.read("Trades", 6, details=True).to_dicts()[0]["_committed"])
    assert copied(here, name) == [0, 2]
    assert here.query("SELECT n FROM Copy").to_dicts() == [{"n": 2}]


def test_a_lock_that_the_pair_itself_died_with_does_not_stop_a_truncation(here, there, monkeypatch):
    trades(there)
    copied(here, name := pull(here, there))
    monkeypatch.setattr("tickplant.transport.lease.speaker", lambda: name)
    with here.lock("Copy"):
        there.truncate("Trades", 1)
        wait_for(lambda: "yet to lapse" in (status_of(here, name)["error"] or ""))
    assert copied(here, name) == [0]
