"""Where a class may stand, and what an actor can do once it runs."""

import subprocess
import sys

import pytest

import tickplant
from tests.helpers import ROOT, kill_and_await_successor, status_of, wait_for, wait_for_state
from tests.supervision import cast

SCRIPT = """
import tickplant

class Oops(Exception):
    pass

class Inner(tickplant.Actor):
    def on_receive(self, message):
        raise Oops(message)

class Outer(tickplant.Actor):
    def on_receive(self, message):
        return self.plant.spawn(Inner, "inner").ask(message)

def main():
    with tickplant.start() as plant:
        try:
            plant.spawn(Outer).ask("from the inner actor")
        except Oops as error:
            print(error)
"""


def python(*arguments, **options):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)


def test_classes_and_exceptions_may_stand_in_a_guarded_script(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT + "if __name__ == '__main__':\n    main()")
    done = python(tmp_path / "script.py", cwd="/")
    assert (done.stdout, done.stderr, done.returncode) == ("from the inner actor\n", "", 0)


def test_without_the_guard_the_error_says_so(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT + "main()")
    done = python(tmp_path / "script.py")
    assert done.returncode == 1
    assert 'Put that code under `if __name__ == "__main__":`' in done.stderr.splitlines()[-1]


def test_a_class_at_a_prompt_is_refused_with_the_remedy(tmp_path):
    assert "move it to a module" in python("-c", SCRIPT + "main()", cwd=tmp_path).stderr.splitlines()[-1]


def test_a_class_may_be_named_and_takes_arguments(plant, journal):
    ref = plant.spawn("tests.supervision.cast:Probe", kwargs={"journal": str(journal.path)})
    assert ref.name.startswith("actor/Probe-")
    assert journal() == [f"start {ref.name.partition('/')[2]}"]


@pytest.mark.parametrize(
    ("actor_class", "options", "message"),
    [
        ("no_such_module:Thing", {}, "cannot be imported on its node"),
        ("tests.supervision.cast:Absent", {}, "has no class Absent"),
        ("tests.supervision.cast:Book", {}, "not a subclass of tickplant.Actor"),
        (cast.Book, {}, "not a subclass of tickplant.Actor"),
        (cast.Probe, {"args": [1, 2]}, "positional arguments"),
        (cast.Forgetful, {}, r"must begin with super\(\).__init__\(\)"),
    ],
)
def test_a_class_that_cannot_be_made_fails_the_spawn_and_is_not_tried_again(plant, actor_class, options, message):
    with pytest.raises(tickplant.ActorError, match=message):
        plant.spawn(actor_class, "bad", **options)
    assert [(row["state"], row["restarts"]) for row in plant.status()] in ([], [("failed", 0)])
    assert plant.spawn(cast.Probe, "bad").ask(1) == 1


def test_starting_it_as_a_thread_is_refused_with_the_remedy():
    with pytest.raises(tickplant.ActorError, match=r"plant\.spawn"):
        cast.Probe.start()


def test_spawning_again_does_nothing_unless_the_definition_differs(plant):
    pid = plant.spawn(cast.Probe, "probe").proxy().pid().get()
    plant.set_log_level("probe", "error")
    assert plant.spawn(cast.Probe, "probe").proxy().pid().get() == pid
    with pytest.raises(tickplant.DefinitionError, match="another definition"):
        plant.spawn(cast.Probe, "probe", restart="permanent")


def test_spawning_one_that_is_still_stopping_starts_it_again(plant):
    plant.spawn(cast.Probe, "probe").stop(block=False)
    assert plant.spawn(cast.Probe, "probe").ask(1) == 1


def test_an_actor_can_spawn_a_sibling_while_it_starts(plant):
    group = plant.supervise("group")
    parent = plant.spawn(cast.Parent, "parent", args=[group], supervisor=group)
    assert parent.proxy().child.get().ask("hello") == "hello"


def test_timers_fire_in_order_until_they_are_cancelled(plant):
    clock = plant.spawn(cast.Clock, "clock").proxy()
    wait_for(lambda: clock.ticks.get() >= 3 and "second" in clock.events.get())
    clock.mark_later()
    wait_for(lambda: "later" in clock.events.get())
    assert (clock.events.get(), clock.ticks.get()) == (["first", "second", "later"], 3)


def test_an_exception_in_a_timer_restarts_the_actor(plant):
    plant.spawn(cast.Clock, "clock").proxy().fail_soon()
    wait_for(lambda: status_of(plant, "actor/clock")["restarts"])
    assert wait_for_state(plant, "actor/clock", "running")["error"] == "ZeroDivisionError: division by zero"


@pytest.fixture
def doubled(plant):
    plant.create_stream("In", "n long")
    plant.create_stream("Out", "n long")
    plant.publish("In", [(1,), (2,)])
    return lambda count: wait_for(lambda: len(rows := plant.read("Out")) >= count and [row["n"] for row in rows])


def test_an_actor_follows_and_publishes_through_a_restart_of_the_stream(plant, doubled):
    doubler = plant.spawn(cast.Doubler, "doubler")
    assert doubled(2) == [2, 4]
    kill_and_await_successor(plant, "stream/In")
    plant.publish("In", [(3,)])
    assert doubled(3) == [2, 4, 6]
    doubler.proxy().unfollow().get()
    plant.publish("In", [(4,)])
    plant.spawn(cast.Doubler, "second", args=["now"])
    plant.publish("In", [(5,)])
    assert doubled(4) == [2, 4, 6, 10]


def test_following_from_now_misses_nothing_that_is_stored_after_the_call(plant, doubled):
    plant.spawn(cast.LateDoubler, "doubler", args=["now"])
    assert doubled(1) == [42]


def test_following_what_does_not_exist_ends_as_failed_with_the_reason(plant):
    plant.spawn(cast.Doubler, "doubler", restart="temporary")
    assert "no table or stream 'In'" in wait_for_state(plant, "actor/doubler", "failed")["error"]


def test_an_actor_watches_a_query_through_a_restart_of_the_table(plant):
    plant.create_table("Quotes", "symbol string, venue string, bid double", ["symbol", "venue"])
    watcher = plant.spawn(cast.Watcher, "watcher").proxy()
    wait_for(lambda: watcher.best.get())
    plant.publish("Quotes", [("A", "x", 1.0), ("B", "x", 9.0)])
    wait_for(lambda: watcher.best.get()[1:])
    kill_and_await_successor(plant, "table/Quotes")
    plant.publish("Quotes", [("A", "y", 2.0)])
    wait_for(lambda: watcher.best.get()[2:])
    assert watcher.best.get() == [[], [1.0], [2.0]]


def test_an_actors_process_holds_no_heavy_module_that_it_does_not_use(plant):
    probe = plant.spawn(cast.Probe).proxy()
    heavy = ["asyncio", "ssl", "numpy", "pyarrow", "duckdb", "rich", "psutil"]
    assert [module for module in heavy if probe.has_loaded(module).get()] == []


@pytest.mark.slow
def test_the_example_runs():
    done = python(ROOT / "examples" / "spread_alarm.py")
    assert (done.stdout, done.returncode) == ("limit: 0.5\nrestarts: 1\nalarms: [{'symbol': 'THIN'}]\n", 0)
