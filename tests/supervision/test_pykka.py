"""The private parts of pykka that process actors are built on. If one of these fails, a new pykka has changed them."""

import inspect
import queue
import sys

import pykka
import pytest
from pykka import messages
from pykka._envelope import Envelope
from pykka._introspection import introspect_attrs
from pykka._proxy import CallableProxy

from tickplant.supervision.actor import ProcessActor


class Inbox(queue.SimpleQueue):
    pass


class Inline(pykka.Actor):
    """Runs in the caller's thread, as a process actor does, and notes the hooks that pykka calls."""

    def __init__(self, hooks, *envelopes):
        super().__init__()
        self._hooks = hooks
        for envelope in envelopes:
            self.actor_inbox.put(envelope)

    _create_actor_inbox = staticmethod(Inbox)
    _create_future = staticmethod(pykka.ThreadingFuture)

    def _start_actor_loop(self):
        self._hooks.append("loop")
        self._actor_loop()

    def _actor_loop_setup(self):
        super()._actor_loop_setup()
        self._hooks.append("set up")

    def _handle_receive(self, message):
        self._hooks.append("receive")
        return super()._handle_receive(message)

    def _handle_failure(self, kind, error, trace):
        self._hooks.append(f"failure {kind.__name__}")
        super()._handle_failure(kind, error, trace)

    def _stop(self):
        self._hooks.append(f"stop {sys.exception()!r}")
        super()._stop()

    def _actor_loop_teardown(self):
        super()._actor_loop_teardown()
        self._hooks.append("torn down")

    def on_start(self):
        self._hooks.append("on_start")

    def on_receive(self, message):
        return message()


class Reply:
    """All that the loop may use of a future."""

    def set(self, value):
        self.outcome = value

    def set_exception(self, exc_info=None):
        self.outcome = (exc_info or sys.exc_info())[0]


def hooks_for(*envelopes):
    Inline.start(hooks := [], *envelopes)
    return hooks


def test_start_runs_the_loop_through_the_hooks_in_order():
    hooks = hooks_for(Envelope(messages._ActorStop()))
    assert hooks == ["loop", "on_start", "set up", "receive", "stop None", "torn down"]


def test_an_exception_goes_to_the_asker_or_else_ends_the_actor():
    answered, refused, unreached = Reply(), Reply(), Reply()
    hooks = hooks_for(
        Envelope(lambda: 7, answered), Envelope(lambda: 1 / 0, refused), Envelope(lambda: {}[0]), Envelope(0, unreached)
    )
    assert (answered.outcome, refused.outcome, unreached.outcome) == (7, ZeroDivisionError, pykka.ActorDeadError)
    assert hooks[-2:] == ["failure KeyError", "torn down"]


def test_sys_exit_reaches_stop_as_the_current_exception_and_leaves_the_asker_unanswered():
    hooks = hooks_for(Envelope(lambda: sys.exit(3), reply := Reply()))
    assert hooks[-2:] == ["stop SystemExit(3)", "torn down"]
    assert not hasattr(reply, "outcome")


def test_every_hook_that_a_process_actor_overrides_is_still_there():
    ours = {name for name in vars(ProcessActor) if name.startswith("_") and not name.startswith(("__", "_abc"))}
    for name in ours - {"_accept", "_system_report"}:
        theirs = inspect.signature(getattr(pykka.Actor, name))
        assert len(theirs.parameters) == len(inspect.signature(getattr(ProcessActor, name)).parameters), name


def test_introspection_lists_public_paths_with_their_kinds():
    class Inner:
        def method(self):
            pass

    class Root:
        inner, value, _private = pykka.traversable(Inner()), 1, 2

    found = introspect_attrs(root=Root(), proxy=object())
    assert {path: (info.callable, info.traversable) for path, info in found.items()} == {
        ("inner",): (False, True),
        ("inner", "method"): (True, False),
        ("value",): (False, False),
    }
    assert Root.inner._pykka_traversable is True


def test_a_proxy_needs_only_ask_and_tell_of_its_reference():
    sent = []

    class Ref:
        def ask(self, message, block=True):
            sent.append(message)

        tell = ask

    method = CallableProxy(actor_ref=Ref(), attr_path=("a", "b"))
    method(1, c=2)
    method.defer(1, c=2)
    proxy = pykka.ActorProxy.__new__(pykka.ActorProxy)
    proxy.actor_ref, proxy._attr_path = Ref(), ("a",)
    proxy.b = 3
    assert sent == [messages.ProxyCall(("a", "b"), (1,), {"c": 2})] * 2 + [messages.ProxySetAttr(("a", "b"), 3)]


@pytest.mark.parametrize("derive", [lambda future: future.map(str), lambda future: future.join()])
def test_a_derived_future_is_of_the_same_class_and_has_a_get_hook(derive):
    class Ours(pykka.ThreadingFuture):
        pass

    derived = derive(future := Ours())
    assert type(derived) is Ours
    assert future._get_hook is None and derived._get_hook is not None
