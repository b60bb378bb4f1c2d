import json
import subprocess
import sys
import time

import psutil
import pytest

import tickplant
from tests.helpers import ROOT, cli, kill_and_await_successor, status_of, wait_for, wait_for_state
from tests.replication.rig import FIELDS, copied, failure, numbers, pull, rows, trades, write
from tickplant.tuples.errors import LockedError


def test_history_and_live_rows_arrive_once_with_equal_times_and_late_ticks(here, there):
    trades(there)
    name = pull(here, there)
    assert (name, pull(here, there)) == ("replication/Copy", name)
    for times in ([5, 5], [5, 1]):
        there.publish("Trades", [(time, "A", 9) for time in times])
        assert here.verify(name)
        kill_and_await_successor(here, name)
    assert rows(here) == rows(there, "Trades") and here.verify(name).rows == 7
    assert {each: here.describe("Copy")[each] for each in ("fields", "time", "symbol")} == {
        each: there.describe("Trades")[each] for each in ("fields", "time", "symbol")
    }


def test_a_table_on_a_keyed_replica_has_its_deletes_and_partial_rows(here, there):
    there.create_table("Quotes", "symbol string, bid double, ask double", key="symbol")
    name = there.replicate(source_stream="Quotes", target_url=here.url)
    here.create_table("Quotes", stream="Quotes")
    there.publish("Quotes", [("A", 1.0, 2.0), ("B", 3.0, 4.0)])
    there.publish("Quotes", [{"symbol": "A", "bid": 1.5}])
    there.delete("Quotes", [{"symbol": "B"}])
    assert there.verify(name).equal
    assert here.query("SELECT * FROM Quotes").to_dicts() == [{"symbol": "A", "bid": 1.5, "ask": 2.0}]


def test_a_target_defined_beforehand_is_filled_by_name(here, there):
    trades(there)
    here.create_stream("Copy", "note string, n long, symbol string, time timestamp", time="time")
    assert copied(here, pull(here, there, reload_mode="prohibit")) == [0, 1, 2]
    assert rows(here)[1] == {"note": None, "n": 1, "symbol": "A", "time": 1}


def test_a_target_with_rows_of_its_own_is_left_alone(here, there):
    trades(there)
    trades(here, "Copy", 1)
    assert "rows of its own" in failure(here, pull(here, there))
    write(here, [7], "Copy")
    assert numbers(here) == [0, 7]


def test_failing_over_to_the_replica(here, there):
    trades(there)
    name = pull(here, there)
    copied(here, name)
    with pytest.raises(LockedError, match="is a replica"):
        write(here, [9], "Copy")
    with pytest.raises(LockedError, match="is a replica"):
        here.truncate("Copy", 0)
    assert cli("promote", "Copy", url=here.url).returncode == 0
    assert "promoted" in failure(here, name)
    write(there, [3])
    kill_and_await_successor(here, "stream/Copy")
    write(here, [100], "Copy")
    here.promote("Copy")
    here.drop(name)
    assert "promoted" in failure(here, pull(here, there))
    back = there.replicate(source_url=here.url, source_stream="Copy", target_stream="Back")
    assert copied(there, back, "Back") == numbers(here) == [0, 1, 2, 100]


def test_r1_a_source_that_was_created_again_stops_the_pair(here, there):
    trades(there)
    copied(here, name := pull(here, there))
    there.drop("Trades")
    there.create_stream("Trades", FIELDS, time="time", symbol="symbol")
    write(there, [13, 14, 15, 16])
    assert "dropped and created again" in failure(here, name)
    assert numbers(here) == [0, 1, 2] and "created again" in here.verify(name).difference
    here.drop("Copy")
    here.start_actor(name)
    wait_for(lambda: here.replications()[0]["position"] == 4)
    assert copied(here, name) == [13, 14, 15, 16]


def test_r2_rows_that_retention_took_first_are_named(here, there):
    there.create_stream("Trades", "n long, padding blob", retain_bytes=64 << 10)
    for n in range(10):
        if n == 3:
            copied(here, name := pull(here, there))
            here.stop_actor(name)
        there.publish("Trades", [(n, bytes(1 if n < 3 else 30_000))])

    def is_trimmed():
        with pytest.raises(Exception) as raised:
            there.read("Trades", 6)
            raise LookupError
        return "start from row 7" in str(raised.value)

    wait_for(is_trimmed)
    here.start_actor(name)
    assert "rows 3 to 6, which were never copied" in failure(here, name)
    assert "rows 3 to 6" in here.verify(name).difference and numbers(here) == [0, 1, 2]


