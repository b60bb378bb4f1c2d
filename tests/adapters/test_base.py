"""What every adapter gets from its base, shown with the two in examples/adapters."""

import os
import shutil
import signal
from decimal import Decimal

import pytest

import tickplant
from tests.helpers import ROOT, status_of, wait_for, wait_for_state
from tests.projects.projects import problems, rows, write
from tickplant.project.problems import Level

EXAMPLE = ROOT / "examples/adapters"


def wait_for_rows(plant, sql, count):
    return wait_for(lambda: len(found := rows(plant, sql)) >= count and found)


def actions(plant):
    return [row["Action"] for row in plant.read("a.StatusOut")]


def test_it_waits_for_its_feed_without_using_up_its_budget_and_records_when_it_was_away(start):
    plant, feed = start('class = "lines:LinesIn"', "tables.Last { stream = a.Prices, key = symbol }")
    wait_for(lambda: status_of(plant, "adapter/a")["restarts"] > 12)
    assert actions(plant)[:4] == ["INITIALIZING", "UNAVAILABLE"] * 2
    with feed.accept() as peer:
        peer.sendall(b"A 1.5\nB 2")
    peer = feed.accept()
    peer.sendall(b"A 3\n")
    wait_for(lambda: rows(plant, "SELECT symbol, price FROM Last") == [("A", 3)])
    assert actions(plant)[-4:] == ["CONNECTED", "DISCONNECTED", "INITIALIZING", "CONNECTED"]
    first, second = (row["time"] for row in plant.read("a.Prices"))
    [gap] = plant.read("a.Gaps").to_dicts()
    assert gap["since"] <= first < gap["until"] < second
    os.kill(status_of(plant, "adapter/a")["pid"], signal.SIGKILL)
    with feed.accept():
        after_the_kill = wait_for_rows(plant, "SELECT since, until FROM a.Gaps", 2)[1]
        assert gap["since"] <= after_the_kill[0] <= second < after_the_kill[1]
    with pytest.raises(tickplant.DefinitionError, match="defines stream/a"):
        plant.drop("a.Gaps")


def test_a_message_or_a_row_that_is_bad_is_kept_with_its_reason_and_the_rest_are_stored(start):
    table = 'tables.Prices { fields = "price decimal(4), note string, symbol string, time timestamp" }'
    plant, feed = start('class = "lines:LinesIn", ports.prices = Prices', table)
    feed.accept().sendall(b"A 1\nB\n\xff 2\nC 0.00001\nD x\nE 5\n")
    assert wait_for_rows(plant, "SELECT symbol, price FROM Prices", 2) == [("A", 1), ("E", 5)]
    refused = dict(wait_for_rows(plant, "SELECT message, reason FROM a.ErrorOut", 4))
    assert set(refused) == {"B\n", "\\xff 2\n", "C 0.00001\n", "D x\n"}
    assert "does not fit Prices: the field price" in refused["C 0.00001\n"] and "not enough values" in refused["B\n"]
    assert rows(plant, "SELECT Object FROM a.StatusOut WHERE Type = 'ERROR'") == [("a",)]
    assert status_of(plant, "adapter/a")["restarts"] == 0


def test_silence_loses_the_connection(start):
    plant, feed = start('class = "lines:LinesIn", idle-timeout = 300ms, ports.ErrorOut = off')
    with feed.accept(), feed.accept():
        assert ("nothing was heard for 0.3 s",) in rows(plant, "SELECT Message FROM a.StatusOut")
    assert "stream/a.ErrorOut" not in [row["name"] for row in plant.status()]


