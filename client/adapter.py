"""The base of every adapter: what connects a feed, or a destination, to streams."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from time import time_ns
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

from tickplant.client.actor import Actor, Cancellable
from tickplant.client.harness import Harness, as_text
from tickplant.client.result import Result
from tickplant.client.sources import Connection, Thread
from tickplant.project.adapters.ports import GAPS, STANDARD, Port
from tickplant.supervision import host
from tickplant.supervision.logs import LEVELS
from tickplant.tuples.errors import DefinitionError, suggest
from tickplant.tuples.types import Field, parse_fields

if TYPE_CHECKING:
    import ssl

Ports = Mapping[str, Port]


class Adapter(Actor):
    """A project runs it as `adapters.NAME { class = "module:Class" }`. docs/adapters.md shows how to write one.

    On a lost connection its process ends, and is started again after the reconnect interval, so it needs no code for
    reconnecting: `connect` begins from nothing each time.
    """

    @dataclass
    class Settings:
        """A subclass gives its own. They are checked against its type hints before it starts."""

    inputs: ClassVar[Ports] = {}
    outputs: ClassVar[Ports] = {}
    # The seconds of silence after which the connection counts as lost, unless its settings say otherwise.
    idle_timeout: float | None = None
    # Whether it calls `connected` itself, rather than being connected once `connect` has returned.
    has_handshake: ClassVar[bool] = False
    # Whether its source keeps what it has not taken. If so it has no gaps, and suspending it pauses it.
    is_replayable: ClassVar[bool] = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        if len(args) != 3:
            raise DefinitionError('a project starts an adapter, with adapters.NAME { class = "module:Class" }')
        from tickplant.project.adapters.settings import read_settings

        given, folder, ports = args
        self.settings: Any
        self.settings, errors = read_settings(self.Settings, given, Path(folder))
        if errors:
            raise errors[0]
        if kwargs["idle_timeout"] is not None:
            self.idle_timeout = kwargs["idle_timeout"] or None
        root = logging.getLogger()
        root.setLevel(min(root.level, LEVELS[kwargs["log_level"]]))
        self.__fields = {port: parse_fields(fields) for port, (_, fields) in ports.items()}
        self.__streams: dict[str, str] = {port: stream for port, (stream, _) in ports.items()}
        self.__harness = Harness(self, self.__streams)
        self.__message: Any = None

    @classmethod
    def ports(cls, settings: Any) -> tuple[Ports, Ports]:
        """Its inputs and its outputs. Override it if they depend on the settings."""
        return cls.inputs, cls.outputs

    @classmethod
    def check(cls, settings: Any, fields: Mapping[str, tuple[Field, ...]]) -> list[str] | None:
        """Given each port's fields before it starts. It may raise ValueError, or return warnings."""
        return None

    def connect(self) -> None:
        """Opens the feed. An OSError means that it is out of reach for now."""

    def on_message(self, message: Any) -> None:
        """Turns a message into rows. If that fails as parsing does, the message goes to ErrorOut instead."""

    def on_input(self, port: str, rows: Result) -> None:
        """Takes an input's rows, once it is connected. After a crash it may get the last second's again."""

    def open(
        self,
        host: str,
        port: int,
        on_bytes: Callable[[bytes], object],
        *,
        tls: ssl.SSLContext | bool = False,
        on_lost: Callable[[str], object] | None = None,
    ) -> Connection:
        """A TCP connection, which has `send(bytes)`. `on_lost` is called in place of `lose`, and must call it."""

        def on_heard(data: bytes) -> None:
            self.heard()
            on_bytes(data)

        return Connection((host, port), tls, on_heard, on_lost or self.lose, self.__harness.hold)

    def read_in_thread(self, messages: Iterable[Any]) -> None:
        """Receives each message of an iterable that blocks. When it ends or fails, the connection is lost."""

        def on_heard(message: Any) -> None:
            self.heard()
            self.receive(message)

        Thread(messages, on_heard, self.lose, self.__harness.hold)

    def receive(self, message: Any) -> None:
        """Calls `on_message`, and withdraws the rows of a malformed one."""
        pending = self.__harness.outputs.pending
        before, self.__message = len(pending), message
        try:
            self.on_message(message)
        except (ValueError, LookupError, TypeError, ArithmeticError, RecursionError) as error:
            pending[before:] = [each for each in pending[before:] if each[0] in STANDARD]
            self.log.debug("a message is malformed", exc_info=True)
            self.reject(message, f"{type(error).__name__}: {error}")
        finally:
            self.__message = None

    def emit(self, port: str, rows: Any, *, cursor: Any = None) -> None:
        """The cursor, or what it returns if it is a function, is stored together with the rows, or neither is."""
        harness = self.__harness
        if port not in harness.outputs.by_port:
            raise DefinitionError(f"there is no output {port!r}{suggest(port, harness.outputs.by_port)}")
        for part in harness.outputs.snapshot(port, rows, self.__message):
            harness.emit((port, part, cursor, self.__message))

    def cursor(self, port: str) -> Any:
        """The last one that was stored before this process started."""
        return self.__harness.outputs.by_port[port].cursor

    def fields(self, port: str) -> tuple[Field, ...]:
        """Of its stream. Each has a `name` and a `type`."""
        return self.__fields[port]

    def _describe(self, port: str) -> Any:
        """The definition of its stream."""
        return self.plant.describe(f"stream/{self.__streams[port]}")

    def connected(self) -> None:
        self.__harness.note_connected()

    def heard(self) -> None:
        """Says that the feed is alive. `open` and `read_in_thread` do so for all that comes."""
        self.__harness.note_heard()

    def lose(self, reason: str) -> NoReturn:
        """Reports that the connection is lost, and ends the process."""
        self.__harness.lose(reason)

    def report(self, type: str, action: str | None, message: str) -> None:
        """A row of StatusOut, and a line of the log."""
        self.__harness.report(type, action, message)

    def reject(self, message: Any, reason: str) -> None:
        self.__harness.reject(message, reason)

    def record_gap(
        self,
        reason: str,
        *,
        symbol: str | None = None,
        first_id: int | None = None,
        last_id: int | None = None,
        rows: int | None = None,
    ) -> None:
        self.log.warning("%s", reason)
        self.emit(GAPS, [(time_ns(), as_text(reason), None, None, symbol, first_id, last_id, rows)])

    def after(self, seconds: float, callback: Callable[[], object]) -> Cancellable:
        """A live feed's session must be kept up while the adapter is suspended."""
        if self.is_replayable:
            return super().after(seconds, callback)
        return host.current().reactor.after(seconds, callback)

    def every(self, seconds: float, callback: Callable[[], object]) -> Cancellable:
        if self.is_replayable or not seconds > 0:
            return super().every(seconds, callback)
        return host.current().reactor.every(seconds, callback)

    def on_suspend(self) -> None:
        self.__harness.suspend()

    def on_resume(self) -> None:
        self.__harness.resume()

    def _actor_loop_setup(self) -> None:
        # After the node has been told that it runs, since a feed may take long to answer.
        host.current().reactor.after(0, self.__harness.begin)
        super()._actor_loop_setup()

    def _actor_loop_teardown(self) -> None:
        self.__harness.end()
        super()._actor_loop_teardown()
