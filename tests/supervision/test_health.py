"""Supervision of real processes."""

import os
import resource
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pykka
import pytest

import tickplant
from tests.helpers import is_gone, kill_and_await_successor, status_of, wait_for, wait_for_state
from tests.supervision.cast import Probe, Slow, Stillborn


def wait_for_restart(plant, name, count=1):
    return wait_for(lambda: (row := status_of(plant, name))["restarts"] >= count and row["state"] == "running" and row)


def spawn_group(plant, journal, supervisor, names):
    return [plant.spawn(Probe, name, args=[str(journal.path)], supervisor=supervisor) for name in names]


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        ("one-for-one", ["start b"]),
        ("one-for-all", ["stop c", "stop a", "start a", "start b", "start c"]),
        ("rest-for-one", ["stop c", "start b", "start c"]),
    ],
)
def test_a_killed_child_restarts_those_that_its_strategy_names(plant, journal, strategy, expected):
    group = plant.supervise("group", strategy)
    spawn_group(plant, journal, group, "abc")
    assert "killed by signal 9" in kill_and_await_successor(plant, "actor/b")["error"]
    wait_for_state(plant, group, "running")
    plant.stop_actor(group)
    assert journal()[3:] == [*expected, "stop c", "stop b", "stop a"]


@pytest.mark.parametrize(
    ("restart", "code", "state", "restarts"),
    [
        ("permanent", 0, "running", 1),
        ("transient", 0, "stopped", 0),
        ("transient", 3, "running", 1),
        ("temporary", 0, "stopped", 0),
        ("temporary", 3, "failed", 0),
    ],
)
def test_restart_types_by_exit_code(plant, restart, code, state, restarts):
    plant.spawn(Probe, "probe", restart=restart).proxy().exit.defer(code)
    wait_for(lambda: ((row := status_of(plant, "actor/probe"))["state"], row["restarts"]) == (state, restarts))
    assert status_of(plant, "actor/probe")["error"] == ("SystemExit: 3" if code else None)


def test_a_child_that_keeps_failing_ends_as_failed_while_the_rest_serves_on(plant):
    plant.create_table("Quotes", "symbol string", "symbol")
    ref = plant.spawn(Stillborn, "feed")
    row = wait_for_state(plant, "actor/feed", "failed")
    assert (row["restarts"], row["pid"]) == (10, None)
    assert row["error"] == "RuntimeError: no licence for this feed (gave up after 10 restarts in 10 s)"
    with pytest.raises(pykka.ActorDeadError, match="no licence"):
        ref.ask(1)
    plant.publish("Quotes", [("A",)])
    assert len(plant.query("SELECT * FROM Quotes")) == 1


def test_failure_escalates_through_nested_supervisors_and_start_revives_them(plant, journal):
    outer = plant.supervise("outer", "one-for-all", max_restarts=1, within=600)
    spawn_group(plant, journal, outer, "a")
    inner = plant.supervise("inner", max_restarts=0, supervisor=outer)
    [b] = spawn_group(plant, journal, inner, "b")
    b.tell("crash")
    wait_for_restart(plant, "actor/b")
    assert journal()[2:] == ["failure b", "stop a", "start a", "start b"]
    b.tell("crash")
    assert "actor/b: RuntimeError: told to crash" in wait_for_state(plant, outer, "failed")["error"]
    assert {row["state"] for row in plant.status()} == {"failed"}
    with pytest.raises(tickplant.DefinitionError, match="start it first"):
        plant.spawn(Probe, supervisor=outer)
    plant.start_actor(outer)
    assert {(row["state"], row["error"]) for row in plant.status()} == {("running", None)}


def test_a_lost_feed_is_retried_however_often_and_shown_meanwhile(plant):
    group = plant.supervise("group", max_restarts=0)
    eager = plant.spawn(Probe, "eager", supervisor=group, reconnect_interval=0.01).proxy()
    for _ in range(3):
        eager.lose_feed.defer()
    wait_for_restart(plant, "actor/eager", 3)
    plant.spawn(Probe, "patient", reconnect_interval=600).proxy().lose_feed.defer()
    assert wait_for_state(plant, "actor/patient", "reconnecting")["error"] == "the feed went away"
    plant.restart_actor("patient")
    assert status_of(plant, "actor/patient")["state"] == "running"