def test_while_suspended_it_emits_nothing_and_then_first_says_what_it_dropped(start, tmp_path):
    (tmp_path / "counted.py").write_text(
        "import lines\nclass In(lines.LinesIn):\n    seen = 0\n"
        "    def on_message(self, line):\n        self.seen += 1\n        super().on_message(line)\n"
    )
    plant, feed = start('class = "counted:In"')
    (peer := feed.accept()).sendall(b"A 1\n")
    wait_for_rows(plant, "SELECT * FROM a.Prices", 1)
    plant.suspend_actor("adapter/a")
    before, adapter = actions(plant), plant.lookup("adapter/a").proxy()
    peer.sendall(b"A 2\nA 3\nbad\n")
    wait_for(lambda: adapter.seen.get() == 4)
    assert actions(plant) == before and not len(plant.read("a.ErrorOut"))
    plant.resume_actor("adapter/a")
    peer.sendall(b"A 4\n")
    assert wait_for_rows(plant, "SELECT price FROM a.Prices", 2) == [(1,), (4,)]
    [gap], last = plant.read("a.Gaps", details=True).to_dicts(), plant.read("a.Prices", details=True).to_dicts()[-1]
    assert (
        gap["rows"] == 2 and "2 of Prices, 1 of ErrorOut" in gap["reason"] and gap["_committed"] <= last["_committed"]
    )
    assert plant.read("a.StatusOut").to_dicts()[-1]["Message"] == gap["reason"]


def test_an_output_adapter_goes_on_from_where_it_was(start):
    plant, destination = start('class = "lines:LinesOut", ports.Prices = Out')
    plant.publish("Out", [(0, "A", Decimal(1))])
    assert destination.accept().makefile().readline() == "A 1.0000\n"
    plant.stop_actor("adapter/a")
    plant.publish("Out", [(0, "B", Decimal(2))])
    plant.start_actor("adapter/a")
    assert destination.accept().makefile().readline() == "B 2.0000\n"
    assert not len(plant.read("a.Gaps"))


def test_its_streams_keep_their_rows_when_it_is_taken_out(start, tmp_path):
    plant, feed = start('class = "lines:LinesIn"')
    feed.accept().sendall(b"A 1\n")
    wait_for_rows(plant, "SELECT * FROM a.Prices", 1)
    wait_for_state(plant, "adapter/a", "running")
    write(tmp_path, {"tickplant.conf": ""})
    assert plant.reload()["stopped"] == ["adapter/a"] and len(plant.read("a.Prices")) == 1
    plant.drop("a.Prices")


def test_settings_and_ports_are_checked_and_every_fault_is_named(tmp_path):
    shutil.copy(EXAMPLE / "lines.py", tmp_path)
    conf = """\
streams.Wrong.fields = "time timestamp, symbol long, size long"
streams.Wide.fields = "time timestamp, symbol string, price decimal(4), size long"
adapters.out { class = "lines:LinesOut", hots = x
  ports { Prices = Wrong, StatusOt = S } }
adapters.in { class = "lines:LinesIn", port = soon, ports.Prices = Wide, log-level = loud }
adapters.slip { class = "lines:LinesIn", port = 1, ports.Prices = wides }
adapters.plain { class = "lines:Address" }
tables.T { stream = plain.Prices }
"""
    assert [each.removeprefix("tickplant.conf:") for each in problems(tmp_path, {"tickplant.conf": conf})] == [
        "3: out: this adapter has no setting 'hots'; did you mean 'host'?",
        "3: out: the setting port is missing",
        "4: out: there is no port 'StatusOt'; did you mean 'StatusOut'?",
        "4: out: the port Prices: in Wrong, the field price decimal(4) is missing; "
        "the field symbol must be string, not long; the field size is unexpected",
        "5: in: there is no log level 'loud'; choose from off, error, warning, info, debug, trace",
        "5: in: port takes a whole number, not text",
        "6: slip: the port Prices: there is no table or stream 'wides'; did you mean 'Wide'?",
        "7: plain: lines:Address cannot be used: TypeError: it is not a subclass of tickplant.Adapter",
    ]
    assert "size is unexpected" in problems(tmp_path, level=Level.WARNING)[0]
    assert problems(EXAMPLE) == []
