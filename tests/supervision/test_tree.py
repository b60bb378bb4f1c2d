"""OTP's rules, on the plain tree with a made-up clock."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tickplant import DefinitionError
from tickplant.supervision.specs import ChildSpec, Ending, Policy, Restart, Strategy
from tickplant.supervision.tree import Supervisor, Tree, Worker


class World:
    """Its processes start and stop as soon as they are told, except those named in `slow`."""

    def __init__(self):
        self.now, self.log, self.slow = 0.0, [], set()
        self.tree = Tree(self._launch, self._terminate)

    def __getitem__(self, name):
        return self.tree.by_name[name]

    def supervisor(self, name, parent=None, **policy):
        self.tree.add(Supervisor(name, Policy(**policy)), parent and self[parent])

    def workers(self, names, parent=None, **spec):
        for name in names:
            self.tree.add(Worker(name, ChildSpec("m:C", b"", **spec)), parent and self[parent])

    def settle(self):
        """Returns what was done since it was last called."""
        while True:
            self.due = self.tree.advance(self.now)
            moving = [each for each in self.all_workers() if each.phase in ("starting", "stopping")]
            if not (moving := [each for each in moving if each.name not in self.slow]):
                log, self.log = " ".join(self.log), []
                return log
            for worker in moving:
                if worker.phase == "starting":
                    self.tree.started(worker, self.now)
                else:
                    self.tree.ended(worker, Ending.NORMAL, None, self.now)

    def end(self, name, ending=Ending.CRASH, after=0.0):
        self.now += after
        self.tree.ended(self[name], ending, None if ending is Ending.NORMAL else "boom", self.now)
        return self.settle()

    def wait(self):
        self.now = self.now if self.due == math.inf else self.due
        return self.settle()

    def states(self, names):
        return " ".join(self[name].state for name in names)

    def all_workers(self):
        return [each for each in self.tree.by_name.values() if isinstance(each, Worker)]

    def _launch(self, worker):
        self.log.append(f"+{worker.name}")

    def _terminate(self, worker):
        self.log.append(f"-{worker.name}")


@pytest.fixture
def world():
    return World()


RESTART_OF_B = {"one-for-one": "+b", "one-for-all": "-d -c -a +a +b +c +d", "rest-for-one": "-d -c +b +c +d"}
# What becomes of a child that is not restarted at once.
OUTCOMES = {
    ("permanent", "normal"): None,
    ("permanent", "crash"): None,
    ("permanent", "reconnect"): "reconnecting",
    ("permanent", "fatal"): "failed",
    ("transient", "normal"): "stopped",
    ("transient", "crash"): None,
    ("transient", "reconnect"): "reconnecting",
    ("transient", "fatal"): "failed",
    ("temporary", "normal"): "stopped",
    ("temporary", "crash"): "failed",
    ("temporary", "reconnect"): "failed",
    ("temporary", "fatal"): "failed",
}


@pytest.mark.parametrize("strategy", Strategy)
@pytest.mark.parametrize("restart", Restart)
@pytest.mark.parametrize("ending", Ending)
def test_strategy_by_restart_type_by_ending(world, strategy, restart, ending):
    world.supervisor("S", strategy=strategy)
    world.workers("a", "S")
    world.workers("b", "S", restart=restart)
    world.workers("cd", "S")
    assert world.settle() == "+a +b +c +d"
    outcome = OUTCOMES[restart, ending]
    assert world.end("b", ending) == ("" if outcome else RESTART_OF_B[strategy])
    assert world.states("abcdS") == f"running {outcome or 'running'} running running running"
    assert world["b"].restarts == (0 if outcome else 1)


def test_a_group_restart_stops_a_temporary_sibling_for_good_and_leaves_a_stopped_one(world):
    world.supervisor("S", strategy="one-for-all")
    world.workers("ab", "S")
    world.workers("t", "S", restart="temporary")
    world.settle()
    world.tree.stop(world["b"])
    world.settle()
    assert world.end("a") == "-t +a"
    assert world.states("abt") == "running stopped stopped"


def test_each_child_waits_for_the_one_before_it_to_start_or_stop(world):
    world.supervisor("S")
    world.workers("abc", "S")
    world.slow = {"b"}
    assert world.settle() == "+a +b"
    world.slow = set()
    assert world.settle() == "+c"
    world.slow = {"b"}
    world.tree.stop(world["S"])
    assert world.settle() == "-c -b"
    world.slow = set()
    assert world.settle() == "-a"
    assert world["S"].state == "stopped"


def test_children_at_the_top_do_not_wait_for_each_other(world):
    world.workers("ab")
    world.slow = {"a"}
    assert world.settle() == "+a +b"
    assert world.end("b") == "+b"


def test_closing_stops_in_reverse_order_through_nesting_and_by_rank(world):
    world.workers("a")
    world.supervisor("S")
    world.workers("b", "S")
    world.supervisor("T", "S")
    world.workers("cd", "T")
    world.workers("e", "S")
    world.workers("zf")
    world.settle()
    world.tree.close(lambda child: -1 if child.name == "z" else 0)
    assert world.settle() == "-f -e -d -c -b -a -z"
    world.tree.start(world["a"])
    assert world.settle() == ""


def test_a_crash_in_the_middle_of_a_group_restart_makes_no_second_one(world):
    world.supervisor("S", strategy="one-for-all")
    world.workers("abc", "S")
    world.settle()
    world.slow = {"c"}
    assert world.end("b") == "-c"
    assert world.end("a") == ""
    world.slow = set()
    assert world.settle() == "+a +b +c"


def test_the_default_budget_is_ten_restarts_and_a_neighbour_serves_on(world):
    world.workers("ab")
    world.settle()
    assert [world.end("a", after=0.5) + world.wait() for _ in range(11)] == ["+a"] * 10 + [""]
    assert world.states("ab") == "failed running"
    assert world["a"].error == "boom (gave up after 10 restarts in 10 s)"
    world.tree.start(world["a"])
    assert world.settle() == "+a"
    assert world["a"].error is None
    assert world.end("a") == "+a"


def test_restarts_outside_the_window_are_forgotten(world):
    world.workers("a")
    world.settle()
    assert {world.end("a", after=1.01) for _ in range(50)} == {"+a"}


def test_a_child_that_fails_slowly_as_it_starts_still_uses_up_the_budget(world):
    world.workers("a")
    world.slow = {"a"}
    world.settle()
    for _ in range(11):
        world.end("a", after=30)
        world.wait()
    assert world["a"].state == "failed"


def test_siblings_that_were_down_together_do_not_set_the_budgets_clock_back(world):
    world.supervisor("S", max_restarts=3)
    world.workers("abc", "S")
    world.settle()
    world.slow = set("abc")
    for name in "abc":
        world.end(name)
    world.now, world.slow = 100, set()
    world.settle()
    assert {world.end("a", after=11) for _ in range(10)} == {"+a"}


def test_backoff_doubles_to_its_limit_and_a_steady_run_resets_it(world):
    world.supervisor("S", max_restarts=100, max_backoff=0.1)
    world.workers("a", "S")
    world.settle()
    delays = []
    for _ in range(7):
        crashed = world.now
        world.end("a")
        world.wait()
        delays.append(world.now - crashed)
    assert delays == pytest.approx([0, 0.01, 0.02, 0.04, 0.08, 0.1, 0.1])
    assert world.end("a", after=1.5) == "+a"


def test_reconnecting_waits_its_interval_costs_no_budget_and_spares_the_siblings(world):
    world.supervisor("S", strategy="one-for-all", max_restarts=0)
    world.workers("ab", "S", reconnect_interval=3)
    world.settle()
    for attempt in range(1, 30):
        assert world.end("a", Ending.RECONNECT) == ""
        assert (world.wait(), world.now) == ("+a", 3 * attempt)


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [("one-for-one", "-b +b +c"), ("one-for-all", "-d -b -a +a +b +c +d"), ("rest-for-one", "-d -b +b +c +d")],
)
def test_a_supervisor_that_gives_up_is_restarted_by_its_parents_strategy(world, strategy, expected):
    world.supervisor("S", strategy=strategy, max_restarts=1, within=100)
    world.workers("a", "S")
    world.supervisor("T", "S", max_restarts=1, within=100)
    world.workers("bc", "T")
    world.workers("d", "S")
    world.workers("z")
    world.settle()
    assert world.end("c", after=2) == "+c"
    assert world.end("c", after=2) == expected
    assert world["T"].restarts == 1
    # The inner one has a fresh budget. When that is spent, so is the outer one's.
    assert world.end("c", after=2) == "+c"
    assert world.end("c", after=2) == "-d -b -a"
    assert world.states("STabcdz") == "failed " * 6 + "running"
    assert world["S"].error == "gave up after 1 restarts in 100 s; c: boom"
    assert world["a"].error == "S gave up after 1 restarts in 100 s; c: boom"
    world.tree.start(world["S"])
    assert world.settle() == "+a +b +c +d"
    assert world.states("ST") == "running running"


@given(
    st.lists(st.sampled_from(Strategy), min_size=2, max_size=2),
    st.lists(st.sampled_from(Restart), min_size=4, max_size=4),
    st.lists(st.tuples(st.sampled_from([*Ending, "start", "stop", "slow", "wait"]), st.sampled_from("abcd"))),
)
def test_whatever_happens_no_worker_runs_twice_and_everything_comes_back_and_closes(strategies, restarts, events):
    world = World()

    def launch(worker):
        assert worker.name not in alive
        alive.add(worker.name)

    def ended(worker, *details):
        alive.remove(worker.name)
        Tree.ended(world.tree, worker, *details)

    alive, world.tree._launch, world.tree.ended = set(), launch, ended
    world.supervisor("S", strategy=strategies[0], max_restarts=2)
    world.workers("a", "S", restart=restarts[0])
    world.supervisor("T", "S", strategy=strategies[1], max_restarts=1)
    for name, parent, restart in zip("bcd", "TTS", restarts[1:], strict=True):
        world.workers(name, parent, restart=restart)
    for event, name in events:
        world.settle()
        if event in ("start", "stop"):
            getattr(world.tree, event)(world[name])
        elif event == "slow":
            world.slow ^= {name}
        elif event == "wait":
            world.wait()
        elif name in alive:
            world.end(name, event)
    world.slow = set()
    world.tree.start(world["S"])
    world.settle()
    assert world.states("STabcd") == " ".join(["running"] * 6)
    world.tree.close()
    assert world.settle() == "-d -c -b -a"
    assert not alive


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Policy("one-for-al"), "did you mean 'one-for-all'"),
        (lambda: Policy(max_restarts=-1), "max_restarts is a number"),
        (lambda: Policy(within=math.nan), "within is a number"),
        (lambda: ChildSpec("m:C", b"", restart="always"), "there is no restart 'always'"),
        (lambda: ChildSpec("m:C", b"", log_level="loud"), "there is no log level"),
        (lambda: ChildSpec("m:f.<locals>.C", b""), "top of a module"),
    ],
)
def test_a_wrong_setting_is_refused(make, message):
    with pytest.raises(DefinitionError, match=message):
        make()
