"""What those who read a stream are told of its truncation."""

import subprocess

import pytest

import tickplant
from tests.helpers import COMMAND, cli, wait_for
from tests.streams.streams import numbers, take
from tests.test_docs import blocks
from tickplant.client.track import TruncatedError


@pytest.fixture
def ticks(plant):
    plant.create_stream("Ticks", "n long, time timestamp", time="time")
    plant.publish("Ticks", [(0, 10), (1, 50), (2, 20), (3, None), (4, 60)])
    return plant


class Listener(tickplant.Actor):
    def on_start(self):
        self.heard = []
        self.follow("Ticks", lambda rows: self.heard.extend(numbers(rows)), on_truncate=self._on_truncate)

    def _on_truncate(self, first_row):
        self.heard.append(f"from {first_row}")

    def on_receive(self, message):
        return self.heard


def test_a_follower_that_had_the_rows_is_told_where_to_start_again(ticks):
    with ticks.follow("Ticks") as follow, ticks.follow("Ticks", "now") as later:
        assert take(follow, 5) == [0, 1, 2, 3, 4]
        position = follow.position
        ticks.truncate("Ticks", 70)
        ticks.truncate("Ticks", 50)
        ticks.publish("Ticks", [(5, 55)])
        for _ in range(2):
            with pytest.raises(TruncatedError, match="start again from row 1") as told:
                follow.next(timeout=30)
        assert take(later, 1) == [5]
        for start in (position, follow.position):
            with pytest.raises(TruncatedError):
                ticks.read("Ticks", start)
    with ticks.follow("Ticks", told.value.first_row) as follow:
        assert take(follow, 3) == [2, 3, 5]
    assert numbers(ticks.read("Ticks", from_time=20)) == [2, 5]


def test_a_second_truncation_before_starting_again_is_not_missed(ticks):
    with ticks.follow("Ticks") as follow:
        take(follow, 5)
        ticks.truncate("Ticks", 60)
        with pytest.raises(TruncatedError) as first:
            follow.next(timeout=30)
    assert numbers(ticks.read("Ticks", first.value.position)) == []
    ticks.truncate("Ticks", 50)
    with pytest.raises(TruncatedError) as second:
        ticks.read("Ticks", first.value.position)
    assert (first.value.first_row, second.value.first_row) == (4, 1)
    assert numbers(ticks.read("Ticks", second.value.position)) == [2, 3]


def test_tail_stops_with_the_reason(ticks):
    command = [*COMMAND, "tail", "Ticks", "--follow", "--format", "jsonl", "--url", ticks.url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as tail:
        try:
            assert tail.stdout.readline()
            ticks.truncate("Ticks", 50)
            assert tail.wait(30) == 1 and "has been truncated" in tail.stderr.read()
        finally:
            tail.kill()


def test_an_actor_is_told_and_goes_on(ticks):
    listener = ticks.spawn(Listener)
    wait_for(lambda: len(listener.ask("heard")) == 5)
    ticks.truncate("Ticks", 50)
    ticks.publish("Ticks", [(5, 55)])
    assert wait_for(lambda: len(heard := listener.ask("heard")) == 7 and heard) == [0, 1, 2, 3, 4, "from 1", 5]


def test_a_simulation_plays_the_rows_that_are_left(ticks):
    ticks.truncate("Ticks", 50)
    played = cli("simulate", "--stream", "Ticks", "--into", "Copy", "--flat-out", url=ticks.url, timeout=60)
    assert played.returncode == 0, played.stderr
    assert numbers(ticks.read("Copy")) == [0, 2, 3]


def test_each_class_is_cut_and_sieved_by_its_own_columns(plant):
    classes = {"Trade": "n long, s string, time timestamp", "Bar": "time timestamp, until timestamp, s string, n long"}
    plant.create_stream("Mixed", classes=classes, time="time", symbol="s")
    trades = [{"_class": "Trade", "n": n, "s": "AB"[n % 2], "time": time} for n, time in enumerate([1, 9, 2, 3])]
    bars = [{"_class": "Bar", "n": n, "s": "A", "time": time, "until": 9} for n, time in enumerate([1, 9, 2], 4)]
    plant.publish("Mixed", trades + bars)
    plant.truncate("Mixed", 5)
    assert numbers(plant.read("Mixed")) == [0, 2, 3, 4, 6]
    found = plant.read("Mixed", from_time=2, symbols="A")
    assert [(row["n"], row["_class"]) for row in found] == [(2, "Trade"), (6, "Bar")]


def test_the_manuals_example(plant):
    exec("".join(blocks("docs/truncation.md", "python")), {"plant": plant})
    assert len(plant.read("Trades")) == 1


def test_an_actor_that_was_behind_gets_no_removed_row_after_it_is_told(ticks):
    listener = ticks.spawn(Listener, "Listener")
    wait_for(lambda: len(listener.ask("heard")) == 5)
    for first, from_time, told in [(5, 80, []), (8, 50, ["from 1"])]:
        before = listener.ask("heard")
        ticks.suspend_actor("actor/Listener")
        ticks.publish("Ticks", [(first, 90), (first + 1, 30)])
        ticks.truncate("Ticks", from_time)
        ticks.publish("Ticks", [(first + 2, 40)])
        ticks.resume_actor("actor/Listener")
        wait_for(lambda: first + 2 in listener.ask("heard"))  # noqa: B023
        assert listener.ask("heard") == [*before, *told, first + 1, first + 2]


def test_a_system_stream_can_be_neither_truncated_nor_locked(plant):
    for name in ("LVAlerts", "LVAlertDeliveries", "LVTables"):
        with pytest.raises(tickplant.DefinitionError, match="system table"):
            plant.truncate(name, 0)
        with pytest.raises(tickplant.DefinitionError, match="system table"):
            plant.lock(name)