def test_lag_in_rows_and_seconds(here, there):
    trades(there)
    copied(here, name := pull(here, there))
    wait_for(lambda: here.replications()[0]["lag_seconds"] == 0)
    here.stop_actor("stream/Copy")
    write(there, range(5))
    pair = wait_for(lambda: (pair := here.replications()[0])["error"] and pair["lag"] and pair)
    assert (pair["position"], pair["lag"], status_of(here, name)["lag"]) == (3, 5, 5)
    assert 0 < pair["lag_seconds"] < 60 and "stream/Copy is stopped" in pair["error"]
    here.start_actor("stream/Copy")
    wait_for(lambda: (pair := here.replications()[0])["lag"] == 0 and not pair["error"])
    printed = json.loads(cli("replications", "--format", "jsonl", url=here.url).stdout)
    assert (printed["source"], printed["position"], printed["lag_seconds"]) == ("Trades", 8, 0)


@pytest.mark.slow
def test_the_lag_is_unknown_while_the_source_is_out_of_reach(here, there):
    trades(there)
    copied(here, name := pull(here, there))

    def lags():
        [pair], [actor] = here.replications(), here.query(f"SELECT Lag FROM LVActors WHERE Name = '{name}'")
        return {pair["lag"], pair["lag_seconds"], status_of(here, name)["lag"], actor["Lag"]}

    wait_for(lambda: lags() == {0})
    there.stop_actor("stream/Trades")
    wait_for(lambda: lags() == {None}, 10)
    # The pair reports its progress several times a second, and that must not bring the last lag back.
    until = time.monotonic() + 1
    wait_for(lambda: lags() != {None} or time.monotonic() > until)
    assert time.monotonic() > until and here.replications()[0]["position"] == 3
    there.start_actor("stream/Trades")
    wait_for(lambda: lags() == {0})


def test_start_from_current_time_means_the_first_start(here, there):
    trades(there)
    name = pull(here, there, start_from_current_time=True)
    here.stop_actor(name)
    write(there, [3])
    here.start_actor(name)
    assert copied(here, name) == [3]


def test_a_single_batch_run_ends_and_the_next_goes_on(here, there):
    trades(there)
    command = ["replicate", "--source-url", there.url, "--source-stream", "Trades", "--mode", "Batch"]
    for end in (3, 5):
        ran = cli(*command, url=here.url)
        assert (ran.returncode, ran.stdout) == (0, "replication/Trades\n") and f"up to its row {end}" in ran.stderr
        write(there, [end, end + 1])
        assert status_of(here, "replication/Trades")["state"] == "stopped"
        assert numbers(here, "Trades") == list(range(end))
    ran = cli("verify", "Trades", url=here.url)
    assert ran.returncode == 1 and "lacks the source's row 5: time=5, symbol=A, n=5" in ran.stderr
    there.drop("Trades")
    ran = cli(*command, url=here.url)
    assert ran.returncode == 1 and "no table or stream 'Trades'" in ran.stderr


def test_scheduled_runs_go_on_from_the_last(here, there):
    trades(there)
    name = pull(here, there, mode="batch", schedule="0 0 1 1 *")
    wait_for(lambda: here.replications()[0]["lag"] == 3)
    assert numbers(here) == []
    pull(here, there, mode="batch", schedule="* * * * * *", replace=True)
    wait_for(lambda: numbers(here) == [0, 1, 2])
    write(there, [3])
    wait_for(lambda: numbers(here) == [0, 1, 2, 3])
    assert here.verify(name) and status_of(here, name)["state"] == "running"


def test_low_latency_keeps_a_core_busy_until_it_is_suspended(here, there):
    trades(there)
    copied(here, name := pull(here, there, low_latency=True))
    process = psutil.Process(status_of(here, name)["pid"])
    assert all(wait_for(lambda: process.status() == psutil.STATUS_RUNNING) for _ in range(20))
    here.suspend_actor(name)
    write(there, [3])
    wait_for(lambda: process.status() == psutil.STATUS_SLEEPING and here.replications()[0]["lag"] == 1)
    assert numbers(here) == [0, 1, 2]
    here.resume_actor(name)
    assert copied(here, name) == [0, 1, 2, 3]


