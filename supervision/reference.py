"""pykka's references and proxies, for an actor in another process. They go by name, and so outlast its restarts."""

from __future__ import annotations

import logging
import threading
from typing import Any

import pykka
from pykka._proxy import CallableProxy
from pykka.messages import ProxyGetAttr

from tickplant.supervision import host
from tickplant.supervision.actor import ProcessActor
from tickplant.supervision.future import RemoteFuture
from tickplant.supervision.messages import Describe, to_wire
from tickplant.transport.background import background
from tickplant.transport.call import ActorDeadError, replying_from
from tickplant.transport.credentials import Address
from tickplant.transport.link import DEFAULT_TIMEOUT_SECONDS, NODE
from tickplant.transport.reactor import this_thread
from tickplant.transport.values import register
from tickplant.tuples.errors import NotFoundError, UnavailableError

log = logging.getLogger(__name__)


def call_node(url: str, timeout: float, method: str, /, **arguments: Any) -> Any:
    answer: list[Any] = []
    answered = threading.Event()

    def on_answer(result: Any, error: Exception | None) -> None:
        answer.extend((result, error))
        answered.set()

    background().line(url, NODE).call([method, arguments], True, timeout, on_answer)
    while not answered.wait(0.5):
        if this_thread.on_turn is not None:
            this_thread.on_turn()
    if answer[1] is not None:
        raise answer[1]
    return answer[0]


class RemoteRef(pykka.ActorRef[Any]):
    def __init__(
        self,
        url: str,
        name: str,
        actor_class: type[ProcessActor] = ProcessActor,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> None:
        self.name = name
        self.actor_class = actor_class
        self.actor_urn = f"{url}/{name}"
        self._url, self._timeout = url, timeout

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RemoteRef) and other.actor_urn == self.actor_urn

    def __hash__(self) -> int:
        return hash(self.actor_urn)

    def __str__(self) -> str:
        return self.name

    def is_alive(self) -> bool:
        """Also while it is being restarted, since messages then wait for it."""
        try:
            return call_node(self._url, self._timeout, "state", name=self.name) not in ("stopped", "failed")
        except (NotFoundError, UnavailableError):
            return False

    def tell(self, message: Any) -> None:
        line = background().line(self._url, self.name)
        if not line.is_open and not self.is_alive():
            raise ActorDeadError(f"{self.name} is not running")
        line.call(to_wire(message), False, self._timeout, self._report_loss)

    def ask(self, message: Any, *, block: bool = True, timeout: float | None = None) -> Any:
        future = RemoteFuture()
        background().line(self._url, self.name).call(to_wire(message), True, self._timeout, future.settle)
        return future.get(timeout=timeout) if block else future

    def stop(self, *, block: bool = True, timeout: float | None = None) -> Any:
        """After the messages sent before it. Its supervisor does not start it again."""
        future = RemoteFuture()
        node = background().line(self._url, NODE)

        def stopped(was_alive: bool, error: Exception | None) -> None:
            is_gone = isinstance(error, NotFoundError | UnavailableError)
            future.settle(bool(was_alive), None if is_gone else error)

        def caught_up(*_: object) -> None:
            node.call(["stop", {"name": self.name}], True, self._timeout, stopped)

        line = background().line(self._url, self.name)
        # A `tell` is confirmed before it is handled, so an open line may have one in hand though nothing is owed.
        if line.is_idle and not line.is_open:
            caught_up()
        else:
            line.call(to_wire(Describe()), True, self._timeout, caught_up)
        return future.get(timeout=timeout) if block else future

    def proxy(self) -> pykka.ActorProxy[Any]:
        if not self.is_alive():
            raise ActorDeadError(f"{self.name} is not running")
        return RemoteProxy(self, ())

    def _report_loss(self, result: Any, error: Exception | None) -> None:
        if error is not None:
            log.warning("a message to %s was not confirmed: %s", self.name, error)


class RemoteProxy(pykka.ActorProxy[Any]):
    # pykka asks this of every attribute of an actor, and one that is a proxy must not pass the question on.
    pykka_traversable = False

    def __init__(self, actor_ref: RemoteRef, attr_path: tuple[str, ...]) -> None:
        self.actor_ref = actor_ref
        self._attr_path = attr_path
        self._kinds: dict[tuple[str, ...], tuple[bool, bool]] = {}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RemoteProxy) and (other.actor_ref, other._attr_path) == (
            self.actor_ref,
            self._attr_path,
        )

    def __hash__(self) -> int:
        return hash((self.actor_ref, self._attr_path))

    def __dir__(self) -> list[str]:
        return [path[-1] for path in self._learn() if path[:-1] == self._attr_path]

    def __getattr__(self, name: str) -> Any:
        path = (*self._attr_path, name)
        # A method is known from the class, if that is at hand. Asking the actor would wait for it to be free.
        if (
            not name.startswith("_")
            and not self._attr_path
            and callable(getattr(self.actor_ref.actor_class, name, None))
        ):
            return CallableProxy(actor_ref=self.actor_ref, attr_path=path)
        if name.startswith("_") or (path not in self._kinds and path not in self._learn()):
            raise AttributeError(f"{self.actor_ref} has no public attribute {name!r}")
        is_callable, is_traversable = self._kinds[path]
        if is_callable:
            return CallableProxy(actor_ref=self.actor_ref, attr_path=path)
        if is_traversable:
            inner = RemoteProxy(self.actor_ref, path)  # type: ignore[arg-type]
            inner._kinds = self._kinds
            return inner
        return self.actor_ref.ask(ProxyGetAttr(path), block=False)

    def _learn(self) -> dict[tuple[str, ...], tuple[bool, bool]]:
        self._kinds = {tuple(path): (a, b) for path, a, b in self.actor_ref.ask(Describe(), block=True)}
        return self._kinds


def _own_address(ref: pykka.ActorRef[Any]) -> list[str]:
    if not issubclass(ref.actor_class, ProcessActor):
        raise TypeError("it holds a reference to an actor of this process, which others cannot reach")
    return [host.current().url, host.current().name]


def _from_wire(parts: list[Any]) -> RemoteRef:
    url, called = str(parts[0]), replying_from.get()
    return RemoteRef(Address.of(url, called.credentials) if isinstance(called, Address) else url, str(parts[1]))


register(16, RemoteRef, lambda ref: [str(ref._url), ref.name], _from_wire)
register(16, pykka.ActorRef, _own_address, _from_wire)
for _kind in (RemoteProxy, pykka.ActorProxy):
    register(17, _kind, lambda proxy: [proxy.actor_ref, proxy._attr_path], lambda parts: RemoteProxy(*parts))
