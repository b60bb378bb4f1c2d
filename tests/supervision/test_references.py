"""pykka's references, proxies and futures, to an actor in another process."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pykka
import pytest
from pykka import messages

import tickplant
from tests.helpers import is_gone, kill_and_await_successor, status_of, wait_for, wait_for_state
from tests.supervision.cast import Feed, Probe, RefusedError


@pytest.fixture
def ref(plant, journal):
    return plant.spawn(Probe, "probe", args=[str(journal.path)])


def test_spawn_gives_a_pykka_reference_to_another_process(plant, ref):
    assert isinstance(ref, pykka.ActorRef) and isinstance(ref.proxy(), pykka.ActorProxy)
    assert ref.is_alive()
    assert ref.proxy().pid().get() == status_of(plant, "actor/probe")["pid"] != os.getpid()
    assert plant.lookup("probe") == plant.lookup("actor/probe") == ref


def test_messages_arrive_once_and_in_order_beyond_the_window(ref):
    for number in range(3000):
        ref.tell(number) if number % 7 else ref.ask(number, block=False)
    assert ref.proxy().seen.get() == list(range(3000))


def test_threads_may_share_a_reference(ref):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ref.ask, range(400))) == list(range(400))


def test_values_keep_their_types(ref):
    values = [None, True, -(2**70), 2**64, 0.1, "é", b"\0", (1, [2, (3,)]), {1}, frozenset("a"), {(1, 2): {3: 4}}]
    values += [Decimal("1.10"), datetime(2024, 1, 2, 3, tzinfo=UTC), datetime(2024, 1, 2), date.max, timedelta(-1, 2)]
    assert repr(ref.ask(values)) == repr(values)
    assert ref.ask([ref, ref.proxy().book]) == [ref, ref.proxy().book]


def test_what_cannot_be_carried_is_an_error_for_the_sender_and_the_actor_lives(plant, ref):
    with pytest.raises(tickplant.ActorError, match="it holds a complex"):
        ref.tell(1j)
    with pytest.raises(tickplant.ActorError, match="the limit is"):
        ref.ask(bytes(17 << 20))
    with pytest.raises(tickplant.ActorError, match="it holds a Plant"):
        ref.proxy().plant.get()
    assert status_of(plant, "actor/probe")["restarts"] == 0


def test_futures_compose_and_time_out(ref, tmp_path):
    blocked = ref.proxy().block_until(str(tmp_path / "go"))
    futures = [ref.ask(number, block=False) for number in (1, 2)]
    with pytest.raises(pykka.Timeout):
        blocked.get(timeout=0.01)
    with pytest.raises(pykka.Timeout):
        ref.ask(3, timeout=0.01)
    (tmp_path / "go").touch()
    assert pykka.get_all(futures) == [1, 2]
    assert futures[0].join(futures[1]).map(sum).get() == 3


def test_a_proxy_calls_gets_sets_and_traverses(plant, ref):
    # A reference from `lookup` does not know the class.
    for proxy in (ref.proxy(), plant.lookup("probe").proxy()):
        proxy.seen = ["set"]
        proxy.on_receive.defer("deferred")
        assert proxy.seen.get() == ["set", "deferred"]
        assert proxy.book.double(number=4).get() == 8
        assert proxy.book.depth.get() == 5
        assert {"seen", "pid", "book"} <= set(dir(proxy))


def test_an_array_or_a_proxy_among_its_attributes_does_not_break_proxies(ref):
    proxy = ref.proxy()
    proxy.itself = proxy
    array = "type('Array', (), {'__eq__': lambda *_: 1 / 0})()"
    proxy.evaluate(f"setattr(self, 'prices', {array})").get()
    assert proxy.seen.get(timeout=10) == []


@pytest.mark.parametrize(
    "message",
    [
        messages.ProxyGetAttr(("_secret",)),
        messages.ProxySetAttr(("_secret",), 1),
        messages.ProxyGetAttr(("book", "__class__")),
        messages.ProxyCall(("settings", "clear"), (), {}),
        messages.ProxyCall(("plant", "close"), (), {}),
        messages.ProxyCall(("start",), (), {}),
    ],
    ids=lambda message: ".".join(message.attr_path),
)
def test_the_actor_itself_refuses_what_is_not_public(ref, message):
    with pytest.raises(AttributeError, match=r"public|traversable"):
        ref.ask(message)
    assert ref.proxy().settings.get() == {"plain": "object"}


@pytest.mark.parametrize("name", ["_secret", "missing"])
def test_a_proxy_has_no_private_or_missing_attribute(ref, name):
    with pytest.raises(AttributeError, match="no public attribute"):
        getattr(ref.proxy(), name)


def test_an_exception_comes_back_with_its_class_attributes_and_traceback(plant, ref):
    with pytest.raises(RefusedError, match="order 7 refused: too large") as caught:
        ref.proxy().refuse(7).get()
    assert caught.value.order == 7
    assert "in refuse" in caught.value.__notes__[0]
    assert status_of(plant, "actor/probe")["restarts"] == 0


@pytest.mark.parametrize(
    ("expression", "kind", "text"),
    [
        ("open('/nowhere/ticks.csv')", FileNotFoundError, "/nowhere/ticks.csv"),
        ("KeyError(object)", KeyError, "object"),
        (r"b'\xff'.decode()", UnicodeDecodeError, "0xff"),
        (r"ValueError('bad \udc80')", ValueError, "bad "),
        ("tickplant.RowError('no', 3, 'bid')", tickplant.RowError, "row 3, field 'bid': no"),
        ("type('Local', (Exception,), {})('unknown here')", tickplant.ActorError, "Local: unknown here"),
        ("type('Mute', (Exception,), {'__str__': None})()", tickplant.ActorError, "Mute"),
        ("ExceptionGroup('several', [ValueError()])", tickplant.ActorError, "several"),
    ],
)
def test_awkward_exceptions_come_back_too(ref, expression, kind, text):
    with pytest.raises(kind) as caught:
        ref.proxy().throw(expression).get()
    assert text in str(caught.value)


def test_a_reference_and_its_proxy_outlast_a_restart(plant, ref):
    proxy = ref.proxy()
    ref.ask("forgotten")
    successor = kill_and_await_successor(plant, "actor/probe")
    assert ref.is_alive()
    assert (proxy.pid().get(), proxy.seen.get(), successor["restarts"]) == (successor["pid"], [], 1)


def test_after_a_crash_the_successor_gets_the_queued_messages_but_not_the_fatal_one(plant, ref, journal):
    for message in ["before", "crash", *range(600)]:
        ref.tell(message)
    assert ref.proxy().seen.get() == list(range(600))
    assert journal() == ["start probe", "failure probe", "start probe"]
    assert status_of(plant, "actor/probe")["error"] == "RuntimeError: told to crash"


def test_an_ask_that_ends_the_process_is_not_repeated(ref, journal):
    with pytest.raises(pykka.ActorDeadError, match="ended while it handled"):
        ref.proxy().exit(3).get()
    assert ref.ask("next") == "next"
    assert journal().count("exit probe") == 1


def test_an_ask_to_an_actor_that_is_killed_fails_and_is_not_repeated(plant, ref, journal, tmp_path):
    future = ref.proxy().block_until(str(tmp_path / "never"))
    wait_for(lambda: "blocked probe" in journal())
    kill_and_await_successor(plant, "actor/probe")
    with pytest.raises(pykka.ActorDeadError, match="may or may not"):
        future.get()
    assert ref.ask("next") == "next"
    assert journal().count("blocked probe") == 1


def test_stop_ends_it_and_then_it_is_dead_as_in_pykka(plant, ref, journal):
    pid = ref.proxy().pid().get()
    assert ref.stop() is True
    assert is_gone(pid) and journal() == ["start probe", "stop probe"]
    assert not ref.is_alive()
    assert ref.stop(block=False).get() is False
    for use in (lambda: ref.tell(1), lambda: ref.ask(1), ref.proxy):
        with pytest.raises(pykka.ActorDeadError):
            use()
    plant.start_actor("probe")
    assert ref.ask(1) == 1
    plant.drop("probe")
    assert not ref.is_alive() and ref.stop() is False


def test_stop_waits_for_a_tell_that_is_being_handled(plant, ref, journal, tmp_path):
    ref.proxy().work_until.defer(str(tmp_path / "go"))
    wait_for(lambda: "blocked probe" in journal())
    plant.status()
    stopped = ref.stop(block=False)
    # Once the node hears of it, the actor has only seconds left.
    assert status_of(plant, "actor/probe")["state"] == "running"
    (tmp_path / "go").touch()
    assert stopped.get() is True
    assert journal()[-2:] == ["released probe", "stop probe"]


def test_an_actor_that_stops_itself_stays_stopped(plant, ref, journal):
    ref.proxy().stop().get()
    assert wait_for_state(plant, "actor/probe", "stopped")["error"] is None
    assert journal() == ["start probe", "stop probe"]


def test_actors_look_each_other_up_and_pass_references(plant, ref):
    other = plant.spawn(Probe, "other")
    assert ref.proxy().relay("other", "hello").get() == "hello"
    ref.proxy().reply_to(other).get()
    assert wait_for(lambda: other.proxy().seen.get()[1:]) == [ref]
    with pytest.raises(tickplant.NotFoundError, match="no actor 'nobody'"):
        ref.proxy().relay("nobody", 1).get()


def test_an_actor_may_use_the_name_host(plant):
    assert plant.spawn(Feed, "feed").ask(None) == "feed.example"
    plant.drop("feed")
    assert plant.read("Farewells").to_dicts() == [{"word": "goodbye"}]


def test_a_program_that_exits_first_delivers_what_it_has_told(plant, ref):
    program = f"""
import tickplant
ref = tickplant.connect({plant.url!r}).lookup("probe")
for number in range(2000):
    ref.tell(number)
"""
    subprocess.run([sys.executable, "-P", "-c", program], check=True)
    assert ref.proxy().seen.get() == list(range(2000))


def test_messages_that_are_unconfirmed_at_closing_are_reported(plant, ref, journal, tmp_path, caplog):
    with tickplant.connect(plant.url):
        ref.proxy().work_until.defer(str(tmp_path / "go"))
        wait_for(lambda: "blocked probe" in journal())
        ref.tell("waiting")
    (tmp_path / "go").touch()
    assert "actor/probe has not confirmed the last 1 messages" in caplog.text