def test_hung_and_stopped_processes_are_replaced_and_busy_idle_and_starting_ones_are_not(plant, journal, tmp_path):
    go = str(tmp_path / "go")
    names = ["busy", "idle", "hung", "stopped"]
    refs = {name: plant.spawn(Probe, name, args=[str(journal.path)], hang_timeout=2) for name in names}
    work = refs["busy"].proxy().work_until(go)
    starting = refs["idle"].proxy().evaluate(f"self.plant.spawn(Slow, 'starting', args=[{go!r}], hang_timeout=2)")
    wait_for(lambda: "blocked busy" in journal() and len(plant.status()) == 5)
    os.kill(status_of(plant, "actor/stopped")["pid"], signal.SIGSTOP)
    # Twice over, so that the others have outlasted their limit by far.
    for count in (1, 2):
        refs["hung"].proxy().block_until.defer(go)
        assert "was hung for 2 s" in wait_for_restart(plant, "actor/hung", count)["error"]
    assert wait_for_restart(plant, "actor/stopped")["error"] == "was stopped by a signal"
    (tmp_path / "go").touch()
    pykka.get_all([work, starting])
    assert [status_of(plant, f"actor/{name}")["restarts"] for name in ("busy", "idle", "starting")] == [0, 0, 0]


@pytest.mark.slow
def test_one_that_will_not_stop_is_killed(plant, journal, tmp_path):
    plant.spawn(Probe, "probe", args=[str(journal.path)]).proxy().work_until.defer(str(tmp_path / "never"))
    wait_for(lambda: "blocked probe" in journal())
    plant.stop_actor("probe")
    row = status_of(plant, "actor/probe")
    assert (row["state"], row["error"]) == ("stopped", "did not stop within 5 s")


def test_one_that_is_still_starting_can_be_stopped(plant, tmp_path):
    plant.spawn(Probe, "probe").proxy().evaluate(f"self.plant.spawn(Slow, 'slow', args=[{str(tmp_path / 'x')!r}])")
    pid = wait_for(lambda: len(plant.status()) == 2 and status_of(plant, "actor/slow")["pid"])
    plant.stop_actor("slow")
    assert is_gone(pid)


def test_what_an_actor_started_dies_with_it(plant):
    child = plant.spawn(Probe, "probe").proxy().start_child().get()
    kill_and_await_successor(plant, "actor/probe")
    assert wait_for(lambda: is_gone(child))


@pytest.mark.parametrize("signal_", [signal.SIGKILL, signal.SIGSTOP])
def test_supervision_outlasts_the_process_that_forks_actors(plant, signal_):
    ref = plant.spawn(Probe, "probe")
    ref.tell("kept")
    psutil.Process(ref.proxy().pid().get()).parent().send_signal(signal_)
    assert ref.proxy().seen.get() == ["kept"]
    assert kill_and_await_successor(plant, "actor/probe")["pid"] == ref.proxy().pid().get()


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
@pytest.mark.parametrize("is_forker", [False, True])
def test_a_node_that_is_out_of_descriptors_fails_the_actor_and_lives(plant, is_forker):
    group = plant.supervise("group", max_restarts=2)
    node = psutil.Process(plant.spawn(Probe, "elder").proxy().pid().get()).parent() if is_forker else None
    node = node or psutil.Process(plant.pid)
    limits = node.rlimit(resource.RLIMIT_NOFILE)
    # Fewer than it has open, but not fewer than it polls, which poll() would refuse.
    node.rlimit(resource.RLIMIT_NOFILE, (8, limits[1]))
    try:
        ref = plant.spawn(Probe, "probe", supervisor=group)
        assert "Too many open files" in wait_for_state(plant, "actor/probe", "failed")["error"]
    finally:
        node.rlimit(resource.RLIMIT_NOFILE, limits)
    plant.start_actor("probe")
    assert ref.ask(1) == 1


def test_restarts_leak_no_descriptors(plant):
    plant.spawn(Probe, "probe")
    before = psutil.Process(plant.pid).num_fds()
    for _ in range(10):
        plant.restart_actor("probe")
    assert wait_for(lambda: psutil.Process(plant.pid).num_fds() <= before)


def test_a_burst_of_launches_is_queued_and_all_start(plant):
    with ThreadPoolExecutor(40) as pool:
        refs = list(pool.map(lambda number: plant.spawn(Slow, f"n{number}", args=["/"]), range(40)))
    assert [row["state"] for row in plant.status()] == ["running"] * len(refs)