def test_all_streams_also_later_ones_but_not_system_or_excluded_ones(here, there):
    trades(there, "Old")
    trades(there, "Private")
    there.query("SELECT * FROM LVAlerts")
    name = here.replicate(
        source_url=there.url, replicate_all_streams=True, exclude_streams="Private", start_from_current_time=True
    )
    write(there, [3], "Old")
    trades(there, "New")
    wait_for(lambda: len(here.replications(name)) == 2)
    assert copied(here, name, "Old") == [3] and numbers(here, "New") == [0, 1, 2]
    assert [each["name"] for each in here.describe()] == ["Old", "New"]
    here.stop_actor(name)
    assert {each["state"] for each in here.replications()} == {"stopped"}
    here.start_actor(name)
    wait_for_state(here, "replication/all:New", "running")
    here.drop(name)
    assert {row["kind"] for row in here.status()} == {"stream"}


def test_verify_of_all_streams_goes_by_the_source_and_not_by_the_pairs_that_run(here, there):
    name = here.replicate(source_url=there.url, replicate_all_streams=True)
    trades(there)
    assert here.verify(name).rows == 3
    here.stop_actor(name)
    trades(there, "Later")
    assert here.verify(name).difference.startswith("Later: the target does not exist")


def test_pairs_that_a_new_definition_lacks_are_gone_for_good(here, there):
    trades(there)
    name = here.replicate("R", source_url=there.url, streams="Trades:Copy,Trades:Other")
    pull(here, there, name="R", replace=True)
    wait_for(lambda: [row["name"] for row in here.status() if row["kind"] == "replication"] == [name])
    write(there, [3])
    assert copied(here, name) == [0, 1, 2, 3] and 3 not in numbers(here, "Other")


def test_an_empty_source_does_not_become_a_replica_of_its_own_copy(here, there):
    trades(there, count=0)
    name, back = pull(here, there), there.replicate(source_url=here.url, source_stream="Copy", target_stream="Trades")
    assert "itself a replica of the target" in failure(there, back)
    write(there, [1])
    assert copied(here, name) == [1]


def test_verify_after_a_promotion_says_what_was_left_behind(here, there):
    trades(there)
    copied(here, name := pull(here, there))
    here.promote("Copy")
    write(here, [13], "Copy")
    assert "promoted, and its rows from 3 on are its own" in here.verify(name).difference
    write(there, [3])
    assert "the target lacks the source's row 3" in here.verify(name).difference


def test_one_failing_pair_among_ten(here, there):
    names = [f"S{n}" for n in range(10)]
    for each in names:
        trades(there, each)
    name = here.replicate(
        "ten", source_url=there.url, streams={each: f"{each}c" for each in names}, reload_mode="prohibit"
    )
    pids = {row["name"]: row["pid"] for row in here.status() if row["name"].startswith(f"{name}:")}
    assert len(set(pids.values())) == 10
    there.alter_stream("S4", add=["venue string"])
    for each in names:
        write(there, [3], each)
    assert "the field venue string" in failure(here, bad := f"{name}:S4c")
    wait_for(lambda: status_of(here, name)["error"] == "1 of 10 pairs failed: S4c")
    assert [each["name"] for each in here.verify(name).pairs if not each["equal"]] == [bad]
    assert all(status_of(here, each)["pid"] == pid for each, pid in pids.items() if each != bad)
    assert copied(here, "ten:S9c", "S9c") == [0, 1, 2, 3]


def test_a_source_that_is_not_there_yet_is_waited_for(here, there, caplog):
    name = pull(here, there)
    assert "no table or stream 'Trades'" in caplog.text
    trades(there)
    wait_for(lambda: here.replications()[0]["position"] == 3)
    assert copied(here, name) == [0, 1, 2]


def test_a_second_address_of_the_same_node_is_found_out(here):
    trades(here)
    name = here.replicate(source_url=here.url, source_stream="Trades")
    assert "its own source" in failure(here, name)
    write(here, [3])
    with pytest.raises(tickplant.NotFoundError, match="did you mean 'Trades'"):
        here.verify("Trade")


def test_the_example_fails_over_from_a_site_that_has_gone():
    ran = subprocess.run([sys.executable, ROOT / "examples/two_sites.py"], capture_output=True, text=True)
    assert ran.stdout == "equal: True\n189.25 None\n189.30 XNAS\n189.35 ARCX\n", ran.stderr
